"""Read the episode and task tables. Their rows are looked up by id, whatever order they are in."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from demoreel.formats.lerobot import paths
from demoreel.formats.lerobot.reading.info import RESTORE, Info
from demoreel.formats.lerobot.reading.table import EpisodeRows, TableRows, locate_rows
from demoreel.media.video_index import VideoFile
from demoreel.model.column import Array
from demoreel.model.errors import DamagedDataError, Place
from demoreel.model.notes import Note
from demoreel.model.wording import reason_in
from demoreel.storage.parquet_column import integers_of
from demoreel.storage.parquet_rows import footer_of, read_table
from demoreel.storage.source_file import SourceFile

MAX_LINES_BYTES = 1 << 30
DATA_COLUMNS = ("data/chunk_index", "data/file_index")
_ROWS = ("dataset_from_index", "dataset_to_index")
_VIDEO = ("chunk_index", "file_index", "from_timestamp", "to_timestamp")
_TASK_KEYS = ("tasks", "task", "task_index", "language_instruction", "instruction")
_NO_TASK: tuple[Any, ...] = (None, "", [])
_LISTED_IN = "listed in"
_OWN_KEYS = ("episode_index", "length", "tasks", "dataset_from_index", "dataset_to_index")
_OWN_PREFIXES = ("data/", "videos/", "stats/", "meta/episodes/")


class VideoSpan(NamedTuple):
    name: str
    start: float
    stop: float | None
    """Times are in seconds. The stop is None where the file is the episode's alone."""


@dataclass(frozen=True)
class Tables:
    ids: Array
    columns: Mapping[str, Array]
    extras: Mapping[int, Mapping[str, Any]]


@dataclass
class Found:
    """This records the files that are not where the metadata puts them."""

    data: dict[int, str] = field(default_factory=dict)
    rows: dict[int, range | Array] = field(default_factory=dict)
    lengths: dict[int, int] = field(default_factory=dict)
    videos: dict[str, dict[int, VideoSpan]] = field(default_factory=dict)
    image_folders: dict[str, dict[int, str]] = field(default_factory=dict)
    unplaced: dict[str, str] = field(default_factory=dict)
    """These cameras' files cannot be given to episodes, each for the reason given."""
    notes: list[Note] = field(default_factory=list)


