"""Read stored arrays as fields and columns."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

import numpy as np

from demoreel.formats.hdf5.arrays import StoredArray
from demoreel.formats.hdf5.tree import as_text, is_text, ragged_dtype
from demoreel.media.image_column import ImageColumn
from demoreel.media.images import ImageError, describe_image, encode_lossless, swap_channels
from demoreel.model.column import Array, Column, Values
from demoreel.model.errors import DamagedDataError, Place
from demoreel.model.field import TEXT, Field, shape_text
from demoreel.model.stored import JPEG_MAGIC, PNG_MAGIC, LazyFiles

SKIP_OR_DROP = "Leave the episode out with --skip-bad, or the field with --drop."
_SMALLEST_IMAGE_FILE = 60
_LARGE_ROW_BYTES = 1 << 14


@lru_cache(maxsize=1024)
def field_of(name: str, array: StoredArray, place: Place) -> Field:
    """Return an array's field. First bytes identify image files, as no attribute is reliable."""
    if may_hold_files(array):
        for step in sorted({0, array.rows // 2, array.rows - 1} if array.rows else ()):
            with suppress(ImageError, DamagedDataError):
                array.check_limits(place)
                data = array.row(step, place)
                if data.startswith((JPEG_MAGIC, PNG_MAGIC)):
                    shape, dtype = describe_image(data)
                    return Field(name, dtype, shape, encoded=True)
    if is_text(array.dtype):
        return Field(name, TEXT, array.shape[1:])
    if (inner := ragged_dtype(array.dtype)) is not None:
        return Field(name, np.dtype(inner.name), (*array.shape[1:], None))
    return Field(name, np.dtype(array.dtype.name), array.shape[1:])


def open_column(
    field: Field,
    array: StoredArray,
    length: int,
    place: Place,
    swapped: bool = False,
    raw_is_rgb: bool = False,
) -> Column:
    """Return the first `length` rows.

    `swapped` applies to image files, and to rows of bare pixels among them unless `raw_is_rgb`.
    """
    array.check_limits(place)
    if len(field.shape) == 3 and may_hold_files(array):
        read = partial(_file, field, array, place, swapped and raw_is_rgb)
        return ImageColumn(field, LazyFiles(length, read), place, swapped)
    found = field_of(field.name, array, place)
    fits = len(found.shape) == len(field.shape) and all(
        wanted in (None, size) for wanted, size in zip(field.shape, found.shape, strict=True)
    )
    if not (fits and found.is_text == field.is_text and np.can_cast(found.dtype, field.dtype)):
        raise DamagedDataError(
            place,
            f"it holds {shape_text(found.shape)} {found.dtype_name}, where the other episodes hold "
            f"{shape_text(field.shape)} {field.dtype_name}",
            SKIP_OR_DROP,
        )
    as_stored = array.dtype == field.dtype and array.shape[1:] == field.shape and not field.is_text
    return (_PlainColumn if as_stored else _StoredColumn)(field, array, length, place)


class _StoredColumn(Column):
    """This column holds text, another byte order or width, or a shape that varies."""

    def __init__(self, field: Field, array: StoredArray, length: int, place: Place) -> None:
        super().__init__(field, length, place)
        self._array = array

    @property
    def step_bytes(self) -> int:
        return max(super().step_bytes, self._array.row_bytes)

    def read_range(self, start: int, stop: int) -> Values:
        field, values = self.field, self._array.read(start, stop, self.place)
        if field.is_text:
            values = as_text(values)
        elif values.dtype.kind == "O":
            return [_ragged_row(row, field.dtype) for row in values]
        else:
            values = np.ascontiguousarray(values, field.dtype)
        return list(values) if field.varies else values


class _PlainColumn(_StoredColumn):
    """This column is read as stored. Only `view` maps the file, so streaming keeps no pages."""

    def view(self) -> Array | None:
        whole = self._array.view()
        return None if whole is None else whole[: len(self)]

    def read_range(self, start: int, stop: int) -> Values:
        return self._array.read(start, stop, self.place)

    def read(self, steps: Sequence[int] | Array, out: Array | None = None) -> Values:
        fillable = out is None or (out.flags.c_contiguous and out.dtype == self.field.dtype)
        if self._array.row_bytes < _LARGE_ROW_BYTES or not fillable:
            return super().read(steps, out)
        wanted = self._positions(steps)
        out = self._buffer(wanted, out)
        rows, listed = out.reshape(-1, *self.field.known_shape), wanted.ravel().tolist()
        first = 0
        for index, step in enumerate(listed, 1):
            if index == len(listed) or listed[index] != step + 1:
                self._array.read(listed[first], step + 1, self.place, rows[first:index])
                first = index
        return out


def _ragged_row(row: Array, dtype: np.dtype[Any]) -> Any:
    return [_ragged_row(item, dtype) for item in row] if row.dtype == object else row.astype(dtype)


def _file(field: Field, array: StoredArray, place: Place, swap_raw: bool, step: int) -> bytes:
    """Return a row's image file, or a lossless one made of a row that is bare pixels."""
    row, size = array.row(step, place), field.size * field.dtype.itemsize
    # Neither JPEG nor PNG ends in a zero, so the padding comes off without `compress_len`.
    data = row.rstrip(b"\0")
    fits = len(row) == size if array.dtype.kind == "O" else len(data) <= size == len(row)
    if field.varies or not fits or data.startswith((JPEG_MAGIC, PNG_MAGIC)) or not data:
        return data
    pixels = np.frombuffer(row, field.dtype).reshape(field.known_shape)
    return encode_lossless(swap_channels(pixels) if swap_raw else pixels)


def may_hold_files(array: StoredArray) -> bool:
    if array.dtype.kind == "O":
        return len(array.shape) == 1 and ragged_dtype(array.dtype) == np.uint8
    rank = 2 if array.dtype == np.uint8 else 1 if array.dtype.kind == "S" else None
    return len(array.shape) == rank and array.row_bytes >= _SMALLEST_IMAGE_FILE
