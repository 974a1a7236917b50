"""Check a LeRobot dataset's metadata against its files, by the rules of lerobot's loader."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from pathlib import Path

import numpy as np

from demoreel.contract.checks import Bulk, FormatChecks, Measured
from demoreel.contract.findings import Finding, found
from demoreel.formats.lerobot import paths
from demoreel.formats.lerobot.checking import spans, stored_statistics, tables
from demoreel.formats.lerobot.clock import is_regular
from demoreel.formats.lerobot.names import INDEX_COLUMNS, TASK
from demoreel.formats.lerobot.reading.catalog import Catalog
from demoreel.formats.lerobot.reading.info import read_info
from demoreel.formats.lerobot.reading.table import locate_rows
from demoreel.formats.lerobot.reading.videos import ROTATION_TAG, frames_between
from demoreel.formats.lerobot.source import LeRobotSource
from demoreel.model.column import Array
from demoreel.model.errors import DemoreelError, Place
from demoreel.model.field import Field
from demoreel.model.schema import Schema
from demoreel.model.wording import number_ranges
from demoreel.storage.parquet_column import numbers_of
from demoreel.storage.parquet_rows import footer_of, read_rows

_MOST_VALUES = 1 << 22
_COUNTERS = {"timestamp": np.float64, "frame_index": np.int64, "task_index": np.int64}


class Checks(FormatChecks):
    source: LeRobotSource
    restated = ("absent-camera", ROTATION_TAG)

    @classmethod
    def explain_failure(cls, path: Path) -> Iterator[Finding]:
        with suppress(DemoreelError):
            info = read_info(path)
            if info.is_v3:
                yield from tables.unfinished_files(info, ())

    def of_episodes(self, numbers: Sequence[int]) -> Iterator[Finding]:
        catalog = self.source.catalog
        yield from tables.of_episodes(catalog, numbers) if catalog.is_standard else ()
        for key in () if catalog.info.is_v3 else self._cameras():
            for number in numbers:
                yield from spans.of_file(catalog, key, [number])

    def read_in_bulk(self, numbers: Sequence[int], names: Sequence[str]) -> Iterator[Bulk]:
        catalog = self.source.catalog
        is_v3 = catalog.info.is_v3 and catalog.is_standard
        for _, members in groupby(numbers if is_v3 else (), catalog.data_name):
            with suppress(DemoreelError, ValueError):
                if bulk := _read_run(catalog, self.dataset.schema, list(members), names):
                    yield bulk

    def of_dataset(self, measured: Measured) -> Iterator[Finding]:
        catalog = self.source.catalog
        numbers, info = catalog.numbers, catalog.info
        if len(numbers) and numbers[-1] >= len(numbers):
            text = f"the episodes are numbered {number_ranges(numbers, 8)}, not from 0 without gaps"
            yield found("episode-gap", text)
        for key, entry in info.features.items():
            place = Place(info.root / paths.INFO, field=key)
            if entry["dtype"] == "video" and key not in self.dataset.schema:
                yield found("missing-file", "the camera is declared, but has no video file", place)
            if key in self.dataset.schema:
                yield from tables.of_feature(self.dataset.schema[key], entry, place)
        for key in self._cameras() if info.is_v3 else ():
            for members in spans.by_file(catalog, key).values():
                yield from spans.of_file(catalog, key, members)
        if not catalog.is_standard:
            return
        yield from tables.stray_files(catalog)
        yield from tables.of_tasks(catalog)
        task_numbers = yield from tables.of_layout(catalog, measured)
        yield from stored_statistics.compare(catalog, self.dataset.schema, measured, task_numbers)

    def _cameras(self) -> list[str]:
        return [field.name for field in self.dataset.schema.values() if field.video]


def _read_run(
    catalog: Catalog, schema: Schema, numbers: Sequence[int], names: Sequence[str]
) -> Bulk | None:
    """Read episodes of one v3.0 file at once, or return None if any is at all unusual."""
    path, lengths = catalog.data_path(numbers[0]), np.array(catalog.declared_lengths(numbers))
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
    for name, rows in by_file.items():
        index, table = spans.video_index(catalog, name), np.array(rows, float)
        if index is None or (index.stream.height, index.stream.width) != field.shape[:2]:
            return False
        first, stop = frames_between(index, table[:, :2], catalog.info.fps).T
        if not np.array_equal(stop - first, table[:, 2]):
            return False
    return True
