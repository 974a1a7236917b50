"""Read columns from the record batches of a memory-mapped table."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow as pa
from numcodecs import lz4

from demoreel.formats.cache.layout import Coding, StoredField
from demoreel.media.image_column import ImageColumn
from demoreel.model.column import Array, Column, Values, take_steps
from demoreel.model.errors import DamagedDataError, Place, UsageError
from demoreel.model.field import text_from_bytes
from demoreel.model.stored import LazyFiles
from demoreel.storage.source_file import SourceFile, unreadable

REBUILD = "Build the cache again from its source."
_MOST_MAPS = 4096


@lru_cache(maxsize=_MOST_MAPS)
def _mapped(file: SourceFile) -> pa.Buffer:
    """The map outlives its descriptor, so any number of tables may be in use."""
    if file.local_path is None:
        raise UsageError(f"{file.path} is remote, and a cache is mapped. Copy it to a local disk.")
    try:
        with pa.memory_map(bytes(file.local_path)) as source:
            return source.read_buffer()
    except OSError as error:
        raise unreadable(file.path, error) from error


@dataclass(frozen=True)
class Extent:
    """An extent says where one field of one episode lies."""

    file: SourceFile
    first_batch: int
    batch_steps: int
    length: int
    column: int
    stored: StoredField
    place: Place

    def chunk(self, index: int) -> pa.Array:
        steps = min(self.batch_steps, self.length - index * self.batch_steps)
        try:
            batch = pa.ipc.open_file(_mapped(self.file)).get_batch(self.first_batch + index)
            array = batch.column(self.column)
            array.validate()
        except (pa.ArrowException, OSError, ValueError, IndexError) as error:
            problem = f"the table cannot be read ({error})"
            raise DamagedDataError(self.place, problem, REBUILD) from error
        nested_nulls = pa.types.is_fixed_size_list(array.type) and array.values.null_count
        if (array.type, len(array)) != (self.stored.arrow_type, steps) or (
            array.null_count or nested_nulls
        ):
            raise DamagedDataError(self.place, "the table does not match cache.json", REBUILD)
        return array


def open_column(extent: Extent) -> Column:
    stored = extent.stored
    if stored.coding is Coding.RAW:
        return _RawColumn(extent)
    items = _Items(extent)
    if stored.coding is Coding.JPEG:
        files = LazyFiles(extent.length, items.bytes_at)
        return ImageColumn(stored.field, files, extent.place, stored.swapped)
    return (_TextColumn if stored.coding is Coding.TEXT else _CompressedColumn)(extent, items)


class _RawColumn(Column):
    def __init__(self, extent: Extent) -> None:
        super().__init__(extent.stored.field, extent.length, extent.place)
        self._extent = extent
        self._chunks: dict[int, Array] = {}

    def view(self) -> Array | None:
        return self._chunk(0) if len(self) <= self._extent.batch_steps else None

    def read_range(self, start: int, stop: int) -> Values:
        return self.read(np.arange(start, stop))

    def read(self, steps: Sequence[int] | Array, out: Array | None = None) -> Values:
        wanted = self._positions(steps)
        if wanted.ndim != 1:
            return super().read(wanted, out)
        out = self._buffer(wanted, out)
        chunks, rows = np.divmod(wanted, self._extent.batch_steps)
        start, listed = 0, chunks.tolist()
        for stop, chunk in enumerate(listed, 1):
            if stop == len(listed) or listed[stop] != chunk:
                take_steps(self._chunk(chunk), rows[start:stop], out[start:stop])
                start = stop
        return out

    def _chunk(self, index: int) -> Array:
        if index not in self._chunks:
            array = self._extent.chunk(index)
            values = np.frombuffer(
                array.values.buffers()[1], self.field.dtype, len(array) * self.field.size
            )
            self._chunks[index] = values.reshape(len(array), *self.field.known_shape)
        return self._chunks[index]


class _Items:
    """Read a binary column's values as views of the memory map."""

    def __init__(self, extent: Extent) -> None:
        self._extent = extent
        self._chunks: dict[int, tuple[memoryview, memoryview]] = {}

    def at(self, step: int) -> memoryview:
        index, row = divmod(step, self._extent.batch_steps)
        if index not in self._chunks:
            array = self._extent.chunk(index)
            _, offsets, data = array.buffers()
            ends = memoryview(offsets)[: 4 * (len(array) + 1)].cast("i")
            self._chunks[index] = ends, memoryview(data or b"").cast("B")
        ends, data = self._chunks[index]
        start, stop = ends[row], ends[row + 1]
        if not 0 <= start <= stop <= len(data):
            raise DamagedDataError(self._extent.place.at(step), "an offset is wrong", REBUILD)
        return data[start:stop]

    def bytes_at(self, step: int) -> bytes:
        return self.at(step).tobytes()


class _TextColumn(Column):
    def __init__(self, extent: Extent, items: _Items) -> None:
        super().__init__(extent.stored.field, extent.length, extent.place)
        self._items = items

    def read_range(self, start: int, stop: int) -> Values:
        texts = [text_from_bytes(self._items.bytes_at(step)) for step in range(start, stop)]
        return np.array(texts, self.field.dtype).reshape(stop - start, *self.field.known_shape)


class _CompressedColumn(Column):
    def __init__(self, extent: Extent, items: _Items) -> None:
        super().__init__(extent.stored.field, extent.length, extent.place)
        self._items = items
        self._header = extent.stored.step_bytes.to_bytes(4, "little")

    def read_range(self, start: int, stop: int) -> Values:
        return self.read(np.arange(start, stop))

    def read(self, steps: Sequence[int] | Array, out: Array | None = None) -> Values:
        wanted = self._positions(steps)
        out = self._buffer(wanted, out)
        if not (out.flags.c_contiguous and out.dtype == self.field.dtype):
            out[...] = self.read(wanted)
            return out
        frames = out.reshape(wanted.size, self.field.size)
        for frame, step in zip(frames, wanted.ravel().tolist(), strict=True):
            data = self._items.at(step)
            try:
                if data[:4] != self._header:
                    raise ValueError("it declares another size")
                lz4.decompress(data, frame)
            except (ValueError, RuntimeError) as error:
                problem = f"the frame cannot be decompressed ({error})"
                raise DamagedDataError(self.place.at(step), problem, REBUILD) from error
        return out
