"""Declare what a dataset's numbers mean, without changing a value."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from demoreel.edit.naming import (
    Dimension,
    action_names,
    by_field,
    dimensions_text,
    holds_numbers,
    vector_parts,
    with_copies,
)
from demoreel.embodiment.conversion import same_values
from demoreel.embodiment.description import read_embodiment
from demoreel.embodiment.evidence import Shown, modes_shown
from demoreel.embodiment.guessing import guess_embodiment
from demoreel.embodiment.presets import PRESETS, preset_fields
from demoreel.embodiment.templates import TOPIC
from demoreel.model.dataset import Dataset
from demoreel.model.embodiment import Group, Mode, covering, groups_within, with_unique_names
from demoreel.model.errors import UsageError
from demoreel.model.field import Field, Role, shape_text
from demoreel.model.notes import Note, without_topic
from demoreel.storage.user_files import UserPath, refuse_url

_IDLE: tuple[Shown, ...] = ("switch", "constant")


def set_embodiment(dataset: Dataset, embodiment: UserPath) -> Dataset:
    """Say what the numbers of the state and the action mean, as `--embodiment` does.

    Args:
        dataset: The dataset to edit.
        embodiment: A preset's name, such as `"so101"` or `"droid"`, or a TOML file.

    Returns:
        The same values, with groups in the fields that the embodiment describes.

    Raises:
        UsageError: If the file is malformed, or the embodiment fits no field.

    Example:
        ```python
        import demoreel
        import numpy as np
        from demoreel import edit

        steps = {"observation.state": np.full((3, 6), 30.0), "action": np.full((3, 6), 90.0)}
        data = edit.set_embodiment(demoreel.from_episodes([steps], fps=30), "so101")
        assert [group.kind for group in data.schema["action"].groups] == ["joint", "gripper"]
        ```
    """
    preset = str(embodiment).lower().replace("_", "-").replace("so-", "so")
    if isinstance(embodiment, str) and preset in PRESETS:
        fields = _preset(dataset, preset)
    elif os.path.lexists(Path(embodiment).expanduser()):
        read = read_embodiment(embodiment, dataset.schema)
        fields = [_keeping_recorded(dataset.schema[field.name], field) for field in read]
        for field in fields:
            if _is_converted(dataset.schema[field.name]) and not _is_converted(field):
                text = f"{field.name} is described anew, so its values now count as recorded"
                dataset = replace(dataset, notes=(*dataset.notes, Note("warning", text)))
    else:
        refuse_url(embodiment)
        raise UsageError(
            f"--embodiment {embodiment} is neither a file nor a preset. The presets are: "
            f"{', '.join(PRESETS)}."
        )
    described = declare(dataset, fields)
    parts = vector_parts(described.schema)
    covered = {field.name for field in fields}
    if all(part in covered or not described.schema[part].groups for part in parts):
        described = replace(described, notes=without_topic(described.notes, TOPIC))
    return guess_embodiment(described)


def _is_converted(field: Field) -> bool:
    return any(group.recorded for group in field.groups)


def _keeping_recorded(old: Field, new: Field) -> Field:
    """Keep the groups' recorded forms, if the file agrees with what the groups are now."""
    pairs = list(zip(old.groups, new.groups, strict=False))
    if len(old.groups) != len(new.groups) or not all(
        before.span == after.span and same_values(before, after) for before, after in pairs
    ):
        return new
    return new.with_groups(replace(after, recorded=before.recorded) for before, after in pairs)


def _preset(dataset: Dataset, name: str) -> list[Field]:
    fields = preset_fields(name, dataset.schema)
    if not fields:
        numeric = filter(holds_numbers, dataset.schema.values())
        sizes = ", ".join(f"{field.name} ({shape_text(field.shape)})" for field in numeric)
        raise UsageError(
            f"The embodiment {name} fits none of the fields of {dataset.path}: {sizes}. Draft a "
            "file with `demoreel info --write-embodiment FILE`, and give that."
        )
    for field in fields:
        if _is_converted(dataset.schema[field.name]):
            raise UsageError(
                f"{field.name} was converted after it was recorded, so the preset {name} no longer "
                "describes it. Leave out --embodiment, as the dataset holds its own description."
            )
    return fields


def declare(dataset: Dataset, fields: Sequence[Field]) -> Dataset:
    """Give these fields their new descriptions, and their full-precision copies the same."""
    described = {field.name: field for field in fields}
    for field in fields:
        dimensions = [Dimension(field.name, index) for index in range(field.size)]
        copies = with_copies(dataset, dimensions)
        for name, positions in by_field(copies).items():
            if name not in {each.name for each in fields}:
                start, stop = min(positions), max(positions) + 1
                first = copies[Dimension(name, start)].position
                copy = described.get(name, dataset.schema[name])
                kept = [g for g in copy.groups if g.stop <= start or stop <= g.start]
                shared = groups_within(field.groups, first, first + stop - start)
                described[name] = copy.with_groups(
                    [*kept, *(g.at(start + g.start) for g in shared)]
                )
    return replace(dataset, schema=dataset.schema.with_fields(described.values()))


def and_copies(dataset: Dataset, fields: Iterable[Field]) -> list[str]:
    """Return the names of these fields and of their full-precision copies."""
    dimensions = [Dimension(field.name, index) for field in fields for index in range(field.size)]
    return list(by_field(with_copies(dataset, dimensions)))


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
    fields, notes = [], []
    for field in unknown:
        modes: dict[int, Mode | None] = {}
        for group in covering(field.groups, field.size):
            if group.mode is None:
                found = _modes(shown[field.name][group.span], field, group, seen)
                modes |= dict(enumerate(found, group.start))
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


def _modes(
    shown: Sequence[Shown | None], field: Field, group: Group, seen: Sequence[Shown | None]
) -> list[Mode | None]:
    """Return the modes of a group's dimensions. `seen` is what all undeclared dimensions show."""
    moving = [mode for mode in shown if mode not in _IDLE]
    if group.kind != "other" and set(moving) == {"increment"}:
        return ["increment"] * group.size
    if group.kind != "other" and _are_targets(shown) and not field.delta:
        return ["absolute"] * group.size
    held: list[Shown | None] = ["absolute"]
    # An idle joint or a gripper shows little, so the dimensions that do show speak for it.
    # They say nothing of any other value that moves, which may drive a base by increments.
    if _are_targets(seen):
        held += [*_IDLE, None] if group.kind == "gripper" else _IDLE
    elif group.kind == "gripper":
        held += _IDLE
    # Where every dimension has two values, they may be increments from a keyboard.
    elif len(seen) == 1 or set(seen) != {"switch"}:
        held += ["switch"]

    def mode(each: Shown | None) -> Mode | None:
        if each == "increment":
            return "increment"
        # The flag alone does not tell an offset from an increment.
        return "absolute" if each in held and not field.delta else None

    return list(map(mode, shown))


def _are_targets(shown: Sequence[Shown | None]) -> bool:
    moving = [mode for mode in shown if mode not in _IDLE]
    return moving.count("absolute") * 3 >= max(1, len(moving) * 2) and "increment" not in moving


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
