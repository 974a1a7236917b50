"""Read a Parquet column's rows as a column of the model."""

from __future__ import annotations

import json
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from demoreel.model.column import BLOCK_BYTES, Array, Column, Values
from demoreel.model.errors import DamagedDataError, Place
from demoreel.model.field import TEXT, Field, Shape, shape_text, text_from_bytes
from demoreel.model.stored import LazyFiles

_UNKNOWN_STEP_BYTES = 1 << 16


class ArrowRows(Protocol):
    """This reads a run of a table's rows, as `ParquetRows` does."""

    count: int

    def read(self, name: str, start: int, stop: int) -> pa.Array: ...


class ParquetColumn(Column):
    """This reads numbers or text, plain or in nested lists. A list of structs reads as JSON."""

    def __init__(self, field: Field, rows: ArrowRows, name: str, place: Place) -> None:
        super().__init__(field, rows.count, place)
        self._rows = rows
        self._name = name
        self._whole: Array | None = None

    @property
    def step_bytes(self) -> int:
        return _UNKNOWN_STEP_BYTES if self.field.varies else super().step_bytes

    def view(self) -> Array | None:
        # Before Python 3.12, `cached_property` would make all columns wait for one's read.
        is_small = not self.field.varies and 0 < len(self) * self.step_bytes <= BLOCK_BYTES
        if self._whole is None and is_small:
            self._whole = np.asarray(self._decode(0, len(self)))
        return self._whole

    def read_range(self, start: int, stop: int) -> Values:
        if (whole := self.view()) is not None:
            return whole[start:stop].copy()
        values = self._decode(start, stop)
        return values if isinstance(values, list) or values.flags.writeable else values.copy()

    def _decode(self, start: int, stop: int) -> Values:
        field = self.field
        if start == stop:
            return [] if field.varies else np.empty((0, *field.known_shape), field.dtype)
        array = self._rows.read(self._name, start, stop)
        try:
            if field.varies:
                return [_irregular(item, field.dtype, field.shape) for item in array.to_pylist()]
            flat = _texts(array, field) if field.is_text else numbers_of(array, field)
            return flat.reshape(stop - start, *field.known_shape)
        except (ValueError, TypeError, pa.ArrowException) as error:
            declared = f"{field.dtype_name} of shape {shape_text(field.shape)}"
            raise DamagedDataError(
                self.place,
                f"the values are not {declared}, as declared ({error})",
                "Leave the episode out with --skip-bad, or the field with --drop.",
            ) from error


def image_files(rows: ArrowRows, name: str, place: Place) -> LazyFiles:
    """Return the files in a binary column, or in the `bytes` of a column of structs."""

    def read(step: int) -> bytes:
        cell = rows.read(name, step, step + 1)[0].as_py()
        data = cell.get("bytes") if isinstance(cell, dict) else cell
        if not isinstance(data, bytes):
            raise DamagedDataError(place.at(step), "the table holds no image file")
        return data

    return LazyFiles(rows.count, read)


def _is_list(array: pa.Array) -> bool:
    return isinstance(array, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray)


def _flatten(array: pa.Array) -> pa.Array:
    while _is_list(array):
        if array.null_count:
            raise ValueError("some are missing")
        # `flatten` would import pyarrow.compute, which takes longer than most reads.
        if isinstance(array, pa.FixedSizeListArray):
            offsets = np.array([array.offset, array.offset + len(array)]) * array.type.list_size
        else:
            offsets = array.offsets.to_numpy()
            if len(set(np.diff(offsets).tolist())) > 1:
                raise ValueError("the rows differ in size")
        array = array.values[int(offsets[0]) : int(offsets[-1])]
    return array


def numbers_of(array: pa.Array, field: Field) -> Array:
    flat = _flatten(array)
    if flat.null_count:
        raise ValueError("some are missing")
    values = np.asarray(flat.to_numpy(zero_copy_only=False))
    if values.dtype.kind not in "biuf":
        raise ValueError(f"they are {flat.type}")
    if values.dtype == field.dtype:
        return values
    with np.errstate(all="ignore"):
        cast = values.astype(field.dtype)
        if not np.array_equal(cast.astype(values.dtype), values, equal_nan=True):
            raise ValueError(f"they are {values.dtype}, and would change")
    return cast


def integers_of(column: pa.ChunkedArray) -> Array:
    """Return one integer for each row, or raise `ValueError`."""
    field = Field("", np.dtype(np.int64), ())
    return numbers_of(column.combine_chunks(), field).reshape(len(column))


def _texts(array: pa.Array, field: Field) -> Array:
    if _is_list(array) and pa.types.is_struct(array.type.value_type):
        return np.array([json.dumps(cell, ensure_ascii=False) for cell in array.to_pylist()], TEXT)
    return np.array(list(map(_text, _flatten(array).to_pylist())), TEXT)


def _text(cell: Any) -> str:
    if not isinstance(cell, str | bytes | None):
        raise ValueError("they are not text")
    return text_from_bytes(cell) if isinstance(cell, bytes) else cell or ""


def _irregular(cell: Any, dtype: np.dtype[Any], shape: Shape) -> Any:
    """Return an array if the items agree in shape, and otherwise a list of them."""
    if not shape:
        return _text(cell) if dtype == TEXT else cell
    if cell is None:
        raise ValueError("some are missing")
    if not cell:
        return np.empty((0, *(size or 0 for size in shape[1:])), dtype)
    if None not in shape[1:] and dtype != TEXT:
        return np.array(cell, dtype)
    items = [_irregular(item, dtype, shape[1:]) for item in cell]
    alike = not any(isinstance(i, list) for i in items) and len(set(map(np.shape, items))) == 1
    return np.array(items, dtype) if alike else items
