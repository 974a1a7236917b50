"""Write the files of v2.1: a data file and videos for each episode, and tables in JSON lines."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

from demoreel.contract.writer import Finished, FinishTask
from demoreel.formats.lerobot import paths
from demoreel.formats.lerobot.data_table import DataTable
from demoreel.formats.lerobot.metadata import write_lines
from demoreel.formats.lerobot.modality import describe_modality
from demoreel.formats.lerobot.numbering import LeRobotNumbering
from demoreel.formats.lerobot.part_files import (
    PACKETS,
    PIXELS,
    ROWS,
    NumberedEpisode,
    VideoFile,
    files_of,
)
from demoreel.formats.lerobot.statistics import as_json, as_three_channels
from demoreel.storage.durable import write_readable_json

_EPISODE_STATISTICS = ("min", "max", "mean", "std", "count")


class V2Numbering(LeRobotNumbering):
    def file_tasks(self) -> list[FinishTask]:
        everyone = range(len(self.episodes))
        tasks: list[FinishTask] = [
            EpisodeStatistics(self.data_table(everyone), list(map(self.numbered, everyone)))
        ]
        for _, of_a_part in groupby(everyone, lambda index: self.episodes[index].folder):
            run = list(of_a_part)
            tasks.append(EpisodeFiles(self.data_table(run), list(map(self.numbered, run))))
        return tasks

    def write_tables(self, root: Path) -> None:
        episodes = (
            {"episode_index": index, "tasks": [t for t, _ in e.task_steps], "length": e.length}
            | self.labels.episode_line(e.labels)
            for index, e in enumerate(self.episodes)
        )
        write_lines(root / paths.V2_EPISODES, episodes)
        if modality := describe_modality(self.target.layout):
            write_readable_json(root / paths.MODALITY, modality)


@dataclass(frozen=True)
class EpisodeFiles:
    """This finish task writes the data files and videos of one part's episodes."""

    data: DataTable
    episodes: Sequence[NumberedEpisode]

    @property
    def name(self) -> str:
        return paths.numbered(paths.V2_DATA, self.episodes[0].index)

    @property
    def reads(self) -> set[Path]:
        return files_of((episode.written for episode in self.episodes), ROWS, PIXELS, PACKETS)

    def run(self, root: Path) -> Finished:
        data, names = self.data, []
        for episode in data.open_episodes(self.episodes):
            index, written = episode.numbered.index, episode.numbered.written
            names.append(paths.numbered(paths.V2_DATA, index))
            with data.open_file(root / names[-1]) as file:
                data.write(episode, file)
            for camera, (key, plan) in enumerate(data.target.cameras.items()):
                names.append(paths.numbered(paths.V2_VIDEO, index, key))
                VideoFile(names[-1], camera, plan.settings, [written]).run(root)
        return Finished(names)


@dataclass(frozen=True)
class EpisodeStatistics:
    """This finish task writes every episode's statistics."""

    data: DataTable
    episodes: Sequence[NumberedEpisode]
    name = paths.V2_EPISODE_STATS

    @property
    def reads(self) -> set[Path]:
        return files_of((episode.written for episode in self.episodes), ROWS, PIXELS)

    def run(self, root: Path) -> Finished:
        write_lines(root / self.name, self._lines())
        return Finished([self.name])

    def _lines(self) -> Iterator[dict[str, Any]]:
        data = self.data
        image_features = [feature.key for feature in data.target.layout.image_features]
        for episode in data.open_episodes(self.episodes):
            written, stats = episode.numbered.written, {}
            sampled = dict(zip(image_features, written.sampled, strict=True))
            for key, summary in data.summaries(episode).items():
                if key in sampled:
                    entry = as_json(as_three_channels(summary), sampled[key], is_image=True)
                else:
                    entry = as_json(summary, written.length)
                stats[key] = {name: entry[name] for name in _EPISODE_STATISTICS}
            yield {"episode_index": episode.numbered.index, "stats": stats}
