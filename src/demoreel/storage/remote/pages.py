"""Positioned reads from a remote file: few requests, little waste, bounded memory.

Readers make many small reads. These are served from pages that each process keeps. A read that
carries on where the kept pages end fetches as much again, so streaming soon uses large ranges,
while hopping from header to header fetches one page a hop.
"""

from __future__ import annotations

import errno
import io
import os
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from pathlib import Path
from typing import Any, BinaryIO

from demoreel.storage.lru_cache import LRUCache
from demoreel.storage.remote.store import Store

PAGE_BYTES = 64 << 10
KEPT_BYTES = 64 << 20
_RANGE_PAGES = 128
_WHOLE_FILE_PAGES = 4
_RANGES_AT_ONCE = 4

_kept: LRUCache[bytes] = LRUCache(KEPT_BYTES, lambda page: PAGE_BYTES)


class RemoteObject:
    """One version of one file."""

    def __init__(self, store: Store, key: str, size: int, version: str) -> None:
        self.size = size
        self.version = version
        self._store = store
        self._key = key
        self._identity = f"{store.service.url}/{key}\0{size}\0{version}"
        self._page_count = -(-size // PAGE_BYTES)

    def local_copy(self) -> Path | None:
        copy = self._store.service.local_copy(self._key)
        return copy if copy and copy.stat().st_size == self.size else None

    def read(self, offset: int, size: int) -> bytes:
        """Fewer than `size` bytes only at the end of the file."""
        stop = min(offset + size, self.size)
        if stop <= offset:
            return b""
        first, last = offset // PAGE_BYTES, (stop - 1) // PAGE_BYTES
        if first == last and (page := _kept.get((self._identity, first))) is not None:
            return page[offset - first * PAGE_BYTES : stop - first * PAGE_BYTES]
        pages = self._load(range(first, last + 1), read_ahead=True)
        pages[-1] = pages[-1][: stop - last * PAGE_BYTES]
        pages[0] = pages[0][offset - first * PAGE_BYTES :]
        return b"".join(pages)

    def prefetch(self, offset: int, size: int) -> None:
        stop = min(offset + min(size, KEPT_BYTES // 2), self.size)
        self._load(range(offset // PAGE_BYTES, -(-stop // PAGE_BYTES)), read_ahead=False)

    def open(self) -> BinaryIO:
        copy = self.local_copy()
        return copy.open("rb") if copy else io.BufferedReader(_Cursor(self), 1 << 12)

    def _load(self, wanted: range, read_ahead: bool) -> list[bytes]:
        pages = {n: page for n in wanted if (page := _kept.get((self._identity, n))) is not None}
        if missing := [number for number in wanted if number not in pages]:
            if self._page_count <= _WHOLE_FILE_PAGES:
                missing = list(range(self._page_count))
            elif read_ahead and missing[-1] == wanted[-1]:
                missing += self._pages_ahead(missing[0], wanted.stop)
            pages |= self._fetch_all(_as_ranges(missing))
        return [pages[number] for number in wanted]

    def _pages_ahead(self, first_missing: int, start: int) -> range:
        behind = 0
        while behind < _RANGE_PAGES and (self._identity, first_missing - behind - 1) in _kept:
            behind += 1
        stop = start
        limit = min(first_missing + min(2 * behind, _RANGE_PAGES), self._page_count)
        while stop < limit and (self._identity, stop) not in _kept:
            stop += 1
        return range(start, stop)

    def _fetch_all(self, ranges: list[range]) -> dict[int, bytes]:
        if len(ranges) == 1:
            return self._fetch(ranges[0])
        with ThreadPoolExecutor(_RANGES_AT_ONCE) as pool:
            return {n: page for found in pool.map(self._fetch, ranges) for n, page in found.items()}

    def _fetch(self, numbers: range) -> dict[int, bytes]:
        start, stop = numbers.start * PAGE_BYTES, min(numbers.stop * PAGE_BYTES, self.size)
        if copy := self.local_copy():
            with copy.open("rb") as file:
                file.seek(start)
                data = file.read(stop - start)
        else:
            data = self._store.read_range(self._key, self.version, start, stop)
        pages = {n: data[i * PAGE_BYTES : (i + 1) * PAGE_BYTES] for i, n in enumerate(numbers)}
        for number, page in pages.items():
            _kept.put((self._identity, number), page)
        return pages


def _as_ranges(numbers: list[int]) -> list[range]:
    """Runs of consecutive pages, none longer than one request should be."""
    ranges = []
    for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]):
        members = [number for _, number in run]
        whole = range(members[0], members[-1] + 1)
        ranges += [whole[at : at + _RANGE_PAGES] for at in range(0, len(whole), _RANGE_PAGES)]
    return ranges


class _Cursor(io.RawIOBase):
    def __init__(self, content: RemoteObject) -> None:
        self._content = content
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._content.size)[whence]
        if position < 0:
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")
        data = self._content.read(self._position, len(view))
        view[: len(data)] = data
        self._position += len(data)
        return len(data)

    def readall(self) -> bytes:
        data = self._content.read(self._position, self._content.size)
        self._position += len(data)
        return data
