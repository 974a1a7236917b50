"""Finding the same field in several datasets, and one description that is true of all of them."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from demoreel.contract.outputs import short_name
from demoreel.edit.derived import Rule
from demoreel.edit.naming import is_picture
from demoreel.model.column import Array
from demoreel.model.errors import UsageError
from demoreel.model.field import Field, Role, shape_text
from demoreel.model.notes import Note
from demoreel.model.schema import Schema
from demoreel.model.views import RelabelledColumn

_SINGLE_ROLES = (Role.INSTRUCTION, Role.REWARD, Role.DONE)


def pair_fields(known: Schema, other: Schema) -> dict[str, str]:
    """The name in `known` of each field of `other` that has a partner there."""
    pairs: dict[str, str] = {}
    for key_in in (_by_name, _by_vector, _by_short_name, _by_main_role, _by_role, _by_plain_name):
        ours = _unique(key_in(known), [f for f in known.values() if f.name not in pairs.values()])
        theirs = _unique(key_in(other), [f for f in other.values() if f.name not in pairs])
        pairs |= {name: ours[key] for key, name in theirs.items() if key in ours}
    return pairs


Key = Callable[[Field], Hashable]


def _by_name(schema: Schema) -> Key:
    return lambda field: field.name


def _by_vector(schema: Schema) -> Key:
    roles = {vector.parts: role for role, vector in schema.vectors.items()}
    return lambda field: roles.get((field.name,))


def _by_short_name(schema: Schema) -> Key:
    return lambda field: (field.role, short_name(field))


def _by_main_role(schema: Schema) -> Key:
    """A writer's exact twin has the role too, and trainers read the other one."""
    by_role = _by_role(schema)
    return lambda field: None if re.match("extra[./]", field.name) else by_role(field)


def _by_role(schema: Schema) -> Key:
    return lambda field: field.role if field.role in _SINGLE_ROLES else None


def _by_plain_name(schema: Schema) -> Key:
    """For what a writer kept under `extra.`, and for robomimic's `_image` and LIBERO's `_rgb`."""

    def key(field: Field) -> Hashable:
        name = short_name(replace(field, name=field.name.removeprefix("extra.")))
        return is_picture(field) and field.role, re.sub("_(image|rgb)$", "", name)

    return key


def _unique(key: Key, fields: list[Field]) -> dict[Hashable, str]:
    groups: dict[Hashable, list[str]] = {}
    for field in fields:
        groups.setdefault(key(field), []).append(field.name)
    return {k: names[0] for k, names in groups.items() if k is not None and len(names) == 1}


def common_field(name: str, members: Mapping[str, Field], vital: bool) -> tuple[Field, list[Note]]:
    """`members` are by source. A `vital` field must have one shape; others may come to vary."""
    fields = list(members.values())
    first = fields[0]

    def refuse(what: str, show: Callable[[Field], object], remedy: str) -> UsageError:
        seen = {show(field): label for label, field in members.items()}
        listed = ", ".join(f"{value} in {label}" for value, label in seen.items())
        return UsageError(f"The sources cannot be merged: {what} of {name} is {listed}. {remedy}")

    leave = f"Leave it out with --drop {name}."
    dtypes = {field.dtype for field in fields}
    if len(dtypes) > 1 and any(field.is_text or is_picture(field) for field in fields):
        raise refuse("the dtype", lambda field: field.dtype_name, leave)
    for key, what in (("unit", "the unit"), ("frame", "the frame"), ("delta", "the delta flag")):
        if len({getattr(field, key) for field in fields} - {None}) > 1:
            raise refuse(what, partial(_attribute, key), f"Convert one of them first. {leave}")

    notes = []
    shapes = {field.shape for field in fields}
    shape = first.shape
    if len({_squeezed(field) for field in fields}) > 1:
        if vital or len({len(each) for each in shapes}) > 1:
            remedy = "Give them one size with --resize HxW." if is_picture(first) else leave
            raise refuse("the shape", lambda field: shape_text(field.shape), remedy)
        shape = tuple(s[0] if len(set(s)) == 1 else None for s in zip(*shapes, strict=True))
        notes.append(Note("note", f"{name} has a different shape in each source, so it varies"))
    labels = [field.dimension_names for field in fields if field.dimension_names]
    notes += _label_notes(name, labels) if None not in shape else []
    merged = replace(
        first,
        name=name,
        dtype=np.result_type(*dtypes),
        shape=shape,
        dimension_names=labels[0] if labels and None not in shape else None,
        optional=any(field.optional for field in fields),
        encoded=all(field.encoded and field.shape[2:] == shape[2:] for field in fields),
        video=all(field.video for field in fields),
        **{key: _agreed(key, fields) for key in ("unit", "frame", "delta")},
    )
    return merged, notes


def _attribute(key: str, field: Field) -> object:
    return getattr(field, key)


def _agreed(key: str, fields: list[Field]) -> Any:
    values = {getattr(field, key) for field in fields}
    return values.pop() if len(values) == 1 else None


def _squeezed(field: Field) -> tuple[int | None, ...]:
    """LeRobot stores a scalar as one value, and depth with one channel."""
    return field.shape[:-1] if field.shape[-1:] == (1,) and not field.varies else field.shape


def _label_notes(name: str, labels: list[tuple[str, ...]]) -> Iterator[Note]:
    for other in dict.fromkeys(labels):
        if _order(labels[0], other):
            yield Note("note", f"the dimensions of {name} are put in the first source's order")
        elif other != labels[0]:
            text = (
                f"the dimensions of {name} are called {', '.join(labels[0])} in one source and "
                f"{', '.join(other)} in another; they are paired by position"
            )
            yield Note("warning", text)


def _order(wanted: tuple[str, ...] | None, held: tuple[str, ...] | None) -> list[int] | None:
    """Where each wanted dimension lies, if these are the same names in another order."""
    if not (wanted and held) or wanted == held or sorted(wanted) != sorted(set(held)):
        return None
    return [held.index(label) for label in wanted] if len(held) == len(wanted) else None


def conforming_rule(source: Field, merged: Field) -> Rule:
    order = _order(merged.dimension_names, source.dimension_names)
    if order and source.shape == (len(order),):
        return Rule.by_step(merged, [source.name], partial(_reordered, order))
    if (source.dtype, source.shape) == (merged.dtype, merged.shape):
        return Rule(merged, (source.name,), RelabelledColumn)
    return Rule.by_step(merged, [source.name], partial(_conformed, merged))


def _reordered(order: list[int], block: Array) -> Array:
    return block[:, order]


def _conformed(field: Field, block: Array | list[Array]) -> Array | list[Array]:
    if field.varies:
        return [np.asarray(step, field.dtype) for step in block]
    return np.reshape(block, (len(block), *field.known_shape))