class Catalog:
    """A catalog says where episodes lie. It pickles as a list of files, which it loads on use."""

    is_parquet = True
    """The rows lie in Parquet files in v2 and v3."""
    declares_columns = True

    def __init__(self, info: Info) -> None:
        self.info = info
        root = info.root
        self.found = Found()
        self._names: dict[tuple[int, int, str | None], str] = {}
        self._paths: dict[str, Path] = {}
        self.episode_files = _episode_files(info)
        usual, other = (paths.TASKS, paths.V2_TASKS)[:: 1 if info.is_v3 else -1]
        has_other = not (root / usual).is_file() and (root / other).is_file()
        self.task_file = root / (other if has_other else usual)

    def __getstate__(self) -> dict[str, Any]:
        cached = ("_tables", "tasks", "listed_tasks")
        kept = {key: value for key, value in vars(self).items() if key not in cached}
        return kept | {"_names": {}, "_paths": {}}

    @property
    def is_standard(self) -> bool:
        """Say whether the files lie where lerobot's Parquet loader looks for them."""
        return self.is_parquet and not self.found.notes

    @property
    def numbers(self) -> Sequence[int]:
        ids = self._tables.ids
        counted = not len(ids) or (ids[0], ids[-1]) == (0, len(ids) - 1)
        return range(len(ids)) if counted else tuple(ids.tolist())

    @cached_property
    def tasks(self) -> dict[int, str]:
        """Return each task's text by its number, or none if there is no task table."""
        if (file := SourceFile.find(self.task_file)) is None:
            return {}
        with as_damage(file.path):
            if file.path.suffix == ".parquet":
                pairs = _task_pairs(read_table(file))
            else:
                pairs = [(row["task_index"], row["task"]) for row in json_lines(file)]
            tasks = {int(number): "" if text is None else str(text) for number, text in pairs}
            if len(set(pairs)) > len(tasks):
                raise ValueError("one task_index stands for two tasks")
            return tasks

    @cached_property
    def listed_tasks(self) -> dict[int, list[Any]]:
        """Return the tasks, as text or as numbers, that the episode table lists for each."""
        listed: dict[int, list[Any]] = {}
        for path in self.episode_files:
            with as_damage(path):
                file = required_file(path)
                if path.suffix == ".parquet":
                    rows = read_table(file, ["episode_index", *_TASK_KEYS]).to_pylist()
                else:
                    rows = json_lines(file)
                for row in rows:
                    cell: Any = next((row[k] for k in _TASK_KEYS if row.get(k) not in _NO_TASK), [])
                    listed[int(row["episode_index"])] = cell if isinstance(cell, list) else [cell]
        return listed

    def declared_lengths(self, numbers: Sequence[int]) -> list[int]:
        if self.found.lengths:
            return [self.found.lengths[number] for number in numbers]
        rows = np.searchsorted(self._tables.ids, np.asarray(numbers, np.int64))
        return list(self._tables.columns["length"][rows].tolist())

    def episode_file(self, number: int) -> Path:
        """Return the table that lists the episode."""
        return self.episode_files[int(self.cells(number, [_LISTED_IN])[0])]

    def attrs(self, number: int) -> Mapping[str, Any]:
        """Return what other tools have added to the episode's row."""
        return self._tables.extras.get(number, {})

    def data_name(self, number: int) -> str:
        if number in self.found.data:
            return self.found.data[number]
        cells = self.cells(number, DATA_COLUMNS) if self.info.is_v3 else (0, 0)
        chunk, file = (int(cell) if math.isfinite(cell) else 0 for cell in cells)
        return self._name(number, chunk, file, None)

    def rows(self, number: int) -> TableRows:
        known = self.found.rows.get(number)
        return EpisodeRows(self.data_path(number), number, self.info.is_v3, known)

    def count_rows(self, number: int) -> int:
        if number in self.found.rows:
            return len(self.found.rows[number])
        return len(locate_rows(self.data_path(number), number, self.info.is_v3)[1])

    def frame_times(self, rows: Callable[[], TableRows], key: str) -> Array | None:
        """Return the time of each row's frame, in a version whose rows give it."""
        return None

    def video_file(self, name: str) -> VideoFile | None:
        return SourceFile.find(self.path(name))

    def stored_size(self, name: str) -> int | None:
        """Return the bytes of a data or video file, or None if it is missing."""
        file = SourceFile.find(self.info.root / name)
        return file.size if file else None

    def stamped_files(self, names: Iterable[str]) -> list[Path]:
        """Return the files that change whenever these data and video files do."""
        return [self.info.root / name for name in (paths.INFO, *names)]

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
        if number in self.found.videos.get(key, ()):
            return self.found.videos[key][number]
        if key in self.found.unplaced:
            return None
        if not self.info.is_v3:
            return VideoSpan(self.info.file_name(number, 0, 0, key), 0, None)
        chunk, file, start, stop = cells = self.cells(number, video_columns(key))
        if not all(map(math.isfinite, cells)):
            return None
        return VideoSpan(self._name(number, int(chunk), int(file), key), start, stop)

    def _name(self, number: int, chunk: int, file: int, key: str | None) -> str:
        """Return a file's name, and cache it in v3.0, where many episodes share each file."""
        if not self.info.is_v3:
            return self.info.file_name(number, chunk, file, key)
        if (chunk, file, key) not in self._names:
            self._names[chunk, file, key] = self.info.file_name(number, chunk, file, key)
        return self._names[chunk, file, key]

    def has_columns(self, names: Sequence[str]) -> bool:
        """Say whether the episode table has a value in each of these columns."""
        columns = self._tables.columns
        return all(name in columns and np.isfinite(columns[name]).any() for name in names)

    def cells(self, number: int, names: Sequence[str]) -> list[float]:
        """Return an episode's values in the episode table, with NaN for those that it lacks."""
        tables = self._tables
        row = tables.ids.searchsorted(number)
        return [float(tables.columns[n][row]) if n in tables.columns else math.nan for n in names]

    @cached_property
    def _tables(self) -> Tables:
        return self.read_tables()

    def read_tables(self) -> Tables:
        if not self.episode_files:
            place = Place(self.info.root / paths.EPISODE_FOLDER)
            remedy = "If its recording was interrupted, `demoreel repair` saves what it can."
            raise DamagedDataError(place, "there is no episode table", remedy)
        pieces = []
        for path in self.episode_files:
            read = _read_parquet if path.suffix == ".parquet" else _read_lines
            with as_damage(path):
                pieces.append(read(required_file(path)))
        ids = np.concatenate([piece.ids for piece in pieces])
        order = np.argsort(ids, kind="stable")
        columns = {
            name: np.concatenate([_column(piece, name) for piece in pieces])[order]
            for name in {name for piece in pieces for name in piece.columns}
        }
        columns[_LISTED_IN] = np.repeat(range(len(pieces)), [len(p.ids) for p in pieces])[order]
        with as_damage(self.episode_files[0]):
            if (twice := ids[order][1:][np.diff(ids[order]) == 0]).size:
                raise ValueError(f"episode {twice[0]} is listed twice")
            if (ids < 0).any() or (columns.get("length", ids) < 0).any():
                raise ValueError("an episode's number or length is negative")
        extras = {number: row for piece in pieces for number, row in piece.extras.items()}
        return Tables(ids[order], columns, extras)


