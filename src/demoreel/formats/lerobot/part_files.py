"""Name the files of a part, and find an episode in them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, groupby
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import pyarrow as pa

from demoreel.contract.completion import WrittenPart
from demoreel.contract.writer import Finished
from demoreel.formats.lerobot.cameras import PartVideo, read_packets
from demoreel.formats.lerobot.labels import Record
from demoreel.media.codecs import VideoSettings
from demoreel.media.video import write_mp4

ROWS = "rows.arrow"
"""This file holds the batches of `rows.py`."""
PIXELS = "pixels.arrow"
"""This file has one row per episode, with each image feature's packed `Colours` or depth sample."""
PACKETS = "packets.bin"


class PartEpisode(NamedTuple):
    """This is a completion record's `detail`, with the part's folder and the episode's length."""

    folder: Path
    length: int
    batches: tuple[int, int]
    """This is its range of batches in `ROWS`. Those of a corrupt episode belong to no range."""
    pixel_batch: int
    sampled: Sequence[int]
    """This counts the frames that were sampled for each image feature."""
    table_bytes: int
    videos: Sequence[PartVideo]
    task_steps: Sequence[tuple[str, int]]
    labels: Record


def part_episodes(parts: Iterable[WrittenPart]) -> list[PartEpisode]:
    return [
        PartEpisode(
            part.folder,
            episode.length,
            **episode.detail | {"videos": [PartVideo(*v) for v in episode.detail["videos"]]},
        )
        for part in parts
        for episode in part.episodes
    ]


@dataclass(frozen=True, slots=True)
class NumberedEpisode:
    index: int
    first_row: int
    written: PartEpisode
    videos: Sequence[tuple[int, int]] = ()
    """In v3.0 this holds each camera's file number, and the episode's first frame in that file."""


class BatchWriter:
    def __init__(self, file: BinaryIO, schema: pa.Schema) -> None:
        options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
        self._file = file
        self._writer = pa.ipc.new_file(file, schema, options=options)
        self.count = 0

    @property
    def size(self) -> int:
        return self._file.tell()

    def append(self, batch: pa.RecordBatch) -> None:
        self._writer.write_batch(batch)
        self.count += 1

    def close(self) -> None:
        self._writer.close()


def row_columns(
    episodes: Iterable[PartEpisode], positions: Sequence[int]
) -> Iterator[list[pa.Array]]:
    """Yield the columns of `ROWS` at these rising positions, batch by batch, reading no others."""
    for reader, episode in with_readers(episodes, ROWS, positions):
        for index in range(*episode.batches):
            yield reader.get_batch(index).columns


def with_readers(
    episodes: Iterable[PartEpisode], name: str, positions: Sequence[int] = ()
) -> Iterator[tuple[Any, PartEpisode]]:
    """Yield each episode with a reader of its part's file, for these columns or for all."""
    options = pa.ipc.IpcReadOptions(use_threads=False, included_fields=list(positions) or None)
    for folder, members in groupby(episodes, key=lambda episode: episode.folder):
        # Read, not mapped: mapped pages would count as this process's memory.
        with (folder / name).open("rb") as file:
            reader = pa.ipc.open_file(file, options=options)
            for episode in members:
                yield reader, episode


def files_of(episodes: Iterable[PartEpisode], *names: str) -> set[Path]:
    return {folder / name for folder in {episode.folder for episode in episodes} for name in names}


@dataclass(frozen=True)
class VideoFile:
    """This finish task joins the packets of episodes with equal streams into one mp4 file."""

    name: str
    camera: int
    settings: VideoSettings
    episodes: Sequence[PartEpisode]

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
            with (self.episodes[0].folder / PACKETS).open("rb") as file:
                file.seek(videos[0].template_offset)
                source = file.read(videos[0].template_size)
        delay = max(video.delay for video in videos)
        extent = sum(e.length for e in self.episodes), sum(video.size for video in videos)
        write_mp4(root / self.name, packets, source, self.settings.fps, delay, extent)
        return Finished([self.name])
