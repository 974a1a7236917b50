"""Number episodes, rows and tasks from the completion records, and write the metadata."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np

from demoreel.contract.completion import WrittenPart
from demoreel.contract.writer import FinishTask
from demoreel.formats.lerobot import paths
from demoreel.formats.lerobot.clock import timestamps
from demoreel.formats.lerobot.data_table import DataTable
from demoreel.formats.lerobot.labels import plan_labels
from demoreel.formats.lerobot.layout import Kind
from demoreel.formats.lerobot.metadata import (
    closing_notes,
    dataset_info,
    split_ranges,
    write_auxiliary_files,
    write_tasks,
)
from demoreel.formats.lerobot.part_files import NumberedEpisode, PartEpisode, part_episodes
from demoreel.formats.lerobot.statistics import (
    as_json,
    as_three_channels,
    statistics_tasks,
    without_counts,
)
from demoreel.formats.lerobot.target import Target
from demoreel.model.notes import Note
from demoreel.stats.summary import summarise_counts, summarise_range
from demoreel.storage.durable import write_readable_json


class NumberedDataset:
    """An output's episodes get their rows and tasks here, in a write or in a change in place."""

    task_numbers: Mapping[str, int]

    def __init__(self, target: Target, episodes: Sequence[PartEpisode]) -> None:
        self.target, self.episodes = target, episodes
        self.labels = plan_labels([episode.labels for episode in episodes], target.is_v3)
        self.lengths = [episode.length for episode in episodes]
        self.first_rows = [0, *accumulate(self.lengths)]

    def numbered(self, index: int, videos: Sequence[tuple[int, int]] = ()) -> NumberedEpisode:
        return NumberedEpisode(index, self.first_rows[index], self.episodes[index], videos)

    def data_table(self, run: Iterable[int]) -> DataTable:
        """Return the table for some episodes. It holds only their tasks, since it is pickled."""
        tasks = {t: self.task_numbers[t] for i in run for t, _ in self.episodes[i].task_steps}
        return DataTable(self.target, tasks, self.labels)

    def info(self, splits: Mapping[str, Sequence[int]]) -> dict[str, Any]:
        ranges = split_ranges(splits or {"train": range(len(self.episodes))})
        info = dataset_info(self.target, self.lengths, len(self.task_numbers), ranges)
        info["features"] |= self.labels.features
        return info

    def notes(self, splits: Mapping[str, Sequence[int]], stats: Mapping[str, Any]) -> list[Note]:
        return [*self.labels.notes, *closing_notes(self.target, self.lengths, splits, stats)]


class LeRobotNumbering(NumberedDataset, ABC):
    """This class writes a whole dataset's metadata. A subclass supplies each version's files."""

    def __init__(self, target: Target, parts: Sequence[WrittenPart]) -> None:
        super().__init__(target, part_episodes(parts))
        self._task_steps: Counter[str] = Counter()
        for episode in self.episodes:
            self._task_steps.update(dict(episode.task_steps))
        self.task_numbers = {task: number for number, task in enumerate(self._task_steps)}
        self._statistics = statistics_tasks(target.layout, self.episodes)
        # Statistics read every part, so they go first. Files then free parts from the start on.
        self.tasks: list[FinishTask] = [*self._statistics, *self.file_tasks()]

    @abstractmethod
    def file_tasks(self) -> list[FinishTask]: ...

    def write_tables(self, root: Path) -> None:
        """Write the metadata that only this version has, and no task has written."""

    def commit(
        self, root: Path, results: Mapping[str, Any], splits: Mapping[str, Sequence[int]]
    ) -> list[Note]:
        stats = self._feature_statistics(results) | self._counter_statistics()
        write_readable_json(
            root / paths.STATS, stats if self.target.is_v3 else without_counts(stats)
        )
        write_tasks(root, self.task_numbers, self.target.is_v3)
        self.write_tables(root)
        write_auxiliary_files(root, self.target, self.episodes)
        write_readable_json(root / paths.INFO, self.info(splits))
        return self.notes(splits, stats)

    def _feature_statistics(self, results: Mapping[str, Any]) -> dict[str, Any]:
        pieces: dict[str, list[Any]] = {}
        for task in self._statistics:
            for key, piece in results[task.name].items():
                pieces.setdefault(key, []).append(piece)
        layout, total = self.target.layout, self.first_rows[-1]
        stats = {
            f.key: as_json(np.hstack(pieces[f.key]), total) for f in layout.of_kind(Kind.NUMBERS)
        }
        for position, feature in enumerate(layout.image_features):
            count = sum(episode.sampled[position] for episode in self.episodes)
            summary = np.hstack(pieces[feature.key])
            summary = summary if self.target.is_v3 else as_three_channels(summary)
            stats[feature.key] = as_json(summary, count, is_image=True)
        return stats

    def _counter_statistics(self) -> dict[str, Any]:
        """Summarise LeRobot's own five columns, whose values follow from the lengths."""
        lengths = np.array(self.lengths)
        total = int(lengths.sum())
        steps = np.arange(lengths.max())
        episodes_reaching = len(lengths) - np.searchsorted(np.sort(lengths), steps, side="right")
        task_steps = np.array(list(self._task_steps.values()))
        tallies = {
            "timestamp": (timestamps(steps, self.target.fps), episodes_reaching),
            "frame_index": (steps, episodes_reaching),
            "episode_index": (np.arange(len(lengths)), lengths),
            "task_index": (np.arange(len(task_steps)), task_steps),
        }
        summaries = {
            key: summarise_counts(values, counts[np.newaxis])
            for key, (values, counts) in tallies.items()
        }
        summaries["index"] = summarise_range(total)
        return {key: as_json(summary, total) for key, summary in summaries.items()}
