"""Turn nested dicts and lists into named time-first arrays, and those into fields."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from demoreel.contract.roles import SMALLEST_IMAGE, guess_role
from demoreel.media.image_column import ImageColumn
from demoreel.media.images import ImageError, describe_image
from demoreel.model.column import Array, ArrayColumn, Column, Values
from demoreel.model.errors import DamagedDataError, Place
from demoreel.model.field import TEXT, Field, Role, shape_text, text_from_bytes
from demoreel.model.stored import JPEG_MAGIC, PNG_MAGIC, LazyFiles

_IMAGE_MAGIC = (JPEG_MAGIC, PNG_MAGIC)
MISSING_NUMBERS = ("", "nan", "na", "n/a", "#n/a", "null", "none")
_DECIMAL = re.compile(r"-?[0-9]+\.[0-9]+([eE][-+]?[0-9]+)?")
_IMAGE_AXES = 3
_FEWEST_NUMBERED_ROWS = 5


@dataclass(frozen=True)
class LazyArray:
    """This array of numbers reads its rows on demand."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    read: Callable[[int, int], Array]

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self.read(0, len(self)), dtype)


Rows = np.ndarray | LazyArray | LazyFiles


def flatten(tree: Any, key: str = "") -> dict[str, Any]:
    """Return the leaves by their path, as in `obs/qpos`. A list of dicts gives one array a key.

    A leaf is an instance of `Rows`, or a single number or text. Empty values are left out.
    """
    return dict(_leaves(tree, key))


def _leaves(value: Any, key: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, np.ndarray) and (value.dtype.kind in "OUS" or not value.ndim):
        value = value.tolist()
    elif isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, Mapping) and _is_numbered(value):
        value = list(value.values())
    if isinstance(value, Mapping):
        for name, child in value.items():
            yield from _leaves(child, join_key(key, str(name)))
    elif isinstance(value, list | tuple):
        present = [row for row in value if row is not None]
        if present and all(isinstance(row, Mapping) for row in present):
            for name in dict.fromkeys(name for row in present for name in row):
                rows = [None if row is None else row.get(name) for row in value]
                yield from _leaves(rows, join_key(key, str(name)))
        elif (stacked := stack_rows(value)) is not None:
            yield key, stacked
    elif isinstance(value, np.ndarray) and value.dtype.names:
        yield from _leaves({name: value[name] for name in value.dtype.names}, key)
    elif isinstance(value, np.ndarray) and value.dtype.kind in "Mm":
        yield key, value.astype(f"{value.dtype.kind}8[ns]").astype(np.int64)
    elif isinstance(value, np.ndarray) and value.dtype.kind == "c":
        yield key, np.stack([value.real, value.imag], -1)
    elif isinstance(value, np.ndarray | LazyArray):
        if math.prod(value.shape) and value.dtype.kind in "biuf":
            yield key, value
    elif isinstance(value, bytes):
        yield key, value if value.startswith(_IMAGE_MAGIC) else text_from_bytes(value)
    elif value is not None:
        yield key, value if isinstance(value, str | int | float | LazyFiles) else str(value)


def join_key(first: str, second: str) -> str:
    return f"{first}/{second}" if first and second else first or second


def _is_numbered(value: Mapping[Any, Any]) -> bool:
    """Say whether the keys count from 0, as pandas writes a list."""
    is_long = len(value) >= _FEWEST_NUMBERED_ROWS
    return is_long and all(str(key) == str(at) for at, key in enumerate(value))


def stack_rows(rows: Sequence[Any]) -> Rows | None:
    """Return the rows as one array, or None if all are empty.

    A missing row of numbers becomes NaN. Rows that fit no array are kept as JSON text.
    """
    present = {at: row for at, row in enumerate(rows) if not _is_empty(row)}
    values = list(present.values())
    if not values:
        return None
    if len(values) == len(rows) and all(isinstance(row, bytes) for row in values):
        if any(row.startswith(_IMAGE_MAGIC) for row in values):
            return LazyFiles(len(values), values.__getitem__)
        return np.array(list(map(text_from_bytes, values)), TEXT)
    if all(isinstance(row, str) for row in values) and not all(map(_DECIMAL.fullmatch, values)):
        return np.array([str(present.get(at, "")) for at in range(len(rows))], TEXT)
    if all(isinstance(row, LazyArray) and row.shape == values[0].shape for row in rows):
        return lazy_stack(len(rows), values[0].shape, values[0].dtype, values.__getitem__)
    numbers = _as_numbers(values)
    if numbers is None:
        return np.array([json.dumps(row, default=_jsonable, skipkeys=True) for row in rows], TEXT)
    if len(values) < len(rows):
        filled = np.full((len(rows), *numbers.shape[1:]), np.nan, np.result_type(numbers, "f4"))
        filled[list(present)] = numbers
        return filled
    is_listed_image = isinstance(values[0], list) and _image_shape(numbers.shape[1:])
    if is_listed_image and numbers.dtype.kind == "i" and 0 <= numbers.min() <= numbers.max() < 256:
        return numbers.astype(np.uint8)
    return numbers


