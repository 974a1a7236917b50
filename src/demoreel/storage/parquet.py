"""Write Parquet a row group at a time, and turn NumPy arrays into Arrow arrays."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path
from types import TracebackType
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from demoreel.model.column import Array
from demoreel.model.field import bytes_from_text


class ParquetFile:
    """Each write is one row group. Only the `searched` columns get Parquet's min and max."""

    def __init__(self, path: Path, schema: pa.Schema, searched: Sequence[str] = ()) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self.schema = schema
        # Python's own file raises errors with an errno, and takes any file name.
        self._file = path.open("wb")
        # Repairing a truncated file depends on Snappy, and on a dictionary in every chunk.
        self._writer = pq.ParquetWriter(
            self._file, schema, compression="snappy", write_statistics=list(searched)
        )

    def write_batches(self, batches: Sequence[pa.RecordBatch]) -> None:
        table = pa.Table.from_batches(batches, self.schema)
        self._writer.write_table(table, row_group_size=len(table))

    def write_columns(self, columns: Sequence[Any]) -> None:
        self.write_batches([pa.record_batch(list(columns), schema=self.schema)])

    def write_rows(self, rows: Sequence[Sequence[Any]]) -> None:
        if rows:
            self.write_columns(list(zip(*rows, strict=True)))

    def __enter__(self) -> ParquetFile:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        try:
            with self._file:
                self._writer.close()
        except OSError:
            # Otherwise the writer would try again, noisily, when it is collected.
            self._writer.is_open = False
            if error is None:
                raise


def storable_text(text: str) -> str:
    """Return UTF-8 text, as Arrow needs, in which any other byte is escaped: `\\xff`."""
    return text if text.isascii() else bytes_from_text(text).decode("utf-8", "backslashreplace")


def list_type(item: pa.DataType, depth: int) -> pa.DataType:
    return list_type(pa.list_(item), depth - 1) if depth else item


def as_lists(values: Array) -> pa.Array:
    """Return one row per first index, with the other dimensions as nested lists."""
    nested = pa.array(values.ravel())
    for axis in range(values.ndim - 1, 0, -1):
        count = math.prod(values.shape[:axis])
        offsets = np.arange(count + 1, dtype=np.int32) * np.int32(values.shape[axis])
        nested = pa.ListArray.from_arrays(pa.array(offsets), nested)
    return nested


def flat_values(array: pa.Array) -> Array:
    """Return every number in an unsliced array of numbers, or of nested lists of them."""
    while pa.types.is_nested(array.type):
        array = array.values
    return np.asarray(array.to_numpy(zero_copy_only=False))
