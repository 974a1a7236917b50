"""Reading a run of v3.0 episodes at once, where the reader would have nothing to say of any."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from demoreel.contract.checks import Bulk
from demoreel.formats.lerobot.checking.spans import video_index
from demoreel.formats.lerobot.clock import is_regular
from demoreel.formats.lerobot.names import INDEX_COLUMNS, TASK
from demoreel.formats.lerobot.reading.catalog import Catalog
from demoreel.formats.lerobot.reading.table import locate_rows
from demoreel.formats.lerobot.reading.videos import frames_between
from demoreel.model.column import Array
from demoreel.model.field import Field
from demoreel.model.schema import Schema
from demoreel.storage.parquet_column import numbers_of
from demoreel.storage.parquet_rows import footer_of, read_rows

_MOST_VALUES = 1 << 22
_COUNTERS = {"timestamp": np.float64, "frame_index": np.int64, "task_index": np.int64}


def read_run(
    catalog: Catalog, schema: Schema, numbers: Sequence[int], names: Sequence[str]
) -> Bulk | None:
    """Of episodes in one data file. Raises `DemoreelError` or `ValueError` where they are odd."""
    path, lengths = catalog.data_path(numbers[0]), np.array(catalog.stated_lengths(numbers))
    file, rows = locate_rows(path, numbers[0], True)
    ends = int(rows[0]) + np.cumsum(lengths)
    for number, start, stop in zip(numbers, (ends - lengths).tolist(), ends.tolist(), strict=True):
        own = locate_rows(path, number, True)[1]
        if not isinstance(own, range) or own != range(start, stop):
            return None
    videos = [field for field in schema.values() if field.video]
    fields = [
        *(schema[n] for n in names),
        *(Field(n, np.dtype(t), ()) for n, t in _COUNTERS.items()),
    ]
    if not (
        schema.keys() == {*names, TASK, *(field.name for field in videos)}
        and footer_of(file).names == {*names, *INDEX_COLUMNS}
        and lengths.sum() * sum(field.size for field in fields) <= _MOST_VALUES
        and all(_has_all_frames(catalog, field, numbers, lengths) for field in videos)
    ):
        return None
    arrays = read_rows(file, int(rows[0]), int(ends[-1]), [field.name for field in fields])
    count = int(lengths.sum())
    values = {f.name: numbers_of(arrays[f.name], f).reshape(count, f.size) for f in fields}
    times, steps, tasks = (values.pop(name).ravel() for name in _COUNTERS)
    is_plain = (
        np.array_equal(steps, np.arange(count) - np.repeat(np.cumsum(lengths) - lengths, lengths))
        and is_regular(times, catalog.info.fps, steps)
        and all(catalog.tasks.get(task, "").strip() for task in np.unique(tasks).tolist())
    )
    return Bulk(numbers, catalog.data_name(numbers[0]), lengths, values) if is_plain else None


def _has_all_frames(catalog: Catalog, field: Field, numbers: Sequence[int], lengths: Array) -> bool:
    by_file: dict[str, list[tuple[float, float | None, int]]] = {}
    for number, length in zip(numbers, lengths.tolist(), strict=True):
        if (span := catalog.video(number, field.name)) is None:
            return False
        by_file.setdefault(span.name, []).append((span.start, span.stop, length))
    for name, spans in by_file.items():
        index, table = video_index(catalog, name), np.array(spans, float)
        if index is None or (index.stream.height, index.stream.width) != field.shape[:2]:
            return False
        first, stop = frames_between(index, table[:, :2], catalog.info.fps).T
        if not np.array_equal(stop - first, table[:, 2]):
            return False
    return True