def lazy_stack(
    count: int, shape: tuple[int, ...], dtype: np.dtype[Any], row: Callable[[int], Any]
) -> LazyArray:
    """Return an array whose rows come from `row`, one call each."""
    return LazyArray((count, *shape), dtype, partial(_stacked, row))


def _stacked(row: Callable[[int], Any], start: int, stop: int) -> Array:
    return np.stack([np.asarray(row(at)) for at in range(start, stop)])


def _as_numbers(values: list[Any]) -> Array | None:
    with suppress(ValueError, TypeError, OverflowError):
        # NumPy would give every text the width of the longest, which can take any amount of memory.
        numbers = np.asarray(_parsed(values) if _has_text(values) else values)
        numbers = numbers.astype(float) if numbers.dtype == object else numbers
        return numbers if numbers.dtype.kind in "biuf" else None
    return None


def _parsed(value: Any) -> Any:
    """Return the value with numbers in quotes as numbers. Any other text raises ValueError."""
    if isinstance(value, list | tuple):
        return list(map(_parsed, value))
    if isinstance(value, str) and "_" not in value:
        return np.nan if value.strip().lower() in MISSING_NUMBERS else float(value)
    if isinstance(value, str | bytes):
        raise ValueError(value)
    return value


def _has_text(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return not set(map(type, value)) <= {float, int} and any(map(_has_text, value))
    return isinstance(value, str | bytes)


def _is_empty(row: Any) -> bool:
    if isinstance(row, np.ndarray):
        return not row.size
    return row is None or (isinstance(row, list | tuple | dict) and not row)


def _jsonable(value: Any) -> Any:
    return np.asarray(value).tolist() if hasattr(value, "__array__") else str(value)


def _image_shape(shape: tuple[int, ...]) -> tuple[int, int, int] | None:
    """Return the RGB shape of a colour image, whether its channels come last or first."""
    if len(shape) != _IMAGE_AXES:
        return None
    for channels, size in ((shape[2], shape[:2]), (shape[0], shape[1:])):
        if channels in (3, 4) and min(size) >= SMALLEST_IMAGE:
            return size[0], size[1], 3
    return None


def field_of(name: str, rows: Rows) -> Field:
    """Return the field that these rows give, with its role guessed. It may raise `ImageError`."""
    if isinstance(rows, LazyFiles):
        shape, dtype = describe_image(rows[0])
        field = Field(name, dtype, shape, encoded=True)
        colour = replace(field, shape=(*shape[:2], 3))
    else:
        field = Field(name, rows.dtype.newbyteorder("="), rows.shape[1:])
        colour = replace(field, shape=_image_shape(rows.shape[1:]) or rows.shape[1:])
    # `with_cameras` sees to RGBA, whose alpha channel must not be lost.
    is_rgba = 4 in (field.shape[:1] + field.shape[2:])
    if guess_role(colour) is Role.CAMERA and not is_rgba:
        return replace(colour, role=Role.CAMERA)
    return replace(field, role=guess_role(field))


def column_of(field: Field, rows: Rows, place: Place) -> Column:
    """Return the rows as a column of `field`, unless that would change a value or a shape."""
    if isinstance(rows, LazyFiles):
        if not field.encoded:
            raise DamagedDataError(place, "it holds image files, unlike in other episodes")
        return ImageColumn(field, rows, place)
    shape: tuple[int, ...] | None = rows.shape[1:]
    if field.role is Role.CAMERA and rows.dtype == np.uint8:
        shape = _image_shape(rows.shape[1:]) or shape
    if (shape != field.shape and not field.varies) or (rows.dtype == TEXT) != field.is_text:
        found = "text" if rows.dtype == TEXT else shape_text(rows.shape[1:])
        wanted = "text" if field.is_text else shape_text(field.shape)
        raise DamagedDataError(place, f"a step is {found}, where other episodes have {wanted}")
    if isinstance(rows, np.ndarray) and rows.shape[1:] == field.shape:
        return ArrayColumn(field, _cast(rows, field, place), place)
    return _LazyColumn(field, rows, place)


def _cast(values: Array, field: Field, place: Place) -> Array:
    if values.dtype == field.dtype:
        return values
    with np.errstate(all="ignore"):
        cast = values.astype(field.dtype)
        if not np.array_equal(cast.astype(values.dtype), values, equal_nan=True):
            problem = f"it has {values.dtype} values that {field.dtype} cannot hold"
            raise DamagedDataError(place, problem, "Give the field one dtype in all episodes.")
    return cast


class _LazyColumn(Column):
    def __init__(self, field: Field, rows: Array | LazyArray, place: Place) -> None:
        super().__init__(field, len(rows), place)
        self._rows = rows

    def read_range(self, start: int, stop: int) -> Values:
        rows = self._rows
        try:
            values = rows.read(start, stop) if isinstance(rows, LazyArray) else rows[start:stop]
        except ImageError as error:
            raise DamagedDataError(self.place.at(start), str(error)) from error
        if self.field.varies:
            return list(_cast(values, self.field, self.place).copy())
        if values.shape[1:] != self.field.shape:
            is_last = values.shape[1:3] == self.field.shape[:2]
            values = (values if is_last else np.moveaxis(values, 1, -1))[..., :3]
        return np.array(_cast(values, self.field, self.place), order="C")
