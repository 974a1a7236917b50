"""Find a chunk inside a shard, which is one file with many chunks and an index of them."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import NamedTuple

import google_crc32c
import numpy as np

from demoreel.formats.zarr.metadata import Sharding
from demoreel.formats.zarr.store import ChunkError, Entry
from demoreel.model.column import Array
from demoreel.model.field import MAX_BLOCK_BYTES

_EMPTY = 2**64 - 1
_CHECKSUM_BYTES = 4


class _Inflated(NamedTuple):
    data: bytes

    def read(self, offset: int, size: int) -> bytes:
        return self.data[offset : offset + size]


def chunk_in(shard: Entry, sharding: Sharding, index: tuple[int, ...]) -> Entry | None:
    """Return the chunk at this index of the whole array, or None if the shard marks it empty."""
    within = tuple(at % count for at, count in zip(index, sharding.grid, strict=True))
    offset, size = _read_index(shard, sharding)[within].tolist()
    if offset == size == _EMPTY:
        return None
    if offset + size > shard.size:
        raise ChunkError("is cut short", "truncated-file")
    whole = _seekable(shard)
    return Entry(whole.file, whole.offset + offset, size)


def _seekable(shard: Entry) -> Entry:
    return _inflate(shard) if shard.deflated_size else shard


@lru_cache(maxsize=4)
def _inflate(shard: Entry) -> Entry:
    """Inflate a shard that a zip file has deflated, which can only be read whole."""
    data = shard.read(MAX_BLOCK_BYTES)
    return Entry(_Inflated(data), 0, len(data))


@lru_cache(maxsize=256)
def _read_index(shard: Entry, sharding: Sharding) -> Array:
    """Return each chunk's offset and size."""
    table_bytes = math.prod(sharding.grid) * 16
    size = table_bytes + _CHECKSUM_BYTES * sharding.has_checksum
    data = _seekable(shard).read_part(0 if sharding.index_first else shard.size - size, size)
    table, checksum = data[:table_bytes], data[table_bytes:]
    if checksum and google_crc32c.value(table) != int.from_bytes(checksum, "little"):
        raise ChunkError("has an index that fails its checksum", "bad-checksum")
    return np.frombuffer(table, f"{sharding.byte_order}u8").reshape(*sharding.grid, 2)
