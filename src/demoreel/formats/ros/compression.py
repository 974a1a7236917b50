"""Unpack a log's chunks, messages and files, within a limit on their size."""

from __future__ import annotations

import bz2
import hashlib
import shutil
import sqlite3
from contextlib import closing, suppress
from enum import IntEnum
from functools import lru_cache
from pathlib import Path

from demoreel.formats.ros.detect import container_of
from demoreel.formats.ros.errors import UnreadableError, library
from demoreel.model.errors import DemoreelError
from demoreel.model.field import MAX_BLOCK_BYTES
from demoreel.storage.durable import unique_sibling
from demoreel.storage.index_cache import cache_folder
from demoreel.storage.source_file import SourceFile, is_remote

ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_MOST_GROWTH = 1000
_PIECE_BYTES = 4 << 20


class Storage(IntEnum):
    """This says how the messages of a chunk are reached."""

    PLAIN = 0
    """The messages are read where they lie in the file."""
    ZSTD = 1
    LZ4 = 2
    BZ2 = 3
    ROWS = 4
    """The messages are rows of an SQLite table."""


def storage_named(name: bytes) -> Storage:
    known = {b"zstd": Storage.ZSTD, b"lz4": Storage.LZ4, b"bz2": Storage.BZ2}
    if name not in (b"", b"none", *known):
        raise UnreadableError(f"a chunk has the unknown compression {name[:20]!r}")
    return known.get(name, Storage.PLAIN)


def check_size(size: int) -> int:
    if size > MAX_BLOCK_BYTES:
        raise UnreadableError(f"a record is past the limit of {MAX_BLOCK_BYTES >> 20} MiB")
    return size


def inflate(storage: Storage, data: bytes | memoryview, size: int | None = None) -> bytes:
    """Return exactly `size` bytes or, for None, all that there are, even if `data` is cut."""
    most = MAX_BLOCK_BYTES if size is None else check_size(size)
    zstandard = library("zstandard")
    try:
        if storage is Storage.ZSTD:
            reader = zstandard.ZstdDecompressor().stream_reader(data, read_across_frames=True)
            pieces = []
            while most and (piece := reader.read(min(most, size or _PIECE_BYTES))):
                pieces.append(piece)
                most -= len(piece)
            whole = b"".join(pieces)
        elif storage is Storage.LZ4:
            whole = library("lz4.frame").LZ4FrameDecompressor().decompress(bytes(data), most)
        else:
            whole = bz2.BZ2Decompressor().decompress(data, most)
    except (zstandard.ZstdError, RuntimeError, OSError) as error:
        raise UnreadableError("a chunk cannot be decompressed") from error
    if size not in (None, len(whole)):
        raise UnreadableError("a chunk is shorter than it declares")
    return whole


def unwrapped(message: bytes | memoryview) -> bytes | memoryview:
    """Unpack a CDR message if rosbag2 has compressed it. A plain one starts with a zero byte."""
    return inflate(Storage.ZSTD, message) if message[:4] == ZSTD_MAGIC else message


def needs_copy(file: SourceFile) -> bool:
    """Say whether a file is compressed whole, or is a database that is remote or has a journal."""
    is_database = container_of(file.path) == "db3"
    return _is_packed(file) or (is_database and (is_remote(file.path) or bool(_journal(file))))


@lru_cache(maxsize=256)
def readable(file: SourceFile) -> SourceFile:
    if not needs_copy(file):
        return file
    journal = _journal(file)
    identity = repr((str(file.path), file.stamp, journal and journal.stamp)).encode()
    path = cache_folder() / "unpacked" / hashlib.sha256(identity).hexdigest()[:32]
    if not path.exists():
        draft = unique_sibling(path)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            _copy(file, draft)
            if journal:
                _copy(journal, Path(f"{draft}-wal"))
                with suppress(sqlite3.Error), closing(sqlite3.connect(draft)) as database:
                    database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            draft.replace(path)
        except OSError as error:
            raise DemoreelError(
                f"{file.path} has to be unpacked into {path.parent}, which failed "
                f"({error.strerror}). Set DEMOREEL_CACHE to a folder with room for it."
            ) from error
        finally:
            for leftover in path.parent.glob(f"{draft.name}*"):
                leftover.unlink()
    return SourceFile.find(path) or file


def _is_packed(file: SourceFile) -> bool:
    return file.path.suffix.lower() == ".zstd"


def _journal(file: SourceFile) -> SourceFile | None:
    journal = SourceFile.find(file.path.with_name(f"{file.path.name}-wal"))
    return journal if journal and journal.size else None


def _copy(file: SourceFile, target: Path) -> None:
    with file.open() as stream, target.open("wb") as copy:
        if not _is_packed(file):
            shutil.copyfileobj(stream, copy, _PIECE_BYTES)
            return
        zstandard = library("zstandard")
        reader = zstandard.ZstdDecompressor().stream_reader(stream, read_across_frames=True)
        # What comes before any corruption is a log cut short, and is reported as one.
        with suppress(zstandard.ZstdError):
            while piece := reader.read(_PIECE_BYTES):
                copy.write(piece)
                if copy.tell() > max(file.size * _MOST_GROWTH, _PIECE_BYTES * 16):
                    raise DemoreelError(
                        f"{file.path} unpacks to over {_MOST_GROWTH:,} times its size, which is "
                        "the limit. If you trust it, unpack it with `zstd -d`."
                    )
