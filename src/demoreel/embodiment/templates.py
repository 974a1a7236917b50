"""Describe a field by the groups that follow one another in it, as presets and formats do."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from demoreel.geometry.rotations import rotation_size
from demoreel.model.dataset import Dataset
from demoreel.model.embodiment import Group, Kind
from demoreel.model.field import Field, Role
from demoreel.model.notes import Note
from demoreel.model.schema import Schema

TOPIC = "embodiment"
"""`--embodiment` withdraws the notes with this topic."""


def group(kind: Kind, size: int, name: str | None = None, **meaning: Any) -> Group:
    """Return a group for a `Template`. It is absolute, and named after its side and its kind."""
    name = name or {"joint": "arm"}.get(kind, kind)
    name = f"{meaning['side']}_{name}" if meaning.get("side") else name
    return Group(name, kind, 0, size, **{"mode": "absolute", **meaning})


def pose(form: str, *, metric: bool = True, **meaning: Any) -> tuple[Group, Group]:
    """Return a position and a rotation, which are in metres and radians if `metric`."""
    size = rotation_size(form)
    angles = "rad" if metric and size == 3 else None
    return (
        group("position", 3, unit="m" if metric else None, **meaning),
        group("rotation", size, rotation=form, unit=angles, **meaning),
    )


def gripper(open: float | None = None, closed: float | None = None, **meaning: Any) -> Group:
    return group("gripper", 1, open=open, closed=closed, **meaning)


@dataclass(frozen=True)
class Template:
    """A template lays its groups end to end in each field whose size and name fit."""

    fields: str
    """This regular expression matches the whole name, with dots between its levels. `<action>` and
    `<state>` stand for a field that is the whole action or state.
    """
    groups: Sequence[Group]
    names: Sequence[str] = ()
    """A field whose dimensions have no names gets these."""

    def applied(self, schema: Schema, field: Field) -> Field | None:
        """Return the field with these groups, or None if it does not fit."""
        known_as = [f"<{role}>" for role in Role if schema.parts(role) == [field]]
        known_as.append(field.name.replace("/", "."))
        if field.is_text or field.varies or field.size != sum(g.size for g in self.groups):
            return None
        if not any(re.fullmatch(self.fields, name) for name in known_as):
            return None
        placed: list[Group] = []
        for each in self.groups:
            placed.append(each.at(placed[-1].stop if placed else 0))
        if field.dimension_names and not all(_agrees(field, each) for each in placed):
            return None
        names = field.dimension_names or tuple(self.names) or None
        return replace(field, dimension_names=names).with_groups(placed)


def _agrees(field: Field, placed: Group) -> bool:
    """Return False if the dimensions' own names show another layout."""
    names = " ".join(field.labels[placed.span]).lower()
    if "gripper" in names and placed.kind == "joint":
        return False
    return {"left": "right", "right": "left"}.get(placed.side or "", "\0") not in names


def fitted(schema: Schema, templates: Sequence[Template]) -> list[Field]:
    """Return the fields that a template fits, each with the groups of the first that does."""
    tried = (
        (template.applied(schema, field) for template in templates) for field in schema.values()
    )
    return [found for results in tried if (found := next(filter(None, results), None))]


def assumed(dataset: Dataset, fields: Iterable[Field], basis: str | None) -> Dataset:
    """Give groups to those of these fields that have none, and say what they are taken from.

    Args:
        basis: Such as "the dimensions' names". None is for what the files themselves declare.
    """
    new = [field for field in fields if field.groups and not dataset.schema[field.name].groups]
    if not new:
        return dataset
    notes = dataset.notes
    if basis:
        parts = {part for vector in dataset.schema.vectors.values() for part in vector.parts}
        shown = [field.name for field in new if field.name in parts] or [new[0].name]
        listed = ", ".join(shown) + (" and others" if len(shown) < len(new) else "")
        text = f"the meaning of {listed} is taken from {basis} (override: --embodiment NAME|FILE)"
        notes = (*notes, Note("assumption", text, TOPIC))
    return replace(dataset, schema=dataset.schema.with_fields(new), notes=notes)
