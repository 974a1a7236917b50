"""Write episodes as record batches of one Arrow IPC file, with one row a step."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numcodecs import lz4

from demoreel.contract.writer import Added, Advance
from demoreel.formats.cache.layout import Coding, StoredField
from demoreel.media.images import encode_jpeg
from demoreel.model.column import Array, Column, block_ranges
from demoreel.model.episode import Episode
from demoreel.model.field import bytes_from_text
from demoreel.model.stored import EncodedImages

TABLE = "steps.arrow"


class Encoder:
    """Encode steps as Arrow arrays. With `copies`, a source's JPEG files pass unchanged."""

    def __init__(self, jpeg_quality: int, copies: bool) -> None:
        self._jpeg_quality = jpeg_quality
        self._copies = copies

    def array(self, stored: StoredField, column: Column, start: int, stop: int) -> pa.Array:
        if stored.coding is Coding.RAW:
            values = np.ascontiguousarray(column.read_range(start, stop), stored.value_dtype)
            return pa.FixedSizeListArray.from_arrays(values.ravel(), stored.field.size)
        items: list[bytes] = []
        for first, last in block_ranges(stop - start, column.step_bytes):
            items += self._items(stored, column, start + first, start + last)
        return pa.array(items, pa.binary())

    def copyable(self, column: Column) -> EncodedImages | None:
        files = column.stored() if self._copies else None
        if isinstance(files, EncodedImages) and files.can_copy(["jpeg"], files.swapped, False):
            return files
        return None

    def _items(self, stored: StoredField, column: Column, start: int, stop: int) -> list[bytes]:
        # Files that are copied are decoded all the same, so that corruption shows before training.
        values = np.asarray(column.read_range(start, stop))
        if stored.coding is Coding.TEXT:
            return [bytes_from_text(text) for text in values.flat]
        if stored.coding is Coding.LZ4:
            return [compress(step) for step in values.astype(stored.value_dtype, copy=False)]
        source = self.copyable(column)
        if source and source.swapped == stored.swapped:
            return [bytes(source.files[step]) for step in range(start, stop)]
        return [encode_jpeg(frame, self._jpeg_quality, stored.swapped) for frame in values]


def compress(values: Array) -> bytes:
    """Return one LZ4 block, after its uncompressed size as four little-endian bytes."""
    return bytes(lz4.compress(np.ascontiguousarray(values)))


@dataclass
class TablePart:
    table: pa.RecordBatchFileWriter
    schema: pa.Schema
    fields: Sequence[StoredField]
    encoder: Encoder
    batch_steps: int
    batches: int = 0

    def add(self, episode: Episode, advance: Advance) -> Added:
        """Write an episode. If it fails midway, its batches stay in the file and are not listed."""
        first_batch = self.batches
        absent = [n for n, stored in enumerate(self.fields) if stored.field.name not in episode]
        for start in range(0, episode.length, self.batch_steps):
            stop = min(start + self.batch_steps, episode.length)
            arrays = [
                pa.nulls(stop - start, stored.arrow_type)
                if number in absent
                else self.encoder.array(stored, episode[stored.field.name], start, stop)
                for number, stored in enumerate(self.fields)
            ]
            self.table.write_batch(pa.record_batch(arrays, schema=self.schema))
            self.batches += 1
            advance((stop - start) / episode.length)
        return Added([first_batch, absent], [])
