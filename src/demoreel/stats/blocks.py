"""Buffer and regroup data that is read in passes, as arrays of rows x dimensions."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from demoreel.model.column import Array, block_ranges

Blocks = Callable[[], Iterable[Array]]
"""Calling this starts a pass over the data."""
_IN_MEMORY_BYTES = 2 << 20


def rechunked(blocks: Iterable[Array], values: int) -> Iterator[Array]:
    """Yield the same rows in chunks of about that many values."""
    pending: list[Array] = []
    size = 0
    for block in blocks:
        rows = max(1, values // block.shape[1])
        for start in range(0, len(block), rows):
            pending.append(np.ascontiguousarray(block[start : start + rows]))
            size += pending[-1].size
            if size >= values:
                yield np.concatenate(pending)
                pending, size = [], 0
    if pending:
        yield np.concatenate(pending)


def narrow_groups(chunks: Iterable[Array], width: int, scratch: Path | None) -> Iterator[Blocks]:
    """Yield each run of `width` dimensions as data of its own, valid until the next is taken.

    The chunks are copied once to a temporary file, so that no group has to read the others.
    """
    with tempfile.TemporaryFile(dir=scratch) as file:
        stored = []
        for chunk in chunks:
            stored.append((file.tell(), len(chunk)))
            dimensions, dtype = chunk.shape[1], chunk.dtype
            for first in range(0, dimensions, width):
                file.write(chunk[:, first : first + width].tobytes())

        def group(first: int) -> Iterator[Array]:
            count = min(width, dimensions - first)
            for offset, rows in stored:
                file.seek(offset + rows * first * dtype.itemsize)
                data = file.read(rows * count * dtype.itemsize)
                yield np.frombuffer(data, dtype).reshape(rows, count)

        for first in range(0, dimensions, width):
            yield partial(group, first)


class RowBuffer:
    def __init__(self, file: IO[bytes], dtype: np.dtype[Any], width: int) -> None:
        self._file, self._dtype, self._width = file, dtype, width
        self.count = 0

    def append(self, rows: Array) -> None:
        self._file.write(np.asarray(rows, self._dtype).tobytes())
        self.count += len(rows)

    def blocks(self) -> Iterator[Array]:
        """Yield at least one block of rows x dimensions."""
        row_bytes = self._width * self._dtype.itemsize
        for start, stop in block_ranges(self.count, row_bytes) if self.count else [(0, 0)]:
            self._file.seek(start * row_bytes)
            data = self._file.read((stop - start) * row_bytes)
            yield np.frombuffer(data, self._dtype).reshape(stop - start, self._width)


@contextmanager
def open_row_buffer(
    dtype: np.dtype[Any], width: int, scratch: Path | None = None
) -> Iterator[RowBuffer]:
    """Open a buffer that is in memory while it is small, and then in a temporary file."""
    folder = None if scratch is None else str(scratch)
    with tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES, dir=folder) as file:
        yield RowBuffer(file, dtype, width)
