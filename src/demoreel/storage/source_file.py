"""Read a source's files by position, safely across threads and fork."""

from __future__ import annotations

import hashlib
import json
import os
import time
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO, TypeVar, cast

from demoreel.model.errors import DemoreelError
from demoreel.storage.remote import pages
from demoreel.storage.remote.path import RemotePath

MAX_OPEN_FILES = 64
MAX_JSON_BYTES = 64 << 20

Result = TypeVar("Result")
_opened_ns: ContextVar[int] = ContextVar("opened_ns", default=0)
"""This is when the dataset that is being read was opened, or 0."""


class SourceChangedError(DemoreelError):
    """A file is no longer the one that was opened."""


def source_changed(path: object) -> SourceChangedError:
    return SourceChangedError(
        f"{path} has changed since the dataset was opened. Open it again, or run the same command "
        "again, once nothing else is writing there."
    )


@dataclass(frozen=True)
class Watch:
    """A watch holds the sizes and times that some local files had. A check is one `stat` each."""

    stamps: tuple[tuple[str, tuple[int, int] | None], ...] = ()
    since_ns: int = field(default=0, compare=False)

    @classmethod
    def of(cls, paths: Iterable[Path]) -> Watch:
        names = (str(path) for path in paths if not is_remote(path))
        stamps = tuple((name, _size_and_time(name)) for name in names)
        # A file server's clock may be ahead of this machine's.
        times = [stamp[1] for _, stamp in stamps if stamp]
        return cls(stamps, max(time.time_ns(), *times) if times else 0)

    def reading(self, read: Callable[[], Result]) -> Result:
        """Return `read()`, unless a watched file or one that it finds has changed.

        Markers change first, so what was read before they have is old. A change explains errors.
        """
        token = _opened_ns.set(self.since_ns)
        try:
            return read()
        finally:
            _opened_ns.reset(token)
            self.check()

    def check(self) -> None:
        """Raise `SourceChangedError` if a file has changed."""
        for name, stamp in self.stamps:
            if _size_and_time(name) != stamp:
                raise source_changed(name)


def _size_and_time(name: str) -> tuple[int, int] | None:
    try:
        status = os.stat(name)  # noqa: PTH116  (loaders call this for every sample)
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


def _is_replaced(path: Path, status: os.stat_result) -> bool:
    """Say whether a file is newer than the dataset's opening. A move changes its folder's time."""
    opened = _opened_ns.get()
    if not opened or is_remote(path) or status.st_ctime_ns <= opened:
        return False
    # A backup, or the verification of a change in place, may have made a link to it.
    was_moved = status.st_nlink == 1 and path.parent.stat().st_mtime_ns > opened
    return was_moved or status.st_mtime_ns > opened


@dataclass(frozen=True)
class SourceFile:
    """This is a file as it was when it was found. A changed file is another `SourceFile`."""

    path: Path
    size: int
    modified_ns: int
    inode: int

    @classmethod
    def find(cls, path: Path) -> SourceFile | None:
        try:
            status = path.stat()
            if _is_replaced(path, status):
                raise source_changed(path)
            if is_remote(path) and path.is_file():
                content = cast(RemotePath, path).content()
                return _RemoteFile(
                    path, content.size, status.st_mtime_ns, 0, content.version, content
                )
        except FileNotFoundError:
            return None
        except UnicodeError as error:
            raise DemoreelError(
                f"{path} cannot be named in this locale. Set LC_ALL=C.UTF-8."
            ) from error
        except OSError as error:
            raise unreadable(path, error) from error
        return cls(path, status.st_size, status.st_mtime_ns, status.st_ino)

    @property
    def stamp(self) -> str:
        """Return a text that is the same on every machine, until the file changes."""
        return f"{self.path.name}:{self.size}:{self.modified_ns}"

    def read(self, offset: int, size: int) -> bytes:
        """Return exactly `size` bytes, which the caller knows to lie inside the file."""
        try:
            handle = _handle(self)
            data = os.pread(handle.descriptor, size, offset)
        except OSError as error:
            raise unreadable(self.path, error) from error
        if len(data) != size:
            raise DemoreelError(f"{self.path} shrank while it was being read. Try again.")
        return data

    def read_into(self, offset: int, buffer: memoryview) -> None:
        """Fill a contiguous buffer, as `read` would."""
        view = buffer.cast("B") if buffer.nbytes else memoryview(bytearray())
        try:
            handle = _handle(self)
            while view and (count := os.preadv(handle.descriptor, [view], offset)):
                view, offset = view[count:], offset + count
        except OSError as error:
            raise unreadable(self.path, error) from error
        if view:
            raise DemoreelError(f"{self.path} shrank while it was being read. Try again.")

    def fetched(self, offset: int, size: int) -> AbstractContextManager[None]:
        """Return a context in which to read a span in pieces. A remote file fetches it at once."""
        return nullcontext()

    @property
    def is_cached_on_disk(self) -> bool:
        """Say whether this is a remote file that training reads, and so reads again and again."""
        return False

    @property
    def local_path(self) -> Path | None:
        """Return a path for a memory map or a library, or None if there is no local copy."""
        return self.path

    def open(self) -> BinaryIO:
        """Return a seekable file of the caller's own, for a library that reads from one."""
        try:
            return os.fdopen(self.open_descriptor(), "rb")
        except OSError as error:
            raise unreadable(self.path, error) from error

    def open_descriptor(self) -> int:
        """Open the local file, unless another has taken its place. A log may have grown."""
        descriptor = os.open(self.path, os.O_RDONLY)
        now = os.fstat(descriptor)
        has_grown = now.st_ino == self.inode and now.st_size > self.size
        if (now.st_size, now.st_mtime_ns) != (self.size, self.modified_ns) and not has_grown:
            os.close(descriptor)
            raise source_changed(self.path)
        return descriptor


