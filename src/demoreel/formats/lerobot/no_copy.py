"""Write LeRobot v3.0 metadata for data that stays in its source."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from demoreel.contract.options import WriteOptions
from demoreel.contract.outputs import Output
from demoreel.formats.lerobot import paths
from demoreel.formats.lerobot.clock import timestamps
from demoreel.formats.lerobot.labels import (
    LabelPlan,
    Record,
    label_record,
    plan_labels,
    write_label_files,
)
from demoreel.formats.lerobot.layout import (
    VECTOR_KEYS,
    Feature,
    Kind,
    LeRobotLayout,
    plan_layout,
    required_fps,
)
from demoreel.formats.lerobot.metadata import dataset_info, nan_notes, split_ranges, write_tasks
from demoreel.formats.lerobot.names import INDEX_COLUMNS
from demoreel.formats.lerobot.source import LeRobotSource
from demoreel.formats.lerobot.statistics import as_json
from demoreel.formats.lerobot.target import Target
from demoreel.model.column import Array
from demoreel.model.dataset import Dataset
from demoreel.model.episode import Episode
from demoreel.model.errors import UsageError
from demoreel.model.notes import Note
from demoreel.model.wrapping import WrappedSource
from demoreel.stats.blocks import RowBuffer, open_row_buffer
from demoreel.stats.pixels import colour_histogram, depth_sample, sampled_steps, summarise_colours
from demoreel.stats.summary import summarise
from demoreel.storage.durable import write_readable_json
from demoreel.storage.parquet import ParquetFile, storable_text

STORAGE_FORMAT = "demoreel"
"""lerobot chooses its reader by this `storage_format` in info.json."""

MOST_SAMPLED_EPISODES = 64
"""Image statistics come from this many episodes, so that few frames are decoded."""


@dataclass(frozen=True)
class Features:
    """These are the features that a conversion would write, as views of the source's fields."""

    layout: LeRobotLayout
    fps: float

    @classmethod
    def of(cls, dataset: Dataset, options: WriteOptions) -> Features:
        fps = required_fps(dataset)
        return cls(plan_layout(dataset, options, is_v3=True), fps)

    @property
    def camera_keys(self) -> dict[str, str]:
        return self.layout.camera_keys

    def output(self, feature: Feature) -> Output:
        return self.layout.plan.outputs[feature.key]

    def declared(self) -> dict[str, Any]:
        """Return the features as info.json lists them."""
        return dict(self.info([], 0, {}, None)["features"])

    def info(
        self, lengths: Sequence[int], tasks: int, splits: Mapping[str, str], robot: str | None
    ) -> dict[str, Any]:
        target = Target(True, self.layout, {}, self.fps, robot, {})
        info = dataset_info(target, lengths, tasks, splits)
        # lerobot hands out uint8 frames only for cameras that are declared as video.
        for feature in self.layout.of_kind(Kind.VIDEO):
            info["features"][feature.key]["dtype"] = "video"
        return info | {"storage_format": STORAGE_FORMAT}

    def label_record(self, episode: Episode) -> Record:
        return label_record(episode, self.fps, True, self.layout.keys, self.camera_keys)

    def notes(self) -> Iterator[Note]:
        plan = self.layout.plan
        for name, reason in plan.in_sidecar.items():
            yield Note("warning", f"LeRobot cannot hold {name} ({reason}), so items lack it")
        for role, key in reversed(VECTOR_KEYS.items()):
            yield from plan.missing_vector(role, key, "LeRobot's trainers")
        if self.layout.task is None:
            yield Note("note", "no field is known as an instruction, so every task is empty")


