"""Read and write Thrift's compact encoding, as far as Parquet's headers and footer use it."""

from __future__ import annotations

from typing import Any

TRUE, FALSE, BYTE, I16, I32, I64, DOUBLE, BINARY, LIST, _, _, STRUCT = range(1, 13)
_DEEPEST = 16

Struct = dict[int, tuple[int, Any]]
"""This maps a field's number to its type and value. A list's value is (item type, items)."""


class Reader:
    """A reader raises `ValueError` or `IndexError` on bytes that are not a struct."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self.position = 0

    def struct(self, depth: int = 0) -> Struct:
        fields: Struct = {}
        number = 0
        while head := self._byte():
            number = number + (head >> 4) if head >> 4 else self._value(I16, depth)
            fields[number] = head & 15, self._value(head & 15, depth + 1)
        return fields

    def _value(self, kind: int, depth: int) -> Any:
        if depth > _DEEPEST:
            raise ValueError("it is nested too deeply")
        if kind in (TRUE, FALSE):
            return None
        if kind in (I16, I32, I64):
            folded = self._varint()
            return (folded >> 1) ^ -(folded & 1)
        if kind in (BYTE, DOUBLE, BINARY):
            size = self._varint() if kind == BINARY else 1 if kind == BYTE else 8
            self.position += size
            return self._data[self.position - size : self.position]
        if kind == LIST:
            head = self._byte()
            count = self._varint() if head >> 4 == 15 else head >> 4
            if count > len(self._data) or head & 15 in (TRUE, FALSE):
                raise ValueError("it has a list that Parquet does not use")
            return head & 15, [self._value(head & 15, depth + 1) for _ in range(count)]
        if kind == STRUCT:
            return self.struct(depth)
        raise ValueError(f"it has the unknown type {kind}")

    def _byte(self) -> int:
        self.position += 1
        return self._data[self.position - 1]

    def _varint(self) -> int:
        value = 0
        for shift in range(0, 70, 7):
            byte = self._byte()
            value |= (byte & 127) << shift
            if byte < 128:
                return value
        raise ValueError("a number is too long")


def encode(kind: int, value: Any) -> bytes:
    if kind in (TRUE, FALSE):
        return b""
    if kind in (I16, I32, I64):
        return _varint((value << 1) ^ (value >> 63))
    if kind == LIST:
        inner, items = value
        head = bytes([min(len(items), 15) << 4 | inner])
        count = _varint(len(items)) if len(items) >= 15 else b""
        return head + count + b"".join(encode(inner, item) for item in items)
    if kind == STRUCT:
        fields = (bytes([k]) + encode(I16, n) + encode(k, v) for n, (k, v) in sorted(value.items()))
        return b"".join(fields) + b"\0"
    return (_varint(len(value)) if kind == BINARY else b"") + bytes(value)


def _varint(value: int) -> bytes:
    groups = [value >> shift & 127 for shift in range(0, max(1, value.bit_length()), 7)]
    return bytes([*(group | 128 for group in groups[:-1]), groups[-1]])
