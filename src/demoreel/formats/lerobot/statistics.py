"""Compute statistics in LeRobot's shapes, for one episode or all, from the parts' files."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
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
    row_columns,
    with_readers,
)
from demoreel.formats.lerobot.rows import RowFormat
from demoreel.model.column import Array
from demoreel.stats.colours import Colours, pool
from demoreel.stats.summary import (
    DIMENSIONS_PER_PASS,
    IN_MEMORY_VALUES,
    STATISTICS,
    summarise,
    summarise_columns,
)
from demoreel.storage.parquet import flat_values

_ALL = slice(None)
_MOST_TASKS = 16


def summarise_features(
    episodes: Sequence[PartEpisode], features: Mapping[int, Feature], dimensions: slice = _ALL
) -> dict[str, Array]:
    """Summarise features, given by their rising positions in the row file, in one pass.

    As in lerobot, a matrix is summarised per entry of its last dimension.
    """
    widths = [feature.shape[-1] for feature in features.values()]
    batches = (
        [flat_values(a).reshape(-1, w)[:, dimensions] for a, w in zip(arrays, widths, strict=True)]
        for arrays in row_columns(episodes, list(features))
    )
    summaries = summarise_columns(batches, scratch=episodes[0].folder)
    return dict(zip((feature.key for feature in features.values()), summaries, strict=True))


def summarise_sample(feature: Feature, sample: Array) -> Array:
    """Summarise one episode's entry in the pixel file."""
    if feature.is_depth:
        return summarise(lambda: [sample.reshape(-1, 1)])
    return Colours.unpacked(sample).summary


def as_three_channels(summary: Array) -> Array:
    """Repeat a single channel's statistics, since v2.1 loads no other shape for an image."""
    return np.broadcast_to(summary, (len(summary), 3))


def as_json(summary: Array, count: int, is_image: bool = False) -> dict[str, Any]:
    shaped = summary[..., np.newaxis, np.newaxis] if is_image else summary
    return {**dict(zip(STATISTICS, shaped.tolist(), strict=True)), "count": [count]}


def without_counts(stats: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """Return entries for the stats.json of v2, in which GR00T indexes every value by dimension."""
    return {key: {n: v for n, v in entry.items() if n != "count"} for key, entry in stats.items()}


def statistics_tasks(layout: LeRobotLayout, episodes: Sequence[PartEpisode]) -> list[FinishTask]:
    """Return tasks whose results give each feature's summary, or a run of its dimensions."""
    steps, narrow, values = sum(episode.length for episode in episodes), [], 0
    tasks: list[FinishTask] = []
    for position, feature in enumerate(RowFormat(layout).columns):
        if feature.kind is not Kind.NUMBERS:
            continue
        size, width = steps * math.prod(feature.shape), feature.shape[-1]
        if size > IN_MEMORY_VALUES and width > DIMENSIONS_PER_PASS:
            # A large, wide feature, such as an embedding, is shared among several tasks.
            share = max(DIMENSIONS_PER_PASS, math.ceil(width / _MOST_TASKS))
            runs = (slice(first, first + share) for first in range(0, width, share))
            tasks += [_NumberStatistics({position: feature}, episodes, run) for run in runs]
        else:
            narrow.append((position, feature))
            values += size
    # Every pass has a cost for each episode, so small features share one.
    count = math.ceil(max(values / IN_MEMORY_VALUES, len(narrow) / DIMENSIONS_PER_PASS))
    count = min(count, len(narrow), _MOST_TASKS)
    tasks += [_NumberStatistics(dict(narrow[first::count]), episodes) for first in range(count)]
    return tasks + [_ImageStatistics(f, p, episodes) for p, f in enumerate(layout.image_features)]


@dataclass(frozen=True)
class _NumberStatistics:
    """This finish task summarises features, or some of their dimensions, over all episodes."""

    features: Mapping[int, Feature]
    episodes: Sequence[PartEpisode]
    dimensions: slice = field(default_factory=lambda: _ALL)

    @property
    def name(self) -> str:
        return f"statistics of column {min(self.features)} from {self.dimensions.start}"

    @property
    def reads(self) -> set[Path]:
        return files_of(self.episodes, ROWS)

    def run(self, root: Path) -> Finished:
        summaries = summarise_features(self.episodes, self.features, self.dimensions)
        return Finished([], {key: summary.tolist() for key, summary in summaries.items()})


@dataclass(frozen=True)
class _ImageStatistics:
    """This finish task summarises the column at `position` in the pixel file."""

    feature: Feature
    position: int
    episodes: Sequence[PartEpisode]

    @property
    def name(self) -> str:
        return f"statistics of {self.feature.key}"

    @property
    def reads(self) -> set[Path]:
        return files_of(self.episodes, PIXELS)

    def run(self, root: Path) -> Finished:
        if self.feature.is_depth:
            summary = summarise(lambda: (sample.reshape(-1, 1) for sample in self._samples()))
        else:
            summary = pool(map(Colours.unpacked, self._samples()))
        return Finished([], {self.feature.key: summary.tolist()})

    def _samples(self) -> Iterator[Array]:
        for reader, episode in with_readers(self.episodes, PIXELS, [self.position]):
            yield flat_values(reader.get_batch(episode.pixel_batch).column(0))
