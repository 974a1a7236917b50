"""Give a footer to a Parquet file whose writer died before closing it, which pyarrow cannot open.

The pages are all there, but only the footer says which column and row group each belongs to. That
can be worked out where the schema is known, each row has a fixed number of values, and pyarrow
wrote the file with Snappy and dictionaries: every chunk but one of booleans then starts with one.
"""

from __future__ import annotations

import io
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from demoreel.storage import thrift
from demoreel.storage.source_file import SourceFile
from demoreel.storage.thrift import BINARY, I32, I64, LIST, STRUCT

_MAGIC = b"PAR1"
_DICTIONARY_PAGE = 2
_DATA_HEADERS = {0: 5, 3: 8}
"""This maps a data page's type to the field of its header that counts values."""
_SNAPPY = 1
_PLAIN, _RLE, _RLE_DICTIONARY = 0, 3, 8
_PHYSICAL_TYPES = [
    "BOOLEAN",
    "INT32",
    "INT64",
    "INT96",
    "FLOAT",
    "DOUBLE",
    "BYTE_ARRAY",
    "FIXED_LEN_BYTE_ARRAY",
]
_LONGEST_HEADER = 1 << 14
_COPIED_AT_ONCE = 1 << 20


class _Page(NamedTuple):
    start: int
    stop: int
    unpacked: int
    values: int | None
    """A dictionary page has None."""


class _Leaf(NamedTuple):
    path: str
    physical_type: str
    values_a_row: int


def close_copy(file: SourceFile, schema: pa.Schema, sizes: Sequence[int], copy: Path) -> None:
    """Write the whole row groups to `copy`. `sizes` gives each leaf column's values in a row."""
    empty = io.BytesIO()
    pq.ParquetWriter(empty, schema).close()
    data, columns = empty.getvalue(), pq.read_metadata(empty).schema
    footer = thrift.Reader(data[-8 - int.from_bytes(data[-8:-4], "little") :]).struct()
    leaves = [
        _Leaf(columns.column(at).path, columns.column(at).physical_type, size)
        for at, size in enumerate(sizes)
    ]
    pages, used, total, groups = list(_pages(file)), 0, 0, []
    while found := _next_group(pages, used, leaves):
        rows, chunks = found
        groups.append(_describe(rows, chunks, leaves))
        used, total = used + sum(map(len, chunks)), total + rows
    encoded = thrift.encode(STRUCT, footer | {3: (I64, total), 4: (LIST, (STRUCT, groups))})
    end = pages[used - 1].stop if used else len(_MAGIC)
    with copy.open("wb") as output:
        for start in range(0, end, _COPIED_AT_ONCE):
            output.write(file.read(start, min(_COPIED_AT_ONCE, end - start)))
        output.write(encoded + len(encoded).to_bytes(4, "little") + _MAGIC)


def _pages(file: SourceFile) -> Iterator[_Page]:
    """Yield the pages up to the first that is incomplete."""
    start = len(_MAGIC)
    with suppress(LookupError, TypeError, ValueError):
        while start < file.size:
            reader = thrift.Reader(file.read(start, min(_LONGEST_HEADER, file.size - start)))
            header = reader.struct()
            kind, unpacked, packed = (int(header[number][1]) for number in (1, 2, 3))
            stop = start + reader.position + packed
            values = None if kind == _DICTIONARY_PAGE else int(header[_DATA_HEADERS[kind]][1][1][1])
            if min(packed, unpacked, values or 0) < 0 or stop > file.size:
                return
            yield _Page(start, stop, unpacked + reader.position, values)
            start = stop


def _next_group(
    pages: list[_Page], first: int, leaves: list[_Leaf]
) -> tuple[int, list[list[_Page]]] | None:
    """Find the next row group, by trying each row count at which the first column could end."""
    values = 0
    for at in range(first + (leaves[0].physical_type != "BOOLEAN"), len(pages)):
        if (count := pages[at].values) is None:
            break
        values += count
        rows, rest = divmod(values, leaves[0].values_a_row)
        if rows and not rest and (chunks := _chunks(pages, first, leaves, rows)):
            return rows, chunks
    return None


def _chunks(
    pages: list[_Page], at: int, leaves: list[_Leaf], rows: int
) -> list[list[_Page]] | None:
    chunks = []
    for leaf in leaves:
        first, left = at, rows * leaf.values_a_row
        if leaf.physical_type != "BOOLEAN":
            if at == len(pages) or pages[at].values is not None:
                return None
            at += 1
        while left > 0 and at < len(pages) and (values := pages[at].values):
            left, at = left - values, at + 1
        if left:
            return None
        chunks.append(pages[first:at])
    return chunks


def _describe(rows: int, chunks: list[list[_Page]], leaves: list[_Leaf]) -> thrift.Struct:
    columns = []
    for pages, leaf in zip(chunks, leaves, strict=True):
        has_dictionary = pages[0].values is None
        described = {
            1: (I32, _PHYSICAL_TYPES.index(leaf.physical_type)),
            2: (LIST, (I32, [_PLAIN, _RLE, _RLE_DICTIONARY])),
            3: (LIST, (BINARY, [leaf.path.encode()])),
            4: (I32, _SNAPPY),
            5: (I64, rows * leaf.values_a_row),
            6: (I64, sum(page.unpacked for page in pages)),
            7: (I64, pages[-1].stop - pages[0].start),
            9: (I64, pages[has_dictionary].start),
            **({11: (I64, pages[0].start)} if has_dictionary else {}),
        }
        columns.append({2: (I64, 0), 3: (STRUCT, described)})
    size = sum(page.unpacked for pages in chunks for page in pages)
    return {1: (LIST, (STRUCT, columns)), 2: (I64, size), 3: (I64, rows)}
