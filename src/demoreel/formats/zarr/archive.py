"""Read and write zip files.

A UMI archive has an entry for every frame. `zipfile` would take 500 MB to list the larger ones,
and its one file position cannot be shared among threads or forked processes.
"""

from __future__ import annotations

import struct
import zlib
from array import array
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import BinaryIO, NamedTuple

from demoreel.model.errors import DemoreelError
from demoreel.model.field import text_from_bytes
from demoreel.storage.source_file import SourceFile

MAX_DIRECTORY_BYTES = 1 << 30

_END = struct.Struct("<4s8xLL2x")
_END_64_LOCATOR = struct.Struct("<4s4xQ4x")
_END_64 = struct.Struct("<4s36xQQ")
_LISTED = struct.Struct("<4s4xHH4xLLLHHH8xL")
_LOCAL = struct.Struct("<4s22xHH")
_EXTRA = struct.Struct("<HH")
_LONGEST_COMMENT = 0xFFFF
_SEE_ZIP64 = 0xFFFFFFFF
_READ_AT_ONCE = 4 << 20
_LONGEST_LISTING = _LISTED.size + 3 * 0xFFFF
ENCRYPTED = -1
_SHARED = struct.Struct("<HHHHHLLLH")
"""This packs the version, flags, method, time, date, checksum, both sizes and the name's size."""
_ZIP64_VERSION, _UTF8_NAMES, _FIRST_DATE = 45, 0x800, 0x21
_MADE_ON_UNIX, _READABLE_FILE = 0x300 | _ZIP64_VERSION, 0o100644 << 16
_NARROW_OFFSETS, _NARROW_COUNT = 0xFFFFFFFF, 0xFFFF


class Member(NamedTuple):
    size: int
    packed_size: int
    header_offset: int
    method: int
    crc: int


class Archive:
    """This lists a zip file. A name that occurs twice, as after an append, means its last entry."""

    def __init__(self, file: SourceFile) -> None:
        self.file = file
        self.folders: dict[str, dict[str, int]] = {}
        self._members = array("q")
        for name, member in _list_members(file):
            folder, _, leaf = name.replace("\\", "/").removeprefix("./").rpartition("/")
            if leaf:
                self.folders.setdefault(folder, {})[leaf] = len(self._members)
                self._members.extend(member)

    def member(self, name: str) -> Member | None:
        folder, _, leaf = name.rpartition("/")
        start = self.folders.get(folder, {}).get(leaf)
        return None if start is None else Member(*self._members[start : start + 5])

    def content_offset(self, member: Member) -> int | None:
        """Return None if the entry is not where the directory says."""
        if not 0 <= member.header_offset <= self.file.size - _LOCAL.size:
            return None
        magic, *sizes = _LOCAL.unpack(self.file.read(member.header_offset, _LOCAL.size))
        offset: int = member.header_offset + _LOCAL.size + sum(sizes)
        fits = 0 <= member.packed_size <= self.file.size - offset
        return offset if magic == b"PK\3\4" and fits else None


@lru_cache(maxsize=32)
def open_archive(file: SourceFile) -> Archive:
    try:
        return Archive(file)
    except (ValueError, OverflowError, struct.error) as error:
        lfs = file.read(0, min(8, file.size)) == b"version "
        reason = "it is a Git LFS pointer; `git lfs pull` fetches the data" if lfs else error
        raise DemoreelError(
            f"{file.path} is not a whole zip file ({reason}). Download or copy it again."
        ) from error


def _locate_directory(file: SourceFile) -> tuple[int, int]:
    size = min(file.size, _END_64_LOCATOR.size + _END.size + _LONGEST_COMMENT)
    tail = file.read(file.size - size, size)
    end = tail.rfind(b"PK\5\6")
    if end < 0:
        raise ValueError("the list of its entries, which comes last, is missing")
    _, size, offset = _END.unpack_from(tail, end)
    if end >= _END_64_LOCATOR.size:
        magic, position = _END_64_LOCATOR.unpack_from(tail, end - _END_64_LOCATOR.size)
        if magic == b"PK\6\7" and position + _END_64.size <= file.size:
            _, size, offset = _END_64.unpack(file.read(position, _END_64.size))
    if offset + size > file.size:
        raise ValueError("the list of its entries overruns it")
    if size > MAX_DIRECTORY_BYTES:
        raise ValueError(
            f"the list of its entries is past the limit of {MAX_DIRECTORY_BYTES:,} bytes"
        )
    return offset, offset + size


def _list_members(file: SourceFile) -> Iterator[tuple[str, tuple[int, ...]]]:
    start, stop = _locate_directory(file)
    while start < stop:
        data, at = file.read(start, min(_READ_AT_ONCE, stop - start)), 0
        usable = len(data) if start + len(data) == stop else len(data) - _LONGEST_LISTING
        while at < usable:
            magic, flags, method, crc, packed, size, named, extra, comment, offset = (
                _LISTED.unpack_from(data, at)
            )
            if magic != b"PK\1\2":
                raise ValueError("the list of its entries is corrupt")
            at += _LISTED.size + named
            sizes: tuple[int, ...] = (size, packed, offset)
            if _SEE_ZIP64 in sizes:
                sizes = _widened(sizes, data[at : at + extra])
            name = text_from_bytes(data[at - named : at])
            yield name, (*sizes, ENCRYPTED if flags & 1 else method, crc)
            at += extra + comment
        start += at


def _widened(sizes: tuple[int, ...], extra: bytes) -> tuple[int, ...]:
    at = 0
    while (header := _EXTRA.unpack_from(extra, at))[0] != 1:
        at += _EXTRA.size + header[1]
    wide = iter(struct.unpack_from(f"<{sizes.count(_SEE_ZIP64)}Q", extra, at + _EXTRA.size))
    return tuple(next(wide) if size == _SEE_ZIP64 else size for size in sizes)


def write_archive(file: BinaryIO, entries: Iterable[tuple[str, bytes]]) -> None:
    directory, count, offset = bytearray(), 0, 0
    for key, data in entries:
        name, size = key.encode(), len(data)
        shared = _SHARED.pack(
            _ZIP64_VERSION, _UTF8_NAMES, 0, 0, _FIRST_DATE, zlib.crc32(data), size, size, len(name)
        )
        wide = struct.pack("<HHQ", 1, 8, offset) if offset >= _NARROW_OFFSETS else b""
        directory += b"PK\1\2" + struct.pack("<H", _MADE_ON_UNIX) + shared
        directory += struct.pack(
            "<H6xLL", len(wide), _READABLE_FILE, 0xFFFFFFFF if wide else offset
        )
        directory += name + wide
        offset += file.write(b"PK\3\4" + shared + b"\0\0" + name) + file.write(data)
        count += 1
    size = file.write(directory)
    if count >= _NARROW_COUNT or offset + size >= _NARROW_OFFSETS:
        versions = (_MADE_ON_UNIX, _ZIP64_VERSION)
        file.write(
            struct.pack("<4sQHH8xQQQQ", b"PK\6\6", 44, *versions, count, count, size, offset)
        )
        file.write(struct.pack("<4s4xQL", b"PK\6\7", offset + size, 1))
        count, size, offset = 0xFFFF, 0xFFFFFFFF, 0xFFFFFFFF
    file.write(struct.pack("<4s4xHHLL2x", b"PK\5\6", count, count, size, offset))
