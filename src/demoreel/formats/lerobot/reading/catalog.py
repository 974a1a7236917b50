"""The episode and task tables. Their rows are looked up by id, whatever order they are in."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from demoreel.formats.lerobot import paths
from demoreel.formats.lerobot.reading.info import RESTORE, Info
from demoreel.model.column import Array
from demoreel.model.errors import DamagedDataError, Place
from demoreel.storage.parquet_column import integers_of
from demoreel.storage.parquet_rows import footer_of, read_table
from demoreel.storage.source_file import SourceFile

MAX_LINES_BYTES = 1 << 30
_DATA = ("data/chunk_index", "data/file_index")
_VIDEO = ("chunk_index", "file_index", "from_timestamp", "to_timestamp")
_LISTED_IN = "listed in"
_OWN_KEYS = ("episode_index", "length", "tasks", "dataset_from_index", "dataset_to_index")
_OWN_PREFIXES = ("data/", "videos/", "stats/", "meta/episodes/")


class VideoSpan(NamedTuple):
    name: str
    start: float
    stop: float | None
    """In seconds. None where the file is the episode's alone."""


@dataclass(frozen=True)
class Tables:
    ids: Array
    columns: Mapping[str, Array]
    extras: Mapping[int, Mapping[str, Any]]


class Catalog:
    """Pickles as a list of files, and loads them again when it is asked."""

    def __init__(self, info: Info) -> None:
        self.info = info
        root = info.root
        if info.is_v3:
            self.episode_files = sorted((root / paths.EPISODE_FOLDER).glob("*/*.parquet"))
        else:
            self.episode_files = [root / paths.V2_EPISODES]
        self._names: dict[tuple[int, int, str | None], str] = {}
        self._paths: dict[str, Path] = {}
        self.task_file = root / (paths.TASKS if info.is_v3 else paths.V2_TASKS)

    def __getstate__(self) -> dict[str, Any]:
        kept = {key: value for key, value in vars(self).items() if key not in ("_tables", "tasks")}
        return kept | {"_names": {}, "_paths": {}}

    @property
    def numbers(self) -> Sequence[int]:
        ids = self._tables.ids
        counted = not len(ids) or (ids[0], ids[-1]) == (0, len(ids) - 1)
        return range(len(ids)) if counted else tuple(ids.tolist())

    @cached_property
    def tasks(self) -> dict[int, str]:
        file = required_file(self.task_file)
        with as_damage(file.path):
            if self.info.is_v3:
                pairs = _task_pairs(read_table(file))
            else:
                pairs = [(row["task_index"], row["task"]) for row in json_lines(file)]
            tasks = {int(number): "" if text is None else str(text) for number, text in pairs}
            if len(set(pairs)) > len(tasks):
                raise ValueError("one task_index stands for two tasks")
            return tasks

    def stated_lengths(self, numbers: Sequence[int]) -> list[int]:
        rows = np.searchsorted(self._tables.ids, np.asarray(numbers, np.int64))
        return list(self._tables.columns["length"][rows].tolist())

    def episode_file(self, number: int) -> Path:
        """Return the table that lists the episode."""
        return self.episode_files[int(self._cells(number, [_LISTED_IN])[0])]

    def attrs(self, number: int) -> Mapping[str, Any]:
        """Return what other tools have added to the episode's row."""
        return self._tables.extras.get(number, {})

    def data_name(self, number: int) -> str:
        chunk, file = self._cells(number, _DATA) if self.info.is_v3 else (0, 0)
        return self._name(number, int(chunk), int(file), None)

    def data_path(self, number: int) -> Path:
        return self.path(self.data_name(number))

    def path(self, name: str) -> Path:
        if not self.info.is_v3:
            return self.info.root / name
        if name not in self._paths:
            self._paths[name] = self.info.root / name
        return self._paths[name]

    def video(self, number: int, key: str) -> VideoSpan | None:
        """Return where an episode's video is, or None if the table does not say."""
        if not self.info.is_v3:
            return VideoSpan(self.info.file_name(number, 0, 0, key), 0, None)
        chunk, file, start, stop = cells = self._cells(number, video_columns(key))
        if not all(map(math.isfinite, cells)):
            return None
        return VideoSpan(self._name(number, int(chunk), int(file), key), start, stop)

    def _name(self, number: int, chunk: int, file: int, key: str | None) -> str:
        """Many episodes share each file of v3.0."""
        if not self.info.is_v3:
            return self.info.file_name(number, chunk, file, key)
        if (chunk, file, key) not in self._names:
            self._names[chunk, file, key] = self.info.file_name(number, chunk, file, key)
        return self._names[chunk, file, key]

    def _cells(self, number: int, names: Sequence[str]) -> list[float]:
        tables = self._tables
        row = tables.ids.searchsorted(number)
        return [float(tables.columns[name][row]) for name in names]

    @cached_property
    def _tables(self) -> Tables:
        return self.read_tables()

    def read_tables(self) -> Tables:
        if not self.episode_files:
            place = Place(self.info.root / paths.EPISODE_FOLDER)
            remedy = "If its recording was interrupted, `demoreel repair` saves what it can."
            raise DamagedDataError(place, "there is no episode table", remedy)
        read = self._read_parquet if self.info.is_v3 else _read_lines
        pieces = []
        for path in self.episode_files:
            with as_damage(path):
                pieces.append(read(required_file(path)))
        ids = np.concatenate([piece.ids for piece in pieces])
        order = np.argsort(ids, kind="stable")
        columns = {
            name: np.concatenate([piece.columns[name] for piece in pieces])[order]
            for name in pieces[0].columns
        }
        columns[_LISTED_IN] = np.repeat(range(len(pieces)), [len(p.ids) for p in pieces])[order]
        with as_damage(self.episode_files[0]):
            if (twice := ids[order][1:][np.diff(ids[order]) == 0]).size:
                raise ValueError(f"episode {twice[0]} is listed twice")
            if min(ids.min(initial=0), columns["length"].min(initial=0)) < 0:
                raise ValueError("an episode's number or length is negative")
        extras = {number: row for piece in pieces for number, row in piece.extras.items()}
        return Tables(ids[order], columns, extras)

    def _read_parquet(self, file: SourceFile) -> Tables:
        videos = [key for key, entry in self.info.features.items() if entry["dtype"] == "video"]
        optional = [name for key in videos for name in video_columns(key)]
        others = [name for name in footer_of(file).schema.names if is_extra_column(name)]
        table = read_table(file, ["episode_index", "length", *_DATA, *optional, *others])
        columns = {name: integers_of(table[name]) for name in ("length", *_DATA)}
        for name in optional:
            present = name in table.column_names
            cells = np.asarray(table[name].to_numpy(), np.float64) if present else np.nan
            columns[name] = np.broadcast_to(cells, len(table))
        ids = integers_of(table["episode_index"])
        rows = table.select(others).to_pylist() if others else []
        return Tables(ids, columns, dict(zip(ids.tolist(), map(_stated, rows), strict=False)))


