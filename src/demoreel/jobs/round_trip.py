"""Giving a converted dataset back the names, dtypes and attributes that it first had."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from demoreel.contract.outputs import holds_exactly
from demoreel.edit.mapped import map_episodes
from demoreel.model.column import Array, Column, Values
from demoreel.model.dataset import Dataset
from demoreel.model.episode import Episode
from demoreel.model.field import Field, Role
from demoreel.model.notes import Note
from demoreel.model.provenance import Placement, Provenance
from demoreel.model.schema import Schema, Vector
from demoreel.model.views import RelabelledColumn


@dataclass(frozen=True)
class _Restored:
    """An original field, and the places that hold it: the trainers' one, then any exact twin."""

    field: Field
    places: tuple[Placement, ...]
    unchanged: bool
    """Whether the first place holds it as it is."""

    def values(self, blocks: Sequence[Array]) -> Array:
        """A twin counts only where it still agrees, since an edit may have changed the other."""
        main, *twins = (
            block.reshape(len(block), -1)[:, slice(*place.span or (None,))]
            for block, place in zip(blocks, self.places, strict=True)
        )
        with np.errstate(all="ignore"):
            values = main.astype(self.field.dtype)
            for twin in twins:
                agrees = (twin.astype(main.dtype) == main) | ((twin != twin) & (main != main))
                values = np.where(agrees, twin.astype(values.dtype), values)
        return values.reshape(len(values), *self.field.known_shape)


def restore(dataset: Dataset, source: Provenance) -> Dataset:
    """Fields that have been added or renamed since keep their present names."""
    found = (_locate(field, dataset.schema, source) for field in source.schema.values())
    restored = [entry for entry in found if entry]
    names = {entry.field.name for entry in restored}
    supplied = source.placeholders
    gone = {p.target for p in source.placements if p.field in names} | supplied | names
    kept = [field for field in dataset.schema.values() if field.name not in gone]
    fields = [*(entry.field for entry in restored), *kept]
    schema = Schema(fields, _vectors(dataset.schema, source, Schema(fields)))
    text = f"names and attributes are restored to those of the {source.format} data it came from"
    return replace(
        map_episodes(dataset, partial(_restore_episode, restored, [f.name for f in kept])),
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


def _locate(original: Field, schema: Schema, source: Provenance) -> _Restored | None:
    places = [p for p in source.placements if p.field == original.name and p.target in schema]
    if not places:
        return None
    main, now = places[0], schema[places[0].target]
    is_picture = now.role in (Role.CAMERA, Role.DEPTH) or now.encoded
    shape = (*now.shape[:2], *original.shape[2:]) if is_picture else original.shape
    field = replace(original, shape=shape, optional=now.optional, encoded=False, video=False)
    if main.span is None and (now.varies or field.varies or now.size != field.size):
        return _Restored(replace(now, name=original.name), (main,), unchanged=True)
    if main.span and main.span[1] > now.size:
        return None
    if main.target in source.edited and not is_picture and original.dtype.kind != "f":
        field = replace(field, dtype=now.dtype)
    if main.span is None and (now.dtype, now.shape) == (field.dtype, field.shape):
        field = replace(field, encoded=now.encoded, video=now.video)
        return _Restored(field, (main,), unchanged=True)
    twins = [
        place
        for place in places[1:]
        if place.span is None
        and schema[place.target].size == field.size
        and not holds_exactly(now.dtype, original.dtype)
    ]
    return _Restored(field, (main, *twins), unchanged=False)


def _vectors(present: Schema, source: Provenance, fields: Schema) -> dict[Role, Vector]:
    vectors = dict(source.schema.vectors)
    for role, vector in present.vectors.items():
        if vector.chosen_by_user or role not in vectors:
            parts = [
                name
                for part in vector.parts
                for name in [p.field for p in source.placements if p.target == part] or [part]
            ]
            vectors[role] = replace(vector, parts=tuple(parts))
    return {role: v for role, v in vectors.items() if all(part in fields for part in v.parts)}


def _restore_episode(restored: Sequence[_Restored], kept: list[str], episode: Episode) -> Episode:
    columns: dict[str, Callable[[], Column]] = {
        entry.field.name: partial(_open, entry, episode)
        for entry in restored
        if all(place.target in episode for place in entry.places)
    }
    columns |= {name: opener for name, opener in episode.openers.items() if name in kept}
    return episode.changed(columns=columns, final=lambda: _final(restored, kept, episode.final))


def _open(entry: _Restored, episode: Episode) -> Column:
    columns = [episode[place.target] for place in entry.places]
    if entry.unchanged:
        return RelabelledColumn(entry.field, columns[0])
    return _RestoredColumn(entry, columns)


def _final(
    restored: Sequence[_Restored], kept: list[str], final: Mapping[str, Any]
) -> dict[str, Any]:
    values = {name: value for name, value in final.items() if name in kept}
    for entry in restored:
        # A joined vector has no final value unless all its parts have one.
        known = replace(entry, places=tuple(p for p in entry.places if p.target in final))
        blocks = [np.asarray(final[place.target])[np.newaxis] for place in known.places]
        if blocks:
            values[entry.field.name] = (blocks[0] if entry.unchanged else known.values(blocks))[0]
    return values


class _RestoredColumn(Column):
    def __init__(self, entry: _Restored, columns: Sequence[Column]) -> None:
        super().__init__(entry.field, len(columns[0]), columns[0].place)
        self._entry = entry
        self._columns = columns

    @property
    def step_bytes(self) -> int:
        return super().step_bytes + sum(column.step_bytes for column in self._columns)

    def read_range(self, start: int, stop: int) -> Values:
        return self._entry.values([np.asarray(c.read_range(start, stop)) for c in self._columns])
