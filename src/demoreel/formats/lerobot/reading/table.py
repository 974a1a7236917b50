"""Find one episode's rows in a data file by their ids, and put them in step order."""

from __future__ import annotations

import base64
import json
from collections.abc import Callable, Collection
from functools import cached_property, lru_cache, partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from demoreel.model.column import Array, Column, Values
from demoreel.model.errors import DamagedDataError, Place
from demoreel.model.field import TEXT, Field
from demoreel.model.notes import Note
from demoreel.model.views import TakenColumn
from demoreel.storage.parquet_column import ArrowRows, ParquetColumn, integers_of
from demoreel.storage.parquet_rows import ParquetRows, footer_of, read_table
from demoreel.storage.source_file import SourceFile

MAX_ROWS = 1 << 27
_CACHED_FILES = 256


@lru_cache(maxsize=_CACHED_FILES)
def rows_by_episode(file: SourceFile) -> dict[int, range | Array]:
    place = Place(file.path)
    if "episode_index" not in footer_of(file).names:
        raise DamagedDataError(place, "the table has no episode_index column")
    return group_rows(read_table(file, ["episode_index"])[0], place)


def group_rows(episode_index: pa.ChunkedArray, place: Place) -> dict[int, range | Array]:
    try:
        ids = integers_of(episode_index)
    except ValueError as error:
        raise DamagedDataError(place, f"episode_index holds no whole numbers ({error})") from error
    order = np.argsort(ids, kind="stable")
    found: dict[int, range | Array] = {}
    for rows in np.split(order, np.flatnonzero(np.diff(ids[order])) + 1) if len(ids) else ():
        first, last = int(rows[0]), int(rows[-1])
        found[int(ids[first])] = range(first, last + 1) if last - first < len(rows) else rows
    return found


def locate_rows(path: Path, number: int, shared: bool) -> tuple[SourceFile, range | Array]:
    """Return an episode's file and rows. Unless the file is `shared`, all of its rows count."""
    place = Place(path, number)
    file = SourceFile.find(path)
    if file is None:
        raise DamagedDataError(place, "the file is missing")
    try:
        count = footer_of(file).rows
        if count > MAX_ROWS:
            raise DamagedDataError(place, f"the table is past the limit of {MAX_ROWS:,} rows")
        rows = rows_by_episode(file).get(number) if shared else range(count)
    except DamagedDataError as error:
        raise DamagedDataError(place, error.problem, code=error.code) from error
    if rows is None:
        raise DamagedDataError(place, "the table has no row of this episode")
    return file, rows


class TableRows:
    """These are one episode's rows in a table of any kind."""

    def __init__(
        self,
        place: Place,
        rows: range | Array,
        names: Collection[str],
        open_run: Callable[[int, int], ArrowRows],
    ) -> None:
        """Order the rows. `open_run` takes the first row and the number of rows up to the last."""
        self.place, self.names = place, names
        self.notes: list[Note] = []
        self.length = len(rows)
        first, last = (int(rows[0]), int(rows[-1])) if self.length else (0, -1)
        self.run = open_run(first, last + 1 - first)
        self._order = None if isinstance(rows, range) else rows - first
        if "frame_index" in self and self.length:
            self._sort(self.numbers("frame_index", np.int64))

    def __contains__(self, name: str) -> bool:
        return name in self.names

    def in_order(self, column: Column) -> Column:
        """Put a column that was read from `run` in step order."""
        return column if self._order is None else TakenColumn(column, self._order)

    def ordered(self, values: Array) -> Array:
        """Put values that were read from `run` in step order."""
        return values if self._order is None else values[self._order]

    def column(self, field: Field, name: str | None = None) -> Column:
        place = self.place.within(field.name)
        return self.in_order(ParquetColumn(field, self.run, name or field.name, place))

    def numbers(self, name: str, dtype: type) -> Array:
        return np.asarray(self.column(Field(name, np.dtype(dtype), ()))[:])

    @cached_property
    def timestamps(self) -> Array | None:
        return self.numbers("timestamp", np.float64) if "timestamp" in self else None

    @cached_property
    def task_numbers(self) -> frozenset[int]:
        has_numbers = "task_index" in self
        return frozenset(self.numbers("task_index", np.int64).tolist() if has_numbers else ())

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


class EpisodeRows(TableRows):
    """These are one episode's rows in a Parquet file. `known` gives them if the file does not."""

    run: ParquetRows

    def __init__(
        self, path: Path, number: int, shared: bool, known: range | Array | None = None
    ) -> None:
        place = Place(path, number)
        file, rows = locate_rows(path, number, shared and known is None)
        open_run = partial(ParquetRows, file, place=place)
        super().__init__(place, rows if known is None else known, footer_of(file).leaves, open_run)


class JsonColumn(Column):
    """This column reads cells that are neither numbers nor text, such as records, as JSON text."""

    def __init__(self, field: Field, run: ArrowRows, place: Place) -> None:
        super().__init__(field, run.count, place)
        self._run = run

    def read_range(self, start: int, stop: int) -> Values:
        if start == stop:
            return np.empty(0, TEXT)
        array = self._run.read(self.field.name, start, stop)
        # Python's own times stop at microseconds.
        cells = (array.cast(pa.int64()) if _has_nanoseconds(array) else array).to_pylist()
        return np.array([json.dumps(c, ensure_ascii=False, default=_as_text) for c in cells], TEXT)


def _has_nanoseconds(array: pa.Array) -> bool:
    return getattr(array.type, "unit", None) == "ns"


def _as_text(value: object) -> str:
    return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)
