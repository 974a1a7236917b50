"""Copy a whole file, at no cost where the file system can share its blocks."""

from __future__ import annotations

import fcntl
import shutil
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

from demoreel.storage.source_file import is_remote, unreadable

_PIECE_BYTES = 1 << 20
_FICLONE = 0x40049409
"""This asks Linux to share a file's blocks until either copy is written (Btrfs, XFS, ZFS)."""


def copy_file(source: Path, target: Path) -> None:
    """Copy a local or remote file. Unlike a hard link, the copy can change on its own."""
    try:
        original = source.open("rb")
    except OSError as error:
        raise unreadable(source, error) from error
    target.parent.mkdir(parents=True, exist_ok=True)
    with original, target.open("wb") as copy:
        if sys.platform == "linux" and not is_remote(source):
            with suppress(OSError):
                fcntl.ioctl(copy, _FICLONE, original.fileno())
                return
        shutil.copyfileobj(original, copy, _PIECE_BYTES)


def read_pieces(file: IO[bytes], offset: int, size: int) -> Iterator[bytes]:
    """Yield `size` bytes from `offset` on, a bounded piece at a time."""
    file.seek(offset)
    for start in range(0, size, _PIECE_BYTES):
        yield file.read(min(_PIECE_BYTES, size - start))
