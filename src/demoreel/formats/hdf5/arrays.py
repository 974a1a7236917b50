"""Read one HDF5 dataset's rows.

h5py serves one thread at a time. So where the bytes lie plainly or under gzip, HDF5 is only asked
for their offsets, and rows are then read without it.
"""

from __future__ import annotations

import copy
import math
import mmap
from contextlib import suppress
from functools import lru_cache
from importlib import import_module
from itertools import product
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import h5py
import numpy as np
from h5py import h5d, h5p, h5t, h5z
from isal import isal_zlib

from demoreel.formats.hdf5.handles import Hdf5File
from demoreel.model.column import Array
from demoreel.model.errors import DamagedDataError, Place
from demoreel.model.field import MAX_BLOCK_BYTES, text_from_bytes
from demoreel.model.wording import byte_size
from demoreel.storage.source_file import SourceFile

MAX_CHUNK_BYTES = 1 << 30
MAX_CHUNKS = 20_000_000

_OWN_FILTERS = ((), (h5z.FILTER_DEFLATE,), (h5z.FILTER_SHUFFLE, h5z.FILTER_DEFLATE))
_WINDOW_BYTES = 24 << 20
_SMALL_WINDOW_BYTES = 1 << 18
_NEVER_WRITTEN = "the frame was never written"

# Each map holds a file descriptor for as long as an array uses it.
_MAX_MAPS = 128
_maps: WeakValueDictionary[SourceFile, mmap.mmap] = WeakValueDictionary()


