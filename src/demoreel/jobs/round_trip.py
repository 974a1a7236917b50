"""Give a converted dataset back the names, dtypes and attributes that it first had."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from demoreel.contract.outputs import holds_exactly
from demoreel.edit.mapped import map_episodes
from demoreel.model.column import Array, Column
from demoreel.model.dataset import Dataset
from demoreel.model.episode import Episode
from demoreel.model.errors import DamagedDataError
from demoreel.model.field import Field, Role
from demoreel.model.notes import Note
from demoreel.model.provenance import BLANK_ROLES, Placement, Provenance, is_blank
from demoreel.model.schema import Schema, Vector
from demoreel.model.views import JoinedColumn, RelabelledColumn

_INSTRUCTION = "language_instruction"


@dataclass(frozen=True)
class _Restored:
    """This is an original field, with its primary place and then any full-precision copy."""

    field: Field
    places: tuple[Placement, ...]
    unchanged: bool
    """This is True if the first place holds the field as it was."""

    def values(self, blocks: Sequence[Array]) -> Array:
        """Take a copy's value where it still agrees, since the primary may have been changed."""
        main, *copies = (
            block.reshape(len(block), -1)[:, slice(*place.span or (None,))]
            for block, place in zip(blocks, self.places, strict=True)
        )
        with np.errstate(all="ignore"):
            values = main.astype(self.field.dtype)
            for copy in copies:
                agrees = (copy.astype(main.dtype) == main) | ((copy != copy) & (main != main))
                values = np.where(agrees, copy.astype(values.dtype), values)
        return values.reshape(len(values), *self.field.known_shape)


def restore(dataset: Dataset, source: Provenance) -> Dataset:
    """Undo a conversion's field mapping. Fields added or renamed since keep their names."""
    places: dict[str, list[Placement]] = {}
    for place in source.placements:
        if place.target in dataset.schema:
            places.setdefault(place.field, []).append(place)
    placed = (field for field in source.schema.values() if field.name in places)
    found = (_locate(field, places[field.name], dataset.schema, source) for field in placed)
    restored = [entry for entry in found if entry]
    names = {entry.field.name for entry in restored}
    supplied = source.placeholders
    if source.files_may_differ:
        supplied -= _filled(dataset, supplied)
    gone = {p.target for p in source.placements if p.field in names} | supplied | names
    added = [
        field for field in dataset.schema.with_role(Role.INSTRUCTION) if field.name not in gone
    ]
    if added and not source.schema.with_role(Role.INSTRUCTION) and _INSTRUCTION not in gone:
        # It takes the name that it would have had if it had been added before converting.
        place = Placement(_INSTRUCTION, added[0].name, "column", "")
        restored.append(_Restored(replace(added[0], name=_INSTRUCTION), (place,), unchanged=True))
        gone.add(added[0].name)
    kept = [field for field in dataset.schema.values() if field.name not in gone]
    fields = [*(entry.field for entry in restored), *kept]
    schema = Schema(fields, _vectors(dataset.schema, source, Schema(fields)))
    text = f"names and attributes are restored to those of the {source.format} data it came from"
    return replace(
        map_episodes(dataset, partial(_restore_episode, restored, {f.name for f in kept})),
        schema=schema,
        name=source.name,
        format=source.format,
        attrs=source.attrs,
        splits={
            name: members
            for name, members in dataset.splits.items()
            if name not in source.added_splits or len(members) < len(dataset)
        },
        notes=(*dataset.notes, Note("note", text)),
        provenance=None,
    )


def _filled(dataset: Dataset, placeholders: frozenset[str]) -> set[str]:
    """Return the placeholders to which another tool, or an earlier release, has given values."""
    blank = {n for n, f in dataset.schema.items() if n in placeholders and f.role in BLANK_ROLES}
    filled: set[str] = set()
    for position in range(len(dataset)):
        if filled == blank:
            break
        with suppress(DamagedDataError):
            episode = dataset[position]
            filled |= {n for n in blank - filled if n in episode and not is_blank(episode[n])}
    return filled


