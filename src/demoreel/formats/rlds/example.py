"""A `tf.train.Example` in a file: where each key's list lies."""

from __future__ import annotations

from collections.abc import KeysView
from functools import lru_cache
from typing import TypeVar, cast

from demoreel.formats.rlds.tfrecord import Record
from demoreel.formats.rlds.value_lists import BytesList, FloatList, IntList
from demoreel.formats.rlds.wire import (
    DELIMITED,
    MalformedError,
    Span,
    children,
    read_varint,
    repeated,
    walk,
)
from demoreel.model.field import text_from_bytes
from demoreel.storage.source_file import SourceFile

ValueList = TypeVar("ValueList", BytesList, FloatList, IntList)

_LIST_TYPES = {1: BytesList, 2: FloatList, 3: IntList}
_LIST_NAMES = {BytesList: "bytes", FloatList: "floats", IntList: "integers"}
_EMPTY = Span(0, 0)
_ENTRY_HEAD = 160
_RECENT_EXAMPLES = 512


class Example:
    def __init__(self, file: SourceFile, record: Record) -> None:
        self._file = file
        self._features: dict[str, Span] = {}
        self._lists: dict[tuple[str, type], object] = {}
        for features in children(file, Span(record.offset, record.offset + record.size), 1):
            for start, size in zip(*repeated(file, features), strict=True):
                key, feature = _map_entry(file, start, size)
                self._features[text_from_bytes(key)] = feature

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
    """Nearly always a short key and then its feature, which one read tells."""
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


@lru_cache(maxsize=_RECENT_EXAMPLES)
def open_example(file: SourceFile, record: Record) -> Example:
    """Recent ones are kept, for reading step by step."""
    return Example(file, record)
