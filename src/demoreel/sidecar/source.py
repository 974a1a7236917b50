"""A dataset completed by its sidecar with all that its format could not hold."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from demoreel.model.column import Column
from demoreel.model.dataset import Dataset
from demoreel.model.episode import Episode
from demoreel.model.errors import DamagedDataError, DemoreelError, Place
from demoreel.model.field import Field, Role
from demoreel.model.notes import Note, without_topic
from demoreel.model.provenance import Placement, Provenance
from demoreel.model.schema import Schema, Vector, can_join
from demoreel.model.views import RelabelledColumn, join_values
from demoreel.model.wrapping import WrappedSource
from demoreel.sidecar.attributes import decode_attributes
from demoreel.sidecar.overflow import ExactTextColumn, open_side_column, table_name
from demoreel.sidecar.reader import Sidecar, first_changed_file, malformed_as_damage
from demoreel.sidecar.writer import (
    ATTRIBUTE_FILE,
    EPISODE_TABLE,
    SIDE_FILES,
    SIDECAR_FILE,
    SIDECAR_FOLDER,
)
from demoreel.storage.containment import stays_inside
from demoreel.storage.parquet import storable_text
from demoreel.storage.parquet_rows import ParquetRows, footer_of
from demoreel.storage.source_file import SourceFile

_CARRIED_TOPIC = "orientation"


def with_sidecar(dataset: Dataset) -> Dataset:
    """The dataset as it is, with a warning, if its sidecar is stale or damaged."""
    sidecar = Sidecar.find(dataset.path)
    if sidecar is None:
        return dataset
    try:
        files = sidecar.listed_files()
        if dataset.path.is_file() and all(path != dataset.path for path, *_ in files.values()):
            return dataset
        count = footer_of(sidecar.file(EPISODE_TABLE)).rows
        if changed := first_changed_file(files):
            problem = f"{changed} has changed since it was written"
        elif count != len(dataset):
            problem = f"it describes {count:,} episodes, and there are {len(dataset):,}"
        else:
            with malformed_as_damage(Place(sidecar.root / SIDECAR_FILE)):
                return _completed(dataset, sidecar, list(files))
    except DemoreelError as error:
        problem = error.problem if isinstance(error, DamagedDataError) else str(error)
    text = (
        f"{SIDECAR_FILE} is not used, as {problem}; names, attributes and fields that only it "
        "keeps are left out"
    )
    return replace(dataset, notes=(*dataset.notes, Note("warning", text, "sidecar")))


def _completed(dataset: Dataset, sidecar: Sidecar, names: Sequence[str]) -> Dataset:
    content, source = sidecar.content, sidecar.provenance()
    schema = _schema(dataset.schema, source)
    splits = {str(name): _members(text, len(dataset)) for name, text in content["splits"].items()}
    added = frozenset(schema) - {placement.target for placement in source.placements}
    origin = sidecar.provenance(content["earlier"]) if content["earlier"] else source
    provenance = replace(
        origin,
        placements=(
            *_with_purposes(origin.placements, schema),
            *map(Placement.placeholder, sorted(added - origin.placeholders)),
        ),
        added_splits=origin.added_splits | frozenset(() if splits else dataset.splits),
    )
    side_files = {
        name.removeprefix(SIDE_FILES): path
        for name in names
        if name.startswith(SIDE_FILES)
        and (path := sidecar.root / name).is_file()
        and stays_inside(sidecar.root, path)
    }
    ours = set(names)
    fps = None if content["fps"] is None else float(content["fps"])
    known = {"fps": fps, "robot": content["robot"]} | {
        role.value: True for role in source.schema.vectors if role in schema.vectors
    }
    settled = [_CARRIED_TOPIC, *(topic for topic, value in known.items() if value)]
    carried = [Note(**note) for note in content["notes"] if note["topic"] == _CARRIED_TOPIC]
    return replace(
        dataset,
        source=_SidecarSource(
            dataset.source,
            replace(sidecar),
            dataset.numbers if isinstance(dataset.numbers, range) else _rows(dataset.numbers),
            source,
            schema,
            frozenset(name for name in dataset.schema if schema[name] != dataset.schema[name]),
        ),
        schema=schema,
        fps=fps or dataset.fps,
        robot=str(content["robot"]) if content["robot"] else dataset.robot,
        splits=splits or dataset.splits,
        side_files=side_files | {n: p for n, p in dataset.side_files.items() if n not in ours},
        notes=(*without_topic(dataset.notes, *settled), *carried),
        provenance=provenance,
    )


def _with_purposes(placements: Sequence[Placement], schema: Schema) -> list[Placement]:
    firsts = {place.field: place for place in reversed(placements)}
    vectors = {part for vector in schema.vectors.values() for part in vector.parts}
    return [
        replace(p, purpose="copy")
        if p.field and p is not firsts[p.field] and not p.span and p.target not in vectors
        else p
        for p in placements
    ]


def _schema(own: Schema, source: Provenance) -> Schema:
    """The reader's fields with what the source knew of them, and the fields kept beside."""
    fields = dict(own)
    alone: dict[str, str] = {}
    for placement in source.placements:
        known, target = source.schema[placement.field], fields.get(placement.target)
        if placement.kind == "sidecar":
            fields.setdefault(known.name, known)
            alone.setdefault(known.name, known.name)
        elif target and placement.span is None:
            fields[target.name] = _described(target, known)
            alone.setdefault(known.name, target.name)
    vectors = dict(own.vectors)
    for role, vector in source.schema.vectors.items():
        parts = tuple(alone.get(part, "") for part in vector.parts)
        if role not in vectors and all(p in fields and can_join(fields[p]) for p in parts):
            vectors[role] = Vector(parts)
    return Schema(fields.values(), vectors)


