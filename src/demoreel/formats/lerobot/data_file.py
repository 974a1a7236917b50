"""The finish task that writes one data file, with its episode table."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from demoreel.contract.writer import Finished
from demoreel.formats.lerobot import paths
from demoreel.formats.lerobot.clock import timestamps
from demoreel.formats.lerobot.episode_table import EpisodeTable, NumberedEpisode
from demoreel.formats.lerobot.layout import Feature, Kind, Layout
from demoreel.formats.lerobot.names import INDEX_COLUMNS
from demoreel.formats.lerobot.part import sampled_features
from demoreel.formats.lerobot.rows import RowFormat, column_type
from demoreel.formats.lerobot.spools import PIXELS, ROWS, files_of, with_readers
from demoreel.formats.lerobot.statistics import summarise_column, summarise_sample
from demoreel.model.column import Array
from demoreel.stats.summary import IN_MEMORY_VALUES, summarise_array
from demoreel.storage.parquet import ParquetFile, flat_values

_ROW_GROUP_BYTES = 8 << 20
_INDEX_FIELDS = [(key, pa.float32() if key == "timestamp" else pa.int64()) for key in INDEX_COLUMNS]


@dataclass(frozen=True)
class DataFile:
    number: int
    layout: Layout
    fps: float
    episodes: Sequence[NumberedEpisode]
    task_numbers: Mapping[str, int]

    @property
    def name(self) -> str:
        return paths.numbered(paths.DATA, self.number)

    @property
    def reads(self) -> set[Path]:
        return files_of((episode.spooled for episode in self.episodes), ROWS, PIXELS)

    def run(self, root: Path) -> Finished:
        format = RowFormat(self.layout)
        names = [self.name, paths.numbered(paths.EPISODES, self.number)]
        spooled = [episode.spooled for episode in self.episodes]
        with ExitStack() as stack:
            data = stack.enter_context(
                ParquetFile(root / names[0], _data_schema(format), searched=INDEX_COLUMNS)
            )
            table = EpisodeTable(root / names[1], self.number, self.layout, self.fps)
            stack.enter_context(table)
            readers = zip(with_readers(spooled, ROWS), with_readers(spooled, PIXELS), strict=True)
            for episode, ((rows, _), (pixels, _)) in zip(self.episodes, readers, strict=True):
                summaries = self._write_episode(format, episode, rows, data)
                table.add(episode, summaries | self._picture_summaries(episode, pixels))
            table.flush()
        return Finished(names)

    def _write_episode(
        self,
        format: RowFormat,
        episode: NumberedEpisode,
        reader: Any,
        data: ParquetFile,
    ) -> dict[str, Array]:
        """Write its rows and return the summaries of its numbers."""
        counters = []
        step = 0
        for group in _row_groups(reader, range(*episode.spooled.batches)):
            data_batches = []
            for batch in group:
                tasks = batch.column(format.task_position).to_pylist()
                counters.append(self._counters(episode, step, tasks))
                step += len(batch)
                indices = {key: pa.array(values) for key, values in counters[-1].items()}
                columns = [*batch.columns[: format.task_position], *indices.values()]
                data_batches.append(pa.record_batch(columns, schema=data.schema))
            data.write_batches(data_batches)
        joined = {key: np.concatenate([part[key] for part in counters]) for key in INDEX_COLUMNS}
        only_batch = batch if len(counters) == 1 else None
        return _number_summaries(format, episode, joined, only_batch)

    def _counters(self, episode: NumberedEpisode, first: int, tasks: list[str]) -> dict[str, Array]:
        steps = np.arange(first, first + len(tasks), dtype=np.int64)
        values = [
            timestamps(steps, self.fps),
            steps,
            np.full(len(steps), episode.index, np.int64),
            steps + episode.first_row,
            np.array([self.task_numbers[task] for task in tasks], np.int64),
        ]
        return dict(zip(INDEX_COLUMNS, values, strict=True))

    def _picture_summaries(self, episode: NumberedEpisode, reader: Any) -> dict[str, Array]:
        features = sampled_features(self.layout)
        samples = reader.get_batch(episode.spooled.pixel_batch).columns if features else []
        return {
            feature.key: summarise_sample(feature, flat_values(sample))
            for feature, sample in zip(features, samples, strict=True)
        }


def _data_field(feature: Feature) -> pa.Field:
    """Matrices are tagged as `datasets` tags them, which lerobot's editing tools rely on."""
    tags = None
    if feature.kind is Kind.NUMBERS and (rank := len(feature.shape)) > 1:
        tags = {
            "ARROW:extension:name": f"datasets.features.features.Array{rank}DExtensionType",
            "ARROW:extension:metadata": json.dumps([feature.shape, feature.dtype.name]),
        }
    return pa.field(feature.key, column_type(feature), metadata=tags)


def _data_schema(format: RowFormat) -> pa.Schema:
    schema = pa.schema([*map(_data_field, format.columns), *_INDEX_FIELDS])
    # Without this, readers that go by the file alone see structs instead of images.
    images = {feature.key: {"_type": "Image"} for feature in format.columns if feature.is_picture}
    metadata = {"huggingface": json.dumps({"info": {"features": images}})}
    return schema.with_metadata(metadata) if images else schema


def _row_groups(reader: Any, indices: range) -> Iterator[list[pa.RecordBatch]]:
    """One for an episode, as lerobot writes them, unless that would take too much memory."""
    group, size = [], 0
    for index in indices:
        group.append(reader.get_batch(index))
        size += group[-1].get_total_buffer_size()
        if size >= _ROW_GROUP_BYTES or index == indices[-1]:
            yield group
            group, size = [], 0


def _number_summaries(
    format: RowFormat,
    episode: NumberedEpisode,
    counters: Mapping[str, Array],
    only_batch: pa.RecordBatch | None,
) -> dict[str, Array]:
    """A short episode's vectors are summarised side by side, in one sort."""
    length = episode.spooled.length
    together = {key: values.reshape(length, 1) for key, values in counters.items()}
    summaries = {}
    for position, feature in enumerate(format.columns):
        if feature.kind is not Kind.NUMBERS or not feature.has_statistics:
            continue
        small = len(feature.shape) == 1 and length * feature.shape[0] <= IN_MEMORY_VALUES // 16
        if only_batch is not None and small:
            together[feature.key] = flat_values(only_batch.column(position)).reshape(length, -1)
        else:
            summaries[feature.key] = summarise_column([episode.spooled], feature, position)
    summary = summarise_array(np.hstack(list(together.values()), dtype=np.float64))
    start = 0
    for key, values in together.items():
        summaries[key] = summary[:, start : start + values.shape[1]]
        start += values.shape[1]
    return summaries
