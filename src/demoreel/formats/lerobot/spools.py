"""The files of a part, and how the later steps find an episode in them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa

from demoreel.formats.lerobot.cameras import SpooledVideo

ROWS = "rows.arrow"
"""The batches of `rows.py`."""
PIXELS = "pixels.arrow"
"""One batch of one row an episode: each picture feature's packed `Colours` or depth sample."""
PACKETS = "packets.bin"


@dataclass(frozen=True, slots=True)
class SpooledEpisode:
    """A receipt's `detail`, with the part's folder and the episode's length."""

    folder: Path
    length: int
    batches: tuple[int, int]
    """Its range of batches in `ROWS`. Those of a damaged episode belong to no range."""
    pixel_batch: int
    sampled: Sequence[int]
    """How many frames that batch was taken from, for each picture feature."""
    table_bytes: int
    videos: Sequence[SpooledVideo]
    task_steps: Sequence[tuple[str, int]]

    @classmethod
    def from_detail(cls, folder: Path, length: int, detail: dict[str, Any]) -> SpooledEpisode:
        videos: Any = [SpooledVideo(*video) for video in detail["videos"]]
        return cls(folder, length, **detail | {"videos": videos})


@dataclass(frozen=True, slots=True)
class NumberedEpisode:
    index: int
    first_row: int
    videos: Sequence[tuple[int, int]]
    """In v3.0, for each video feature: the file's number, and the episode's first frame in it."""
    spooled: SpooledEpisode


class BatchSpool:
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


def row_batches(episodes: Iterable[SpooledEpisode], position: int) -> Iterator[pa.Array]:
    """One column of `ROWS`, batch by batch, reading no other."""
    for reader, episode in with_readers(episodes, ROWS, [position]):
        for index in range(*episode.batches):
            yield reader.get_batch(index).column(0)


def with_readers(
    episodes: Iterable[SpooledEpisode], name: str, positions: Sequence[int] = ()
) -> Iterator[tuple[Any, SpooledEpisode]]:
    """Each episode with a reader of its part's file, for the columns at `positions` or all."""
    options = pa.ipc.IpcReadOptions(use_threads=False, included_fields=list(positions) or None)
    for folder, members in groupby(episodes, key=lambda episode: episode.folder):
        # Read, not mapped: mapped pages would count as this process's memory.
        with (folder / name).open("rb") as file:
            reader = pa.ipc.open_file(file, options=options)
            for episode in members:
                yield reader, episode


def files_of(episodes: Iterable[SpooledEpisode], *names: str) -> set[Path]:
    return {folder / name for folder in {episode.folder for episode in episodes} for name in names}