def _described(target: Field, known: Field) -> Field:
    is_picture = known.role in (Role.CAMERA, Role.DEPTH)
    fits = target.shape[:2] == known.shape[:2] if is_picture else target.is_text == known.is_text
    return replace(
        target,
        role=known.role if fits and target.role is not Role.INSTRUCTION else target.role,
        dimension_names=target.dimension_names or known.dimension_names,
        description=target.description or known.description,
        unit=target.unit or known.unit,
        frame=target.frame or known.frame,
        delta=known.delta if target.delta is None else target.delta,
    )


def _members(text: str, count: int) -> Sequence[int]:
    runs = [[int(end) for end in run.split("-")] for run in text.split(",")]
    if not all(0 <= run[0] <= run[-1] < count for run in runs):
        raise ValueError("it names an episode that is not there")
    ranges = [range(run[0], run[-1] + 1) for run in runs]
    return ranges[0] if len(ranges) == 1 else tuple(sorted(set().union(*ranges)))


def _rows(numbers: Sequence[int]) -> dict[int, int]:
    return {number: row for row, number in enumerate(numbers)}


@dataclass(frozen=True)
class _SidecarSource(WrappedSource):
    sidecar: Sidecar
    rows: range | Mapping[int, int]
    source: Provenance
    schema: Schema
    relabelled: frozenset[str]

    def episode(self, number: int) -> Episode:
        episode = self.inner.episode(number)
        row = _Row(self.sidecar, self._index(number), number)
        columns = episode.openers
        for name in self.relabelled.intersection(columns):
            columns[name] = partial(_relabelled, self.schema[name], columns[name])
        if kept := row["step_fields"]:
            self._add_side_columns(columns, kept, row, episode.length)
        return episode.changed(
            columns=columns,
            attrs=partial(row.decoded, "attrs", "attr_types"),
            final=lambda: self._final(row.decoded("final", "final_types")),
            origin=replace(episode.origin, mirrored=bool(row["mirrored"])),
        )

    def recordings(self, numbers: Sequence[int]) -> list[Hashable]:
        # A copy, so that the content is not pickled along with this source.
        related = replace(self.sidecar).content.get("related", ())
        with malformed_as_damage(Place(self.sidecar.root / SIDECAR_FILE)):
            groups = [_members(text, len(self.rows)) for text in related]
        firsts = {index: group[0] for group in groups for index in group}
        return [firsts.get(index, index) for index in map(self._index, numbers)]

    def _index(self, number: int) -> int:
        return self.rows.index(number) if isinstance(self.rows, range) else self.rows[number]

    def _add_side_columns(
        self, columns: dict[str, Callable[[], Column]], kept: list[str], row: _Row, length: int
    ) -> None:
        def beside(field: Field) -> Column:
            return open_side_column(field, row.steps(length), row.place.within(field.name))

        def exact(opener: Callable[[], Column], name: str) -> Column:
            return ExactTextColumn(opener(), row.steps(length), name)

        for placement in self.source.placements:
            if storable_text(placement.field) not in kept:
                continue
            if placement.kind == "sidecar":
                columns[placement.field] = partial(beside, self.schema[placement.field])
            elif opener := columns.get(placement.target):
                columns[placement.target] = partial(exact, opener, placement.field)

    def _final(self, by_source_name: Mapping[str, Any]) -> dict[str, Any]:
        parts: dict[str, list[str]] = {}
        for placement in self.source.placements if by_source_name else ():
            parts.setdefault(placement.target, []).append(placement.field)
        final = {}
        for target, names in parts.items():
            if target in self.schema and all(name in by_source_name for name in names):
                field, values = self.schema[target], [by_source_name[name] for name in names]
                blocks = [np.asarray(value)[np.newaxis] for value in values]
                final[target] = values[0] if field.varies else join_values(field, blocks)[0]
        return final

    def fingerprint(self, numbers: Sequence[int]) -> str:
        return self.inner.fingerprint(numbers) + self.sidecar.file(EPISODE_TABLE).stamp


def _relabelled(field: Field, opener: Callable[[], Column]) -> Column:
    return RelabelledColumn(field, opener())


class _Row:
    """One episode's row of the episode table, read a cell at a time."""

    def __init__(self, sidecar: Sidecar, index: int, number: int) -> None:
        self._sidecar = sidecar
        self._index = index
        file = sidecar.file(EPISODE_TABLE)
        self.place = Place(file.path, number)
        self._rows = ParquetRows(file, index, 1, self.place)

    def __getitem__(self, name: str) -> Any:
        return self._rows.read(name, 0, 1)[0].as_py()

    def decoded(self, values: str, types: str) -> dict[str, Any]:
        with malformed_as_damage(self.place):
            return decode_attributes(self[values], self[types], self._bulk, self.place)

    def steps(self, length: int) -> ParquetRows:
        file = self._sidecar.file(f"{SIDECAR_FOLDER}/{table_name(self._index)}")
        with malformed_as_damage(self.place):
            if length != self["length"]:
                raise ValueError(f"it lists {self['length']} steps, and there are {length}")
            return ParquetRows(file, int(self["step_row"]), length, self.place)

    def _bulk(self, offset: int, size: int) -> bytes:
        if not size:
            return b""
        file: SourceFile = self._sidecar.file(ATTRIBUTE_FILE)
        start = self["attr_offset"] + offset
        if not 0 <= start <= start + size <= file.size:
            raise DamagedDataError(
                Place(file.path, self.place.episode), "the file is cut short", code="truncated-file"
            )
        return file.read(start, size)
