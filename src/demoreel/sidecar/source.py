"""Complete a dataset with what its sidecar holds."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from demoreel.model.column import Column
from demoreel.model.dataset import Dataset
from demoreel.model.episode import Episode, Origin
from demoreel.model.errors import DamagedDataError, DemoreelError, Place
from demoreel.model.field import Field, Role
from demoreel.model.labels import Labels
from demoreel.model.notes import QUIRKS, UNUSABLE_SIDECAR, Note, in_part, without_topic
from demoreel.model.provenance import Placement, Provenance
from demoreel.model.schema import Schema, Vector, can_join
from demoreel.model.views import RelabelledColumn, join_values
from demoreel.model.wording import counted, number_ranges
from demoreel.model.wrapping import WrappedSource
from demoreel.sidecar.auxiliary import with_auxiliary_files
from demoreel.sidecar.checksums import has_changed
from demoreel.sidecar.matching import Rows, find_changes, find_row, match_rows
from demoreel.sidecar.overflow import ExactTextColumn, open_overflow_column
from demoreel.sidecar.precedence import Record, has_own_fps, merged_attrs, merged_splits
from demoreel.sidecar.reader import (
    EPISODE_TABLE,
    SIDECAR_FILE,
    Entry,
    Sidecar,
    malformed_as_damage,
    parse_rows,
)
from demoreel.storage.parquet import storable_text

_CARRIED_TOPICS = (*QUIRKS, *map(in_part, QUIRKS))
_SUPPLIED_ROLES = (Role.INSTRUCTION, Role.REWARD, Role.DONE)
_SUPPLIED_NAMES = ("is_first", "is_last", "is_terminal", "discount")


def with_sidecar(dataset: Dataset, keep_files: Sequence[str] = ()) -> Dataset:
    """Return the dataset with what its sidecar adds, or with a warning if that is unusable.

    `keep_files` has patterns for auxiliary files to carry besides the known ones.
    """
    sidecar = Sidecar.find(dataset.path)
    try:
        with malformed_as_damage(Place(dataset.path / SIDECAR_FILE)):
            completed = _completed(dataset, sidecar) if sidecar else None
    except DemoreelError as error:
        problem = error.problem if isinstance(error, DamagedDataError) else str(error)
        text = (
            f"{SIDECAR_FILE} is not used, as {problem}; names, attributes and fields that only "
            "it keeps are left out"
        )
        note = Note("warning", text, UNUSABLE_SIDECAR)
        dataset = replace(dataset, notes=(*dataset.notes, note))
        completed = None
    if completed is None:
        return with_auxiliary_files(dataset, None, keep_files)
    return with_auxiliary_files(completed, sidecar, keep_files)


def stored_entry(dataset: Dataset, number: int) -> Entry | None:
    """Return the sidecar's entry for an episode of a dataset as it was opened."""
    source = _sidecar_source(dataset)
    row = source.row(number) if source else None
    return None if source is None or row is None else Entry(source.sidecar, row, number)


def source_origins(dataset: Dataset) -> list[Origin] | None:
    """Return where each episode lay in what the dataset was converted from, if that is known."""
    source = _sidecar_source(dataset)
    rows = [source.row(number) for number in dataset.numbers] if source else [None]
    if source is None or None in rows:
        return None
    origins = source.sidecar.origins()
    return [origins[row] for row in rows if row is not None]


def _sidecar_source(dataset: Dataset) -> _SidecarSource | None:
    source = dataset.source
    while isinstance(source, WrappedSource) and not isinstance(source, _SidecarSource):
        source = source.inner
    return source if isinstance(source, _SidecarSource) else None


