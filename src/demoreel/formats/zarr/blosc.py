"""Run Blosc on one thread, and decode only the wanted blocks of a large chunk."""

from __future__ import annotations

import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numcodecs import blosc

from demoreel.formats.zarr.metadata import Codec
from demoreel.formats.zarr.store import ChunkError, Entry
from demoreel.model.field import MAX_BLOCK_BYTES

_HEADER = struct.Struct("<2sBBIII")
"""This packs the versions, flags and item size, and the sizes of the content, a block and all."""
_UNCOMPRESSED = 0x2
_SMALLEST_BLOCK = 64


@contextmanager
def _one_thread() -> Iterator[None]:
    """Turn off Blosc's pool, which the main thread would use. It writes blocks in any order."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before, blosc.use_threads = blosc.use_threads, False
    try:
        yield
    finally:
        blosc.use_threads = before


def can_compress(codec: Codec) -> bool:
    levels = (codec["clevel"], codec["shuffle"] + 1)
    in_range = all(type(n) is int for n in levels) and 0 <= levels[0] <= 9 and 0 <= levels[1] <= 3
    return in_range and codec["cname"] in blosc.list_compressors()


def compress(data: Any, codec: Codec) -> bytes:
    name = codec["cname"].encode()
    with _one_thread():
        return bytes(blosc.compress(data, name, codec["clevel"], codec["shuffle"]))


def decompress(data: bytes, limit: int) -> bytes:
    size = _read_header(data, len(data))[3]
    if size > limit:
        raise ChunkError(f"holds {size:,} bytes, where at most {limit:,} are expected")
    try:
        with _one_thread():
            return blosc.decompress(data) if size else b""
    except (RuntimeError, ValueError) as error:
        raise ChunkError(f"cannot be decoded ({error})") from error


def decompress_part(entry: Entry, expected: int, start: int, stop: int) -> memoryview:
    """Decode bytes `start` to `stop` of the content, by making a chunk of only the blocks they lie
    in.
    """
    header = entry.read_part(0, _HEADER.size)
    *kind, size, block, whole = _read_header(header, entry.size)
    if size != expected:
        raise ChunkError(f"holds {size:,} bytes, not {expected:,}")
    if kind[1] & _UNCOMPRESSED:
        return memoryview(entry.read_part(_HEADER.size + start, stop - start))
    if not _SMALLEST_BLOCK <= block <= min(size, MAX_BLOCK_BYTES):
        raise ChunkError(f"has blocks of {block:,} bytes")
    starts = np.frombuffer(entry.read_part(_HEADER.size, 4 * -(-size // block)), "<u4")
    # Blosc refuses a chunk of less than one block, so the short last one never goes alone.
    first, last = min(start // block, size // block - 1), -(-stop // block)
    wanted = starts[first:last].astype(np.int64)
    low, later = int(wanted.min()), starts[starts > wanted.max()]
    payload = entry.read_part(low, int(later.min() if later.size else whole) - low)
    table_end = _HEADER.size + 4 * len(wanted)
    content = min(last * block, size) - first * block
    made = _HEADER.pack(*kind, content, block, table_end + len(payload))
    made += (wanted - low + table_end).astype("<u4").tobytes()
    skipped = first * block
    return memoryview(decompress(made + payload, content))[start - skipped : stop - skipped]


def _read_header(data: bytes, stored_size: int) -> tuple[Any, ...]:
    """Read and check the header. Blosc would read past the end of a chunk that was cut short."""
    header = _HEADER.unpack_from(data) if len(data) >= _HEADER.size else None
    if header is None or header[-1] > stored_size:
        raise ChunkError("is cut short, or is not Blosc data")
    return header
