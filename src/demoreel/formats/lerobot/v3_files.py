"""The files of v3.0: many episodes to a data file and to a video, and tables in Parquet."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from demoreel.contract.writer import Finished, FinishTask
from demoreel.formats.lerobot import paths
from demoreel.formats.lerobot.data_table import DataTable, open_episodes
from demoreel.formats.lerobot.episode_table import EpisodeTable
from demoreel.formats.lerobot.metadata import write_tasks
from demoreel.formats.lerobot.numbering import LeRobotNumbering
from demoreel.formats.lerobot.spools import PIXELS, ROWS, NumberedEpisode, files_of
from demoreel.formats.lerobot.target import Target
from demoreel.formats.lerobot.video_file import VideoFile


def roll_over(costs: Sequence[Sequence[float]], limits: Sequence[float]) -> Iterator[range]:
    """Runs of episodes whose summed costs stay within every limit. An episode is never split."""
    start, totals = 0, [0.0] * len(limits)
    for index, cost in enumerate(costs):
        totals = [total + added for total, added in zip(totals, cost, strict=True)]
        if index > start and any(total > most for total, most in zip(totals, limits, strict=True)):
            yield range(start, index)
            start, totals = index, list(cost)
    yield range(start, len(costs))


class V3Numbering(LeRobotNumbering):
    def file_tasks(self) -> list[FinishTask]:
        """Data and each camera roll over on their own."""
        episodes, first_rows = self.episodes, self.first_rows
        places: list[list[tuple[int, int]]] = [[] for _ in episodes]
        files: list[tuple[int, FinishTask]] = []
        for camera, (key, plan) in enumerate(self.target.cameras.items()):
            for number, run in enumerate(self._video_runs(camera)):
                for index in run:
                    places[index].append((number, first_rows[index] - first_rows[run.start]))
                name, members = (
                    paths.numbered(paths.VIDEO, number, key),
                    episodes[run.start : run.stop],
                )
                files.append((run.start, VideoFile(name, camera, plan.settings, members)))
        costs = [(episode.table_bytes, 1) for episode in episodes]
        limits = (paths.DATA_FILE_MB * 2**20, paths.DATA_FILE_EPISODES)
        for number, run in enumerate(roll_over(costs, limits)):
            numbered = [NumberedEpisode(i, first_rows[i], places[i], episodes[i]) for i in run]
            files.append((run.start, DataFile(number, self.target, numbered, self.tasks_of(run))))
        files.sort(key=lambda entry: (entry[0], isinstance(entry[1], VideoFile)))
        return [task for _, task in files]

    def write_tables(self, root: Path) -> None:
        write_tasks(root / paths.TASKS, self.task_numbers)

    def _video_runs(self, camera: int) -> Iterator[range]:
        """A file also ends where the stream changes, since a file has one header."""
        limits = (paths.VIDEO_FILE_MB * 2**20, paths.VIDEO_FILE_SECONDS * self.target.fps)
        first = 0
        for _, alike in groupby(self.episodes, lambda episode: episode.videos[camera].stream):
            costs = [(episode.videos[camera].size, episode.length) for episode in alike]
            for run in roll_over(costs, limits):
                yield range(first + run.start, first + run.stop)
            first += len(costs)


@dataclass(frozen=True)
class DataFile:
    """The finish task that writes one data file, and the episode table of the same number."""

    number: int
    target: Target
    episodes: Sequence[NumberedEpisode]
    task_numbers: Mapping[str, int]

    @property
    def name(self) -> str:
        return paths.numbered(paths.DATA, self.number)

    @property
    def reads(self) -> set[Path]:
        return files_of((episode.spooled for episode in self.episodes), ROWS, PIXELS)

    def run(self, root: Path) -> Finished:
        names = [self.name, paths.numbered(paths.EPISODES, self.number)]
        data = DataTable(self.target, self.task_numbers)
        table = EpisodeTable(root / names[1], self.number, self.target.layout, self.target.fps)
        with table, data.open_file(root / names[0]) as file:
            for episode in open_episodes(self.episodes):
                data.write(episode, file)
                table.add(episode.numbered, data.summaries(episode))
            table.flush()
        return Finished(names)
