"""Settling whether an action holds targets or increments, before an edit that depends on it."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace

from demoreel.edit.describing import declare
from demoreel.edit.naming import action_names, holds_numbers
from demoreel.embodiment.evidence import Shown, modes_shown
from demoreel.embodiment.templates import TOPIC
from demoreel.model.dataset import Dataset
from demoreel.model.embodiment import Group, Mode, covering, with_unique_names
from demoreel.model.errors import UsageError
from demoreel.model.field import Field, Role
from demoreel.model.notes import Note
from demoreel.model.wording import consecutive_runs


def with_modes(dataset: Dataset, option: str, remedy: str = "--embodiment NAME or FILE") -> Dataset:
    """Give every dimension of the action a mode, from the data where none is declared.

    Raises:
        UsageError: If a mode is not declared and the data does not show it.
    """
    schema = dataset.schema
    parts = schema.parts(Role.ACTION) or [schema[name] for name in action_names(schema)]
    parts += [field for field in schema.values() if field.delta and field not in parts]
    state = schema.parts(Role.STATE)
    unknown = {
        field: dimensions
        for field in parts
        if holds_numbers(field) and field not in state and field.delta is not False
        if (dimensions := _without_mode(field))
    }
    if not unknown:
        return dataset
    shown = modes_shown(dataset, list(unknown))
    seen = [shown[field.name][i] for field, dimensions in unknown.items() for i in dimensions]
    moving = [mode for mode in seen if mode != "switch"]
    # An idle joint or a gripper shows little, so the dimensions that do show speak for it.
    follows = "relative" not in moving and moving.count("absolute") * 3 >= len(moving) * 2
    follows = follows and "increment" not in moving
    fields, notes = [], []
    for field, dimensions in unknown.items():
        modes = {i: _mode(shown[field.name][i], field, follows) for i in dimensions}
        if unclear := [index for index, mode in modes.items() if mode is None]:
            raise UsageError(
                f"{option} must know whether {dimensions_text(field, unclear)} holds absolute "
                f"targets or increments, and the data does not show it. Say which with {remedy}."
            )
        fields.append(set_modes(field, modes))
        for mode, what in (("absolute", "absolute targets"), ("increment", "increments")):
            if chosen := [index for index in modes if modes[index] == mode]:
                text = f"{dimensions_text(field, chosen)} holds {what}, as the data shows"
                notes.append(Note("assumption", f"{text} (override: {remedy})", TOPIC))
    return replace(declare(dataset, fields), notes=(*dataset.notes, *notes))


def _without_mode(field: Field) -> list[int]:
    groups = covering(field.groups, field.size)
    return [i for group in groups if group.mode is None for i in range(group.start, group.stop)]


def _mode(shown: Shown | None, field: Field, follows_state: bool) -> Mode | None:
    if shown == "increment":
        return "increment"
    # The flag alone does not tell an offset from an increment.
    if field.delta:
        return None
    return "absolute" if shown in ("absolute", "switch") or follows_state else None


def set_modes(field: Field, modes: Mapping[int, Mode | None]) -> Field:
    """Return the field with these modes for some dimensions, splitting groups where it must."""
    groups: list[Group] = []
    for group in covering(field.groups, field.size):
        wanted = [modes.get(index, group.mode) for index in range(group.start, group.stop)]
        for mode, run in itertools.groupby(range(group.size), wanted.__getitem__):
            indices = list(run)
            groups.append(with_mode(group.take(indices, group.start + indices[0]), mode))
    return field.with_groups(with_unique_names(groups))


def with_mode(group: Group, mode: Mode | None) -> Group:
    """Declare a group's mode, and the same of its recorded form unless that has another."""
    was = group.recorded
    if was and was.group.mode == group.mode:
        was = replace(was, group=replace(was.group, mode=mode))
    return replace(group, mode=mode, recorded=was, chained=group.chained and mode == "increment")


def dimensions_text(field: Field, dimensions: Sequence[int]) -> str:
    """Return text such as `action[0:3,6]`, or the field's name alone for all of it."""
    if len(dimensions) == field.size:
        return field.name
    runs = consecutive_runs(dimensions)
    texts = (f"{run.start}:{run.stop}" if run[1:] else str(run.start) for run in runs)
    return f"{field.name}[{','.join(texts)}]"