def write_metadata(
    root: Path,
    dataset: Dataset,
    features: Features,
    held_out: Collection[int],
    advance: Callable[[int], None],
) -> list[Note]:
    """Read each episode's numbers once, and write `meta` with statistics of the training episodes.

    Args:
        held_out: The positions of the episodes that the statistics leave out.
        advance: Is called with each episode's length, once it has been read.
    """
    training = [position for position in range(len(dataset)) if position not in held_out]
    sampled = set(training[:: -(-len(training) // MOST_SAMPLED_EPISODES)])
    tasks = _stored_tasks(dataset)
    rows: list[_EpisodeRow] = []
    first_row = 0
    with ExitStack() as stack:
        statistics = _Statistics(features, stack)
        for position, episode in enumerate(dataset):
            own, task_numbers = episode_tasks(features, episode, tasks)
            row = _EpisodeRow(episode.length, own, features.label_record(episode))
            rows.append(row)
            if position not in held_out:
                steps = np.arange(row.length)
                times = timestamps(steps, features.fps)
                counters = times, steps, np.full_like(steps, position), steps + first_row
                statistics.add_numbers(episode, np.column_stack([*counters, task_numbers]))
            if position in sampled:
                statistics.add_images(episode)
            first_row += row.length
            advance(row.length)
        summaries = statistics.to_json()

    lengths, records = [row.length for row in rows], [row.labels for row in rows]
    labels = plan_labels(records, is_v3=True)
    splits = {"train": training, "val": sorted(held_out)} if held_out else {"train": training}
    info = features.info(lengths, len(tasks), split_ranges(splits), dataset.robot)
    info["features"] |= labels.features
    write_readable_json(root / paths.INFO, info)
    write_readable_json(root / paths.STATS, summaries)
    write_tasks(root, tasks, is_v3=True)
    _write_episode_table(root / paths.numbered(paths.EPISODES, 0), rows, labels)
    write_label_files(root, records, lengths, {})
    return list(nan_notes(summaries))


@dataclass(frozen=True)
class _EpisodeRow:
    length: int
    tasks: list[str]
    labels: Record


def _stored_tasks(dataset: Dataset) -> dict[str, int]:
    """Return an unedited LeRobot dataset's own task numbers, whose order lerobot draws."""
    source = dataset.source
    while isinstance(source, WrappedSource):
        source = source.inner
    if dataset.edited or not isinstance(source, LeRobotSource):
        return {}
    texts = dict.fromkeys(text for _, text in sorted(source.catalog.tasks.items()))
    return {text: number for number, text in enumerate(texts)}


def episode_tasks(
    features: Features, episode: Episode, tasks: dict[str, int]
) -> tuple[list[str], Array]:
    """Return the episode's tasks and each step's task number. New texts are added to `tasks`."""
    if not episode.length:
        raise UsageError(
            f"Episode {episode.origin.episode} of {episode.origin.file} has no steps, which "
            "LeRobot cannot list. Leave such episodes out with --min-length 1."
        )
    layout = features.layout
    fields = [layout.task, *(feature.field for feature in layout.of_kind(Kind.ANNOTATION))]
    columns = [
        list(map(storable_text, episode[field.name][:].ravel()))
        if field and field.name in episode
        else [""] * episode.length
        for field in fields
    ]
    own = list(dict.fromkeys(text for column in columns for text in column))
    for text in own:
        tasks.setdefault(text, len(tasks))
    return own, np.array([tasks[text] for text in columns[0]])


def _write_episode_table(path: Path, rows: Sequence[_EpisodeRow], labels: LabelPlan) -> None:
    counters = ("length", "dataset_from_index", "dataset_to_index")
    columns = [("episode_index", pa.int64()), ("tasks", pa.list_(pa.string()))]
    columns += [*((name, pa.int64()) for name in counters), *labels.episode_columns]
    starts = [0, *accumulate(row.length for row in rows)]
    with ParquetFile(path, pa.schema(columns)) as table:
        table.write_rows(
            [
                (n, row.tasks, row.length, *starts[n : n + 2], *labels.episode_cells(row.labels))
                for n, row in enumerate(rows)
            ]
        )


class _Statistics:
    """This class gathers episodes' values, and summarises them in the shapes of stats.json."""

    def __init__(self, features: Features, stack: ExitStack) -> None:
        def buffer(dtype: np.dtype[Any], width: int) -> RowBuffer:
            return stack.enter_context(open_row_buffer(dtype, width))

        self._features, layout = features, features.layout
        self._counters = buffer(np.dtype(np.float64), len(INDEX_COLUMNS))
        self._numbers = {f: buffer(f.dtype, f.shape[-1]) for f in layout.of_kind(Kind.NUMBERS)}
        self._depths = {f: buffer(f.dtype, 1) for f in layout.image_features if f.is_depth}
        self._histograms: dict[Feature, Any] = {
            f: 0 for f in layout.image_features if not f.is_depth
        }
        self._frames = 0

    def add_numbers(self, episode: Episode, counters: Array) -> None:
        self._counters.append(counters)
        for feature, buffer in self._numbers.items():
            for block in self._features.output(feature).column(episode).blocks():
                buffer.append(np.reshape(block, (-1, feature.shape[-1])))

    def add_images(self, episode: Episode) -> None:
        self._frames += len(sampled_steps(episode.length))
        for feature, buffer in self._depths.items():
            buffer.append(depth_sample(episode[feature.field.name]))
        for feature in self._histograms:
            self._histograms[feature] += colour_histogram(episode[feature.field.name])

    def to_json(self) -> dict[str, Any]:
        numbers = {f.key: summarise(buffer.blocks) for f, buffer in self._numbers.items()}
        counters = np.hsplit(summarise(self._counters.blocks), len(INDEX_COLUMNS))
        numbers.update(zip(INDEX_COLUMNS, counters, strict=True))
        images = {f.key: summarise(buffer.blocks) for f, buffer in self._depths.items()}
        images |= {f.key: summarise_colours(counts) for f, counts in self._histograms.items()}
        return {
            **{key: as_json(summary, self._counters.count) for key, summary in numbers.items()},
            **{key: as_json(summary, self._frames, True) for key, summary in images.items()},
        }
