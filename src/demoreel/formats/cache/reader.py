"""Opening a cache."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from demoreel.contract.reader import ReadOptions
from demoreel.formats.cache.columns import REBUILD, Extent, open_column
from demoreel.formats.cache.detect import MANIFEST
from demoreel.formats.cache.layout import VERSION, StoredField, table_name
from demoreel.model.dataset import Dataset
from demoreel.model.episode import Episode, Origin
from demoreel.model.errors import DamagedDataError, DemoreelError, Place, UsageError
from demoreel.model.field import Role
from demoreel.model.schema import Schema, Vector
from demoreel.storage.source_file import SourceFile, read_json_object, stamp_files


def open_dataset(path: Path, options: ReadOptions) -> Dataset:
    manifest = read_json_object(path / MANIFEST)
    if manifest.get("version") != VERSION:
        raise DemoreelError(
            f"{path} is a cache of version {manifest.get('version')!r}, and this release reads "
            f"version {VERSION}. {REBUILD}"
        )
    try:
        dataset = _dataset(path, manifest)
    except (AttributeError, KeyError, OverflowError, TypeError, ValueError) as error:
        problem = f"it is not a cache's manifest ({type(error).__name__}: {error})"
        raise DamagedDataError(Place(path / MANIFEST), problem, REBUILD) from error
    if options.bgr_cameras(dataset.schema):
        raise UsageError(f"{path} is a cache. Give --bgr when it is built, not when it is read.")
    return dataset


def _dataset(path: Path, manifest: Mapping[str, Any]) -> Dataset:
    fields = [StoredField.from_json(name, entry) for name, entry in manifest["fields"].items()]
    source = CacheSource(path, manifest, fields)
    vectors = {
        Role(role): Vector(tuple(entry["parts"]), bool(entry["chosen"]))
        for role, entry in manifest["vectors"].items()
    }
    schema = Schema((stored.field for stored in fields), vectors)
    splits = {name: tuple(map(int, members)) for name, members in manifest["splits"].items()}
    if any(part not in schema for vector in vectors.values() for part in vector.parts):
        raise ValueError("a vector names a field that is not there")
    if any(not 0 <= number < source.count for split in splits.values() for number in split):
        raise ValueError("a split names an episode that is not there")
    return Dataset(
        source,
        range(source.count),
        schema,
        name=str(manifest["name"]),
        format="cache",
        path=path,
        fps=None if manifest["fps"] is None else float(manifest["fps"]),
        robot=None if manifest["robot"] is None else str(manifest["robot"]),
        splits=splits,
        attrs=dict(manifest["attrs"]),
    )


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
