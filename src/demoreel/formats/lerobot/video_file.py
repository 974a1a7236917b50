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
    """The episodes' streams must be equal."""

    name: str
    camera: int
    settings: VideoSettings
    episodes: Sequence[SpooledEpisode]

    @property
    def reads(self) -> set[Path]:
        return files_of(self.episodes, PACKETS)

    def run(self, root: Path) -> Finished:
        (root / self.name).parent.mkdir(parents=True, exist_ok=True)
        videos = [episode.videos[self.camera] for episode in self.episodes]
        packets = chain.from_iterable(
            read_packets(episode.folder / PACKETS, video.offset, episode.length)
            for episode, video in zip(self.episodes, videos, strict=True)
        )
        source: VideoSettings | bytes = self.settings
        if videos[0].stream:
            with (self.episodes[0].folder / PACKETS).open("rb") as spool:
                spool.seek(videos[0].template_offset)
                source = spool.read(videos[0].template_size)
        delay = max(video.delay for video in videos)
        write_mp4(root / self.name, packets, source, self.settings.fps, delay)
        return Finished([self.name])
