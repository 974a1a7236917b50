"""Open HDF5 files for reading: per process, bounded in number, and with errors that name them."""

from __future__ import annotations

import atexit
import errno
import os
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO

import h5py

from demoreel.formats.hdf5.detect import has_signature
from demoreel.model.errors import DamagedDataError, DemoreelError, Place
from demoreel.storage.source_file import SourceFile

_MAX_OPEN_FILES = 8
_HDF5_ERRORS = (OSError, KeyError, RuntimeError, ValueError, TypeError, OverflowError)
_UNFINISHED = (
    "the file is cut short or its index is corrupt, as when a copy or a recorder is killed before "
    "it closes the file"
)


@dataclass(frozen=True)
class Hdf5File:
    source: SourceFile
    follow_links: bool

    @classmethod
    def find(cls, path: Path, follow_links: bool, episode: int | None = None) -> Hdf5File:
        source = SourceFile.find(path)
        if source is None or not source.size:
            problem = "the file is missing" if source is None else "the file is empty"
            raise DamagedDataError(Place(path, episode), problem)
        return cls(source, follow_links)

    @property
    def path(self) -> Path:
        return self.source.path

    @contextmanager
    def opened(self, place: Place) -> Iterator[Any]:
        """Yield the h5py file.

        Whatever HDF5 refuses meanwhile is reported as corruption at `place`.
        """
        handle = None
        try:
            handle = _handle(self, os.getpid())
            yield handle.file
        except _HDF5_ERRORS as error:
            # An errno means that the system refused, as for a lock, and not that the file is bad.
            if handle or getattr(error, "errno", None) not in (None, errno.EINVAL):
                raise DamagedDataError(place, f"HDF5 cannot read it ({error})") from error
            if not has_signature(self.source):
                raise DamagedDataError(place, "it is not an HDF5 file") from error
            raise DamagedDataError(place, _UNFINISHED, code="truncated-file") from error

    def require_links(self, what: str) -> None:
        """Refuse `what`, which leads to another file, unless that was asked for."""
        if not self.follow_links:
            raise DemoreelError(
                f"{self.path}: {what}, and could lead to any file on this machine. "
                "If you trust the dataset, pass --follow-links."
            )
        if self.source.local_path is None:
            raise DemoreelError(
                f"{self.path}: {what}, which cannot be followed in a remote file. "
                "Download the dataset first."
            )


class _Handle:
    """A handle closes when its last user lets go, so leaving the cache never disturbs a read."""

    file: Any = None
    _stream: BinaryIO | None = None

    def __init__(self, file: Hdf5File) -> None:
        if file.follow_links and (path := file.source.local_path):
            self.file = h5py.File(path, "r")
        else:
            # Given a stream, HDF5 can reach no other file, and takes no lock that a recorder or
            # the caller's own h5py would run into.
            self._stream = file.source.open()
            try:
                self.file = h5py.File(self._stream, "r")
            except BaseException as error:
                # h5py's frames hold settings that point to the stream. If the error outlives the
                # interpreter, HDF5 frees them by calling into Python, and the process crashes.
                traceback.clear_frames(error.__traceback__)
                raise

    def __del__(self) -> None:
        if self.file is not None:
            self.file.close()
        if self._stream is not None:
            self._stream.close()


@lru_cache(maxsize=_MAX_OPEN_FILES)
def _handle(file: Hdf5File, process: int) -> _Handle:
    """Open the file once a process, since a forked child would share the stream's position."""
    return _Handle(file)


# HDF5 must not call back into Python once the interpreter has gone.
atexit.register(_handle.cache_clear)
