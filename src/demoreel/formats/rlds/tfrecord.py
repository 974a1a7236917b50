"""The TFRecord container: a length, its checksum, a payload and its checksum, repeated."""

from __future__ import annotations

import struct
from collections.abc import Iterable
from typing import BinaryIO, NamedTuple

import google_crc32c

from demoreel.formats.rlds.wire import MalformedError, read_varint
from demoreel.storage.source_file import SourceFile

_HEADER = struct.Struct("<QI")
_FOOTER = struct.Struct("<I")
HEADER_BYTES, FRAMING_BYTES = _HEADER.size, _HEADER.size + _FOOTER.size
_CHECKED_AT_ONCE = 1 << 18


class Record(NamedTuple):
    """Where a payload lies in its file."""

    offset: int
    size: int


class Scan(NamedTuple):
    records: list[Record]
    obstacle: MalformedError | None
    """Why the scan stopped before the end of the file, if it did."""


def masked(crc: int) -> int:
    return (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF


def write_record(file: BinaryIO, size: int, pieces: Iterable[bytes]) -> None:
    """`pieces` make up the payload, which is `size` bytes in all."""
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
    file.prefetch(record.offset, record.size + _FOOTER.size)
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
    """An Example repeats its own size, so one bad header need not cost the records after it."""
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
