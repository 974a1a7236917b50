"""Give a remote file or folder the reading half of `pathlib.Path`."""

from __future__ import annotations

import errno
import io
import os
import posixpath
import stat
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import cached_property, total_ordering
from pathlib import Path, PurePath, PurePosixPath
from typing import IO, Any, NamedTuple

from demoreel.storage.remote.pages import RemoteObject
from demoreel.storage.remote.store import FOLDER, Entry, Store

_PURE_MEMBERS = ("name", "stem", "suffix", "suffixes", "parts", "match", "is_absolute")


class Status(NamedTuple):
    st_mode: int
    st_size: int
    st_mtime_ns: int
    st_ino: int = 0


@total_ordering
class RemotePath:
    """Readers take it for a `Path`. Its text is the URL, which never holds credentials.

    Inside, it is `/NAME/key`. The top folder holds only the bucket or repository, so that its
    root has a name, a parent and absent neighbours like any other dataset's folder.
    """

    def __init__(self, store: Store, inner: PurePosixPath | None = None) -> None:
        self._store = store
        self._inner = inner or PurePosixPath("/", store.service.name)

    def __reduce__(self) -> tuple[Any, ...]:
        return RemotePath, (self._store, self._inner)

    @cached_property
    def _url(self) -> str:
        service, parts = self._store.service, self._inner.parts
        if parts[1:2] == (service.name,):
            return "/".join([service.url, *parts[2:]])
        return service.url.rpartition("/")[0] + str(self._inner)

    @cached_property
    def _key(self) -> str | None:
        """Return the key, or None outside the bucket or repository."""
        root, _, key = posixpath.normpath(self._inner).lstrip("/").partition("/")
        return key if root == self._store.service.name else None

    def _at(self, inner: PurePosixPath) -> RemotePath:
        return RemotePath(self._store, inner)

    def __str__(self) -> str:
        return self._url

    __fspath__ = as_posix = __str__

    def __repr__(self) -> str:
        return f"RemotePath({self._url!r})"

    def __hash__(self) -> int:
        return hash(self._url)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RemotePath) and self._url == other._url

    def __lt__(self, other: object) -> bool:
        return self._url.split("/") < str(other).split("/")

    def __getattr__(self, name: str) -> Any:
        if name not in _PURE_MEMBERS:
            raise AttributeError(f"a remote path has no {name}")
        return getattr(self._inner, name)

    def joinpath(self, *names: str | PurePath) -> RemotePath:
        return self._at(self._inner.joinpath(*names))

    __truediv__ = joinpath

    @property
    def parent(self) -> RemotePath:
        return self._at(self._inner.parent)

    @property
    def parents(self) -> tuple[RemotePath, ...]:
        return tuple(map(self._at, self._inner.parents))

    def with_name(self, name: str) -> RemotePath:
        return self._at(self._inner.with_name(name))

    def with_suffix(self, suffix: str) -> RemotePath:
        return self._at(self._inner.with_suffix(suffix))

    def is_relative_to(self, other: object) -> bool:
        return (
            isinstance(other, RemotePath)
            and self._store.service.url == other._store.service.url
            and self._inner.is_relative_to(other._inner)
        )

    def relative_to(self, other: RemotePath) -> Path:
        if not self.is_relative_to(other):
            raise ValueError(f"{self} is not inside {other}")
        return Path(self._inner.relative_to(other._inner))

    def resolve(self, strict: bool = False) -> RemotePath:
        return self._at(PurePosixPath(posixpath.normpath(self._inner)))

    absolute = resolve

    def is_symlink(self) -> bool:
        return False

    def samefile(self, other: object) -> bool:
        return isinstance(other, RemotePath) and self.resolve() == other.resolve()

    def exists(self) -> bool:
        return self._entry() is not None

    def is_dir(self) -> bool:
        return (entry := self._entry()) is not None and entry.is_folder

    def is_file(self) -> bool:
        return (entry := self._entry()) is not None and not entry.is_folder

    def stat(self) -> Status:
        entry = self._existing_entry()
        mode = stat.S_IFDIR | 0o555 if entry.is_folder else stat.S_IFREG | 0o444
        return Status(mode, entry.size, entry.modified_ns)

    lstat = stat

    def iterdir(self) -> Iterator[RemotePath]:
        listing = self._listing()
        if not listing and not self._existing_entry().is_folder:
            raise self._error(errno.ENOTDIR)
        return (self / name for name in listing)

    def glob(self, pattern: str) -> Iterator[RemotePath]:
        first, _, rest = pattern.partition("/")
        if first == "**":
            yield from self.glob(rest) if rest else [self]
        for name, entry in self._listing().items():
            if first == "**":
                yield from (self / name).glob(pattern) if entry.is_folder else ()
            elif fnmatchcase(name, first):
                if not rest:
                    yield self / name
                elif entry.is_folder:
                    yield from (self / name).glob(rest)

    def rglob(self, pattern: str) -> Iterator[RemotePath]:
        return self.glob(f"**/{pattern}")

    def open(
        self, mode: str = "r", encoding: str | None = None, errors: str | None = None, **text: Any
    ) -> IO[Any]:
        if mode not in ("r", "rt", "rb"):
            raise self._error(errno.EROFS)
        file = self.content().open()
        return file if mode == "rb" else io.TextIOWrapper(file, encoding, errors, **text)

    def read_bytes(self) -> bytes:
        content = self.content()
        return content.read(0, content.size)

    def read_text(self, encoding: str | None = None, errors: str | None = None) -> str:
        with self.open("r", encoding or "utf-8", errors) as file:
            return str(file.read())

    def content(self) -> RemoteObject:
        """Return the version of the file that was listed."""
        entry = self._existing_entry()
        if entry.is_folder or self._key is None:
            raise self._error(errno.EISDIR)
        return RemoteObject(self._store, self._key, entry)

    def _listing(self) -> dict[str, Entry]:
        if self._key is not None:
            return self._store.listing(self._key)
        return {} if self.name else {self._store.service.name: FOLDER}

    def _entry(self) -> Entry | None:
        if self._key is not None:
            return self._store.entry(self._key)
        return None if self.name else FOLDER

    def _existing_entry(self) -> Entry:
        if (entry := self._entry()) is None:
            raise self._error(errno.ENOENT)
        return entry

    def _error(self, number: int) -> OSError:
        return OSError(number, os.strerror(number), self._url)
