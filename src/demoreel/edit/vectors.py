"""Saying which fields make up the action and the state."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from demoreel.edit.side_files import forget_layout
from demoreel.model.dataset import Dataset
from demoreel.model.errors import UsageError
from demoreel.model.field import Role
from demoreel.model.notes import without_topic
from demoreel.model.schema import Schema, Vector, can_join
from demoreel.model.wording import listed_names


def set_action(dataset: Dataset, parts: str | Sequence[str]) -> Dataset:
    """Have writers build the action by flattening and joining `parts`, in this order.

    A part is a field's name, or its ending where that is clear: `world_vector` for
    `action/world_vector`. Text is split at commas. The fields themselves stay as they are.
    """
    return _set_vector(dataset, Role.ACTION, parts)


def set_state(dataset: Dataset, parts: str | Sequence[str]) -> Dataset:
    """As `set_action`, for the state."""
    return _set_vector(dataset, Role.STATE, parts)


def _set_vector(dataset: Dataset, role: Role, parts: str | Sequence[str]) -> Dataset:
    fields = [dataset.schema.find(name, role) for name in listed_names(parts)]
    if not fields:
        raise UsageError(f"--{role} needs at least one field, such as --{role} a,b.")
    for field in fields:
        if not can_join(field) or field.role in (Role.CAMERA, Role.DEPTH):
            raise UsageError(
                f"--{role} cannot take {field.name}: a part must be numbers of a fixed shape, in "
                "every episode, and not a picture. Leave it out."
            )
    names = tuple(field.name for field in fields)
    vectors = {**dataset.schema.vectors, role: Vector(names, chosen_by_user=True)}
    before = dataset.schema.vectors.get(role)
    if before is not None and before.parts != names:
        for part in before.parts:
            dataset = forget_layout(dataset, part)
    return replace(
        dataset,
        schema=Schema(dataset.schema.values(), vectors),
        notes=without_topic(dataset.notes, role.value),
        edits=(*dataset.edits, {"edit": f"set_{role}", "parts": list(names)}),
    )