def _completed(dataset: Dataset, sidecar: Sidecar) -> Dataset | None:
    files = sidecar.listed_files
    if files and dataset.path.is_file() and all(f.path != dataset.path for f in files.values()):
        return None
    content, count = sidecar.content, sidecar.count
    changes = find_changes(files, sidecar.file(EPISODE_TABLE).path)
    source = sidecar.provenance(dataset.schema, content)
    record: Record = content.get("as_read", {})
    stored = {str(name): parse_rows(text, count) for name, text in content["splits"].items()}
    sidecar.auxiliary_files()

    # An entry is checked when it is used. Splits are needed now, so they cannot wait for that.
    altered = bool(changes.resized) or count != len(dataset) or not files
    only_here = content.get("related") or stored.keys() - dataset.splits.keys()
    rows: Rows = range(count)
    # Version 1 has no digests with which to check an entry later.
    if altered or (changes.newest and (only_here or content["version"] == 1)):
        rows = match_rows(dataset, sidecar, files, changes)
    unknown = [n for n, row in zip(dataset.numbers, rows, strict=True) if row is None]
    if len(unknown) == len(dataset):
        raise DemoreelError("it describes none of the episodes that are there now")

    schema = _schema(dataset.schema, source, record, incomplete=bool(unknown))
    fps = None if content["fps"] is None else float(content["fps"])
    fps = None if has_own_fps(dataset, fps, record) else fps
    robot = content["robot"] and str(content["robot"])
    if dataset.robot not in (None, record.get("robot", robot if altered else dataset.robot)):
        robot = None
    splits = (
        merged_splits(dataset.splits, stored, record, rows, count) if stored else dataset.splits
    )
    vectors = [role.value for role in source.schema.vectors if role in schema.vectors]
    settled = [*vectors, *(topic for topic, value in (("fps", fps), ("robot", robot)) if value)]
    if any(schema[name].groups != field.groups for name, field in dataset.schema.items()):
        settled.append("embodiment")
    notes = [Note(**note) for note in content["notes"] if note["topic"] in _CARRIED_TOPICS]
    if unknown:
        text = (
            f"another tool has added or changed {counted(len(unknown), 'episode')} "
            f"({number_ranges(unknown, 8)}), which {SIDECAR_FILE} therefore does not describe"
        )
        notes.append(Note("warning", text, "sidecar"))
    in_order = isinstance(dataset.numbers, range) and list(rows) == list(range(count))
    return replace(
        dataset,
        source=_SidecarSource(
            dataset.source,
            # A copy does not hold on to the list of files.
            replace(sidecar),
            dataset.folder,
            dataset.numbers if in_order else dict(zip(dataset.numbers, rows, strict=True)),
            source,
            schema,
            frozenset(name for name in dataset.schema if schema[name] != dataset.schema[name]),
            {key: record[key] for key in record if "attrs" in key},
        ),
        schema=schema,
        fps=fps or dataset.fps,
        robot=robot or dataset.robot,
        splits=splits,
        notes=(*without_topic(dataset.notes, *QUIRKS, *settled), *notes),
        provenance=_provenance(dataset, sidecar, source, altered),
    )


def _provenance(
    dataset: Dataset, sidecar: Sidecar, source: Provenance, altered: bool
) -> Provenance:
    content, schema = sidecar.content, dataset.schema
    added = source.placeholders
    if "added" not in content:
        added = frozenset(schema) - {placement.target for placement in source.placements}
        if altered:
            # A tool may have added a field of its own.
            usual = {*_SUPPLIED_NAMES, *(n for n in added if schema[n].role in _SUPPLIED_ROLES)}
            added &= usual
    origin = sidecar.provenance(schema, content["earlier"]) if content["earlier"] else source
    supplied = map(Placement.placeholder, sorted(added - origin.placeholders))
    return replace(
        origin,
        placements=(*origin.placements, *supplied),
        added_splits=origin.added_splits | frozenset(() if content["splits"] else dataset.splits),
        files_may_differ=altered or bool(content["earlier"]),
    )


def _schema(own: Schema, source: Provenance, record: Record, incomplete: bool) -> Schema:
    """Return the reader's fields with what the source knew of them, and the overflow columns."""
    fields = dict(own)
    alone: dict[str, str] = {}
    joined: dict[str, list[Field]] = {}
    for placement in sorted(source.placements, key=lambda place: place.span or (0, 0)):
        if placement.purpose == "placeholder":
            continue
        known, target = source.schema[placement.field], fields.get(placement.target)
        if placement.kind == "sidecar":
            fields.setdefault(known.name, replace(known, optional=known.optional or incomplete))
            alone.setdefault(known.name, known.name)
        elif target and placement.span is None:
            fields[target.name] = _described(target, known, record)
            alone.setdefault(known.name, target.name)
        elif target:
            joined.setdefault(target.name, []).append(known)
    for name, parts in joined.items():
        if sum(part.size for part in parts) == own[name].size:
            fields[name] = _described(own[name], own[name].joining(parts), record)
    vectors = dict(own.vectors)
    for role, vector in source.schema.vectors.items():
        names = tuple(alone.get(part, "") for part in vector.parts)
        if role not in vectors and all(n in fields and can_join(fields[n]) for n in names):
            vectors[role] = Vector(names)
    return Schema(fields.values(), vectors)


def _described(target: Field, known: Field, record: Record) -> Field:
    is_image = known.role in (Role.CAMERA, Role.DEPTH)
    fits = target.shape[:2] == known.shape[:2] if is_image else target.is_text == known.is_text
    regrouped = record and target.to_json().get("groups") != record["groups"].get(target.name)
    same_size = target.size == known.size
    return replace(
        target,
        role=known.role if fits and target.role is not Role.INSTRUCTION else target.role,
        dimension_names=target.dimension_names or (known.dimension_names if same_size else None),
        description=target.description or known.description,
        unit=target.unit or known.unit,
        frame=target.frame or known.frame,
        delta=known.delta if target.delta is None else target.delta,
        groups=(known.groups if same_size and not regrouped else ()) or target.groups,
    )


