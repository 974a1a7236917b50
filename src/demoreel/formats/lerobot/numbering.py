"""From receipts alone: episode, row and task numbers, and which file holds each episode."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, groupby
from pathlib import Path
from typing import Any

import numpy as np

from demoreel.contract.receipt import Receipt
from demoreel.contract.sidecar import SIDECAR_FILE
from demoreel.contract.writer import FinishTask
from demoreel.formats.lerobot import paths
from demoreel.formats.lerobot.clock import TOLERANCE_SECONDS, timestamp_error, timestamps
from demoreel.formats.lerobot.data_file import DataFile
from demoreel.formats.lerobot.episode_table import NumberedEpisode
from demoreel.formats.lerobot.layout import Layout
from demoreel.formats.lerobot.metadata import dataset_info, split_ranges, write_tasks
from demoreel.formats.lerobot.part import sampled_features
from demoreel.formats.lerobot.rows import RowFormat
from demoreel.formats.lerobot.spools import SpooledEpisode
from demoreel.formats.lerobot.statistics import (
    FeatureStatistics,
    as_json,
    dimension_shares,
    sampled_frames,
)
from demoreel.formats.lerobot.video_file import VideoFile
from demoreel.media.codecs import VideoSettings
from demoreel.model.notes import Note
from demoreel.stats.summary import summarise_counts, summarise_range
from demoreel.storage.durable import write_readable_json


def roll_over(costs: Sequence[Sequence[float]], limits: Sequence[float]) -> Iterator[range]:
    """Runs of episodes whose summed costs stay within every limit. An episode is never split."""
    start, totals = 0, [0.0] * len(limits)
    for index, cost in enumerate(costs):
        totals = [total + added for total, added in zip(totals, cost, strict=True)]
        if index > start and any(total > most for total, most in zip(totals, limits, strict=True)):
            yield range(start, index)
            start, totals = index, list(cost)
    yield range(start, len(costs))


class LeRobotNumbering:
    def __init__(
        self,
        layout: Layout,
        videos: Mapping[str, VideoSettings],
        fps: float,
        robot: str | None,
        receipts: Sequence[Receipt],
    ) -> None:
        self._layout = layout
        self._videos = videos
        self._fps = fps
        self._robot = robot
        self._episodes = [
            SpooledEpisode(receipt.folder, episode.length, **episode.detail)
            for receipt in receipts
            for episode in receipt.episodes
        ]
        self._lengths = [episode.length for episode in self._episodes]
        self._task_steps: Counter[str] = Counter()
        for episode in self._episodes:
            self._task_steps.update(dict(episode.task_steps))
        self._statistics = self._statistics_tasks()
        # Statistics read every part, so they go first. Files then free parts from the start on.
        files = sorted(self._file_tasks(), key=lambda e: (e[0], isinstance(e[1], VideoFile)))
        self.tasks: list[FinishTask] = [*self._statistics, *(task for _, task in files)]

    def _statistics_tasks(self) -> list[FeatureStatistics]:
        columns = enumerate(RowFormat(self._layout).columns)
        placed = [(position, feature) for position, feature in columns if not feature.is_picture]
        placed += enumerate(sampled_features(self._layout))
        return [
            FeatureStatistics(feature, position, dimensions, self._episodes)
            for position, feature in placed
            if feature.has_statistics
            for dimensions in dimension_shares(feature, sum(self._lengths))
        ]

    def _file_tasks(self) -> Iterator[tuple[int, FinishTask]]:
        """Each with its first episode. Data and each camera roll over on their own."""
        episodes = self._episodes
        first_rows = [0, *accumulate(self._lengths)]
        places: list[list[tuple[int, int]]] = [[] for _ in episodes]
        for camera, (key, settings) in enumerate(self._videos.items()):
            costs = [(episode.videos[camera][1], episode.length) for episode in episodes]
            limits = (paths.VIDEO_FILE_MB * 2**20, paths.VIDEO_FILE_SECONDS * self._fps)
            for number, run in enumerate(roll_over(costs, limits)):
                for index in run:
                    places[index].append((number, first_rows[index] - first_rows[run.start]))
                name = paths.numbered(paths.VIDEO, number, key)
                yield run.start, VideoFile(name, camera, settings, episodes[run.start : run.stop])

        task_numbers = {task: number for number, task in enumerate(self._task_steps)}
        costs = [(episode.table_bytes, 1) for episode in episodes]
        limits = (paths.DATA_FILE_MB * 2**20, paths.DATA_FILE_EPISODES)
        for number, run in enumerate(roll_over(costs, limits)):
            members = [NumberedEpisode(i, first_rows[i], places[i], episodes[i]) for i in run]
            tasks = {task: task_numbers[task] for i in run for task, _ in episodes[i].task_steps}
            yield run.start, DataFile(number, self._layout, self._fps, members, tasks)

    def commit(
        self, root: Path, results: Mapping[str, Any], splits: Mapping[str, Sequence[int]]
    ) -> list[Note]:
        stats = self._feature_statistics(results) | self._counter_statistics()
        write_readable_json(root / paths.STATS, stats)
        write_tasks(root / paths.TASKS, self._task_steps)
        ranges = split_ranges(splits or {"train": range(len(self._episodes))})
        info = dataset_info(
            layout=self._layout,
            videos=self._videos,
            fps=self._fps,
            robot=self._robot,
            episodes=len(self._episodes),
            steps=sum(self._lengths),
            tasks=len(self._task_steps),
            splits=ranges,
        )
        write_readable_json(root / paths.INFO, info)

        notes = [
            Note("warning", f"the split {name} is not one run, so only {SIDECAR_FILE} lists it")
            for name in splits
            if name not in ranges
        ]
        notes += [
            Note("warning", f"a dimension of {key} has no finite value, so its statistics are NaN")
            for key, entry in stats.items()
            if np.isnan(entry["min"]).any()
        ]
        error = timestamp_error(max(self._lengths), self._fps)
        if self._videos and error > TOLERANCE_SECONDS:
            text = "an episode is too long for LeRobot's float32 timestamps"
            notes.append(
                Note("warning", f"{text}; open the output with tolerance_s={2 * error:.1g}")
            )
        return notes

    def _feature_statistics(self, results: Mapping[str, Any]) -> dict[str, Any]:
        steps, frames = sum(self._lengths), sum(map(sampled_frames, self._episodes))
        stats = {}
        for feature, tasks in groupby(self._statistics, key=lambda task: task.feature):
            summary = np.hstack([results[task.name] for task in tasks])
            count = frames if feature.is_picture else steps
            stats[feature.key] = as_json(summary, count, feature.is_picture)
        return stats

    def _counter_statistics(self) -> dict[str, Any]:
        """Of LeRobot's own five columns, whose values follow from the lengths."""
        lengths = np.array(self._lengths)
        total = int(lengths.sum())
        steps = np.arange(lengths.max())
        episodes_reaching = len(lengths) - np.searchsorted(np.sort(lengths), steps, side="right")
        task_steps = np.array(list(self._task_steps.values()))
        tallies = {
            "timestamp": (timestamps(steps, self._fps), episodes_reaching),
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
