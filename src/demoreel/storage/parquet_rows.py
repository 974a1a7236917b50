"""Read some rows of a Parquet column in bounded memory, safely across threads and fork."""

from __future__ import annotations

import os
import threading
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from demoreel.model.errors import DamagedDataError, Place
from demoreel.model.field import MAX_BLOCK_BYTES
from demoreel.storage.lru_cache import LRUCache
from demoreel.storage.source_file import SourceFile

_CACHED_BYTES = 48 << 20
_COLUMN_RUNS = 16
_SMALL_GROUP_BYTES = 32 << 10
_WHOLE_CHUNK_BYTES = 16 << 20
_PIECE_BYTES = 4 << 20
_CACHED_FOOTERS = 32
_CACHE = LRUCache[pa.Array](_CACHED_BYTES, lambda chunk: chunk.get_total_buffer_size() + 1024)


@contextmanager
def parquet_errors(place: Place, file: SourceFile | None = None) -> Iterator[None]:
    """Report Arrow's errors as corruption. Give the `file` when its footer is being read."""
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError) as error:
        reason = str(error).partition("\n")[0].rstrip(".")
        code = "truncated-file" if file and not _has_end_marker(file) else None
        raise DamagedDataError(
            place, f"the file is not valid Parquet ({reason})", code=code
        ) from error


def _has_end_marker(file: SourceFile) -> bool:
    return file.size >= 8 and file.read(file.size - 4, 4) in (b"PAR1", b"PARE")


def _open(stream: BinaryIO, **options: Any) -> Any:
    # Reading ahead would start threads, and a process that has any cannot fork its workers.
    return pq.ParquetFile(stream, pre_buffer=False, **options)


def read_table(file: SourceFile, columns: Sequence[str] | None = None) -> pa.Table:
    """Read all rows of a small table. Any of `columns` that it lacks are ignored."""
    with parquet_errors(Place(file.path), file), file.open() as stream:
        reader = _open(stream)
        names = None if columns is None else [n for n in reader.schema_arrow.names if n in columns]
        return reader.read(names, use_threads=False)


class Footer:
    """A footer describes a file's layout."""

    def __init__(self, file: SourceFile) -> None:
        self.file = file
        with parquet_errors(Place(file.path), file), file.open() as stream:
            reader = _open(stream)
            self.metadata = reader.metadata
            self.schema = reader.schema_arrow
        counts = (self.metadata.row_group(i).num_rows for i in range(self.metadata.num_row_groups))
        self.starts = list(accumulate(counts, initial=0))
        self.names = frozenset(self.schema.names)

    @property
    def rows(self) -> int:
        return int(self.starts[-1])

    def chunk_bytes(self, group: int, name: str) -> int:
        chunks = self.metadata.row_group(group)
        return sum(chunks.column(leaf).total_uncompressed_size for leaf in self.leaves[name])

    @cached_property
    def leaves(self) -> dict[str, range]:
        """Return each column's leaves by position, since a dotted path is ambiguous."""
        ends = list(accumulate((_count_leaves(field.type) for field in self.schema), initial=0))
        return {name: range(ends[i], ends[i + 1]) for i, name in enumerate(self.schema.names)}

    def small_neighbours(self, group: int, name: str) -> list[str]:
        """Return the columns to read along with this one, which is among them.

        Starting a read takes time in proportion to the file's width. A wide file is therefore read
        in a fixed number of runs of columns, and a small row group of a narrow file at once.
        """
        width = len(self.names) // _COLUMN_RUNS
        if width < 2:
            is_small = self.metadata.row_group(group).total_byte_size <= _SMALL_GROUP_BYTES
            return list(self.leaves) if is_small else [name]
        names = list(self.leaves)
        start = names.index(name) // width * width
        most = _WHOLE_CHUNK_BYTES // width
        run = names[start : start + width]
        return [other for other in run if other == name or self.chunk_bytes(group, other) <= most]

    def reader(self, stream: Any) -> Any:
        return _open(stream, metadata=self.metadata, buffer_size=_PIECE_BYTES).reader


@lru_cache(maxsize=_CACHED_FOOTERS)
def footer_of(file: SourceFile) -> Footer:
    return Footer(file)


def read_rows(file: SourceFile, start: int, stop: int, names: Sequence[str]) -> dict[str, pa.Array]:
    """Read several small columns over many row groups at once. Nothing is cached."""
    footer = footer_of(file)
    groups = range(bisect_right(footer.starts, start) - 1, bisect_right(footer.starts, stop - 1))
    first, last = footer.starts[groups.start], footer.starts[groups.stop]
    leaves = sorted(leaf for name in names for leaf in footer.leaves[name])
    with parquet_errors(Place(file.path)), file.open() as stream:
        table = footer.reader(stream).read_row_groups(list(groups), leaves, use_threads=False)
        whole = {name: _plain(table[name].combine_chunks(), last - first) for name in names}
    return {name: array.slice(start - first, stop - start) for name, array in whole.items()}