@dataclass(frozen=True)
class _RemoteFile(SourceFile):
    version: str
    content: pages.RemoteObject = field(compare=False, repr=False)

    @property
    def stamp(self) -> str:
        return f"{self.path.name}:{self.size}:{self.version or self.modified_ns}"

    def read(self, offset: int, size: int) -> bytes:
        data = self.content.read(offset, size)
        if len(data) != size:
            raise DemoreelError(f"{self.path} ends before byte {offset + size:,}. Restore it.")
        return data

    def read_into(self, offset: int, buffer: memoryview) -> None:
        if buffer.nbytes:
            buffer.cast("B")[:] = self.read(offset, buffer.nbytes)

    def fetched(self, offset: int, size: int) -> AbstractContextManager[None]:
        return self.content.fetched(offset, size)

    @property
    def is_cached_on_disk(self) -> bool:
        return pages.disk is not None

    @property
    def local_path(self) -> Path | None:
        return self.content.local_copy()

    def open(self) -> BinaryIO:
        return self.content.open()


def is_remote(path: object) -> bool:
    return isinstance(path, RemotePath)


def stamp_files(paths: Iterable[Path], *settings: object) -> str:
    """Return a fingerprint that changes when one of these files does, or the `settings`."""
    stamps = [file.stamp if file else None for file in map(SourceFile.find, paths)]
    return hashlib.sha256(repr([stamps, settings]).encode()).hexdigest()


class _Handle:
    """A handle closes when its last user lets go, so leaving the cache never disturbs a read."""

    descriptor = -1

    def __init__(self, file: SourceFile) -> None:
        self.descriptor = file.open_descriptor()

    def __del__(self, close: Any = os.close) -> None:
        if self.descriptor >= 0:
            close(self.descriptor)


@lru_cache(maxsize=MAX_OPEN_FILES)
def _handle(file: SourceFile) -> _Handle:
    return _Handle(file)


def close_files() -> None:
    """Close the files that no read is using, so that deleted ones give up their space."""
    _handle.cache_clear()


def unreadable(path: Path, error: OSError) -> DemoreelError:
    return DemoreelError(
        f"{path} cannot be read ({error.strerror}). Check the path, its permissions and its disk."
    )


def read_json_object(path: Path) -> dict[str, Any]:
    """Read a JSON object in any Unicode encoding, with or without a byte order mark."""
    remedy = "Restore it from a good copy of the dataset."
    file = SourceFile.find(path)
    if file is None:
        raise DemoreelError(f"{path} is missing. {remedy}")
    if file.size > MAX_JSON_BYTES:
        raise DemoreelError(f"{path} is past the limit of {MAX_JSON_BYTES >> 20} MiB. {remedy}")
    try:
        content = json.loads(path.read_bytes())
    except OSError as error:
        raise unreadable(path, error) from error
    except (ValueError, RecursionError) as error:
        raise DemoreelError(f"{path} is not valid JSON ({error}). {remedy}") from error
    if not isinstance(content, dict):
        raise DemoreelError(f"{path} does not hold a JSON object. {remedy}")
    return content
