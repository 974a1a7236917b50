"""Read the rows of one Zarr array, and make columns of them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from demoreel.formats.zarr import blosc
from demoreel.formats.zarr.codecs import IMAGE_CODECS, decode_chunk, size_limit, why_undecodable
from demoreel.formats.zarr.metadata import ArrayMetadata, Codec
from demoreel.formats.zarr.shards import chunk_in
from demoreel.formats.zarr.store import ChunkError, Entry, Store
from demoreel.model.column import Array, Column, Values
from demoreel.model.errors import REPLACE_OR_SKIP, DamagedDataError, DemoreelError, Place
from demoreel.model.field import TEXT, Field
from demoreel.model.stored import EncodedImages, LazyFiles, Stored
from demoreel.storage.lru_cache import LRUCache

_LARGE_ROW_BYTES = 4 << 10
_LARGE_CHUNK_BYTES = 8 << 20
_IF_LEFT_OUT = "If its writer left it out on purpose, save the array with write_empty_chunks=True."
_recent: LRUCache[Array] = LRUCache(64 << 20, lambda chunk: max(chunk.nbytes, 16 << 10))


class ZarrArray:
    def __init__(self, store: Store, metadata: ArrayMetadata) -> None:
        self.store = store
        self.metadata = metadata
        self.fills_gaps = metadata.skips_empty_chunks
        """If this is set, an absent chunk reads as the fill value. Otherwise it is corruption."""
        self.obstacle = why_undecodable(metadata)
        self._token = object()
        names = [codec["id"] for codec in metadata.codecs]
        whole_rows = metadata.chunks[1:] == metadata.shape[1:] and metadata.axes is None
        large = metadata.row_bytes >= _LARGE_ROW_BYTES or metadata.chunk_bytes > _LARGE_CHUNK_BYTES
        one_row = whole_rows and metadata.chunks[0] == 1
        is_plain = names in ([], ["blosc"]) and metadata.dtype != TEXT
        self._reads_parts = whole_rows and large and is_plain and not one_row
        self._caches = not one_row
        self.frame_codec: Codec | None = None
        """This is set where each chunk is the image file of one row."""
        if one_row and len(names) == 1 and names[0] in IMAGE_CODECS:
            self.frame_codec = metadata.codecs[0]

    def read(self, start: int, stop: int, place: Place, first_row: int = 0) -> Array:
        """Return these rows. An error counts its step from `first_row`, the episode's first."""
        array = self.metadata
        if self.obstacle:
            raise DemoreelError(
                f"{self.store.path / array.key} cannot be read, as {self.obstacle}. Save it again "
                "with zarr-python's default codecs, or leave it out with --drop."
            )
        values = np.empty((stop - start, *array.shape[1:]), array.dtype)
        for index in array.chunk_indices(range(start, stop)):
            top = index[0] * array.chunks[0]
            low, high = max(start, top), min(stop, top + array.chunks[0])
            inner = zip(index[1:], array.chunks[1:], strict=True)
            box = (slice(i * n, (i + 1) * n) for i, n in inner)
            target = values[(slice(low - start, high - start), *box)]
            try:
                rows = self._rows(index, low - top, high - top)
            except ChunkError as error:
                raise self.damage(index, error, place.at(low - first_row)) from error
            target[...] = rows[tuple(map(slice, target.shape))] if rows.ndim else rows
        return values

    def find_chunk(self, index: tuple[int, ...]) -> Entry | None:
        entry, sharding = self.store.find(self.metadata.chunk_key(index)), self.metadata.sharding
        return chunk_in(entry, sharding, index) if entry and sharding else entry

    def frame_file(self, row: int, place: Place) -> bytes:
        index = (row, *[0] * (len(self.metadata.shape) - 1))
        try:
            entry = self.find_chunk(index)
            if entry is None:
                raise missing_chunk()
            return entry.read(size_limit(self.metadata))
        except ChunkError as error:
            raise self.damage(index, error, place) from error

    def absent_chunks(self, spans: Sequence[range]) -> Iterator[tuple[int, tuple[int, ...]]]:
        """Yield each chunk whose file is absent, with the position of the span that needs it."""
        listings: dict[str, set[str]] = {}
        for position, rows in enumerate(() if self.obstacle else spans):
            for index in self.metadata.chunk_indices(rows):
                folder, _, name = self.metadata.chunk_key(index).rpartition("/")
                if folder not in listings:
                    listings = {folder: self.store.names(folder)}
                if name not in listings[folder]:
                    yield position, index

    def damage(self, index: tuple[int, ...], error: ChunkError, place: Place) -> DamagedDataError:
        is_missing = error.code == "missing-chunk"
        remedy = f"{REPLACE_OR_SKIP} {_IF_LEFT_OUT}" if is_missing else REPLACE_OR_SKIP
        problem = f"the chunk {self.metadata.chunk_key(index)} {error}"
        return DamagedDataError(place, problem, remedy, error.code)

    def _rows(self, index: tuple[int, ...], start: int, stop: int) -> Array:
        """Return some rows of one chunk, or the one value that fills them."""
        chunk = _recent.get((self._token, index)) if self._caches else None
        if chunk is None:
            entry = self.find_chunk(index)
            if entry is None:
                return self._fill_value()
            if self._reads_parts and not entry.deflated_size:
                return self._part(entry, start, stop)
            chunk = decode_chunk(self.metadata, entry)
            if self._caches:
                _recent.put((self._token, index), chunk)
        return chunk[start:stop]

    def _part(self, entry: Entry, start: int, stop: int) -> Array:
        array = self.metadata
        low, high = start * array.row_bytes, stop * array.row_bytes
        if array.codecs:
            data = blosc.decompress_part(entry, array.chunk_bytes, low, high)
        elif entry.size == array.chunk_bytes:
            data = memoryview(entry.read_part(low, high - low))
        else:
            raise ChunkError(f"holds {entry.size:,} bytes, not {array.chunk_bytes:,}")
        return np.frombuffer(data, array.stored_dtype).reshape(-1, *array.shape[1:])

    def _fill_value(self) -> Array:
        declared, dtype = self.metadata.fill_value, self.metadata.dtype
        with suppress(TypeError, ValueError, OverflowError):
            if self.fills_gaps and not isinstance(declared, list | dict):
                return np.array(str(declared or "") if dtype == TEXT else declared or 0, dtype)
        raise missing_chunk()


def missing_chunk() -> ChunkError:
    return ChunkError("is missing", "missing-chunk")


class RowsColumn(Column):
    """This column holds one episode's rows of an array."""

    def __init__(self, field: Field, array: ZarrArray, rows: range, place: Place) -> None:
        super().__init__(field, len(rows), place)
        self._array = array
        self._first = rows.start

    def read_range(self, start: int, stop: int) -> Values:
        return self._array.read(self._first + start, self._first + stop, self.place, self._first)

    def files(self) -> LazyFiles:
        """Return the image files of an array that has a `frame_codec`."""
        return LazyFiles(
            len(self), lambda step: self._array.frame_file(self._first + step, self.place.at(step))
        )

    def stored(self) -> Stored | None:
        codec = self._array.frame_codec
        is_colour = self.field.dtype == np.uint8 and self.field.shape[2:] == (3,)
        return EncodedImages(self.files(), container_codec=codec) if codec and is_colour else None
