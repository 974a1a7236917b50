"""Give random access to the lists of a `tf.train.Example` that lies in a file."""

from __future__ import annotations

from array import array
from collections.abc import Callable, KeysView
from contextlib import suppress
from typing import Any, TypeVar, cast

import numpy as np

from demoreel.formats.rlds.tfrecord import (
    DELIMITED,
    MalformedError,
    Record,
    Span,
    children,
    read_varint,
    repeated,
    walk,
)
from demoreel.model.column import Array
from demoreel.model.field import text_from_bytes
from demoreel.model.stored import LazyFiles
from demoreel.storage.source_file import SourceFile

_VARINT_CHUNK = 1 << 16

_EMPTY = Span(0, 0)
_ENTRY_HEAD = 160
_LONG_LIST_BYTES = 1 << 16


class BytesList(LazyFiles):
    def __init__(
        self, file: SourceFile, message: Span, items: tuple[array[int], array[int]] | None = None
    ) -> None:
        starts, sizes = self.items = items or repeated(file, message)
        super().__init__(len(starts), lambda index: file.read(starts[index], sizes[index]))

    @property
    def longest(self) -> int:
        return max(self.items[1], default=0)


class FloatList:
    def __init__(self, file: SourceFile, message: Span) -> None:
        self._read, size = _packed_content(file, message)
        self._count, spare = divmod(size, 4)
        if spare:
            raise MalformedError("a list of floats ends in the middle of one")

    def __len__(self) -> int:
        return self._count

    def read(self, start: int, stop: int) -> Array:
        return np.frombuffer(self._read(4 * start, 4 * (stop - start)), "<f4")


class IntList:
    """Varints differ in length, so one scan notes how many end in each chunk of the list."""

    def __init__(self, file: SourceFile, message: Span) -> None:
        self._read, self._size = _packed_content(file, message)
        offsets, counts = [0], [0]
        while offsets[-1] < self._size:
            ends = np.flatnonzero(self._bytes(offsets[-1], offsets[-1] + _VARINT_CHUNK) < 0x80)
            if not ends.size:
                raise MalformedError("a list of integers ends in the middle of one")
            offsets.append(offsets[-1] + int(ends[-1]) + 1)
            counts.append(counts[-1] + ends.size)
        self._offsets, self._counts = offsets, np.array(counts)

    def __len__(self) -> int:
        return int(self._counts[-1])

    def read(self, start: int, stop: int) -> Array:
        values = np.empty(stop - start, np.int64)
        chunk = int(np.searchsorted(self._counts, start, side="right")) - 1
        position = start
        while position < stop:
            decoded = _decode_varints(self._bytes(self._offsets[chunk], self._offsets[chunk + 1]))
            first = int(self._counts[chunk])
            wanted = decoded[position - first : stop - first]
            values[position - start : position - start + len(wanted)] = wanted
            position += len(wanted)
            chunk += 1
        return values

    def _bytes(self, start: int, stop: int) -> Array:
        return np.frombuffer(self._read(start, min(stop, self._size) - start), np.uint8)


