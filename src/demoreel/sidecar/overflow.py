"""Store overflow columns, the fields that a target cannot hold, as Arrow arrays."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from demoreel.media.image_column import ImageColumn
from demoreel.media.images import encode_lossless
from demoreel.model.column import Column, Values
from demoreel.model.episode import Episode
from demoreel.model.errors import Place
from demoreel.model.field import Field, bytes_from_text, text_from_bytes
from demoreel.model.provenance import Placement
from demoreel.model.schema import Schema
from demoreel.storage.parquet import as_lists, list_type, storable_text
from demoreel.storage.parquet_column import ParquetColumn, image_files
from demoreel.storage.parquet_rows import ParquetRows

COUNTERS = ("episode_index", "frame_index")
EPISODES_PER_FILE = 1000


class OverflowColumns:
    """This lists the overflow columns, then the texts whose bytes may not be UTF-8."""

    def __init__(self, schema: Schema, placements: Sequence[Placement]) -> None:
        self.source_schema, self.placements = schema, placements
        names = {placement.field for placement in placements if placement.kind == "sidecar"}
        self.overflow = [field for field in schema.values() if field.name in names]
        self.texts = [
            field
            for field in schema.values()
            if field.is_text and field.shape in ((), (1,)) and field.name not in names
        ]
        self.fields = [*self.overflow, *self.texts]
        types = [*map(_arrow_type, self.overflow), *[pa.binary()] * len(self.texts)]
        self.schema = pa.schema([(str(position), kind) for position, kind in enumerate(types)])

    def binary_texts(self, episode: Episode) -> list[str]:
        """Return the texts that hold bytes which are not UTF-8 in this episode."""
        return [
            field.name
            for field in self.texts
            if field.name in episode
            and any(
                any(map(_exact, set(np.ravel(b).tolist()))) for b in episode[field.name].blocks()
            )
        ]

    def batch(self, episode: Episode, steps: slice) -> pa.RecordBatch:
        arrays = []
        for position, (field, arrow) in enumerate(zip(self.fields, self.schema, strict=True)):
            if field.name not in episode:
                arrays.append(pa.nulls(steps.stop - steps.start, arrow.type))
            elif position >= len(self.overflow):
                texts = episode[field.name][steps].ravel()
                arrays.append(pa.array(list(map(_exact, texts)), pa.binary()))
            else:
                arrays.append(_to_arrow(field, episode[field.name], steps))
        return pa.record_batch(arrays, schema=self.schema)


def table_name(episode: int) -> str:
    chunk, file = divmod(episode // EPISODES_PER_FILE, 1000)
    return f"steps/chunk-{chunk:03d}/file-{file:03d}.parquet"


def column_name(field_name: str) -> str:
    name = storable_text(field_name)
    return f"source/{name}" if name in COUNTERS else name


def open_overflow_column(field: Field, rows: ParquetRows, place: Place) -> Column:
    name = column_name(field.name)
    if _holds_files(field):
        return ImageColumn(field, image_files(rows, name, place), place)
    return ParquetColumn(replace(field, encoded=False), rows, name, place)


class ExactTextColumn(Column):
    """This is a target's text column, with the exact bytes restored where it escaped them."""

    def __init__(self, inner: Column, rows: ParquetRows, source_name: str) -> None:
        super().__init__(inner.field, len(inner), inner.place)
        self._inner = inner
        self._rows = rows
        self._name = column_name(source_name)

    def read_range(self, start: int, stop: int) -> Values:
        texts = np.array(self._inner.read_range(start, stop))
        for step, data in enumerate(self._rows.read(self._name, start, stop).to_pylist()):
            text = None if data is None else text_from_bytes(data)
            # Another tool may have replaced the text.
            if text is not None and np.all(texts[step] == storable_text(text)):
                texts[step] = text
        return texts


def _exact(text: str) -> bytes | None:
    return None if storable_text(text) == text else bytes_from_text(text)


def _to_arrow(field: Field, column: Column, steps: slice) -> pa.Array:
    values = column[steps]
    if not _holds_files(field):
        return _nested(field, values, len(field.shape))
    files = column.image_files()
    return pa.array(files[steps] if files else list(map(encode_lossless, values)), pa.binary())


def _nested(field: Field, items: Any, depth: int) -> pa.Array:
    """Convert `items`, each nested `depth` deep, from an array or from lists of arrays."""
    if isinstance(items, np.ndarray) and not field.is_text:
        return as_lists(items.astype(_dtype(field), copy=False))
    if depth == 0:
        if field.is_text:
            return pa.array([bytes_from_text(text) for text in items], pa.binary())
        return pa.array([], pa.from_numpy_dtype(_dtype(field)))
    offsets = pa.array(np.cumsum([0, *map(len, items)]), pa.int32())
    arrays = all(isinstance(item, np.ndarray) for item in items)
    children: Any
    if arrays and len({item.shape[1:] for item in items}) == 1:
        children = np.concatenate(list(items))
    else:
        children = [child for item in items for child in item]
    return pa.ListArray.from_arrays(offsets, _nested(field, children, depth - 1))


def _holds_files(field: Field) -> bool:
    return field.encoded and field.dtype.kind == "u"


def _dtype(field: Field) -> np.dtype[Any]:
    return np.dtype(np.float32) if field.dtype == np.float16 else field.dtype


def _arrow_type(field: Field) -> pa.DataType:
    if _holds_files(field):
        return pa.binary()
    item = pa.binary() if field.is_text else pa.from_numpy_dtype(_dtype(field))
    return list_type(item, len(field.shape))