class StoredArray:
    """This reads an array's rows. It holds no open file, so any number of them can be kept."""

    def __init__(self, file: Hdf5File, path: bytes, identifier: Any, offsets_hold: bool) -> None:
        self.file, self.path = file, path
        self._member: str | None = None
        self._chunks: tuple[int, ...] | None = None
        self._filters: tuple[int, ...] = ()
        self._chunk_table: Array | None = None
        # Only data that is contiguous, and in this very file, has an offset.
        offset = identifier.get_offset()
        plain = (offset is not None or self._inspect(identifier)) and offsets_hold
        self.dtype, inner, usual = _numpy_type(identifier.get_type().encode())
        shape = identifier.shape
        self.shape: tuple[int, ...] = (*((0,) if shape is None else shape), *inner)
        self._direct = plain and usual and self.row_bytes > 0
        self._offset: int | None = offset if self._direct else None
        self._unwritten = offset is None and plain and self._chunks is None

    def _inspect(self, identifier: Any) -> bool:
        """Say whether the bytes are stored in a way that this module reads by itself."""
        creation = identifier.get_create_plist()
        layout = creation.get_layout()
        name = text_from_bytes(self.path)
        if layout == h5d.VIRTUAL:
            self.file.require_links(f"{name} is a virtual dataset")
            self._check_virtual_sources(creation, name)
            return False
        if creation.get_external_count():
            self.file.require_links(f"{name} is stored in an external file")
            return False
        if layout == h5d.CHUNKED:
            self._chunks = creation.get_chunk()
            filters = map(creation.get_filter, range(creation.get_nfilters()))
            self._filters = tuple(code for code, *_ in filters)
        return layout != h5d.COMPACT and self._filters in _OWN_FILTERS

    def _check_virtual_sources(self, creation: Any, name: str) -> None:
        """Refuse a virtual dataset whose file is missing, since HDF5 would give zeros for it."""
        for index in range(creation.get_virtual_count()):
            other = creation.get_virtual_filename(index)
            if other != "." and "%" not in other:
                places = (self.file.path.parent / other, self.file.path.parent / Path(other).name)
                if not any(place.exists() for place in places):
                    problem = f"{name} is made from {other}, which is missing"
                    raise DamagedDataError(Place(self.file.path), problem)

    def part(self, member: str) -> StoredArray:
        """Return one member of a compound type."""
        part, dtype = copy.copy(self), self.dtype[member]
        part._member, part.dtype, part.shape = member, dtype.base, (*self.shape, *dtype.shape)
        return part

    @property
    def rows(self) -> int:
        return self.shape[0] if self.shape else 0

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape[1:]) * self.dtype.itemsize

    @property
    def is_frames(self) -> bool:
        """Say whether it is a run of colour images, as far as its shape tells."""
        return self.dtype == np.uint8 and self.shape[3:] == (3,)

    def check_limits(self, place: Place) -> None:
        chunk_bytes = math.prod(self._chunks or ()) * self.dtype.itemsize
        for what, size, limit in (
            ("a row", self.row_bytes, MAX_BLOCK_BYTES),
            ("a chunk", chunk_bytes, MAX_CHUNK_BYTES),
        ):
            if size > limit:
                problem = f"{what} is {byte_size(size)}, past the limit of {limit >> 20:,} MiB"
                raise DamagedDataError(place, problem)

    def view(self) -> Array | None:
        """Return a memory map, where the rows lie side by side in a local file."""
        source = self.file.source
        if self._offset is None or self._offset + self.rows * self.row_bytes > source.size:
            return None
        mapped = _maps.get(source)
        if mapped is None:
            if len(_maps) >= _MAX_MAPS or source.local_path is None:
                return None
            try:
                with source.local_path.open("rb") as file:
                    mapped = mmap.mmap(file.fileno(), source.size, access=mmap.ACCESS_READ)
            except (OSError, ValueError):
                return None
            _maps[source] = mapped
        values = np.frombuffer(mapped, self.dtype, math.prod(self.shape), self._offset)
        return values.reshape(self.shape)

    def whole(self, place: Place) -> Any:
        """Read all of what is small: a scalar, or an array that is no column."""
        with self.file.opened(place) as file:
            return self._dataset(file, place)[()]

    def row(self, index: int, place: Place) -> bytes:
        """Return one row's bytes."""
        if self._offset is not None:
            return self._bytes(self._offset + index * self.row_bytes, self.row_bytes, place)
        if self._chunks and self._chunks[0] == 1 and self._holds_plain_rows:
            offset, size, _ = self._table(self._chunks, place)[index].ravel().tolist()
            if size == self.row_bytes:
                return self._bytes(offset, size, place)
        rows = self.read(index, index + 1, place)
        return bytes(rows[0]) if self.dtype.kind == "O" else rows.tobytes()

    def read(self, start: int, stop: int, place: Place, out: Array | None = None) -> Array:
        """Return these rows, in the stored dtype. `out` must be contiguous."""
        if out is None:
            out = np.empty((stop - start, *self.shape[1:]), self.dtype)
        if self._offset is not None:
            self._fill(self._offset + start * self.row_bytes, out, place)
        elif self._unwritten and self.is_frames:
            raise DamagedDataError(place.at(start), _NEVER_WRITTEN)
        elif self._chunks is None or self._chunks[0] == 1 or self._holds_plain_rows:
            self._read_rows(start, out, place)
        else:
            self._read_windows(self._chunks[0], start, out, place)
        return out

    @property
    def _holds_plain_rows(self) -> bool:
        whole_rows = self._chunks is not None and self._chunks[1:] == self.shape[1:]
        return self._direct and whole_rows and not self._filters

    def _read_windows(self, chunk_rows: int, start: int, out: Array, place: Place) -> None:
        """Read through a cache, so that a chunk of many rows is not unpacked once for each."""
        size = max(1, min(chunk_rows, _WINDOW_BYTES // max(1, self.row_bytes)))
        cached = _small_window if size * self.row_bytes <= _SMALL_WINDOW_BYTES else _large_window
        stop = start + len(out)
        for first in range(start - start % size, stop, size):
            window = cached(self, first, min(first + size, self.rows), place)
            low, high = max(first, start), min(first + size, stop)
            out[low - start : high - start] = window[low - first : high - first]

    def window(self, start: int, stop: int, place: Place) -> Array:
        out = np.empty((stop - start, *self.shape[1:]), self.dtype)
        self._read_rows(start, out, place)
        return out

    def _read_rows(self, start: int, out: Array, place: Place) -> None:
        if self._direct and self._chunks and self._read_chunks(self._chunks, start, out, place):
            return
        with self.file.opened(place.at(start)) as file:
            out[...] = self._dataset(file, place)[start : start + len(out)]

    def _read_chunks(self, chunks: tuple[int, ...], start: int, out: Array, place: Place) -> bool:
        """Return False if HDF5 has to do it: a chunk is absent, or has skipped a filter."""
        height, stop = chunks[0], start + len(out)
        first = start // height
        table = self._table(chunks, place)[first : -(-stop // height)]
        plain = self._holds_plain_rows
        for index in product(*map(range, table.shape[:-1])):
            offset, size, skipped = table[index].tolist()
            top = (first + index[0]) * height
            low, high = max(top, start), min(top + height, stop)
            if not size and self.is_frames:
                raise DamagedDataError(place.at(low), _NEVER_WRITTEN)
            if skipped or not size:
                return False
            rows = out[low - start : high - start]
            if plain:
                self._fill(offset + (low - top) * self.row_bytes, rows, place)
                continue
            box = [slice(i * n, (i + 1) * n) for i, n in zip(index[1:], chunks[1:], strict=True)]
            target = rows[(slice(None), *box)]
            values = self._unpack(self._bytes(offset, size, place), chunks, place.at(low))
            target[...] = values[(slice(low - top, high - top), *map(slice, target.shape[1:]))]
        return True

    def _unpack(self, data: bytes, chunks: tuple[int, ...], place: Place) -> Array:
        size, ended = math.prod(chunks) * self.dtype.itemsize, True
        if self._filters:
            # ISA-L inflates twice as fast as zlib, which HDF5 uses.
            inflater = isal_zlib.decompressobj()
            with suppress(isal_zlib.error):  # type: ignore[arg-type]
                data = inflater.decompress(data, size + 1)
            ended = inflater.eof
        if len(data) != size or not ended:
            raise DamagedDataError(place, "a chunk of its values is corrupt")
        if h5z.FILTER_SHUFFLE in self._filters:
            data = np.frombuffer(data, np.uint8).reshape(self.dtype.itemsize, -1).T.tobytes()
        return np.frombuffer(data, self.dtype).reshape(chunks)

    def _table(self, chunks: tuple[int, ...], place: Place) -> Array:
        """Return each chunk's offset, size and skipped filters, on the grid of chunks."""
        if self._chunk_table is None:
            grid = [-(-size // chunk) for size, chunk in zip(self.shape, chunks, strict=True)]
            if math.prod(grid) > MAX_CHUNKS:
                raise DamagedDataError(place, f"it is past the limit of {MAX_CHUNKS:,} chunks")
            table = np.zeros((*grid, 3), np.int64)

            def record(chunk: Any) -> None:
                index = tuple(at // n for at, n in zip(chunk.chunk_offset, chunks, strict=True))
                with suppress(IndexError):
                    table[index] = chunk.byte_offset, chunk.size, chunk.filter_mask

            with self.file.opened(place) as file:
                h5d.open(file.id, self.path).chunk_iter(record)
            self._chunk_table = table
        return self._chunk_table

    def _bytes(self, offset: int, size: int, place: Place) -> bytes:
        self._check_inside(offset, size, place)
        return self.file.source.read(offset, size)

    def _fill(self, offset: int, out: Array, place: Place) -> None:
        self._check_inside(offset, out.nbytes, place)
        self.file.source.read_into(offset, out.reshape(-1).view(np.uint8).data)

    def _check_inside(self, offset: int, size: int, place: Place) -> None:
        if not 0 <= offset <= self.file.source.size - size:
            raise DamagedDataError(place, "its values lie past the end of the file")

    def _dataset(self, file: Any, place: Place) -> Any:
        for code in self._filters:
            _require_filter(code, place)
        access = h5p.create(h5p.DATASET_ACCESS)
        if self.file.follow_links:
            access.set_efile_prefix(b"${ORIGIN}")
        dataset = h5py.Dataset(h5d.open(file.id, self.path, access))
        return dataset if self._member is None else dataset.fields(self._member)


class ArrayRows(StoredArray):
    """This is one episode's share of an array that holds many: a range of rows, or one row as a
    value.
    """

    def __init__(self, array: StoredArray, rows: range | int) -> None:
        vars(self).update(vars(array))
        self._array, self._rows = array, rows
        self._first = rows if isinstance(rows, int) else rows.start
        self.shape = array.shape[1:] if isinstance(rows, int) else (len(rows), *array.shape[1:])

    def view(self) -> Array | None:
        whole = self._array.view()
        return None if whole is None else whole[self._first : self._first + self.rows]

    def whole(self, place: Place) -> Any:
        if isinstance(self._rows, int):
            return self.read(0, 1, place)[0]
        return self.read(0, self.rows, place)

    def row(self, index: int, place: Place) -> bytes:
        return self._array.row(self._first + index, place)

    def read(self, start: int, stop: int, place: Place, out: Array | None = None) -> Array:
        try:
            return self._array.read(self._first + start, self._first + stop, place, out)
        except DamagedDataError as error:
            step = max(start, (error.place.step or 0) - self._first)
            raise DamagedDataError(
                place.at(step), error.problem, error.remedy, error.code
            ) from error


# Readers that go through several columns in step each find their last window here.
_small_window = lru_cache(maxsize=128)(StoredArray.window)
_large_window = lru_cache(maxsize=4)(StoredArray.window)


@lru_cache(maxsize=256)
def _numpy_type(encoded: bytes) -> tuple[np.dtype[Any], tuple[int, ...], bool]:
    """Return the dtype, an array type's shape, and whether NumPy lays it out as the file does."""
    stored = h5t.decode(encoded)
    try:
        dtype = stored.dtype
    except (TypeError, ValueError):
        return np.dtype("V1"), (), False
    usual = dtype.kind in "biufS" and stored == h5t.py_create(dtype, logical=True)
    return dtype.base, dtype.shape, usual


def _require_filter(code: int, place: Place) -> None:
    if not h5z.filter_avail(code):
        with suppress(ImportError):
            import_module("hdf5plugin")
    if not h5z.filter_avail(code):
        raise DamagedDataError(
            place,
            f"it is compressed with HDF5 filter {code}, which h5py does not include",
            "Install the filters with: pip install hdf5plugin",
        )
