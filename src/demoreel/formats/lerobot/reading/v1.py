"""Read LeRobot v1: a Hugging Face table in Arrow or Parquet files, whose cells name frames."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from demoreel.formats.lerobot import paths
from demoreel.formats.lerobot.reading.catalog import Catalog, Tables, VideoSpan, as_damage
from demoreel.formats.lerobot.reading.info import CORRECT, RESTORE, Info
from demoreel.formats.lerobot.reading.table import TableRows, group_rows
from demoreel.media.mp4 import VideoError
from demoreel.media.video_index import index_video
from demoreel.model.column import Array
from demoreel.model.errors import DamagedDataError, DemoreelError, Place
from demoreel.storage.containment import is_plain_relative
from demoreel.storage.parquet_rows import ParquetRows, footer_of, read_table
from demoreel.storage.source_file import SourceFile, read_json_object

OWN_FOLDERS = ("meta_data", "train", "data", "videos")
_TABLES = ("train/*.arrow", "data/*.parquet")


@lru_cache(maxsize=64)
def _arrow_table(file: SourceFile) -> pa.Table:
    """Map a local file, so that its cells are read only when they are used."""
    with as_damage(file.path):
        path = file.local_path
        source = pa.memory_map(str(path)) if path else pa.BufferReader(file.read(0, file.size))
        try:
            table = pa.ipc.open_stream(source).read_all()
        except OSError as error:
            raise ValueError(error) from error
        table.validate(full=True)
        return table


def _is_arrow(file: SourceFile) -> bool:
    return file.path.suffix == ".arrow"


def _schema(file: SourceFile) -> pa.Schema:
    return _arrow_table(file).schema if _is_arrow(file) else footer_of(file).schema


@dataclass
class _Run:
    """A run is some rows of the table, which may continue from one file into the next."""

    files: list[SourceFile]
    starts: list[int]
    first: int
    count: int

    def __post_init__(self) -> None:
        self._parquet: dict[int, ParquetRows] = {}

    def read(self, name: str, start: int, stop: int) -> pa.Array:
        start, stop, pieces = start + self.first, stop + self.first, []
        while start < stop:
            at = bisect_right(self.starts, start) - 1
            low, high = start - self.starts[at], min(stop, self.starts[at + 1]) - self.starts[at]
            pieces.append(self._piece(at, name, low, high))
            start += high - low
        return pieces[0] if len(pieces) == 1 else pa.concat_arrays(pieces)

    def _piece(self, at: int, name: str, start: int, stop: int) -> pa.Array:
        file = self.files[at]
        if not _is_arrow(file):
            if at not in self._parquet:
                self._parquet[at] = ParquetRows(file, 0, footer_of(file).rows, Place(file.path))
            return self._parquet[at].read(name, start, stop)
        if name not in _schema(file).names:
            raise DamagedDataError(Place(file.path, field=name), "the file lacks these values")
        array = _arrow_table(file)[name].slice(start, stop - start).combine_chunks()
        return getattr(array, "storage", array)


class V1Catalog(Catalog):
    """This catalog derives the metadata of later versions from the table itself."""

    is_parquet = False
    declares_columns = False

    def __init__(self, root: Path) -> None:
        content = read_json_object(root / paths.V1_INFO)
        fps = content.get("fps")
        if not isinstance(fps, int | float) or not 0 < fps < math.inf:
            raise DemoreelError(f"{root / paths.V1_INFO} gives no positive fps. {CORRECT}")
        found = next(filter(None, (sorted(root.glob(pattern)) for pattern in _TABLES)), [])
        self._files = [file for file in map(SourceFile.find, found) if file]
        if not self._files:
            wanted = " or ".join(_TABLES)
            raise DemoreelError(f"{root} is a LeRobot v1 dataset without {wanted}. {RESTORE}")
        self._check_complete()
        ids = [self._episode_index(file) for file in self._files]
        self._starts = [0, *accumulate(map(len, ids))]
        joined = pa.chunked_array([chunk for column in ids for chunk in column.chunks], ids[0].type)
        self._rows = group_rows(joined, Place(found[0]))
        counts = {"total_episodes": len(self._rows), "total_frames": self._starts[-1]}
        features: dict[str, Any] = {}
        content = {**content, **counts, "features": features}
        super().__init__(Info(root, "v1", float(fps), 1000, "data", "videos", content))
        self.episode_files = []
        for column in _schema(self._files[0]):
            members = column.type if pa.types.is_struct(column.type) else ()
            if {member.name for member in members} == {"path", "timestamp"}:
                features[column.name] = self._video_feature(column.name)

    def read_tables(self) -> Tables:
        lengths = np.array(list(map(len, self._rows.values())), np.int64)
        return Tables(np.array(list(self._rows), np.int64), {"length": lengths}, {})

    def data_name(self, number: int) -> str:
        file = self._files[bisect_right(self._starts, int(self._rows[number][0])) - 1]
        return str(file.path.relative_to(self.info.root))

    def rows(self, number: int) -> TableRows:
        place, names = Place(self.data_path(number), number), _schema(self._files[0]).names
        return TableRows(place, self._rows[number], names, self._run)

    def count_rows(self, number: int) -> int:
        return len(self._rows[number])

    def video(self, number: int, key: str) -> VideoSpan | None:
        cell = self._run(int(self._rows[number][0]), 1).read(key, 0, 1)[0].as_py()
        name = cell and cell["path"]
        return VideoSpan(name, 0, None) if name and is_plain_relative(name) else None

    def frame_times(self, rows: Callable[[], TableRows], key: str) -> Array:
        episode = rows()
        cells = episode.run.read(key, 0, episode.run.count)
        if len(set(cells.field("path").to_pylist())) > 1:
            raise DamagedDataError(
                episode.place.within(key),
                "its frames lie in several videos, which demoreel does not join",
                "Leave the episode out with --skip-bad, or the camera with --drop.",
            )
        return episode.ordered(np.array(cells.field("timestamp").to_pylist(), np.float64))

    def stamped_files(self, names: Iterable[str]) -> list[Path]:
        named = [self.info.root / name for name in (paths.V1_INFO, *names)]
        return [*named, *(file.path for file in self._files)]

    def _run(self, first: int, count: int) -> _Run:
        return _Run(self._files, self._starts, first, count)

    def _check_complete(self) -> None:
        """Refuse a table that lacks a file, going by names such as `data-00000-of-00003`."""
        path = self._files[0].path
        total = path.stem.partition("-of-")[2].partition("-")[0]
        if total.isdecimal() and len(total) < 10 and int(total) != len(self._files):
            problem = f"it holds {len(self._files):,} of the table's {int(total):,} files"
            raise DamagedDataError(Place(path.parent), problem, RESTORE, "missing-file")

    def _episode_index(self, file: SourceFile) -> pa.ChunkedArray:
        if "episode_index" not in _schema(file).names:
            raise DemoreelError(f"{file.path} has no episode_index column. Add that column.")
        table = _arrow_table(file) if _is_arrow(file) else read_table(file, ["episode_index"])
        return table["episode_index"]

    def _video_feature(self, key: str) -> dict[str, Any]:
        """Describe a camera by its first readable video, since version 1 declares no size."""
        spans = filter(None, (self.video(number, key) for number in self._rows))
        for file in filter(None, (self.video_file(span.name) for span in spans)):
            try:
                stream = index_video(file).stream
            except VideoError:
                continue
            return {"dtype": "video", "shape": [stream.height, stream.width, 3]}
        return {"dtype": "video", "shape": [0, 0, 3]}
