"""Declaring what a dataset's numbers mean. No value changes."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from demoreel.edit.copies import with_copies
from demoreel.edit.naming import Dimension, by_field, holds_numbers
from demoreel.embodiment.conversion import same_values
from demoreel.embodiment.description import read_embodiment
from demoreel.embodiment.guessing import guess_embodiment
from demoreel.embodiment.presets import PRESETS, preset_fields
from demoreel.embodiment.templates import TOPIC
from demoreel.model.dataset import Dataset
from demoreel.model.embodiment import groups_within
from demoreel.model.errors import UsageError
from demoreel.model.field import Field, shape_text
from demoreel.model.notes import Note, without_topic
from demoreel.storage.user_files import UserPath


def set_embodiment(dataset: Dataset, embodiment: UserPath) -> Dataset:
    """Say what the numbers of the state and the action mean, as `--embodiment` does.

    Args:
        embodiment: A preset's name, such as `"so101"` or `"droid"`, or a TOML file.

    Raises:
        UsageError: If the file is malformed, or the embodiment fits no field.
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
        raise UsageError(
            f"--embodiment {embodiment} is neither a file nor a preset. The presets are: "
            f"{', '.join(PRESETS)}."
        )
    described = declare(dataset, fields)
    parts = [part for vector in described.schema.vectors.values() for part in vector.parts]
    covered = {field.name for field in fields}
    if all(part in covered or not described.schema[part].groups for part in parts):
        described = replace(described, notes=without_topic(described.notes, TOPIC))
    return guess_embodiment(described)


def _is_converted(field: Field) -> bool:
    return any(group.recorded for group in field.groups)


def _keeping_recorded(old: Field, new: Field) -> Field:
    """Keep the way back to the robot, if the file agrees with what the field's groups say."""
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
