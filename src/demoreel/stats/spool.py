"""Rows gathered in one pass over a slow source, to be passed over again quickly."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import numpy as np

from demoreel.model.column import Array, block_ranges

_IN_MEMORY_BYTES = 2 << 20


class RowSpool:
    def __init__(self, file: IO[bytes], dtype: np.dtype[Any], width: int) -> None:
        self._file, self._dtype, self._width = file, dtype, width
        self.count = 0

    def append(self, rows: Array) -> None:
        self._file.write(np.asarray(rows, self._dtype).tobytes())
        self.count += len(rows)

    def blocks(self) -> Iterator[Array]:
        """Rows x dimensions, and at least one block."""
        row_bytes = self._width * self._dtype.itemsize
        for start, stop in block_ranges(self.count, row_bytes) if self.count else [(0, 0)]:
            self._file.seek(start * row_bytes)
            data = self._file.read((stop - start) * row_bytes)
            yield np.frombuffer(data, self._dtype).reshape(stop - start, self._width)


@contextmanager
def open_row_spool(dtype: np.dtype[Any], width: int) -> Iterator[RowSpool]:
    """In memory while it is small, and then in a temporary file."""
    with tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES) as file:
        yield RowSpool(file, dtype, width)
