"""Data that comes in passes, as arrays of rows x dimensions, and ways to cut it differently."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from demoreel.model.column import Array

Blocks = Callable[[], Iterable[Array]]
"""Starts a pass over the data."""


def rechunked(blocks: Iterable[Array], values: int) -> Iterator[Array]:
    """The same rows in chunks of about that many values: neither tiny (slow) nor huge (memory)."""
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
    """Each run of `width` dimensions as data of its own, valid until the next is taken.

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
