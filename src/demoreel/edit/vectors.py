"""Saying which fields make up the action and the state."""

from __future__ import annotations

from dataclasses import replace

from demoreel.edit.auxiliary_files import forget_layout
from demoreel.edit.naming import Names, listed
from demoreel.model.dataset import Dataset
from demoreel.model.errors import UsageError
from demoreel.model.field import Role
from demoreel.model.notes import without_topic
from demoreel.model.schema import Schema, Vector, can_join


def set_action(dataset: Dataset, fields: Names) -> Dataset:
    """Have writers build the action by flattening and joining `fields`, in this order.

    Each is named whole, or by its ending where that is clear: `world_vector` for
    `action/world_vector`. Text is split at commas. The fields themselves stay as they are.
    """
    return _set_vector(dataset, Role.ACTION, fields)


def set_state(dataset: Dataset, fields: Names) -> Dataset:
    """As `set_action`, for the state."""
    return _set_vector(dataset, Role.STATE, fields)


def _set_vector(dataset: Dataset, role: Role, parts: Names) -> Dataset:
    fields = [dataset.schema.find(name, role) for name in listed(parts)]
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
        dataset.with_edit({"edit": f"set_{role}", "parts": list(names)}),
        schema=Schema(dataset.schema.values(), vectors),
        notes=without_topic(dataset.notes, role.value),
    )
