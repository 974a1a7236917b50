"""One description that is true of a field in several datasets, and rules that fit each to it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from demoreel.edit.derived import Rule
from demoreel.edit.naming import is_picture
from demoreel.model.column import Array
from demoreel.model.errors import UsageError
from demoreel.model.field import Field, shape_text
from demoreel.model.notes import Note
from demoreel.model.views import RelabelledColumn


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
