"""Unpacking the chunks and messages of a log, within a stated size."""

from __future__ import annotations

import bz2
from enum import IntEnum

from demoreel.formats.ros.errors import UnreadableError
from demoreel.formats.ros.extras import library

MAX_CHUNK_BYTES = 256 << 20
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_PIECE_BYTES = 8 << 20


class Storage(IntEnum):
    """How the messages of a chunk are reached."""

    PLAIN = 0
    """Where they lie in the file."""
    ZSTD = 1
    LZ4 = 2
    BZ2 = 3
    ROWS = 4
    """By row of an SQLite table."""


def storage_named(name: bytes) -> Storage:
    known = {b"zstd": Storage.ZSTD, b"lz4": Storage.LZ4, b"bz2": Storage.BZ2}
    if name not in (b"", b"none", *known):
        raise UnreadableError(f"a chunk has the unknown compression {name[:20]!r}")
    return known.get(name, Storage.PLAIN)


def check_size(size: int) -> int:
    if size > MAX_CHUNK_BYTES:
        raise UnreadableError(f"a record is past the limit of {MAX_CHUNK_BYTES >> 20} MiB")
    return size


def inflate(storage: Storage, data: bytes | memoryview, size: int | None = None) -> bytes:
    """Exactly `size` bytes. With None, as many as there are, even if `data` is cut short."""
    most = MAX_CHUNK_BYTES if size is None else check_size(size)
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
    """rosbag2 can compress each CDR message, which otherwise starts with a zero byte."""
    return inflate(Storage.ZSTD, message) if message[:4] == ZSTD_MAGIC else message
