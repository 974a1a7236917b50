"""Serve positioned reads of a remote file with few requests, little waste and bounded memory.

Readers make many small reads, which are served from pages that each process keeps. A read that
continues where the kept pages end fetches as much again. Streaming therefore soon uses large
ranges, while hopping from header to header fetches one page a hop.
"""

from __future__ import annotations

import errno
import io
import math
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, BinaryIO

from demoreel.storage.lru_cache import LRUCache
from demoreel.storage.remote.disk_cache import PAGE_BYTES, DiskCache
from demoreel.storage.remote.store import Entry, Store

KEPT_BYTES = 64 << 20
_RANGE_PAGES = 128
_WHOLE_FILE_PAGES = 4
_RANGES_AT_ONCE = 4

_kept = LRUCache[bytes](KEPT_BYTES, lambda page: PAGE_BYTES)
_planned_from = ContextVar("planned_from", default=math.inf)
"""A read of at least this many bytes is planned, and not made."""

disk: DiskCache | None = None
"""Training sets this, since it reads pages again in every epoch."""


class _Transfers:
    """This is what the threads of one process are fetching, so that none repeats another's work."""

    def __init__(self) -> None:
        self.reset()
        os.register_at_fork(after_in_child=self.reset)

    def reset(self) -> None:
        self.changed = threading.Condition()
        self.pending: dict[tuple[bytes, int], Future[dict[int, bytes]]] = {}
        self.held_bytes = 0
        self.requests = 0


_transfers = _Transfers()


def requests_made() -> int:
    """Return a count that rises whenever this process asks a service for bytes."""
    return _transfers.requests


class _Planned(BaseException):
    """This ends a planned read. No reader's handling of errors may catch it."""


def planned_pages(read: Callable[[], object], least: int) -> tuple[RemoteObject, range] | None:
    """Return the pages that `read` wants first, and end it before it fetches or decodes them.

    Reads of under `least` bytes, and those of a library through a file object, go on as usual.
    """
    token = _planned_from.set(least)
    try:
        read()
    except _Planned as planned:
        return planned.args[0], planned.args[1]
    finally:
        _planned_from.reset(token)
    return None


