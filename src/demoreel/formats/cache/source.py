"""Read a cache's tables as episodes."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from demoreel.formats.cache.columns import REBUILD, Extent, open_column
from demoreel.formats.cache.layout import StoredField, table_name
from demoreel.model.episode import Episode, Origin
from demoreel.model.errors import DamagedDataError, Place
from demoreel.storage.source_file import SourceFile, stamp_files


class CacheSource:
    def __init__(
        self, folder: Path, manifest: Mapping[str, Any], fields: Sequence[StoredField]
    ) -> None:
        self._folder, self._fields = folder, fields
        self._build, self._batch_steps = manifest["build"], int(manifest["batch_steps"])
        self._sizes = [int(table["bytes"]) for table in manifest["tables"]]
        rows: list[tuple[int, int, int, int]] = []
        self._absent: dict[int, frozenset[int]] = {}
        for index, table in enumerate(manifest["tables"]):
            for record, (length, first_batch, absent) in enumerate(table["episodes"]):
                if absent:
                    self._absent[len(rows)] = frozenset(absent)
                # Every step takes at least a byte, which bounds what a manifest can claim.
                if not (0 < length <= self._sizes[index] and first_batch >= 0):
                    raise ValueError("an episode's length or place is impossible")
                rows.append((index, record, first_batch, length))
        if self._batch_steps < 1 or not re.fullmatch("[0-9a-f]{1,64}", self._build):
            raise ValueError("`build` or `batch_steps` is impossible")
        self.count = len(rows)
        self._rows = np.array(rows, np.int64).reshape(-1, 4)
        self._steps = np.bincount(self._rows[:, 0], self._rows[:, 3])

    def episode(self, number: int) -> Episode:
        table, record, first_batch, length = self._rows[number].tolist()
        file = self._file(table, number)
        absent = self._absent.get(number, ())

        def open_field(column: int) -> Any:
            stored = self._fields[column]
            place = Place(file.path, number, stored.field.name)
            return open_column(
                Extent(file, first_batch, self._batch_steps, length, column, stored, place)
            )

        columns = {
            stored.field.name: partial(open_field, column)
            for column, stored in enumerate(self._fields)
            if column not in absent
        }
        origin = Origin(number, table_name(self._build, table), record)
        return Episode(length, columns, dict, origin)

    def stored_bytes(self, numbers: Sequence[int]) -> list[int]:
        rows = self._rows[list(numbers)].tolist()
        return [int(self._sizes[table] * length / self._steps[table]) for table, *_, length in rows]

    def lengths(self, numbers: Sequence[int], most_bytes: int) -> list[int] | None:
        return list(self._rows[list(numbers), 3].tolist())

    def find_damage(self, numbers: Sequence[int]) -> list[DamagedDataError]:
        found = []
        for table, number in self._first_by_table(numbers).items():
            try:
                self._file(table, number)
            except DamagedDataError as damage:
                found.append(damage)
        return found

    def fingerprint(self, numbers: Sequence[int]) -> str:
        return stamp_files(map(self._path, self._first_by_table(numbers)))

    def _first_by_table(self, numbers: Sequence[int]) -> dict[int, int]:
        firsts: dict[int, int] = {}
        for table, number in zip(self._rows[list(numbers), 0].tolist(), numbers, strict=True):
            firsts.setdefault(table, number)
        return firsts

    def _path(self, table: int) -> Path:
        return self._folder / table_name(self._build, table)

    def _file(self, table: int, number: int) -> SourceFile:
        file = SourceFile.find(self._path(table))
        if file is None or file.size != self._sizes[table]:
            problem = "the table is missing, or the cache was rebuilt after it was opened"
            if file:
                problem = f"the table has {file.size:,} bytes, not {self._sizes[table]:,}"
            raise DamagedDataError(Place(self._path(table), number), problem, REBUILD)
        return file
