"""Write each array's rows into a temporary file, as compressed blocks.

Where a chunk is one row, a block is that chunk in its final form. Other chunks cross episodes and
parts, so they are cut once the row numbers are known.
"""

from __future__ import annotations

import math
import os
import struct
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from demoreel.contract.writer import Added, Advance
from demoreel.formats.zarr import blosc
from demoreel.formats.zarr.codecs import decode_texts, encode_frame, encode_texts
from demoreel.formats.zarr.layout import QUICK_BLOSC, SUCCESS_ARRAY, ArrayPlan, ZarrLayout
from demoreel.model.column import Array, Column
from demoreel.model.episode import Episode
from demoreel.model.field import TEXT

_BLOCK = struct.Struct("<QQ")
"""A block starts with its number of rows and its number of bytes."""
_NO_LIMIT = 1 << 31


def part_file_name(position: int) -> str:
    return f"array-{position}.bin"


class ZarrPart:
    """A part opens one file at a time, since there may be more fields than file descriptors."""

    def __init__(self, layout: ZarrLayout, folder: Path) -> None:
        self._layout = layout
        self._files = [folder / part_file_name(position) for position in range(len(layout.arrays))]
        self._sizes = dict.fromkeys(self._files, 0)
        self._row_bytes = sum(plan.row_bytes for _, plan in layout.steps)

    def add(self, episode: Episode, advance: Advance, kept: Collection[str] = ()) -> Added:
        """Add an episode. The detail lists the arrays of `meta` that none of its values fits."""
        before = dict(self._sizes)
        try:
            return Added(self._add(episode, advance, kept), ())
        except BaseException:
            self._sizes = before
            for path in filter(Path.exists, self._files):
                os.truncate(path, before[path])
            raise

    def _add(self, episode: Episode, advance: Advance, kept: Collection[str]) -> list[str]:
        files = iter(self._files)
        for (output, plan), path in zip(self._layout.steps, files, strict=False):
            share = plan.row_bytes / self._row_bytes / episode.length
            if plan.key in kept:
                # A change in place keeps the chunks that hold these rows.
                self._append(path, [(episode.length, b"")], advance, share)
                continue
            self._append(path, column_blocks(plan, output.column(episode)), advance, share)
        unfit = []
        for plan, path in zip(self._layout.per_episode, files, strict=True):
            is_label = plan.key == SUCCESS_ARRAY and plan.dtype == bool and not plan.shape
            value = episode.labels.success if is_label else episode.attrs.get(plan.name)
            if (row := _fitting_row(plan, value)) is None:
                unfit.append(plan.key)
            else:
                self._append(path, _blocks(plan, row), advance, 0)
        return unfit

    def _append(
        self, path: Path, blocks: Iterable[tuple[int, bytes]], advance: Advance, share: float
    ) -> None:
        with path.open("ab" if self._sizes[path] else "wb") as file:
            for rows, data in blocks:
                self._sizes[path] += file.write(_BLOCK.pack(rows, len(data))) + file.write(data)
                advance(share * rows)


def column_blocks(plan: ArrayPlan, column: Column) -> Iterator[tuple[int, bytes]]:
    if plan.codec["id"] == "blosc":
        for values in column.blocks():
            yield from _blocks(plan, np.asarray(values))
    elif files := column.image_files([plan.codec["id"]]):
        yield from ((1, data) for data in files)
    else:
        yield from ((1, encode_frame(plan.codec, frame)) for frame in column)


def _blocks(plan: ArrayPlan, values: Array) -> Iterator[tuple[int, bytes]]:
    if plan.chunk_rows == 1:
        yield from ((1, plan.encode(values[row : row + 1])) for row in range(len(values)))
    else:
        is_text = plan.dtype == TEXT
        content = (
            encode_texts(values.ravel()) if is_text else np.ascontiguousarray(values, plan.dtype)
        )
        yield len(values), blosc.compress(content, QUICK_BLOSC)


def _fitting_row(plan: ArrayPlan, value: Any) -> Array | None:
    row = np.asarray(value)[np.newaxis]
    kind_fits = row.dtype.kind in "OU" if plan.dtype == TEXT else np.can_cast(row.dtype, plan.dtype)
    if not kind_fits or row.shape[1:] != plan.shape:
        return None
    row = row.astype(plan.dtype)
    return row if plan.dtype != TEXT or all(isinstance(text, str) for text in row.flat) else None


def read_blocks(path: Path, first_row: int, wanted: range) -> Iterator[tuple[range, bytes]]:
    """Yield the blocks that hold wanted rows, of a part file that starts at `first_row`."""
    with path.open("rb") as file:
        while first_row < wanted.stop and (header := file.read(_BLOCK.size)):
            count, size = _BLOCK.unpack(header)
            if first_row + count > wanted.start:
                yield range(first_row, first_row + count), file.read(size)
            else:
                file.seek(size, 1)
            first_row += count


def block_values(plan: ArrayPlan, rows: int, data: bytes) -> Array:
    content, shape = blosc.decompress(data, _NO_LIMIT), (rows, *plan.shape)
    if plan.dtype == TEXT:
        return decode_texts(content, math.prod(shape)).reshape(shape)
    return np.frombuffer(content, plan.dtype).reshape(shape)
