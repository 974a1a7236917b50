"""Statistics in LeRobot's shapes, for one episode or the whole dataset, from the parts' files."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from demoreel.contract.writer import Finished, FinishTask
from demoreel.formats.lerobot.layout import Feature, Kind, LeRobotLayout
from demoreel.formats.lerobot.part_files import (
    PIXELS,
    ROWS,
    PartEpisode,
    files_of,
    row_batches,
    with_readers,
)
from demoreel.formats.lerobot.rows import RowFormat
from demoreel.model.column import Array
from demoreel.stats.blocks import open_row_buffer
from demoreel.stats.colours import Colours, pool
from demoreel.stats.summary import DIMENSIONS_PER_PASS, IN_MEMORY_VALUES, STATISTICS, summarise
from demoreel.storage.parquet import flat_values

_ALL = slice(None)
_MOST_TASKS = 16


def summarise_column(
    episodes: Sequence[PartEpisode], feature: Feature, position: int, dimensions: slice = _ALL
) -> Array:
    """Per entry of the last dimension, as lerobot does, so that the result broadcasts."""

    def blocks() -> Iterator[Array]:
        for array in row_batches(episodes, position):
            yield flat_values(array).reshape(-1, feature.shape[-1])[:, dimensions]

    return summarise(blocks, scratch=episodes[0].folder)


def summarise_sample(feature: Feature, sample: Array) -> Array:
    """Of one episode's entry in the pixel file."""
    if feature.is_depth:
        return summarise(lambda: [sample.reshape(-1, 1)])
    return Colours.unpacked(sample).summary


def as_three_channels(summary: Array) -> Array:
    """v2.1 loads no other shape for a picture, so a single channel's figures are repeated."""
    return np.broadcast_to(summary, (len(summary), 3))


def as_json(summary: Array, count: int, is_picture: bool = False) -> dict[str, Any]:
    shaped = summary[..., np.newaxis, np.newaxis] if is_picture else summary
    return {**dict(zip(STATISTICS, shaped.tolist(), strict=True)), "count": [count]}


def without_counts(stats: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """Return entries for the stats.json of v2, in which GR00T indexes every value by dimension."""
    return {key: {n: v for n, v in entry.items() if n != "count"} for key, entry in stats.items()}


def statistics_tasks(layout: LeRobotLayout, episodes: Sequence[PartEpisode]) -> list[FinishTask]:
    """Return tasks whose results give each feature's summary, or a run of its dimensions."""
    steps, columns = sum(episode.length for episode in episodes), RowFormat(layout).columns
    numbers = {position: f for position, f in enumerate(columns) if f.kind is Kind.NUMBERS}
    shares = {position: _dimension_shares(feature, steps) for position, feature in numbers.items()}
    narrow = [position for position in numbers if len(shares[position]) == 1]
    tasks: list[FinishTask] = []
    if len(narrow) > _MOST_TASKS:
        groups = (narrow[first::_MOST_TASKS] for first in range(_MOST_TASKS))
        tasks += [
            _GroupStatistics({p: numbers.pop(p) for p in group}, episodes) for group in groups
        ]
    tasks += [FeatureStatistics(f, p, s, episodes) for p, f in numbers.items() for s in shares[p]]
    return tasks + [FeatureStatistics(f, p, _ALL, episodes) for p, f in enumerate(layout.pictures)]


def _dimension_shares(feature: Feature, steps: int) -> list[slice]:
    """A large, wide feature, such as an embedding, is shared among several tasks."""
    if steps * math.prod(feature.shape) <= IN_MEMORY_VALUES:
        return [_ALL]
    width = feature.shape[-1]
    share = max(DIMENSIONS_PER_PASS, math.ceil(width / _MOST_TASKS))
    return [slice(first, first + share) for first in range(0, width, share)]


@dataclass(frozen=True)
class FeatureStatistics:
    """The finish task that summarises a feature, or some of its dimensions, over all episodes."""

    feature: Feature
    position: int
    """Of its column in the pixel file for a picture, or else in the row file."""
    dimensions: slice
    episodes: Sequence[PartEpisode]

    @property
    def name(self) -> str:
        return f"statistics {self.dimensions.start} {self.feature.key}"

    @property
    def reads(self) -> set[Path]:
        return files_of(self.episodes, PIXELS if self.feature.is_picture else ROWS)

    def run(self, root: Path) -> Finished:
        if not self.feature.is_picture:
            summary = summarise_column(self.episodes, self.feature, self.position, self.dimensions)
        elif self.feature.is_depth:
            summary = summarise(lambda: (sample.reshape(-1, 1) for sample in self._samples()))
        else:
            summary = pool(map(Colours.unpacked, self._samples()))
        return Finished([], {self.feature.key: summary.tolist()})

    def _samples(self) -> Iterator[Array]:
        for reader, episode in with_readers(self.episodes, PIXELS, [self.position]):
            yield flat_values(reader.get_batch(episode.pixel_batch).column(0))


@dataclass(frozen=True)
class _GroupStatistics:
    """Summarises several features in one pass, since each pass costs the width of all rows."""

    features: Mapping[int, Feature]
    """By their rising positions in the row file."""
    episodes: Sequence[PartEpisode]

    @property
    def name(self) -> str:
        return f"statistics from column {min(self.features)}"

    @property
    def reads(self) -> set[Path]:
        return files_of(self.episodes, ROWS)

    def run(self, root: Path) -> Finished:
        features = self.features.values()
        with ExitStack() as stack:
            buffers = [stack.enter_context(open_row_buffer(f.dtype, f.shape[-1])) for f in features]
            for reader, episode in with_readers(self.episodes, ROWS, list(self.features)):
                for batch in map(reader.get_batch, range(*episode.batches)):
                    for feature, buffer, array in zip(
                        features, buffers, batch.columns, strict=True
                    ):
                        buffer.append(flat_values(array).reshape(-1, feature.shape[-1]))
            pairs = zip(features, buffers, strict=True)
            return Finished([], {f.key: summarise(buffer.blocks).tolist() for f, buffer in pairs})
