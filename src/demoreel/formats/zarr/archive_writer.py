"""A zip file of stored entries. `zipfile` would keep an object in memory for every frame."""

from __future__ import annotations

import struct
import zlib
from collections.abc import Iterable
from typing import BinaryIO

_SHARED = struct.Struct("<HHHHHLLLH")
"""Version, flags, method, time, date, checksum, both sizes, and the name's size."""
_ZIP64_VERSION, _UTF8_NAMES, _FIRST_DATE = 45, 0x800, 0x21
_MADE_ON_UNIX, _READABLE_FILE = 0x300 | _ZIP64_VERSION, 0o100644 << 16
_NARROW_OFFSETS, _NARROW_COUNT = 0xFFFFFFFF, 0xFFFF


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
