"""Read an Example's lists as columns, with one class for each way that TFDS stores a feature."""

from __future__ import annotations

import math
import zlib
from dataclasses import replace
from itertools import pairwise

import numpy as np

from demoreel.formats.rlds.example import BytesList, Example, FloatList, IntList
from demoreel.formats.rlds.features import Leaf
from demoreel.formats.rlds.tfrecord import MalformedError
from demoreel.media.image_column import ImageColumn
from demoreel.media.images import decode_image
from demoreel.model.column import Array, Column, Values
from demoreel.model.errors import DamagedDataError, Place
from demoreel.model.field import MAX_BLOCK_BYTES, TEXT, Field, Shape, shape_text, text_from_bytes
from demoreel.model.views import DerivedColumn

_FLAT = "/ragged_flat_values"
_ROW_LENGTHS = "/ragged_row_lengths_{}"
_ASSUMED_ZLIB_RATIO = 50


def stored_keys(leaf: Leaf) -> list[str]:
    """Return every key that a record may hold for this leaf. The first holds the values."""
    bases = [f"{leaf.key}/value", f"{leaf.key}/shape"] if stores_shape(leaf) else [leaf.key]
    if len(leaf.sequences) < 2:
        return bases
    suffixes = [_FLAT, *map(_ROW_LENGTHS.format, range(len(leaf.sequences) - 1))]
    return [base + suffix for base in bases for suffix in suffixes]


def count_items(example: Example, leaf: Leaf) -> int | None:
    """Return the length of the leaf's outermost sequence, where the leaf alone tells it."""
    if len(leaf.sequences) > 1:
        return len(example.values(stored_keys(leaf)[1], IntList))
    if leaf.encoding != "none":
        return len(example.values(stored_keys(leaf)[0], BytesList))
    size = math.prod(size or 0 for size in leaf.shape)
    return len(_plain_values(example, leaf, leaf.key)) // size if size else None


def open_column(example: Example, leaf: Leaf, field: Field, length: int, place: Place) -> Column:
    """Return the leaf over its outermost sequence. `field` describes one item of that sequence."""
    if len(leaf.sequences) < 2:
        return _flat_column(example, leaf, field, length, place, "")
    offsets = []
    for key in stored_keys(leaf)[1 : len(leaf.sequences)]:
        stored = example.values(key, IntList)
        _check_count(len(stored), length)
        row_lengths = stored.read(0, length)
        if length and not 0 <= row_lengths.min() <= row_lengths.max() <= MAX_BLOCK_BYTES:
            raise MalformedError(f"{key} holds an impossible length")
        offsets.append(np.concatenate([[0], np.cumsum(row_lengths)]))
        length = int(offsets[-1][-1])
    column = _flat_column(example, leaf, replace(field, shape=leaf.shape), length, place, _FLAT)
    for size, level in zip(reversed(leaf.sequences[1:]), reversed(offsets), strict=True):
        if size is not None and (np.diff(level) != size).any():
            raise MalformedError(f"a sequence is not of the declared length {size}")
        column = RaggedColumn(replace(field, shape=(size, *column.field.shape)), level, column)
    return column


def _flat_column(
    example: Example, leaf: Leaf, field: Field, length: int, place: Place, suffix: str
) -> Column:
    key = stored_keys(leaf)[0]
    if leaf.encoding == "none":
        return PlainColumn(field, _plain_values(example, leaf, key), length, place)
    items = example.values(key, BytesList)
    _check_count(len(items), length)
    if leaf.encoding == "image":
        return (FloatImageColumn if leaf.dtype.kind == "f" else ImageColumn)(field, items, place)
    shapes = None
    if stores_shape(leaf):
        sizes = example.values(f"{leaf.key}/shape{suffix}", IntList)
        _check_count(len(sizes), length * len(leaf.shape))
        shapes = sizes.read(0, len(sizes)).reshape(length, len(leaf.shape))
    return PackedColumn(field, items, shapes, leaf.encoding == "zlib", place)


def stores_shape(leaf: Leaf) -> bool:
    return leaf.encoding in ("bytes", "zlib") and leaf.shape.count(None) > 1


def _plain_values(example: Example, leaf: Leaf, key: str) -> BytesList | FloatList | IntList:
    if leaf.dtype == TEXT:
        return example.values(key, BytesList)
    return (
        example.values(key, FloatList) if leaf.dtype.kind == "f" else example.values(key, IntList)
    )


def _check_count(found: int, expected: int) -> None:
    if found != expected:
        raise MalformedError(
            f"the record holds {found:,} values where features.json and the step count "
            f"call for {expected:,}"
        )


