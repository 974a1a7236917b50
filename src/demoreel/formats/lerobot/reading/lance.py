"""Read LeRobot in Lance: the metadata of v3.0, a table of steps and a table of whole mp4 files."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa

from demoreel.formats.lerobot import paths
from demoreel.formats.lerobot.detect import LANCE_FRAMES, LANCE_VIDEOS
from demoreel.formats.lerobot.names import INDEX_COLUMNS
from demoreel.formats.lerobot.reading.catalog import Catalog
from demoreel.formats.lerobot.reading.info import RESTORE, Info
from demoreel.formats.lerobot.reading.table import TableRows, group_rows
from demoreel.model.column import Array
from demoreel.model.errors import DamagedDataError, DemoreelError, Place
from demoreel.model.extras import import_extra
from demoreel.storage.source_file import is_remote

_BLOBS = "video_bytes"
_VIDEO_KEYS = ("video_key", "chunk_index", "file_index")


@contextmanager
def _lance_errors(place: Place) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, KeyError, RuntimeError, pa.ArrowException) as error:
        reason = str(error).partition("\n")[0].partition(", /")[0]
        raise DamagedDataError(place, f"Lance cannot read it ({reason})", RESTORE) from error


@dataclass(frozen=True)
class _Table:
    """This is one version of a table, which later writes leave as it is."""

    path: Path
    version: int
    created: str

    @classmethod
    def latest(cls, path: Path) -> _Table:
        if not path.is_dir():
            raise DamagedDataError(Place(path), "the table is missing", RESTORE, "missing-file")
        with _lance_errors(Place(path)):
            opened = _lance().dataset(str(path))
            return cls(path, opened.version, str(opened.versions()[-1]["timestamp"]))

    @property
    def opened(self) -> Any:
        return _open_table(self, os.getpid())

    @property
    def files(self) -> list[Path]:
        return sorted((self.path / "data").glob("*.lance"))


def _lance() -> Any:
    return import_extra("lance", "lance", "A LeRobot dataset in Lance")


@lru_cache(maxsize=16)
def _open_table(table: _Table, process: int) -> Any:
    return _lance().dataset(str(table.path), version=table.version)


@lru_cache(maxsize=8)
def _rows_by_episode(table: _Table) -> dict[int, range | Array]:
    with _lance_errors(Place(table.path)):
        return group_rows(table.opened.to_table(["episode_index"])[0], Place(table.path))


@dataclass
class _Run:
    table: _Table
    columns: Mapping[str, str]
    place: Place
    first: int
    count: int

    def read(self, name: str, start: int, stop: int) -> pa.Array:
        with _lance_errors(self.place.within(name)):
            rows = list(range(self.first + start, self.first + stop))
            array = self.table.opened.take(rows, [self.columns[name]])[0].combine_chunks()
        return getattr(array, "storage", array)


@dataclass(frozen=True)
class _Blob:
    """A blob is an mp4 file in a row of the video table."""

    table: _Table
    row: int
    path: Path
    size: int

    def open(self) -> BinaryIO:
        with _lance_errors(Place(self.path)):
            return self.table.opened.take_blobs(_BLOBS, indices=[self.row])[0]  # type: ignore[no-any-return]

    def read(self, offset: int, size: int) -> bytes:
        with _lance_errors(Place(self.path)):
            return bytes(_open_blob(self, os.getpid()).read_range(offset, size)) if size else b""


@lru_cache(maxsize=64)
def _open_blob(blob: _Blob, process: int) -> Any:
    return blob.open()


class LanceCatalog(Catalog):
    is_parquet = False

    def __init__(self, info: Info) -> None:
        if is_remote(info.root):
            raise DemoreelError(
                f"{info.root} is stored in Lance, which demoreel reads only from a local folder. "
                "Download it first."
            )
        # Blobs are found by their numbers, whatever the templates of the original files were.
        super().__init__(replace(info, video_path=paths.VIDEO.replace("videos", LANCE_VIDEOS)))
        self._frames = _Table.latest(info.root / LANCE_FRAMES)
        declared = {name.replace(".", "_"): name for name in (*info.features, *INDEX_COLUMNS)}
        self._columns = {
            declared.get(name, name): name for name in self._frames.opened.schema.names
        }
        has_video = any(entry["dtype"] == "video" for entry in info.features.values())
        self._videos = _Table.latest(info.root / LANCE_VIDEOS) if has_video else None
        self._blobs = dict(self._list_blobs(self._videos)) if self._videos else {}

    def data_name(self, number: int) -> str:
        return LANCE_FRAMES

    def rows(self, number: int) -> TableRows:
        place = Place(self._frames.path, number)
        open_run = partial(_Run, self._frames, self._columns, place)
        return TableRows(place, self._row_numbers(number), self._columns, open_run)

    def count_rows(self, number: int) -> int:
        return len(self._row_numbers(number))

    def video_file(self, name: str) -> _Blob | None:
        return self._blobs.get(name)

    def stored_size(self, name: str) -> int | None:
        if name == LANCE_FRAMES:
            return sum(path.stat().st_size for path in self._frames.files)
        return self._blobs[name].size if name in self._blobs else None

    def stamped_files(self, names: Iterable[str]) -> list[Path]:
        tables = filter(None, (self._frames, self._videos))
        versions = (sorted((table.path / "_versions").glob("*.manifest")) for table in tables)
        return [self.info.root / paths.INFO, *(path for each in versions for path in each)]

    def _row_numbers(self, number: int) -> range | Array:
        if (rows := _rows_by_episode(self._frames).get(number)) is None:
            place = Place(self._frames.path, number)
            raise DamagedDataError(place, "the table has no row of this episode")
        return rows

    def _list_blobs(self, table: _Table) -> Iterator[tuple[str, _Blob]]:
        with _lance_errors(Place(table.path)):
            listed = table.opened.to_table([*_VIDEO_KEYS, _BLOBS]).to_pylist()
        for row, cells in enumerate(listed):
            key, chunk, file = (cells[name] for name in _VIDEO_KEYS)
            name, blob = self.info.file_name(0, chunk, file, key), cells[_BLOBS]
            if not isinstance(blob, dict) or blob.get("blob_uri"):
                raise DemoreelError(
                    f"{table.path} does not hold the video of {key} as a blob of its own. Convert "
                    "the original dataset again with lerobot-lancedb 0.3 or later."
                )
            yield name, _Blob(table, row, self.info.root / name, blob["size"])
