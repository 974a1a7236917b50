"""Bring datasets to one convention, so that they can be merged or mixed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import fields as attributes
from dataclasses import replace

import numpy as np

from demoreel.edit.converting import convert, rotation_attributes
from demoreel.edit.describing import and_copies
from demoreel.edit.mapped import edit_record, recorded
from demoreel.edit.naming import holds_numbers
from demoreel.embodiment.conversion import in_form, same_values
from demoreel.embodiment.evidence import (
    degrees_beside_radians,
    has_another_range,
    modes_shown,
    sample,
)
from demoreel.embodiment.names import joint_order
from demoreel.embodiment.templates import TOPIC
from demoreel.embodiment.units import factor
from demoreel.model.column import Array
from demoreel.model.dataset import Dataset
from demoreel.model.embodiment import Group, covering
from demoreel.model.errors import UsageError
from demoreel.model.field import Field, Role
from demoreel.model.notes import Note
from demoreel.model.schema import Schema
from demoreel.model.wording import some_of

_SAMPLED_EPISODES = 2
_DECLARE = "Describe each source first, with `demoreel edit SRC DST --embodiment FILE`."


def conform(dataset: Dataset, like: Schema) -> Dataset:
    """Convert each group to the conventions of the group of its kind and side in `like`.

    What either side does not declare is left as it is.

    Raises:
        UsageError: If a declared difference cannot be converted.
    """
    schema = dataset.schema
    peers: dict[str, list[Group]] = {}
    for role in (Role.STATE, Role.ACTION):
        theirs = [group for part in like.parts(role) for group in part.groups]
        peers |= dict.fromkeys(and_copies(dataset, schema.parts(role)), theirs)
    actions = and_copies(dataset, schema.parts(Role.ACTION))

    def change(field: Field, group: Group) -> Group:
        own = like[field.name].groups if field.name in like else ()
        model = _counterpart(group, [*own, *peers.get(field.name, ())], field.name in actions)
        return _like(group, model) if model else group

    changed = [
        name
        for name, field in schema.items()
        if not all(same_values(group, change(field, group)) for group in field.groups)
    ]
    if not changed:
        return dataset
    text = f"{', '.join(changed)} of {dataset.name} is converted to the first source's conventions"
    summary = f"Converted {some_of(changed)} to the first source's conventions"
    edit = edit_record("conform", summary, fields=changed)
    return recorded(convert(dataset, change), edit, [Note("note", text)])


def _counterpart(group: Group, others: Sequence[Group], is_action: bool) -> Group | None:
    alike = [
        other
        for other in others
        if (other.kind, other.side) == (group.kind, group.side)
        if is_action or (other.mode == "velocity") == (group.mode == "velocity")
    ]
    named = [other for other in alike if other.name == group.name]
    return next(iter(named if group.kind == "other" else named or alike), None)


def _like(group: Group, model: Group) -> Group:
    frames_differ = group.is_relative and (group.frame == "tool") != (model.frame == "tool")
    if group.mode and model.mode and (group.mode != model.mode or frames_differ):
        from demoreel.edit.action_space import in_mode  # Most merges are spared the kinematics.

        group = in_mode(group, model.mode, model.frame or "base")
    if group.mode == model.mode == "increment":
        group = replace(group, chained=model.chained)
    if group.rotation and model.rotation:
        group = in_form(group, model.rotation)
    if group.open is not None and model.open is not None:
        return replace(group, open=model.open, closed=model.closed, unit=model.unit)
    if group.unit and model.unit and group.open is None:
        factor(group.unit, model.unit)
        scale, shift = (model.scale, model.shift) if model.size == group.size else (None, None)
        return replace(group, unit=model.unit, scale=scale, shift=shift)
    return group


def conform_all(datasets: Sequence[Dataset]) -> list[Dataset]:
    """Convert the sources of a merge to the conventions of the first that declares each.

    Raises:
        UsageError: If they differ in a way that cannot be converted, or if undeclared units
            plainly differ.
    """
    conformed: list[Dataset] = []
    models: dict[str, Dataset] = {}
    for dataset in datasets:
        result = dataset
        for model in reversed(models.values()):
            try:
                result = conform(result, model.schema)
            except UsageError as error:
                raise UsageError(
                    f"The sources cannot be merged: {dataset.path} cannot be converted to the "
                    f"conventions of {model.path}. {error}"
                ) from error
        if _forms(result) != _forms(dataset) and (names := rotation_attributes(dataset)):
            raise UsageError(
                f"The sources cannot be merged: rotations are {_forms(datasets[0])} in "
                f"{datasets[0].path} and {_forms(dataset)} in {dataset.path}, whose attributes "
                f"({names}) hold some that demoreel cannot convert. Record both in one form."
            )
        conformed.append(result)
        meanings = [replace(g, recorded=None) for f in result.schema.values() for g in f.groups]
        models.setdefault(repr(meanings), result)
    for other in conformed[1:]:
        _check_units(conformed[0], other)
        for pair in ((conformed[0], other), (other, conformed[0])):
            _check_modes(*pair)
            _check_grippers(*pair)
    return conformed


def _forms(dataset: Dataset) -> str:
    forms = {group.rotation for field in dataset.schema.values() for group in field.groups}
    return ", ".join(sorted(filter(None, forms)))


def _check_units(first: Dataset, other: Dataset) -> None:
    """Refuse values that look like degrees beside radians, unless both sides declare a unit."""
    assumed = any(note.topic == TOPIC for note in (*first.notes, *other.notes))
    for role in (Role.STATE, Role.ACTION):
        for field, theirs in _paired_parts(first.schema, other.schema, role):
            if field.size < 2 or not (assumed or _lacks_units(field) or _lacks_units(theirs)):
                continue
            values = [_values(first, field), _values(other, theirs)]
            if all(map(len, values)) and degrees_beside_radians(*values):
                here, there = (f"{np.abs(each).max():.3g}" for each in values)
                raise UsageError(
                    f"The sources cannot be merged: {field.name} reaches {here} in {first.path} "
                    f"and {there} in {other.path}, like degrees and radians. {_DECLARE}"
                )


def _check_modes(declared: Dataset, other: Dataset) -> None:
    """Refuse an action of unknown mode whose values contradict the mode that another declares."""
    for field, theirs in _paired_parts(declared.schema, other.schema, Role.ACTION):
        known = [group for group in field.groups if group.mode and group.kind != "gripper"]
        if not known or any(group.mode for group in theirs.groups):
            continue
        shown = modes_shown(other, [theirs])[theirs.name]
        for group in known:
            contrary = ("increment", "relative") if group.mode == "absolute" else ("absolute",)
            if sum(mode in contrary for mode in shown[group.span]) * 2 > group.size:
                raise UsageError(
                    f"The sources cannot be merged: the mode of {field.name} is {group.mode} in "
                    f"{declared.path}, and the values in {other.path} show another. {_DECLARE}"
                )


def _check_grippers(declared: Dataset, other: Dataset) -> None:
    """Refuse a gripper of unknown range whose values plainly do not fit another's declared one."""
    for role in (Role.STATE, Role.ACTION):
        for field, theirs in _paired_parts(declared.schema, other.schema, role):
            known = [group for group in field.groups if group.open is not None]
            if not known or any(group.open is not None for group in theirs.groups):
                continue
            values = _values(other, theirs).reshape(-1, theirs.size)
            if order := joint_order(field.labels, theirs.labels):
                values = values[:, order]
            for group in known:
                if has_another_range(group, values[:, group.span]):
                    raise UsageError(
                        f"The sources cannot be merged: {group.name} in {field.name} runs from "
                        f"{group.open:g} open to {group.closed:g} closed in {declared.path}, and "
                        f"reaches {np.abs(values[:, group.span]).max():.3g} in {other.path}. "
                        f"{_DECLARE}"
                    )


