"""Read and write TFRecord files, and walk their protobuf payloads without loading them.

A file repeats a length, its checksum, a payload and its checksum.
"""

from __future__ import annotations

import struct
from array import array
from collections.abc import Iterable, Iterator
from typing import BinaryIO, NamedTuple

import google_crc32c

from demoreel.model.errors import ParsingError
from demoreel.storage.source_file import SourceFile

VARINT, FIXED64, DELIMITED, FIXED32 = 0, 1, 2, 5
_LONGEST_HEADER = 20
_WINDOW = 512
_FIRST_DELIMITED = 1 << 3 | DELIMITED
_HEADER = struct.Struct("<QI")
_FOOTER = struct.Struct("<I")
HEADER_BYTES, FRAMING_BYTES = _HEADER.size, _HEADER.size + _FOOTER.size
_CHECKED_AT_ONCE = 1 << 18


class MalformedError(ParsingError):
    """A record is not what its format or its schema says it is."""


class Span(NamedTuple):
    start: int
    stop: int


def read_varint(data: bytes, position: int) -> tuple[int, int]:
    """Return the value at `position`, and the position after it."""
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
    """Return what comes before the `size` bytes of a length-delimited field."""
    header = bytearray([number << 3 | DELIMITED])
    while size > 0x7F:
        header.append(size & 0x7F | 0x80)
        size >>= 7
    header.append(size)
    return bytes(header)


def walk(file: SourceFile, message: Span) -> Iterator[tuple[int, int, Span]]:
    """Yield each field of a message: its number, its wire type and where its content lies."""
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
    """Return where each field numbered 1 starts, and its size. A loader spends its time here."""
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
    """Yield the length-delimited fields with that number."""
    for found, wire_type, span in walk(file, message):
        if found == number and wire_type == DELIMITED:
            yield span


class Record(NamedTuple):
    """This says where a payload lies in its file."""

    offset: int
    size: int


class Scan(NamedTuple):
    records: list[Record]
    obstacle: MalformedError | None
    """This says why the scan stopped before the end of the file, if it did."""


def masked(crc: int) -> int:
    return (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF


def write_record(file: BinaryIO, size: int, pieces: Iterable[bytes]) -> None:
    """Write a record whose payload is `pieces`, of `size` bytes in all."""
    file.write(_HEADER.pack(size, masked(google_crc32c.value(size.to_bytes(8, "little")))))
    crc = 0
    for piece in pieces:
        crc = google_crc32c.extend(crc, piece)
        file.write(piece)
    file.write(_FOOTER.pack(masked(crc)))


def scan(file: SourceFile, most: int) -> Scan:
    """Locate up to `most` whole records, reading only their headers."""
    records: list[Record] = []
    position = 0
    while position < file.size and len(records) < most:
        if position + FRAMING_BYTES > file.size:
            return Scan(records, _cut_short(file, records))
        size = _declared_size(file, position)
        if size is None:
            size = _size_from_payload(file, position + _HEADER.size)
        if size is None:
            return Scan(records, _bad_header(file, position, records))
        if position + FRAMING_BYTES + size > file.size:
            return Scan(records, _cut_short(file, records))
        records.append(Record(position + _HEADER.size, size))
        position += FRAMING_BYTES + size
    return Scan(records, None)


def verify(file: SourceFile, record: Record) -> None:
    """Check both checksums, a piece at a time."""
    if _declared_size(file, record.offset - _HEADER.size) != record.size:
        raise MalformedError("the record's header fails its checksum", "bad-checksum")
    if not _payload_is_valid(file, record):
        problem = "the record fails its checksum, so some byte in it has changed"
        raise MalformedError(problem, "bad-checksum")


def _declared_size(file: SourceFile, position: int) -> int | None:
    header = file.read(position, _HEADER.size)
    size, checksum = _HEADER.unpack(header)
    return int(size) if masked(google_crc32c.value(header[:8])) == checksum else None


def _payload_is_valid(file: SourceFile, record: Record) -> bool:
    crc, end = 0, record.offset + record.size
    for start in range(record.offset, end, _CHECKED_AT_ONCE):
        crc = google_crc32c.extend(crc, file.read(start, min(_CHECKED_AT_ONCE, end - start)))
    return _FOOTER.pack(masked(crc)) == file.read(end, _FOOTER.size)


def _size_from_payload(file: SourceFile, offset: int) -> int | None:
    """Recover a record's size from its Example, so that one bad header costs no later record."""
    try:
        size, used = read_varint(file.read(offset, min(11, file.size - offset)), 1)
    except MalformedError:
        return None
    record = Record(offset, used + size)
    fits = offset + record.size + _FOOTER.size <= file.size
    return record.size if fits and _payload_is_valid(file, record) else None


def _cut_short(file: SourceFile, records: list[Record]) -> MalformedError:
    problem = f"the shard is cut short: it ends at byte {file.size:,}, inside record {len(records)}"
    return MalformedError(problem, "truncated-file")


def _bad_header(file: SourceFile, position: int, records: list[Record]) -> MalformedError:
    if position == 0 and file.read(0, 8) == b"version ":
        return MalformedError(
            "the shard is a Git LFS pointer and not the data (`git lfs pull` fetches that)"
        )
    problem = f"the header of record {len(records)}, at byte {position:,}, fails its checksum"
    return MalformedError(problem, "bad-checksum")
