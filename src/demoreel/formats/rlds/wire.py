"""The protobuf wire format, walked in a file without loading what it skips."""

from __future__ import annotations

from array import array
from collections.abc import Iterator
from typing import NamedTuple

from demoreel.model.errors import ParsingError
from demoreel.storage.source_file import SourceFile

VARINT, FIXED64, DELIMITED, FIXED32 = 0, 1, 2, 5
_LONGEST_HEADER = 20
_WINDOW = 512
_FIRST_DELIMITED = 1 << 3 | DELIMITED


class MalformedError(ParsingError):
    """A record is not what its format or its schema says it is."""


class Span(NamedTuple):
    start: int
    stop: int


def read_varint(data: bytes, position: int) -> tuple[int, int]:
    """The value at `position`, and the position after it."""
    if position + 1 < len(data):
        low, high = data[position], data[position + 1]
        if low < 0x80:
            return low, position + 1
        if high < 0x80:
            return low & 0x7F | high << 7, position + 2
    value = 0
    for index, byte in enumerate(data[position : position + 10]):
        value |= (byte & 0x7F) << (7 * index)
        if byte < 0x80:
            return value, position + index + 1
    raise MalformedError("the record is not a tf.train.Example (a number in it never ends)")


def delimited_header(number: int, size: int) -> bytes:
    """What comes before the `size` bytes of a length-delimited field."""
    header = bytearray([number << 3 | DELIMITED])
    while size > 0x7F:
        header.append(size & 0x7F | 0x80)
        size >>= 7
    header.append(size)
    return bytes(header)


def walk(file: SourceFile, message: Span) -> Iterator[tuple[int, int, Span]]:
    """Each field of a message: its number, its wire type and where its content lies."""
    position, end = message
    window, window_start = b"", position
    while position < end:
        if min(position + _LONGEST_HEADER, end) > window_start + len(window):
            window, window_start = file.read(position, min(_WINDOW, end - position)), position
        tag, cursor = read_varint(window, position - window_start)
        wire_type = tag & 7
        if wire_type == DELIMITED:
            size, cursor = read_varint(window, cursor)
        elif wire_type == VARINT:
            size = read_varint(window, cursor)[1] - cursor
        elif wire_type in (FIXED32, FIXED64):
            size = 4 if wire_type == FIXED32 else 8
        else:
            raise MalformedError("the record is not a tf.train.Example (unknown wire type)")
        start = window_start + cursor
        position = start + size
        if position > end:
            raise MalformedError("the record is not a tf.train.Example (a part overruns it)")
        yield tag >> 3, wire_type, Span(start, position)


def repeated(file: SourceFile, message: Span) -> tuple[array[int], array[int]]:
    """Where each field numbered 1 starts, and its size. A loader spends its time here."""
    starts, sizes = array("q"), array("q")
    position, end = message
    window, window_start, window_end = b"", position, position
    while position < end:
        if position + _LONGEST_HEADER > window_end < end:
            window, window_start = file.read(position, min(_WINDOW, end - position)), position
            window_end = position + len(window)
        if window[position - window_start] != _FIRST_DELIMITED:
            break
        size, cursor = read_varint(window, position - window_start + 1)
        if window_start + cursor + size > end:
            break
        starts.append(window_start + cursor)
        sizes.append(size)
        position = window_start + cursor + size
    for start, stop in children(file, Span(position, end), 1):
        starts.append(start)
        sizes.append(stop - start)
    return starts, sizes


def children(file: SourceFile, message: Span, number: int) -> Iterator[Span]:
    """The length-delimited fields with that number."""
    for found, wire_type, span in walk(file, message):
        if found == number and wire_type == DELIMITED:
            yield span