def _paired_parts(first: Schema, other: Schema, role: Role) -> list[tuple[Field, Field]]:
    """Pair a vector's parts by name, or else by position."""
    own, theirs = first.parts(role), other.parts(role)
    pairs = [(field, other[field.name]) for field in own if field.name in other]
    pairs = pairs or list(zip(own, theirs, strict=False))
    return [
        (a, b) for a, b in pairs if a.shape == b.shape and holds_numbers(a) and holds_numbers(b)
    ]


def _lacks_units(field: Field) -> bool:
    groups = covering(field.groups, field.size)
    return field.unit is None and any(
        group.unit is None and (group.kind in ("joint", "other") or group.size == 3)
        for group in groups
    )


def _values(dataset: Dataset, field: Field) -> Array:
    episodes = sample(dataset, [field], _SAMPLED_EPISODES)
    return np.concatenate([values[field.name] for values in episodes]) if episodes else np.empty(0)


def common_groups(fields: Sequence[Field]) -> tuple[Group, ...]:
    """Return the groups of a merged field, holding only what is true of every source."""
    first, *others = fields
    found = []
    for group in first.groups:
        members = [group, *(_same_dimensions(first, group, other) for other in others)]
        if all(member is not None for member in members):
            names = {a.name for a in attributes(Group)} - {"name", "start", "stop"}
            differing = [k for k in names if len({getattr(member, k) for member in members}) > 1]
            unknown = {"kind": "other", "chained": False}
            changes = {key: unknown.get(key) for key in differing}
            if {"scale", "shift"} & changes.keys():
                changes["unit"] = None
            if {"open", "closed"} & changes.keys():
                changes |= {"open": None, "closed": None}
            found.append(replace(group, **changes))  # type: ignore[arg-type]
    if len(found) == len(first.groups) and all(group.recorded for group in found):
        return tuple(found)
    return tuple(replace(group, recorded=None) for group in found)


def _same_dimensions(field: Field, group: Group, other: Field) -> Group | None:
    """Return the other field's group for the same dimensions, which a merge pairs by name."""
    if other.size != field.size:
        return None
    if field.dimension_names and sorted(field.labels) == sorted(other.labels):
        names = sorted(field.labels[group.span])
        return next((g for g in other.groups if sorted(other.labels[g.span]) == names), None)
    return next((each for each in other.groups if each.span == group.span), None)
