"""Check what a caller hands over against a field."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from demoreel.model.column import Array
from demoreel.model.errors import UsageError
from demoreel.model.field import TEXT, Field, Role, shape_text, text_from_bytes


def flattened(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Flatten nested mappings, as environments give them, with `/` between the levels."""
    if not isinstance(values, Mapping):
        raise UsageError(f"Give a mapping from field names to values, not {type(values).__name__}.")
    flat: dict[str, Any] = {}
    for key, value in values.items():
        if not isinstance(key, str) or not key:
            raise UsageError(f"{key!r} cannot name a field. Use text.")
        name = prefix + key
        added = flattened(value, f"{name}/") if isinstance(value, Mapping) else {name: value}
        if twice := added.keys() & flat.keys():
            raise UsageError(f"{min(twice)} is given twice. Give it once.")
        flat |= added
    return flat


def as_array(name: str, value: Any) -> Array:
    """Return numbers, or text as an array of `str`. It may share the caller's memory."""
    if isinstance(value, str | bytes):
        value = np.array(value, TEXT)
    try:
        array = np.asarray(value)
    except (ValueError, TypeError, RuntimeError) as error:
        raise UsageError(f"{name} cannot be read as an array ({error}).") from error
    if array.dtype.kind in "biuf":
        return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))
    # NumPy's own text would lose trailing NULs, and turn numbers among text into text.
    items = np.array(value, TEXT).ravel().tolist()
    if odd := [item for item in items if not isinstance(item, str | bytes)]:
        raise UsageError(
            f"{name} holds {type(odd[0]).__name__}, which cannot be stored. Give numbers or text."
        )
    texts = [text_from_bytes(item) if isinstance(item, bytes) else str(item) for item in items]
    return np.array(texts, TEXT).reshape(array.shape)


def conformed(field: Field, block: Array, may_round: bool) -> Array:
    """Return a copy of a time-first block, in the field's own dtype and shape."""
    shape = block.shape[1:]
    if {shape, field.shape} == {(), (1,)} or (
        field.role is Role.DEPTH and _lacks_axis(field, shape)
    ):
        block = block.reshape(len(block), *field.known_shape)
    elif len(shape) != len(field.shape) or any(
        wanted not in (None, size) for wanted, size in zip(field.shape, shape, strict=True)
    ):
        raise UsageError(
            f"{field.name} is {shape_text(shape)} a step here, and {shape_text(field.shape)} in "
            "the schema. Give every step that shape."
        )
    if block.dtype == field.dtype or not block.size:
        return np.array(block, field.dtype, order="C")
    if field.is_text or block.dtype == TEXT:
        raise UsageError(f"{field.name} must be {'text' if field.is_text else 'numbers'}.")
    if field.role is Role.CAMERA and block.dtype.kind == "f":
        raise UsageError(f"{field.name} is {block.dtype}. Give frames as uint8, from 0 to 255.")
    with np.errstate(all="ignore"):
        cast = np.array(block, field.dtype, order="C")
        back = cast.astype(block.dtype)
    rounds = may_round and field.dtype.kind == "f"
    if not (_keeps_finite(block, cast) if rounds else _keeps_values(block, cast, back)):
        remedy = "Cast it first" if may_round else "Cast it first, or declare its dtype in schema="
        raise UsageError(
            f"{field.name} is {field.dtype_name}, which cannot hold these {block.dtype} values "
            f"exactly. {remedy}."
        )
    return cast


def _lacks_axis(field: Field, shape: tuple[int, ...]) -> bool:
    return not field.varies and ((*shape, 1) == field.shape or shape == (*field.shape, 1))


def _keeps_finite(block: Array, cast: Array) -> bool:
    return bool(np.array_equal(np.isfinite(block), np.isfinite(cast)))


def _keeps_values(block: Array, cast: Array, back: Array) -> bool:
    """Tell whether a cast is exact. One between signed and unsigned wraps, yet comes back equal."""
    return bool(np.array_equal(block, back, equal_nan=True) and ((block < 0) == (cast < 0)).all())