class ParquetRows:
    """This reads a run of rows in one file."""

    def __init__(self, file: SourceFile, start: int, count: int, place: Place) -> None:
        self.footer = footer_of(file)
        self.count = count
        self._start = start
        self._place = place
        self._cursors: dict[tuple[str, int, int], _Cursor] = {}

    def read(self, name: str, start: int, stop: int) -> pa.Array:
        """Read at least one row, counted from the run's first."""
        start, stop = start + self._start, stop + self._start
        pieces = []
        with parquet_errors(self._place.within(name)):
            if name not in self.footer.names or not 0 <= start < stop <= self.footer.rows:
                raise DamagedDataError(self._place.within(name), "the file lacks these values")
            while start < stop:
                first, piece = self._piece(name, start)
                pieces.append(piece.slice(start - first, stop - start))
                start = first + len(piece)
            return pieces[0] if len(pieces) == 1 else pa.concat_arrays(pieces)

    def _piece(self, name: str, row: int) -> tuple[int, pa.Array]:
        footer = self.footer
        group = bisect_right(footer.starts, row) - 1
        first, rows = footer.starts[group], footer.starts[group + 1] - footer.starts[group]
        key = (footer.file, name, group)
        if (whole := _CACHE.get(key)) is not None:
            return first, whole
        size = footer.chunk_bytes(group, name)
        if size > MAX_BLOCK_BYTES * rows:
            raise pa.ArrowInvalid(f"a value is past the limit of {MAX_BLOCK_BYTES >> 20} MiB")
        if size <= _WHOLE_CHUNK_BYTES:
            # Corruption in a neighbour is reported only when that column is read.
            with suppress(pa.ArrowException, OSError):
                if len(neighbours := footer.small_neighbours(group, name)) > 1:
                    return first, _read_chunks(footer, group, neighbours)[name]
            return first, _read_chunks(footer, group, [name])[name]
        owner = (name, os.getpid(), threading.get_ident())
        cursor = self._cursors.get(owner)
        if cursor is None or cursor.group != group or row < cursor.first:
            batch = max(1, rows * _PIECE_BYTES // size)
            cursor = self._cursors[owner] = _Cursor(footer, name, group, batch)
        return cursor.piece_with(row)


def _read_chunks(footer: Footer, group: int, names: Sequence[str]) -> dict[str, pa.Array]:
    rows = footer.starts[group + 1] - footer.starts[group]
    leaves = [leaf for name in names for leaf in footer.leaves[name]]
    with footer.file.open() as stream:
        table = footer.reader(stream).read_row_group(group, leaves, use_threads=False)
    columns = zip(names, table.columns, strict=True)
    chunks = {name: _plain(column.combine_chunks(), rows) for name, column in columns}
    for name, chunk in chunks.items():
        _CACHE.put((footer.file, name, group), chunk)
    return chunks


class _Cursor:
    """A cursor steps through a column chunk that is too large to hold, as one of images may be."""

    def __init__(self, footer: Footer, name: str, group: int, batch: int) -> None:
        self.group = group
        self.first = footer.starts[group]
        self._piece: Any = ()
        self._stream = footer.file.open()
        self._reader = footer.reader(self._stream)
        leaves = list(footer.leaves[name])
        self._batches = self._reader.iter_batches(batch, [group], leaves, use_threads=False)

    def piece_with(self, row: int) -> tuple[int, pa.Array]:
        while row >= self.first + len(self._piece):
            self.first += len(self._piece)
            if (batch := next(self._batches, None)) is None:
                raise pa.ArrowInvalid("a column ends early")
            self._piece = _plain(batch.column(0), len(batch))
        return self.first, self._piece

    def __del__(self) -> None:
        if stream := getattr(self, "_stream", None):
            stream.close()


def _plain(array: pa.Array, rows: int) -> pa.Array:
    if len(array) != rows:
        raise pa.ArrowInvalid("a column has another length than its table")
    if isinstance(array, pa.ExtensionArray):
        return array.storage
    return array.dictionary_decode() if pa.types.is_dictionary(array.type) else array


def _count_leaves(kind: pa.DataType) -> int:
    kind = getattr(kind, "storage_type", kind)
    return sum(_count_leaves(kind.field(i).type) for i in range(kind.num_fields)) or 1
