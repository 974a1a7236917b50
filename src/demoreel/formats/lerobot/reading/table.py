"""One episode's rows in a data file, found by their ids and put in step order."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from demoreel.model.column import Array, Column, Values
from demoreel.model.errors import DamagedDataError, Place
from demoreel.model.field import TEXT, Field
from demoreel.model.notes import Note
from demoreel.model.views import TakenColumn
from demoreel.storage.parquet_column import ParquetColumn, integers_of
from demoreel.storage.parquet_rows import ParquetRows, footer_of, read_table
from demoreel.storage.source_file import SourceFile

MAX_ROWS = 1 << 27
_CACHED_FILES = 256


@lru_cache(maxsize=_CACHED_FILES)
def _rows_by_episode(file: SourceFile) -> dict[int, range | Array]:
    place = Place(file.path)
    if "episode_index" not in footer_of(file).names:
        raise DamagedDataError(place, "the table has no episode_index column")
    try:
        ids = integers_of(read_table(file, ["episode_index"])[0])
    except ValueError as error:
        raise DamagedDataError(place, f"episode_index holds no whole numbers ({error})") from error
    order = np.argsort(ids, kind="stable")
    found: dict[int, range | Array] = {}
    for rows in np.split(order, np.flatnonzero(np.diff(ids[order])) + 1) if len(ids) else ():
        first, last = int(rows[0]), int(rows[-1])
        found[int(ids[first])] = range(first, last + 1) if last - first < len(rows) else rows
    return found


def locate_rows(path: Path, number: int, shared: bool) -> tuple[SourceFile, range | Array]:
    """`shared` files hold several episodes. Any other is its episode's, whatever ids it holds."""
    place = Place(path, number)
    file = SourceFile.find(path)
    if file is None:
        raise DamagedDataError(place, "the file is missing")
    try:
        count = footer_of(file).rows
        if count > MAX_ROWS:
            raise DamagedDataError(place, f"the table is past the limit of {MAX_ROWS:,} rows")
        rows = _rows_by_episode(file).get(number) if shared else range(count)
    except DamagedDataError as error:
        raise DamagedDataError(place, error.problem, code=error.code) from error
    if rows is None:
        raise DamagedDataError(place, "the table has no row of this episode")
    return file, rows


class EpisodeRows:
    def __init__(self, path: Path, number: int, shared: bool) -> None:
        self.place = Place(path, number)
        self.notes: list[Note] = []
        file, rows = locate_rows(path, number, shared)
        self.length = len(rows)
        first, last = (int(rows[0]), int(rows[-1])) if self.length else (0, -1)
        self.run = ParquetRows(file, first, last + 1 - first, self.place)
        self._order = None if isinstance(rows, range) else rows - first
        if "frame_index" in self and self.length:
            self._sort(self.numbers("frame_index", np.int64))

    def __contains__(self, name: str) -> bool:
        return name in self.run.footer.names

    def in_order(self, column: Column) -> Column:
        """Put a column that was read from `run` in step order."""
        return column if self._order is None else TakenColumn(column, self._order)

    def column(self, field: Field, name: str | None = None) -> Column:
        place = self.place.within(field.name)
        return self.in_order(ParquetColumn(field, self.run, name or field.name, place))

    def numbers(self, name: str, dtype: type) -> Array:
        return np.asarray(self.column(Field(name, np.dtype(dtype), ()))[:])

    @cached_property
    def timestamps(self) -> Array | None:
        return self.numbers("timestamp", np.float64) if "timestamp" in self else None

    def _sort(self, steps: Array) -> None:
        if steps[0] == 0 and (np.diff(steps) == 1).all():
            return
        order = np.argsort(steps, kind="stable")
        gaps = np.diff(steps[order])
        if (gaps == 0).any():
            repeated = steps[order][gaps.argmin()]
            raise DamagedDataError(
                self.place, f"two rows have the frame_index {repeated}", code="repeated-step"
            )
        if (np.diff(steps) < 0).any():
            self._order = order if self._order is None else self._order[order]
            self.notes.append(
                Note("warning", "rows are out of order, and are read by frame_index", "row-order")
            )
        if (gaps > 1).any():
            self.notes.append(
                Note("warning", "frame_index has gaps, so rows may be missing", "step-gap")
            )


class TaskColumn(Column):
    """Task numbers, read as their text."""

    def __init__(
        self, field: Field, numbers: Column, tasks: Callable[[], Mapping[int, str]]
    ) -> None:
        super().__init__(field, len(numbers), numbers.place)
        self._numbers = numbers
        self._tasks = tasks

    def read_range(self, start: int, stop: int) -> Values:
        numbers, tasks = np.asarray(self._numbers.read_range(start, stop)).tolist(), self._tasks()
        for step, number in enumerate(numbers, start):
            if number not in tasks:
                raise DamagedDataError(
                    self.place.at(step), f"the task table has no task {number}", code="unknown-task"
                )
        return np.array([tasks[number] for number in numbers], TEXT)
