"""Keep pages of remote files in one sparse file of bounded size, which processes share.

The file is a set-associative cache. A key's hash picks a set of eight slots, and a new page takes
the set's oldest. Nothing is locked: each slot has a checksum over its key and its bytes, so a page
that another process or a crash left half written is simply a miss.
"""

from __future__ import annotations

import hashlib
import logging
import os
import struct
import time
from contextlib import suppress
from pathlib import Path

import google_crc32c

PAGE_BYTES = 64 << 10
FILE_NAME = "remote-pages-v1.bin"

_SLOTS = 8
# A slot's entry holds its key's digest, when it was written, its size and its checksum.
_ENTRY = struct.Struct("<16sQII")
_HEADER_BYTES = 4096
_SET_BYTES = _HEADER_BYTES + _SLOTS * PAGE_BYTES
_LEFT_FREE_BYTES = 1 << 30

_log = logging.getLogger(__name__)


class DiskCache:
    """This cache never raises. If its folder cannot be written, it holds nothing."""

    _descriptor = -1

    def __init__(self, folder: Path, most_bytes: int) -> None:
        self._sets = most_bytes // _SET_BYTES
        if not self._sets:
            return
        try:
            folder.mkdir(parents=True, exist_ok=True)
            # The pages may be of a private dataset.
            self._descriptor = os.open(folder / FILE_NAME, os.O_RDWR | os.O_CREAT, 0o600)
            os.ftruncate(self._descriptor, self._sets * _SET_BYTES)
        except OSError as error:
            self._sets = 0
            _log.warning(
                "Remote data is not cached, since %s cannot be written (%s). Set DEMOREEL_CACHE "
                "to another folder.",
                folder,
                error.strerror,
            )

    def __del__(self, close: object = os.close) -> None:
        if self._descriptor >= 0:
            close(self._descriptor)  # type: ignore[operator]

    def usable_bytes(self) -> int:
        """Return the cache's size, or less if the disk has no room for that."""
        with suppress(OSError):
            return min(self._sets * _SET_BYTES, self._free_bytes())
        return 0

    def get(self, key: bytes) -> bytes | None:
        with suppress(OSError):
            digest, start, entries = self._find_set(key)
            for slot, (stored, _, size, checksum) in enumerate(entries):
                if stored == digest and size <= PAGE_BYTES:
                    at = start + _HEADER_BYTES + slot * PAGE_BYTES
                    page = os.pread(self._descriptor, size, at)
                    return page if _checksum(digest, page) == checksum else None
        return None

    def put(self, key: bytes, page: bytes) -> None:
        with suppress(OSError):
            digest, start, entries = self._find_set(key)
            if not entries:
                return
            slot = min(range(_SLOTS), key=lambda n: (entries[n][0] != digest, entries[n][1]))
            if entries[slot][1] or self._free_bytes() > 0:
                os.pwrite(self._descriptor, page, start + _HEADER_BYTES + slot * PAGE_BYTES)
                entry = _ENTRY.pack(digest, time.time_ns(), len(page), _checksum(digest, page))
                os.pwrite(self._descriptor, entry, start + slot * _ENTRY.size)

    def _find_set(self, key: bytes) -> tuple[bytes, int, list[tuple[bytes, int, int, int]]]:
        """Return the key's digest, and the offset and the entries of its set."""
        if not self._sets:
            return b"", 0, []
        digest = hashlib.blake2b(key, digest_size=16).digest()
        start = int.from_bytes(digest, "little") % self._sets * _SET_BYTES
        size = _SLOTS * _ENTRY.size
        header = os.pread(self._descriptor, size, start).ljust(size, b"\0")
        return digest, start, list(_ENTRY.iter_unpack(header))

    def _free_bytes(self) -> int:
        """Return how much the file may grow. A full disk would cost the trainer its checkpoint."""
        disk = os.fstatvfs(self._descriptor)
        return disk.f_bavail * disk.f_frsize - _LEFT_FREE_BYTES


def _checksum(digest: bytes, page: bytes) -> int:
    return int(google_crc32c.extend(google_crc32c.value(digest), page))