def _fill_shape(declared: Shape, size: int) -> tuple[int, ...]:
    """Return the declared shape with its unknown dimension inferred from the number of values."""
    known = math.prod(length for length in declared if length is not None)
    return tuple(size // max(known, 1) if length is None else length for length in declared)


class PlainColumn(Column):
    """This reads numbers or strings that are listed one by one."""

    def __init__(
        self, field: Field, values: BytesList | FloatList | IntList, length: int, place: Place
    ) -> None:
        super().__init__(field, length, place)
        self._values = values
        self._shape = _fill_shape(field.shape, len(values) // max(length, 1))
        self._size = math.prod(self._shape)
        _check_count(len(values), length * self._size)

    @property
    def step_bytes(self) -> int:
        # Integers pass through int64 on their way to a narrower type.
        each = self._values.longest + 64 if isinstance(self._values, BytesList) else 8
        return max(1, self._size * each)

    def read_range(self, start: int, stop: int) -> Values:
        first, last = start * self._size, stop * self._size
        if isinstance(self._values, BytesList):
            flat = np.array([text_from_bytes(item) for item in self._values[first:last]], TEXT)
        else:
            flat = self._values.read(first, last).astype(self.field.dtype)
        steps = flat.reshape(stop - start, *self._shape)
        return list(steps) if self.field.varies else steps


class PackedColumn(Column):
    """This reads one string of little-endian bytes a step, which may be compressed."""

    def __init__(
        self, field: Field, items: BytesList, shapes: Array | None, compressed: bool, place: Place
    ) -> None:
        super().__init__(field, len(items), place)
        if field.is_text:
            raise MalformedError("features.json declares strings with a binary encoding")
        self._items = items
        self._shapes = shapes
        self._compressed = compressed

    @property
    def step_bytes(self) -> int:
        if not self.field.varies:
            return super().step_bytes
        return max(1, self._items.longest * (_ASSUMED_ZLIB_RATIO if self._compressed else 1))

    def read_range(self, start: int, stop: int) -> Values:
        steps = [self._unpack(step) for step in range(start, stop)]
        if self.field.varies:
            return [values.copy() for values in steps]
        return np.array(steps, self.field.dtype).reshape(stop - start, *self.field.known_shape)

    def _unpack(self, step: int) -> Array:
        data, dtype = self._items[step], self.field.dtype
        if self._compressed:
            data = self._inflate(data, step)
        if self._shapes is None:
            shape = _fill_shape(self.field.shape, len(data) // dtype.itemsize)
        else:
            shape = tuple(self._shapes[step].tolist())
        declared = zip(shape, self.field.shape, strict=True)
        if math.prod(shape) * dtype.itemsize != len(data) or any(
            size < 0 or wanted not in (None, size) for size, wanted in declared
        ):
            wanted_text = f"{dtype.name} of shape {shape_text(self.field.shape)}"
            raise DamagedDataError(self.place.at(step), f"{len(data):,} bytes are no {wanted_text}")
        return np.frombuffer(data, dtype.newbyteorder("<")).reshape(shape)

    def _inflate(self, data: bytes, step: int) -> bytes:
        limit = MAX_BLOCK_BYTES if self.field.varies else self.step_bytes
        inflater = zlib.decompressobj()
        try:
            inflated = inflater.decompress(data, limit + 1)
        except zlib.error as error:
            raise DamagedDataError(self.place.at(step), f"bad zlib data ({error})") from error
        if not inflater.eof:
            problem = f"the zlib data is cut short, or inflates past {limit:,} bytes"
            raise DamagedDataError(self.place.at(step), problem)
        return inflated


class FloatImageColumn(ImageColumn):
    """This reads float32 pixels from an RGBA PNG whose channels are each float's four bytes."""

    def stored(self) -> None:
        return None

    def decode(self, data: bytes) -> Array:
        return decode_image(data, (*self.field.shape[:2], 4), np.dtype(np.uint8)).view("<f4")


class RaggedColumn(Column):
    """Each step is a run of another column's items."""

    def __init__(self, field: Field, offsets: Array, items: Column) -> None:
        super().__init__(field, len(offsets) - 1, items.place)
        self._offsets = offsets
        self._items = items

    @property
    def step_bytes(self) -> int:
        return self._items.step_bytes * int(np.diff(self._offsets).max(initial=1))

    def read_range(self, start: int, stop: int) -> Values:
        bounds = self._offsets[start : stop + 1].tolist()
        items = self._items.read_range(bounds[0], bounds[-1])
        if not self.field.varies:
            return np.reshape(items, (stop - start, *self.field.known_shape))
        return [items[low - bounds[0] : high - bounds[0]] for low, high in pairwise(bounds)]


class CharacterCodeColumn(DerivedColumn):
    """This reads text that is stored as zero-padded character codes, as in language_table."""

    def read_range(self, start: int, stop: int) -> Values:
        rows = enumerate(self._inner.read_range(start, stop), start)
        return np.array([self._text(codes, step) for step, codes in rows], TEXT)

    def _text(self, padded: Array, step: int) -> str:
        codes = np.trim_zeros(padded, "b")
        try:
            # language_table's codes are UTF-8 bytes. Others may be code points.
            return bytes(codes.tolist()).decode("utf-8")
        except ValueError:
            try:
                return codes.astype("<u4").tobytes().decode("utf-32-le")
            except ValueError as error:
                problem = "the values are not character codes"
                raise DamagedDataError(self.place.at(step), problem) from error
