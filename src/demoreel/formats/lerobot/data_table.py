"""Write the parts' episodes as the rows of a data file, and summarise them."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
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
from demoreel.formats.lerobot.statistics import summarise_features, summarise_sample
from demoreel.formats.lerobot.target import Target
from demoreel.model.column import Array
from demoreel.stats.summary import IN_MEMORY_VALUES, summarise_array
from demoreel.storage.parquet import ParquetFile, flat_values

_ROW_GROUP_BYTES = 8 << 20
_INDEX_FIELDS = [(key, pa.float32() if key == "timestamp" else pa.int64()) for key in INDEX_COLUMNS]


@dataclass(frozen=True)
class OpenEpisode:
    numbered: NumberedEpisode
    batches: Callable[[], Iterable[pa.RecordBatch]]
    counters: Mapping[str, Array]
    """These are the episode's values of `INDEX_COLUMNS`."""
    pixels: Any


class DataTable:
    def __init__(self, target: Target, task_numbers: Mapping[str, int], labels: LabelPlan) -> None:
        self.target, self.labels = target, labels
        self._format = RowFormat(target.layout)
        self._task_numbers = task_numbers
        schema = pa.schema(
            [*map(_data_field, self._format.columns), *_INDEX_FIELDS, *labels.data_columns]
        )
        # Without this, readers that go by the file alone see structs instead of images.
        images = {f.key: {"_type": "Image"} for f in self._format.columns if f.is_image}
        metadata = {"huggingface": json.dumps({"info": {"features": images}})}
        self.schema = schema.with_metadata(metadata) if images else schema

    def open_file(self, path: Path) -> ParquetFile:
        return ParquetFile(path, self.schema, searched=INDEX_COLUMNS)

    def open_episodes(self, episodes: Sequence[NumberedEpisode]) -> Iterator[OpenEpisode]:
        """Yield each episode from its part's files. Each is valid until the next is taken."""
        written = [episode.written for episode in episodes]
        readers = zip(with_readers(written, ROWS), with_readers(written, PIXELS), strict=True)
        for episode, ((rows, own), (pixels, _)) in zip(episodes, readers, strict=True):
            batches: Any = partial(map, rows.get_batch, range(*own.batches))
            if own.batches[1] - own.batches[0] == 1:
                batches = partial(iter, list(batches()))
            steps = np.arange(own.length, dtype=np.int64)
            tasks = [self._numbers_of(b.column(self._format.task_position)) for b in batches()]
            values = [
                timestamps(steps, self.target.fps),
                steps,
                np.full_like(steps, episode.index),
                steps + episode.first_row,
                np.concatenate(tasks),
            ]
            counters = dict(zip(INDEX_COLUMNS, values, strict=True))
            yield OpenEpisode(episode, batches, counters, pixels)

    def write(self, episode: OpenEpisode, file: ParquetFile) -> None:
        """Write one row group, as lerobot does, unless that would take too much memory."""
        written, group, size, step = episode.numbered.written, [], 0, 0
        added = [*map(pa.array, episode.counters.values()), *self.label_arrays(written).values()]
        for batch in episode.batches():
            columns = map(self._finished, self._format.columns, batch.columns)
            rows = len(batch)
            own = added if rows == written.length else [a.slice(step, rows) for a in added]
            group.append(pa.RecordBatch.from_arrays([*columns, *own], schema=self.schema))
            step += rows
            size += batch.get_total_buffer_size()
            if size >= _ROW_GROUP_BYTES or step == written.length:
                file.write_batches(group)
                group, size = [], 0

    def label_arrays(self, episode: PartEpisode) -> dict[str, pa.Array]:
        """Return the language columns that come from the episode's labels and not from a field."""
        arrays = self.labels.data_arrays(episode.labels, self.target.fps, episode.length)
        return dict(zip(self.labels.language, arrays, strict=True))

    def summaries(self, episode: OpenEpisode) -> dict[str, Array]:
        image_features, written = self.target.layout.image_features, episode.numbered.written
        samples = episode.pixels.get_batch(written.pixel_batch).columns if image_features else []
        return self.number_summaries(episode) | {
            feature.key: summarise_sample(feature, flat_values(sample))
            for feature, sample in zip(image_features, samples, strict=True)
        }

    def number_summaries(self, episode: OpenEpisode) -> dict[str, Array]:
        """Summarise the episode's numbers. A short episode's vectors all go through one sort."""
        written, batch = episode.numbered.written, next(iter(episode.batches()))
        together = {key: values[:, np.newaxis] for key, values in episode.counters.items()}
        most = IN_MEMORY_VALUES // 16 // written.length if len(batch) == written.length else 0
        large = {}
        for position, feature in enumerate(self._format.columns):
            if feature.kind is Kind.NUMBERS and not feature.shape[1:] and feature.shape[0] <= most:
                together[feature.key] = flat_values(batch.column(position)).reshape(len(batch), -1)
            elif feature.kind is Kind.NUMBERS:
                large[position] = feature
        summaries = summarise_features([written], large) if large else {}
        summary = summarise_array(np.concatenate(list(together.values()), 1, dtype=np.float64))
        start = 0
        for key, values in together.items():
            summaries[key] = summary[:, start : start + values.shape[1]]
            start += values.shape[1]
        return summaries

    def _finished(self, feature: Feature, column: pa.Array) -> pa.Array:
        if feature.kind is Kind.ANNOTATION:
            return pa.array(self._numbers_of(column))
        if feature.kind is Kind.LANGUAGE:
            return language_array(feature.key, column, self.target.layout.camera_keys)
        return column

    def _numbers_of(self, tasks: pa.Array) -> Array:
        return np.array([self._task_numbers[task] for task in tasks.to_pylist()], np.int64)


def _data_field(feature: Feature) -> pa.Field:
    """Return a column's field. Matrices get the `datasets` tags that lerobot's tools need."""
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
