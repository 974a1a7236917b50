"""Write columns and attributes to HDF5 in bounded memory, and raise OSError on a full disk."""

from __future__ import annotations

import io
import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from demoreel.contract.label_text import LABELS, SUCCESS, labels_text
from demoreel.contract.outputs import safe_level
from demoreel.model.column import Array, Column, block_ranges
from demoreel.model.errors import DamagedDataError
from demoreel.model.field import bytes_from_text, shape_text
from demoreel.model.labels import Labels

VERSIONS = f"h5py {h5py.__version__} {h5py.version.hdf5_version}"

# HDF5 keeps an object's attributes in its header, which holds 64 kB.
_LARGEST_ATTRIBUTE = 60_000
_TEXT_CHUNK_BYTES = 1 << 16
# HDF5's strings of variable length hold neither a zero byte nor bytes that are not UTF-8.
_NOT_FOR_STRINGS = re.compile(r"[\x00\udc80-\udcff]")

Progress = Callable[[int], None]
"""This callback is told of each further number of steps written."""


class _Sink(io.FileIO):
    """This file hides a failed write from HDF5, which could neither close it nor let it go."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        view = memoryview(data).cast("B")
        done = 0
        try:
            while done < len(view) and self.failure is None:
                done += super().write(view[done:]) or 0
        except OSError as error:
            self.failure = error
        return len(view)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.failure = self.failure or error
            return size or 0


@contextmanager
def create_file(path: Path) -> Iterator[tuple[Any, Callable[[], None]]]:
    """Yield the h5py file, and a function that raises if a write has failed, to stop early."""
    with _Sink(path, "w+") as sink:

        def check() -> None:
            if sink.failure:
                raise OSError(sink.failure.errno, sink.failure.strerror, str(path))

        try:
            with h5py.File(sink, "w") as file:
                yield file, check
        finally:
            check()


def safe_path(name: str) -> str:
    return "/".join(safe_level(level) for level in name.split("/"))


def write_column(
    group: Any,
    name: str,
    column: Column,
    progress: Progress = lambda steps: None,
    final: Any = None,
    following: str | None = None,
) -> None:
    """Write a column. Numbers are contiguous, so that readers can map them.

    `final` is one row more or, with `following`, the last row of a second array of that name,
    which holds the column moved on one step.
    """
    field, length = column.field, len(column)
    last = [] if final is None else [[final]]

    def blocks() -> Iterable[Any]:
        return chain(column.blocks(), last)

    if field.is_text:
        shape, dtype, convert = _text_form(column, blocks)
    elif field.varies:
        shape, dtype, convert = _varying_form(column, blocks)
    else:
        shape, dtype, convert = field.known_shape, field.dtype, np.asarray
    rows = length + (0 if following else len(last))
    storage: dict[str, Any] = {}
    if field.is_text and rows * math.prod(shape):
        # The same instruction on every step.
        height = max(1, _TEXT_CHUNK_BYTES // (math.prod(shape) * dtype.itemsize))
        storage = {"chunks": (min(height, rows), *shape), "compression": "gzip"}
    targets = [
        (group.create_dataset(path, (rows, *shape), dtype, track_times=False, **storage), shift)
        for path, shift in ((name, 0), (following, 1))
        if path
    ]
    start = 0
    for block in blocks():
        values = convert(block).reshape(len(block), *shape)
        for target, shift in targets:
            low, high = max(start, shift), min(start + len(values), rows + shift)
            if low < high and values.size:
                _store(target, low - shift, values[low - start : high - start])
        progress(min(len(values), length - start))
        start += len(values)


def _store(target: Any, start: int, values: Array) -> None:
    if values.dtype.kind == "O":
        for index, row in enumerate(values, start):
            target[index] = row
    else:
        target[start : start + len(values)] = values


_Form = tuple[tuple[int, ...], np.dtype[Any], Callable[[Any], Array]]


def _text_form(column: Column, blocks: Callable[[], Iterable[Any]]) -> _Form:
    """Use strings of fixed length, since HDF5's others cannot hold a zero byte."""

    def encoded(block: Any) -> list[bytes]:
        return [bytes_from_text(text) for text in np.asarray(block, object).ravel()]

    longest = max((len(text) for block in blocks() for text in encoded(block)), default=0)
    dtype = h5py.string_dtype("utf-8", max(1, longest))
    shape = np.shape(column[0]) if column.field.varies else column.field.known_shape
    return shape, dtype, lambda block: np.array(encoded(block), dtype)