def _read_lines(file: SourceFile) -> Tables:
    ids, lengths, extras = [], [], {}
    for row in json_lines(file):
        ids.append(int(row["episode_index"]))
        lengths.append(int(row["length"]))
        if others := {name: value for name, value in row.items() if is_extra_column(name)}:
            extras[ids[-1]] = others
    return Tables(np.array(ids, np.int64), {"length": np.array(lengths, np.int64)}, extras)


def json_lines(file: SourceFile) -> Iterator[Any]:
    if file.size > MAX_LINES_BYTES:
        raise ValueError(f"it is past the limit of {MAX_LINES_BYTES >> 20} MiB")
    data = file.read(0, file.size)
    # Only a line feed ends a line: text may hold the other characters that `splitlines` takes.
    for line in data.decode(json.detect_encoding(data)).replace("\r", "\n").split("\n"):
        if line.strip():
            yield json.loads(line)


def _task_pairs(table: pa.Table) -> list[tuple[Any, Any]]:
    """The text is pandas's index, under whatever name that release of lerobot gave it."""
    texts = [name for name in table.column_names if name != "task_index"]
    name = next((name for name in ("task", "__index_level_0__") if name in texts), None) or texts[0]
    return list(zip(table["task_index"].to_pylist(), table[name].to_pylist(), strict=True))


def video_columns(key: str) -> list[str]:
    return [f"videos/{key}/{name}" for name in _VIDEO]


def is_extra_column(name: str) -> bool:
    return name not in _OWN_KEYS and not name.startswith((*_OWN_PREFIXES, "__index_level_"))


def _stated(row: Mapping[str, Any]) -> dict[str, Any]:
    """Return the row as JSON values, in which a date or a decimal is text."""
    stated = {name: value for name, value in row.items() if value is not None}
    return dict(json.loads(json.dumps(stated, default=str)))


def required_file(path: Path) -> SourceFile:
    file = SourceFile.find(path)
    if file is None:
        raise DamagedDataError(Place(path), "the file is missing", RESTORE)
    return file


@contextmanager
def as_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except DamagedDataError as error:
        raise DamagedDataError(error.place, error.problem, RESTORE, error.code) from error
    except (
        *(AttributeError, LookupError, OverflowError, RecursionError, TypeError, ValueError),
        pa.ArrowException,
    ) as error:
        reason = f"{error} is missing" if isinstance(error, KeyError) else error
        raise DamagedDataError(Place(path), f"it cannot be read ({reason})", RESTORE) from error