def _episode_files(info: Info) -> list[Path]:
    """Return the version's own episode table or, failing that, one in another usual place."""
    folder, lines = info.root / paths.EPISODE_FOLDER, info.root / paths.V2_EPISODES
    if not info.is_v3 and lines.is_file():
        return [lines]
    if found := sorted(folder.glob("*/*.parquet")) or sorted(folder.glob("*.parquet")):
        return found
    others = [path for path in (folder.with_suffix(".parquet"), lines) if path.is_file()]
    return others[:1] or ([] if info.is_v3 else [lines])


def _column(piece: Tables, name: str) -> Array:
    return piece.columns[name] if name in piece.columns else np.full(len(piece.ids), np.nan)


def _is_locator(name: str) -> bool:
    is_video = name.startswith("videos/") and name.rpartition("/")[2] in _VIDEO
    return is_video or name in (*DATA_COLUMNS, *_ROWS)


def _read_parquet(file: SourceFile) -> Tables:
    names = footer_of(file).schema.names
    if "episode_index" not in names:
        raise KeyError("episode_index")
    locators, others = list(filter(_is_locator, names)), list(filter(is_extra_column, names))
    table = read_table(file, ["episode_index", "length", *locators, *others])
    columns = {name: np.asarray(table[name].to_numpy(), np.float64) for name in locators}
    if "length" in names:
        columns["length"] = integers_of(table["length"])
    ids = integers_of(table["episode_index"])
    rows = table.select(others).to_pylist() if others else []
    return Tables(ids, columns, dict(zip(ids.tolist(), map(_json_row, rows), strict=False)))


def _read_lines(file: SourceFile) -> Tables:
    ids, lengths, extras = [], [], {}
    locators: dict[str, dict[int, float]] = {}
    for row in json_lines(file):
        ids.append(int(row["episode_index"]))
        lengths += [int(row["length"])] if "length" in row else []
        if others := {name: value for name, value in row.items() if is_extra_column(name)}:
            extras[ids[-1]] = others
        for name in filter(_is_locator, row):
            locators.setdefault(name, {})[ids[-1]] = row[name]
    columns = {name: np.array([*map(cells.get, ids)], float) for name, cells in locators.items()}
    if len(lengths) == len(ids):
        columns["length"] = np.array(lengths, np.int64)
    return Tables(np.array(ids, np.int64), columns, extras)


def json_lines(file: SourceFile) -> Iterator[Any]:
    if file.size > MAX_LINES_BYTES:
        raise ValueError(f"it is past the limit of {MAX_LINES_BYTES >> 20} MiB")
    data = file.read(0, file.size)
    # Only a line feed ends a line: text may hold the other characters that `splitlines` takes.
    for line in data.decode(json.detect_encoding(data)).replace("\r", "\n").split("\n"):
        if line.strip():
            yield json.loads(line)


def _task_pairs(table: pa.Table) -> list[tuple[Any, Any]]:
    """Return each task's number and text. The text is pandas's index, under any name."""
    texts = [name for name in table.column_names if name != "task_index"]
    name = next((name for name in ("task", "__index_level_0__") if name in texts), None) or texts[0]
    is_numbered = "task_index" in table.column_names
    numbers = table["task_index"].to_pylist() if is_numbered else range(len(table))
    return list(zip(numbers, table[name].to_pylist(), strict=True))


def video_columns(key: str) -> list[str]:
    return [f"videos/{key}/{name}" for name in _VIDEO]


def is_extra_column(name: str) -> bool:
    return name not in _OWN_KEYS and not name.startswith((*_OWN_PREFIXES, "__index_level_"))


def _json_row(row: Mapping[str, Any]) -> dict[str, Any]:
    """Return the row as JSON values, in which a date or a decimal is text."""
    present = {name: value for name, value in row.items() if value is not None}
    return dict(json.loads(json.dumps(present, default=str)))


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
        remedy = "Correct the file, or restore it from a good copy of the dataset."
        raise DamagedDataError(
            Place(path), f"it cannot be read ({reason_in(error)})", remedy
        ) from error