@dataclass(frozen=True)
class _SidecarSource(WrappedSource):
    sidecar: Sidecar
    folder: Path
    rows: Sequence[int] | Mapping[int, int | None]
    """These are the episodes' numbers in the order of the table, or each number's row."""
    source: Provenance
    schema: Schema
    relabelled: frozenset[str]
    record: Record

    def row(self, number: int) -> int | None:
        if isinstance(self.rows, Mapping):
            return self.rows.get(number)
        return self.rows.index(number) if number in self.rows else None

    def episode(self, number: int) -> Episode:
        episode, row = self.inner.episode(number), self.row(number)
        columns = episode.openers
        for name, field in self.schema.items():
            if name in columns and (name in self.relabelled or field.groups):
                columns[name] = partial(_relabelled, field, columns[name])
        if row is None:
            return episode.changed(columns=columns)
        expected = Entry(self.sidecar, row, number)
        entry = cache(partial(self._checked, episode, expected))
        self._add_overflow(columns, expected["step_fields"], entry, episode)
        return episode.changed(
            columns=columns,
            attrs=lambda: self._attrs(episode, entry()),
            final=lambda: self._final(episode, entry()),
            labels=lambda: self._labels(episode, entry()),
            origin=replace(episode.origin, mirrored=bool(expected["mirrored"])),
        )

    def recordings(self, numbers: Sequence[int]) -> list[Hashable]:
        with malformed_as_damage(Place(self.sidecar.root / SIDECAR_FILE)):
            count, related = self.sidecar.count, self.sidecar.content.get("related", ())
            groups = [parse_rows(text, count) for text in related]
        firsts = {row: group[0] for group in groups for row in group}
        rows = zip(numbers, map(self.row, numbers), strict=True)
        return [("new", n) if row is None else firsts.get(row, row) for n, row in rows]

    def fingerprint(self, numbers: Sequence[int]) -> str:
        return self.inner.fingerprint(numbers) + self.sidecar.file(EPISODE_TABLE).stamp

    def _checked(self, episode: Episode, expected: Entry) -> Entry | None:
        row = find_row(self.sidecar, episode, expected.row)
        return None if row is None else Entry(self.sidecar, row, episode.origin.episode)

    def _attrs(self, episode: Episode, entry: Entry | None) -> Mapping[str, Any]:
        if entry is None:
            return episode.attrs
        stored = entry.decoded("attrs", "attr_types")
        changed = partial(has_changed, self.sidecar, self.folder / episode.origin.file)
        return merged_attrs(episode.attrs, stored, self.record, changed)

    def _labels(self, episode: Episode, entry: Entry | None) -> Labels:
        if not (stored := entry.parsed("labels") if entry else {}):
            return episode.labels
        with malformed_as_damage(Place(self.sidecar.root / EPISODE_TABLE)):
            labels = Labels.from_json(stored)
        names = {field: target for target, field in self.source.original_names().items()}
        return episode.labels.over(labels.with_cameras(names))

    def _add_overflow(
        self,
        columns: dict[str, Callable[[], Column]],
        kept: list[str],
        entry: Callable[[], Entry | None],
        episode: Episode,
    ) -> None:
        def overflow(field: Field) -> Column:
            if (found := entry()) is None:
                raise DamagedDataError(
                    Place(self.sidecar.root, episode.origin.episode, field.name),
                    "another tool has replaced this episode, so the sidecar has no values for it",
                    "Leave the episode out with --skip-bad, or the field with --drop.",
                )
            steps = found.steps(episode.length)
            return open_overflow_column(field, steps, found.place.within(field.name))

        def exact(opener: Callable[[], Column], name: str) -> Column:
            found = entry()
            return (
                ExactTextColumn(opener(), found.steps(episode.length), name) if found else opener()
            )

        for placement in self.source.placements if kept else ():
            if storable_text(placement.field) not in kept:
                continue
            if placement.kind == "sidecar":
                columns.setdefault(placement.field, partial(overflow, self.schema[placement.field]))
            elif opener := columns.get(placement.target):
                columns[placement.target] = partial(exact, opener, placement.field)

    def _final(self, episode: Episode, entry: Entry | None) -> Mapping[str, Any]:
        if entry is None:
            return episode.final
        by_source_name = entry.decoded("final", "final_types")
        parts: dict[str, list[str]] = {}
        placements = self.source.placements if by_source_name else ()
        for placement in sorted(placements, key=lambda place: place.span or (0, 0)):
            parts.setdefault(placement.target, []).append(placement.field)
        final = {}
        for target, names in parts.items():
            if target in self.schema and all(name in by_source_name for name in names):
                field, values = self.schema[target], [by_source_name[name] for name in names]
                blocks = [np.asarray(value)[np.newaxis] for value in values]
                final[target] = values[0] if field.varies else join_values(field, blocks)[0]
        own = episode.final if final else {}
        return {name: own.get(name, value) for name, value in final.items()}


def _relabelled(field: Field, opener: Callable[[], Column]) -> Column:
    return RelabelledColumn(field, opener())