def _varying_form(column: Column, blocks: Callable[[], Iterable[Any]]) -> _Form:
    """Use a plain array if the shape varies only between episodes, and ragged rows otherwise."""
    field = column.field
    shapes = {np.shape(row) for block in blocks() for row in block}
    if len(shapes) == 1:
        return shapes.pop(), field.dtype, np.asarray
    if len(field.shape) > 1:
        sizes = ", ".join(map(shape_text, sorted(shapes)[:3]))
        raise DamagedDataError(
            column.place,
            f"its rows differ in shape ({sizes}), which HDF5 cannot hold",
            "Leave the field out with --drop.",
        )
    return (), h5py.vlen_dtype(field.dtype), lambda block: np.fromiter(block, object, len(block))


def write_native(group: Any, attrs: Mapping[str, Any], arrays: Collection[str] = ()) -> None:
    """Put back what the reader gave as attributes. What has no place is left to the sidecar.

    A name in `arrays`, or with a `/`, was an array; `a/b@c` was an attribute of `a/b`.
    """
    for name, value in sorted(attrs.items(), key=lambda item: "@" in item[0]):
        owner, at, own_name = name.rpartition("@")
        if isinstance(value, Column):
            if is_free(group, safe_path(name)):
                write_column(group, safe_path(name), value)
        elif (stored := _storable(value)) is None or not name:
            continue
        elif name.startswith("/"):
            set_attribute(group, name, value)
        elif at and owner and own_name and safe_path(owner) in group:
            set_attribute(group[safe_path(owner)], own_name, value)
        elif name in arrays or ("/" in name and not at) or _is_large(stored):
            write_array(group, name.removeprefix("./"), value)
        else:
            set_attribute(group, name, value)


def write_labels(group: Any, labels: Labels) -> None:
    """Write labels as attributes. `success` is the one that Isaac Lab and ManiSkill use."""
    if labels.success is not None and SUCCESS not in group.attrs and SUCCESS not in group:
        group.attrs[SUCCESS] = labels.success
    if text := labels_text(labels):
        group.attrs[LABELS] = text


def write_array(group: Any, name: str, value: Any) -> None:
    stored = _storable(value)
    if stored is not None and is_free(group, safe_path(name)):
        group.create_dataset(safe_path(name), data=stored, track_times=False)


def set_attribute(owner: Any, name: str, value: Any) -> None:
    stored = _storable(value)
    if stored is not None and not _is_large(stored):
        owner.attrs[bytes_from_text(name)] = stored


def _is_large(stored: Any) -> bool:
    return not isinstance(stored, str) and stored.nbytes > _LARGEST_ATTRIBUTE


def is_free(group: Any, path: str) -> bool:
    """Say whether nothing has that name, and no array is in the way."""
    for level in path.split("/"):
        if not isinstance(group, h5py.Group):
            return False
        if level not in group:
            return True
        group = group[level]
    return False


def _storable(value: Any) -> Any:
    """Return None for what HDF5 has no type for."""
    if isinstance(value, str):
        return np.bytes_(bytes_from_text(value)) if _NOT_FOR_STRINGS.search(value) else value
    if isinstance(value, bytes):
        return np.void(value) if value else None
    try:
        array = np.asarray(value)
    except ValueError:
        return None
    if array.dtype.kind in "biuf":
        return array
    texts = array.ravel().tolist()
    if array.dtype.kind in "UO" and all(isinstance(text, str) for text in texts):
        return np.array(list(map(bytes_from_text, texts)), "S").reshape(array.shape)
    return None


def write_padded(
    group: Any, name: str, scratch: Any, sizes: list[int], check: Callable[[], None]
) -> None:
    """Write the files that lie one after another in `scratch` as rows padded with zeros."""
    width = max(sizes)
    rows = group.create_dataset(name, (len(sizes), width), np.uint8, track_times=False)
    scratch.seek(0)
    for start, stop in block_ranges(len(sizes), width):
        block = np.zeros((stop - start, width), np.uint8)
        for row, size in zip(block, sizes[start:stop], strict=True):
            row[:size] = np.frombuffer(scratch.read(size), np.uint8)
        rows[start:stop] = block
        check()