class RemoteObject:
    """This is one version of one file."""

    def __init__(self, store: Store, key: str, entry: Entry) -> None:
        self.size, self.version = entry.size, entry.version
        self.identity = ascii((store.service.url, key, *entry)).encode()
        self._store, self._key = store, key
        self.page_count = -(-entry.size // PAGE_BYTES)

    def local_copy(self) -> Path | None:
        copy = self._store.service.local_copy(self._key)
        return copy if copy and copy.stat().st_size == self.size else None

    def open(self) -> BinaryIO:
        copy = self.local_copy()
        return copy.open("rb") if copy else io.BufferedReader(_Cursor(self), 1 << 12)

    def read(self, offset: int, size: int) -> bytes:
        """Return `size` bytes, or fewer at the end of the file."""
        if size >= _planned_from.get():
            raise _Planned(self, self._pages_of(offset, size))
        return self._read(offset, size)

    @contextmanager
    def fetched(self, offset: int, size: int) -> Iterator[None]:
        """Fetch a span at once. Threads take turns if their spans would push each other out."""
        size, most = min(size, KEPT_BYTES // 2), KEPT_BYTES // 2
        with _transfers.changed:
            _transfers.changed.wait_for(lambda: _transfers.held_bytes + size <= most)
            _transfers.held_bytes += size
        try:
            self.load(self._pages_of(offset, size))
            yield
        finally:
            with _transfers.changed:
                _transfers.held_bytes -= size
                _transfers.changed.notify_all()

    def lacking(self, numbers: Iterable[int]) -> list[int]:
        """Return those of the pages that are not in memory, and mark the others as used."""
        return [number for number in numbers if _kept.get((self.identity, number)) is None]

    def load(self, numbers: Iterable[int], gap: int = 0) -> dict[int, bytes]:
        """Return ascending pages from memory, from the disk cache, or else from the service.

        Up to `gap` pages that are cached are fetched again, if that saves a request.
        """
        pages, own, awaited = {}, [], set()
        future = Future[dict[int, bytes]]()
        with _transfers.changed:
            for number in numbers:
                key = self.identity, number
                if (page := _kept.get(key)) is not None:
                    pages[number] = page
                elif _transfers.pending.setdefault(key, future) is future:
                    own.append(number)
                else:
                    awaited.add(_transfers.pending[key])
        try:
            future.set_result(self._fetch_all(own, gap))
        except BaseException as error:
            future.set_exception(error)
            raise
        finally:
            for number in own:
                _transfers.pending.pop((self.identity, number), None)
        for transfer in (future, *awaited):
            pages |= transfer.result()
        return pages

    def _pages_of(self, offset: int, size: int) -> range:
        return range(offset // PAGE_BYTES, -(-min(offset + size, self.size) // PAGE_BYTES))

    def _read(self, offset: int, size: int) -> bytes:
        if min(size, self.size - offset) <= 0:
            return b""
        wanted, start = self._pages_of(offset, size), offset % PAGE_BYTES
        pages: list[Any] = [_kept.get((self.identity, number)) for number in wanted]
        if None in pages:
            loaded = self.load(self._with_pages_ahead(wanted))
            pages = [loaded[number] for number in wanted]
        if len(pages) == 1:
            return bytes(pages[0][start : start + size])
        pages[-1] = memoryview(pages[-1])[: offset + size - wanted[-1] * PAGE_BYTES]
        pages[0] = memoryview(pages[0])[start:]
        return b"".join(pages)

    def _with_pages_ahead(self, wanted: range) -> range:
        if self.page_count <= _WHOLE_FILE_PAGES:
            return range(self.page_count)
        first, behind = [*self.lacking(wanted), wanted.stop][0], 0
        while behind < _RANGE_PAGES and (self.identity, first - behind - 1) in _kept:
            behind += 1
        stop, limit = wanted.stop, min(first + min(2 * behind, _RANGE_PAGES), self.page_count)
        while stop < limit and (self.identity, stop) not in _kept:
            stop += 1
        return range(wanted.start, stop)

    def _fetch_all(self, numbers: list[int], gap: int) -> dict[int, bytes]:
        # Without a version, a page on disk might be of an earlier file.
        cache, pages = disk if self.version else None, {}
        for number in numbers:
            if cache and (page := cache.get(b"%s%d" % (self.identity, number))):
                pages[number] = page
        ranges = merged([number for number in numbers if number not in pages], gap)
        if len(ranges) > 1:
            with ThreadPoolExecutor(_RANGES_AT_ONCE) as pool:
                fetched = list(pool.map(self._fetch, ranges, [cache] * len(ranges)))
        else:
            fetched = [self._fetch(each, cache) for each in ranges]
        for found in fetched:
            pages |= found
        for number, page in pages.items():
            _kept.put((self.identity, number), page)
        return pages

    def _fetch(self, numbers: range, cache: DiskCache | None) -> dict[int, bytes]:
        start, stop = numbers.start * PAGE_BYTES, min(numbers.stop * PAGE_BYTES, self.size)
        if copy := self.local_copy():
            with copy.open("rb") as file:
                data, cache = os.pread(file.fileno(), stop - start, start), None
        else:
            _transfers.requests += 1
            data = self._store.read_range(self._key, self.version, start, stop)
        pages = {n: data[i * PAGE_BYTES : (i + 1) * PAGE_BYTES] for i, n in enumerate(numbers)}
        if cache:
            for number, page in pages.items():
                cache.put(b"%s%d" % (self.identity, number), page)
        return pages


def merged(numbers: Iterable[int], gap: int) -> list[range]:
    """Join ascending pages into ranges that suit one request, across gaps of up to `gap` pages."""
    ranges: list[range] = []
    for number in numbers:
        if ranges and number <= min(ranges[-1].stop + gap, ranges[-1].start + _RANGE_PAGES - 1):
            ranges[-1] = range(ranges[-1].start, number + 1)
        else:
            ranges.append(range(number, number + 1))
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

    def read(self, size: int = -1) -> bytes:
        data = self._content._read(self._position, self._content.size if size < 0 else size)
        self._position += len(data)
        return data

    readall = read

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")
        data = self.read(len(view))
        view[: len(data)] = data
        return len(data)
