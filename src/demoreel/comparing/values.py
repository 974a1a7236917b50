"""Compare numbers, text and episode attributes exactly."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from demoreel.model.column import Array, Column

_LONGEST_SHOWN = 80


def unequal(a: Array, b: Array) -> Array:
    """Compare elementwise, whatever the dtypes. NaN equals NaN, and -0.0 is not 0.0."""
    if not (_is_numeric(a) and _is_numeric(b)):
        return np.asarray(a.astype(object) != b.astype(object))
    differs = a != b
    if a.dtype.kind == b.dtype.kind == "f":
        differs |= np.signbit(a) != np.signbit(b)
        if differs.any():
            differs &= ~(np.isnan(a) & np.isnan(b))
    elif a.dtype != b.dtype:
        # NumPy compares mixed kinds as float64, in which large integers run together.
        whole, other = (b, a) if a.dtype.kind == "f" else (a, b)
        differs |= cast(other, whole.dtype) != whole
    return np.asarray(differs)


def cast(values: Array, dtype: np.dtype[Any]) -> Array:
    with np.errstate(over="ignore", invalid="ignore"):
        return values.astype(dtype, copy=False)


def contrast(a: Array, b: Array, position: int) -> str:
    """Return the two values at a flat position, in words."""
    left, right = a.flat[position], b.flat[position]
    text = f"{shown(left)} in A, {shown(right)} in B"
    if a.dtype.kind == b.dtype.kind == "f" and a.dtype != b.dtype:
        narrow = min(a.dtype, b.dtype, key=lambda dtype: dtype.itemsize)
        if not unequal(cast(a, narrow), cast(b, narrow)).any():
            return f"{text}, as rounding to {narrow} gives"
    return text


def shown(value: Any) -> str:
    text = repr(value.item() if isinstance(value, np.generic) else value)
    return text if len(text) <= _LONGEST_SHOWN else f"{text[:_LONGEST_SHOWN]}..."


def value_difference(a: Any, b: Any) -> str | None:
    """Say how two attribute values differ, if they do. Containers and dtypes do not count."""
    if isinstance(a, Mapping) and isinstance(b, Mapping):
        if a.keys() != b.keys():
            return f"the keys are {shown(list(a))} in A, {shown(list(b))} in B"
        found = ((key, value_difference(a[key], b[key])) for key in a)
        return next((f"at {key!r}: {text}" for key, text in found if text), None)
    if _is_plain_array(a) and _is_plain_array(b):
        a, b = np.asarray(a), np.asarray(b)
        if a.shape != b.shape:
            return f"the shape is {a.shape} in A, {b.shape} in B"
        wrong = np.flatnonzero(unequal(np.atleast_1d(a), np.atleast_1d(b)))
        if not wrong.size:
            return None
        return (f"at item {wrong[0]}: " if a.ndim else "") + contrast(a, b, int(wrong[0]))
    if _is_sequence(a) and _is_sequence(b):
        if len(a) != len(b):
            return f"there are {len(a):,} items in A, {len(b):,} in B"
        items = enumerate(map(value_difference, a, b))
        return next((f"at item {index}: {text}" for index, text in items if text), None)
    a, b = (v.item() if isinstance(v, np.ndarray) and not v.ndim else v for v in (a, b))
    if _is_sequence(a) or _is_sequence(b) or a != b:
        return f"{shown(a)} in A, {shown(b)} in B"
    return None


def _is_numeric(values: Array) -> bool:
    return values.dtype.kind in "biuf"


def _is_plain_array(value: Any) -> bool:
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "biuf"
    return isinstance(value, int | float)


def _is_sequence(value: Any) -> bool:
    return isinstance(value, Column | list | tuple) or (
        isinstance(value, np.ndarray) and value.ndim > 0
    )