def encode_varints(values: Array) -> bytes:
    """Encode integers or booleans. A negative one takes ten bytes, as protobuf has it."""
    numbers = values.ravel().astype(np.int64).view(np.uint64)
    widest = -(-int(numbers.max(initial=1)).bit_length() // 7)
    if widest == 1:
        return numbers.astype(np.uint8).tobytes()
    septets = np.empty((len(numbers), widest), np.uint8)
    used = np.ones(septets.shape, bool)
    for place in range(widest):
        septets[:, place] = numbers.astype(np.uint8) & 0x7F
        numbers = numbers >> np.uint64(7)
        if place + 1 < widest:
            used[:, place + 1] = numbers != 0
            septets[:, place] |= used[:, place + 1].view(np.uint8) << 7
    return septets[used].tobytes()


def _decode_varints(data: Array) -> Array:
    ends = np.flatnonzero(data < 0x80)
    if len(ends) == len(data):
        return data
    lengths = np.diff(ends, prepend=-1)
    values = data[ends].astype(np.uint64)
    for back in range(1, min(int(lengths.max()), 10)):
        longer = np.flatnonzero(lengths > back)
        values[longer] = (values[longer] << np.uint64(7)) | (data[ends[longer] - back] & 0x7F)
    return values.view(np.int64)


def _packed_content(file: SourceFile, message: Span) -> tuple[Callable[[int, int], bytes], int]:
    """Return a reader of a number list's bytes, and their count.

    TensorFlow writes one packed run. Protobuf also allows a tag before each value; without the
    tags those values are the same bytes.
    """
    runs = [(kind, span) for number, kind, span in walk(file, message) if number == 1]
    if len(runs) == 1 and runs[0][0] == DELIMITED:
        start, stop = runs[0][1]
        return lambda offset, size: file.read(start + offset, size), stop - start
    joined = b"".join(file.read(start, stop - start) for _, (start, stop) in runs)
    return lambda offset, size: joined[offset : offset + size], len(joined)


ValueList = TypeVar("ValueList", BytesList, FloatList, IntList)
_LIST_TYPES = {1: BytesList, 2: FloatList, 3: IntList}
_LIST_NAMES = {BytesList: "bytes", FloatList: "floats", IntList: "integers"}


class Example:
    """An example finds its features by their headers, or in an `index` that was made earlier."""

    def __init__(self, file: SourceFile, record: Record, index: Any = None) -> None:
        self._file = file
        self._features: dict[str, Span] = {}
        self._lists: dict[tuple[str, type], Any] = {}
        if index:
            self._features = {key: Span(*span) for key, span in index["features"].items()}
            for key, (starts, sizes) in index["items"].items():
                items = array("q", starts), array("q", sizes)
                self._lists[key, BytesList] = BytesList(file, _EMPTY, items)
            return
        for features in children(file, Span(record.offset, record.offset + record.size), 1):
            for start, size in zip(*repeated(file, features), strict=True):
                key, feature = _map_entry(file, start, size)
                self._features[text_from_bytes(key)] = feature

    def index(self) -> dict[str, Any]:
        """Return where the features lie, and each item of the long lists of bytes, for JSON."""
        items = {}
        for key, (start, stop) in self._features.items():
            if stop - start > _LONG_LIST_BYTES:
                with suppress(MalformedError):  # It is a list of numbers.
                    items[key] = [found.tolist() for found in self.values(key, BytesList).items]
        return {"features": self._features, "items": items}

    @property
    def keys(self) -> KeysView[str]:
        return self._features.keys()

    def values(self, key: str, list_type: type[ValueList]) -> ValueList:
        if (key, list_type) not in self._lists:
            self._lists[key, list_type] = list_type(self._file, self._locate(key, list_type))
        return cast(ValueList, self._lists[key, list_type])

    def _locate(self, key: str, list_type: type[ValueList]) -> Span:
        if key not in self._features:
            raise MalformedError(f"the record has no {key}, which features.json declares")
        for number, wire_type, span in walk(self._file, self._features[key]):
            if wire_type == DELIMITED and number in _LIST_TYPES:
                if _LIST_TYPES[number] is not list_type and span.start < span.stop:
                    raise MalformedError(
                        f"the record holds {_LIST_NAMES[_LIST_TYPES[number]]} under {key}, "
                        f"where features.json declares {_LIST_NAMES[list_type]}"
                    )
                return span
        return _EMPTY


def _map_entry(file: SourceFile, start: int, size: int) -> tuple[bytes, Span]:
    """Return an entry's key and where its feature lies. One read nearly always tells both."""
    head = file.read(start, min(size, _ENTRY_HEAD))
    if (
        size > 2
        and head[0] == 0x0A
        and head[1] < 0x80
        and head[2 + head[1] : 3 + head[1]] == b"\x12"
    ):
        length, cursor = read_varint(head, 3 + head[1])
        if cursor + length == size:
            return head[2 : 2 + head[1]], Span(start + cursor, start + size)
    parts = {
        n: span for n, kind, span in walk(file, Span(start, start + size)) if kind == DELIMITED
    }
    first, last = parts.get(1, _EMPTY)
    return file.read(first, last - first), parts.get(2, _EMPTY)
