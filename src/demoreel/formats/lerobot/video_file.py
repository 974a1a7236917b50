"""The finish task that joins episodes' packets into one mp4 file."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from demoreel.contract.writer import Finished
from demoreel.formats.lerobot.spools import PACKETS, SpooledEpisode, files_of
from demoreel.media.codecs import VideoSettings
from demoreel.media.packet_spool import read_packets
from demoreel.media.video import write_mp4


@dataclass(frozen=True)
class VideoFile:
    name: str
    camera: int
    settings: VideoSettings
    episodes: Sequence[SpooledEpisode]

    @property
    def reads(self) -> set[Path]:
        return files_of(self.episodes, PACKETS)

    def run(self, root: Path) -> Finished:
        (root / self.name).parent.mkdir(parents=True, exist_ok=True)
        packets = chain.from_iterable(
            read_packets(episode.folder / PACKETS, episode.videos[self.camera][0], episode.length)
            for episode in self.episodes
        )
        write_mp4(root / self.name, packets, self.settings)
        return Finished([self.name])
