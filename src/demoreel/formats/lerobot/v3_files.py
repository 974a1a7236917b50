"""Write the files of v3.0: many episodes to a data file and to a video, and tables in Parquet."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import numpy as np
import pyarrow as pa

from demoreel.contract.writer import Finished, FinishTask
from demoreel.formats.lerobot import paths
from demoreel.formats.lerobot.data_table import DataTable
from demoreel.formats.lerobot.labels import LabelPlan
from demoreel.formats.lerobot.layout import Kind
from demoreel.formats.lerobot.names import INDEX_COLUMNS
from demoreel.formats.lerobot.numbering import LeRobotNumbering
from demoreel.formats.lerobot.part_files import (
    PIXELS,
    ROWS,
    NumberedEpisode,
    PartEpisode,
    VideoFile,
    files_of,
)
from demoreel.formats.lerobot.target import Target
from demoreel.model.column import Array
from demoreel.stats.summary import STATISTICS
from demoreel.storage.parquet import ParquetFile, as_lists, list_type

_ROW_GROUP_VALUES = 1 << 19


def roll_over(costs: Sequence[Sequence[float]], limits: Sequence[float]) -> Iterator[range]:
    """Yield runs of whole episodes whose summed costs stay within every limit."""
    start, totals = 0, [0.0] * len(limits)
    for index, cost in enumerate(costs):
        totals = [total + added for total, added in zip(totals, cost, strict=True)]
        if index > start and any(total > most for total, most in zip(totals, limits, strict=True)):
            yield range(start, index)
            start, totals = index, list(cost)
    yield range(start, len(costs))


def data_runs(episodes: Sequence[PartEpisode]) -> Iterator[range]:
    """Yield the runs of episodes that share a data file."""
    limits = (paths.DATA_FILE_MB * 2**20, paths.DATA_FILE_EPISODES)
    return roll_over([(episode.table_bytes, 1) for episode in episodes], limits)


def video_runs(episodes: Sequence[PartEpisode], camera: int, fps: float) -> Iterator[range]:
    """Yield the runs that share a video. A file has one header, so it ends where that changes."""
    limits = (paths.VIDEO_FILE_MB * 2**20, paths.VIDEO_FILE_SECONDS * fps)
    first = 0
    for _, alike in groupby(episodes, lambda episode: episode.videos[camera].stream):
        costs = [(episode.videos[camera].size, episode.length) for episode in alike]
        for run in roll_over(costs, limits):
            yield range(first + run.start, first + run.stop)
        first += len(costs)


class V3Numbering(LeRobotNumbering):
    def file_tasks(self) -> list[FinishTask]:
        """Return a task for each file. The data and each camera start new files independently."""
        episodes, first_rows = self.episodes, self.first_rows
        places: list[list[tuple[int, int]]] = [[] for _ in episodes]
        files: list[tuple[int, FinishTask]] = []
        for camera, (key, plan) in enumerate(self.target.cameras.items()):
            for number, run in enumerate(video_runs(episodes, camera, self.target.fps)):
                for index in run:
                    places[index].append((number, first_rows[index] - first_rows[run.start]))
                name = paths.numbered(paths.VIDEO, number, key)
                members = episodes[run.start : run.stop]
                files.append((run.start, VideoFile(name, camera, plan.settings, members)))
        for number, run in enumerate(data_runs(episodes)):
            numbered = [self.numbered(index, places[index]) for index in run]
            files.append((run.start, DataFile(number, self.data_table(run), numbered)))
        files.sort(key=lambda entry: (entry[0], isinstance(entry[1], VideoFile)))
        return [task for _, task in files]


@dataclass(frozen=True)
class DataFile:
    """This finish task writes one data file, and the episode table of the same number."""

    number: int
    data: DataTable
    episodes: Sequence[NumberedEpisode]

    @property
    def name(self) -> str:
        return paths.numbered(paths.DATA, self.number)

    @property
    def reads(self) -> set[Path]:
        return files_of((episode.written for episode in self.episodes), ROWS, PIXELS)

    def run(self, root: Path) -> Finished:
        names = [self.name, paths.numbered(paths.EPISODES, self.number)]
        data = self.data
        table = EpisodeTable(root / names[1], self.number, data.target, data.labels)
        with table, data.open_file(root / names[0]) as file:
            for episode in data.open_episodes(self.episodes):
                data.write(episode, file)
                table.add(episode.numbered, data.summaries(episode))
            table.flush()
        return Finished(names)


class EpisodeTable(ParquetFile):
    """This file of meta/episodes lists the episodes of the data file with the same number."""

    def __init__(self, path: Path, number: int, target: Target, labels: LabelPlan) -> None:
        layout, self._fps, self._labels = target.layout, target.fps, labels
        self._place = paths.chunk_and_file(number)
        self._image_features = [feature.key for feature in layout.image_features]
        self._is_image = {f.key: f.is_image for f in layout.features if f.has_statistics}
        self._is_image.update(dict.fromkeys(INDEX_COLUMNS, False))
        self._pending: list[tuple[NumberedEpisode, Mapping[str, Array]]] = []
        self._pending_values = 0

        columns = [("episode_index", pa.int64()), ("tasks", pa.list_(pa.string()))]
        counters = ["length", "dataset_from_index", "dataset_to_index"]
        for table in ("data", "meta/episodes"):
            counters += [f"{table}/chunk_index", f"{table}/file_index"]
        columns += [(name, pa.int64()) for name in counters]
        for video in layout.of_kind(Kind.VIDEO):
            prefix = f"videos/{video.key}"
            columns += [(f"{prefix}/{name}_index", pa.int64()) for name in ("chunk", "file")]
            columns += [(f"{prefix}/{name}_timestamp", pa.float64()) for name in ("from", "to")]
        columns += labels.episode_columns
        for key, is_image in self._is_image.items():
            kind = list_type(pa.float64(), 3 if is_image else 1)
            columns += [(f"stats/{key}/{name}", kind) for name in STATISTICS]
            columns.append((f"stats/{key}/count", pa.list_(pa.int64())))
        super().__init__(path, pa.schema(columns), searched=["episode_index"])

    def add(self, episode: NumberedEpisode, summaries: Mapping[str, Array]) -> None:
        self._pending.append((episode, summaries))
        self._pending_values += sum(summary.size for summary in summaries.values())
        if self._pending_values >= _ROW_GROUP_VALUES:
            self.flush()

    def flush(self) -> None:
        if not self._pending:
            return
        episodes = [episode for episode, _ in self._pending]
        columns: list[object] = list(zip(*map(self._places, episodes), strict=True))
        lengths = as_lists(np.array([[episode.written.length] for episode in episodes]))
        sampled = np.array([episode.written.sampled for episode in episodes], np.int64)
        frames = {key: as_lists(sampled[:, [i]]) for i, key in enumerate(self._image_features)}
        for key, is_image in self._is_image.items():
            stacked = np.stack([summaries[key] for _, summaries in self._pending], axis=1)
            columns += map(as_lists, stacked[..., None, None] if is_image else stacked)
            columns.append(frames.get(key, lengths))
        self.write_columns(columns)
        self._pending, self._pending_values = [], 0

    def _places(self, episode: NumberedEpisode) -> list[object]:
        length = episode.written.length
        row: list[object] = [episode.index, [task for task, _ in episode.written.task_steps]]
        row += [length, episode.first_row, episode.first_row + length, *self._place, *self._place]
        for number, first in episode.videos:
            row += [*paths.chunk_and_file(number), first / self._fps, (first + length) / self._fps]
        return row + self._labels.episode_cells(episode.written.labels)