def _locate(
    original: Field, places: Sequence[Placement], schema: Schema, source: Provenance
) -> _Restored | None:
    main, now = places[0], schema[places[0].target]
    is_image = now.role in (Role.CAMERA, Role.DEPTH) or now.encoded
    shape = (*now.shape[:2], *original.shape[2:]) if is_image else original.shape
    field = replace(original, shape=shape, optional=now.optional, encoded=False, video=False)
    if main.span is None:
        field = replace(field, unit=now.unit, frame=now.frame, delta=now.delta)
    if main.span is None and (now.varies or field.varies or now.size != field.size):
        return _Restored(replace(now, name=original.name), (main,), unchanged=True)
    spans = (p.span for p in source.placements if p.target == main.target and p.span)
    if main.span and max(spans)[1] != now.size:
        # An edit has changed the vector's layout, so it stays joined.
        return None
    if now.groups:
        field = field.part_of(now, main.span[0] if main.span else 0)
    if main.target in source.edited and not is_image and original.dtype.kind != "f":
        field = replace(field, dtype=now.dtype)
    if main.span is None and (now.dtype, now.shape) == (field.dtype, field.shape):
        field = replace(field, encoded=now.encoded, video=now.video)
        return _Restored(field, (main,), unchanged=True)
    copies = [
        place
        for place in places[1:]
        if place.purpose == "copy"
        and schema[place.target].size == field.size
        and not holds_exactly(now.dtype, original.dtype)
    ]
    return _Restored(field, (main, *copies), unchanged=False)


def _vectors(present: Schema, source: Provenance, fields: Schema) -> dict[Role, Vector]:
    vectors = dict(source.schema.vectors)
    in_order = sorted(source.placements, key=lambda place: place.span or (0, 0))
    for role, vector in present.vectors.items():
        if vector.chosen_by_user or role not in vectors:
            parts = [
                name
                for part in vector.parts
                for name in [p.field for p in in_order if p.target == part] or [part]
            ]
            vectors[role] = replace(vector, parts=tuple(parts))
    return {role: v for role, v in vectors.items() if all(part in fields for part in v.parts)}


def _restore_episode(restored: Sequence[_Restored], kept: set[str], episode: Episode) -> Episode:
    columns: dict[str, Callable[[], Column]] = {
        entry.field.name: partial(_open, entry, episode)
        for entry in restored
        if all(place.target in episode for place in entry.places)
    }
    columns |= {name: opener for name, opener in episode.openers.items() if name in kept}
    names = {entry.places[0].target: entry.field.name for entry in restored}
    return episode.changed(
        columns=columns,
        final=lambda: _final(restored, kept, episode.final),
        labels=lambda: episode.labels.with_cameras(names),
    )


def _open(entry: _Restored, episode: Episode) -> Column:
    columns = [episode[place.target] for place in entry.places]
    if entry.unchanged:
        return RelabelledColumn(entry.field, columns[0])
    return _RestoredColumn(entry, columns)


def _final(
    restored: Sequence[_Restored], kept: set[str], final: Mapping[str, Any]
) -> dict[str, Any]:
    values = {name: value for name, value in final.items() if name in kept}
    for entry in restored:
        # A joined vector has no final value unless all its parts have one.
        known = replace(entry, places=tuple(p for p in entry.places if p.target in final))
        blocks = [np.asarray(final[place.target])[np.newaxis] for place in known.places]
        if blocks:
            values[entry.field.name] = (blocks[0] if entry.unchanged else known.values(blocks))[0]
    return values


class _RestoredColumn(JoinedColumn):
    def __init__(self, entry: _Restored, columns: Sequence[Column]) -> None:
        super().__init__(entry.field, *columns)
        self._entry = entry

    def _join(self, blocks: Sequence[Array]) -> Array:
        return self._entry.values(blocks)
