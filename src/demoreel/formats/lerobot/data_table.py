"""The parts' episodes as the rows of a data file, with their final numbers, and their summaries."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from demoreel.formats.lerobot.clock import timestamps
from demoreel.formats.lerobot.labels import LabelPlan, language_array, language_type
from demoreel.formats.lerobot.layout import Feature, Kind
from demoreel.formats.lerobot.names import INDEX_COLUMNS
from demoreel.formats.lerobot.part_files import (
    PIXELS,
    ROWS,
    NumberedEpisode,
    PartEpisode,
    with_readers,
)
from demoreel.formats.lerobot.rows import RowFormat, column_type
from demoreel.formats.lerobot.statistics import summarise_column, summarise_sample
from demoreel.formats.lerobot.target import Target
from demoreel.model.column import Array
from demoreel.stats.summary import IN_MEMORY_VALUES, summarise_array
from demoreel.storage.parquet import ParquetFile, flat_values

_ROW_GROUP_BYTES = 8 << 20
_INDEX_FIELDS = [(key, pa.float32() if key == "timestamp" else pa.int64()) for key in INDEX_COLUMNS]


@dataclass(frozen=True)
class OpenEpisode:
    numbered: NumberedEpisode
    rows: Any
    pixels: Any

    def batches(self) -> Iterator[pa.RecordBatch]:
        return map(self.rows.get_batch, range(*self.numbered.written.batches))


def open_episodes(episodes: Sequence[NumberedEpisode]) -> Iterator[OpenEpisode]:
    """Each is valid until the next is taken."""
    written = [episode.written for episode in episodes]
    readers = zip(with_readers(written, ROWS), with_readers(written, PIXELS), strict=True)
    for episode, ((rows, _), (pixels, _)) in zip(episodes, readers, strict=True):
        yield OpenEpisode(episode, rows, pixels)


class DataTable:
    def __init__(self, target: Target, task_numbers: Mapping[str, int], labels: LabelPlan) -> None:
        self._labels = labels
        self._cameras = {f.field.name: f.key for f in target.layout.pictures}
        self._target = target
        self._format = RowFormat(target.layout)
        self._task_numbers = task_numbers
        schema = pa.schema(
            [*map(_data_field, self._format.columns), *_INDEX_FIELDS, *labels.data_columns]
        )
        # Without this, readers that go by the file alone see structs instead of images.
        images = {f.key: {"_type": "Image"} for f in self._format.columns if f.is_picture}
        metadata = {"huggingface": json.dumps({"info": {"features": images}})}
        self.schema = schema.with_metadata(metadata) if images else schema

    def open_file(self, path: Path) -> ParquetFile:
        return ParquetFile(path, self.schema, searched=INDEX_COLUMNS)

    def write(self, episode: OpenEpisode, file: ParquetFile) -> None:
        """One row group, as lerobot writes it, unless that would take too much memory."""
        group, size, step = [], 0, 0
        labels = self.label_arrays(episode.numbered.written).values()
        for batch in episode.batches():
            columns = map(self._finished, self._format.columns, batch.columns)
            counters = self._counters(episode.numbered, step, batch).values()
            added = [*map(pa.array, counters), *(a.slice(step, len(batch)) for a in labels)]
            group.append(pa.record_batch([*columns, *added], schema=self.schema))
            step += len(batch)
            size += batch.get_total_buffer_size()
            if size >= _ROW_GROUP_BYTES or step == episode.numbered.written.length:
                file.write_batches(group)
                group, size = [], 0

    def label_arrays(self, episode: PartEpisode) -> dict[str, pa.Array]:
        """Return the language columns that come from the episode's labels and not from a field."""
        arrays = self._labels.data_arrays(episode.labels, self._target.fps, episode.length)
        return dict(zip(self._labels.language, arrays, strict=True))

    def summaries(self, episode: OpenEpisode) -> dict[str, Array]:
        pictures, written = self._target.layout.pictures, episode.numbered.written
        samples = episode.pixels.get_batch(written.pixel_batch).columns if pictures else []
        return self.number_summaries(episode) | {
            feature.key: summarise_sample(feature, flat_values(sample))
            for feature, sample in zip(pictures, samples, strict=True)
        }

    def _finished(self, feature: Feature, column: pa.Array) -> pa.Array:
        if feature.kind is Kind.ANNOTATION:
            return pa.array(self._numbers_of(column))
        return (
            language_array(feature.key, column, self._cameras)
            if feature.kind is Kind.LANGUAGE
            else column
        )

    def _numbers_of(self, tasks: pa.Array) -> Array:
        return np.array([self._task_numbers[task] for task in tasks.to_pylist()], np.int64)

    def _counters(
        self, episode: NumberedEpisode, first: int, batch: pa.RecordBatch
    ) -> dict[str, Array]:
        steps = np.arange(first, first + len(batch), dtype=np.int64)
        values = [
            timestamps(steps, self._target.fps),
            steps,
            np.full(len(steps), episode.index, np.int64),
            steps + episode.first_row,
            self._numbers_of(batch.column(self._format.task_position)),
        ]
        return dict(zip(INDEX_COLUMNS, values, strict=True))

    def number_summaries(self, episode: OpenEpisode) -> dict[str, Array]:
        """A short episode's vectors are summarised side by side, in one sort."""
        written, counters, step = episode.numbered.written, [], 0
        for batch in episode.batches():
            counters.append(self._counters(episode.numbered, step, batch))
            step += len(batch)
        together = {
            key: np.concatenate([part[key] for part in counters])[:, np.newaxis]
            for key in INDEX_COLUMNS
        }
        summaries = {}
        for position, feature in enumerate(self._format.columns):
            if feature.kind is not Kind.NUMBERS:
                continue
            small = len(feature.shape) == 1 and step * feature.shape[0] <= IN_MEMORY_VALUES // 16
            if len(counters) == 1 and small:
                together[feature.key] = flat_values(batch.column(position)).reshape(step, -1)
            else:
                summaries[feature.key] = summarise_column([written], feature, position)
        summary = summarise_array(np.hstack(list(together.values()), dtype=np.float64))
        start = 0
        for key, values in together.items():
            summaries[key] = summary[:, start : start + values.shape[1]]
            start += values.shape[1]
        return summaries


def _data_field(feature: Feature) -> pa.Field:
    """Matrices are tagged as `datasets` tags them, which lerobot's editing tools rely on."""
    if feature.kind is Kind.ANNOTATION:
        return pa.field(feature.key, pa.int64())
    if feature.kind is Kind.LANGUAGE:
        return pa.field(feature.key, language_type(feature.key))
    tags = None
    if feature.kind is Kind.NUMBERS and (rank := len(feature.shape)) > 1:
        tags = {
            "ARROW:extension:name": f"datasets.features.features.Array{rank}DExtensionType",
            "ARROW:extension:metadata": json.dumps([feature.shape, feature.dtype.name]),
        }
    return pa.field(feature.key, column_type(feature), metadata=tags)
