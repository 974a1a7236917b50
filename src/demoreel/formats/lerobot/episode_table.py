"""meta/episodes: a row for each episode, with its places in the files and its statistics."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa

from demoreel.formats.lerobot import paths
from demoreel.formats.lerobot.layout import Kind, Layout
from demoreel.formats.lerobot.names import INDEX_COLUMNS
from demoreel.formats.lerobot.spools import NumberedEpisode
from demoreel.model.column import Array
from demoreel.stats.summary import STATISTICS
from demoreel.storage.parquet import ParquetFile, as_lists, list_type

_ROW_GROUP_VALUES = 1 << 19


class EpisodeTable(ParquetFile):
    """The rows for the episodes of one data file, which has the same number."""

    def __init__(self, path: Path, number: int, layout: Layout, fps: float) -> None:
        self._place = paths.chunk_and_file(number)
        self._fps = fps
        self._pictures = [feature.key for feature in layout.pictures]
        self._is_picture = {f.key: f.is_picture for f in layout.features if f.has_statistics}
        self._is_picture.update(dict.fromkeys(INDEX_COLUMNS, False))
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
        for key, is_picture in self._is_picture.items():
            kind = list_type(pa.float64(), 3 if is_picture else 1)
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
        lengths = as_lists(np.array([[episode.spooled.length] for episode in episodes]))
        sampled = np.array([episode.spooled.sampled for episode in episodes], np.int64)
        frames = {key: as_lists(sampled[:, [i]]) for i, key in enumerate(self._pictures)}
        for key, is_picture in self._is_picture.items():
            stacked = np.stack([summaries[key] for _, summaries in self._pending], axis=1)
            columns += map(as_lists, stacked[..., None, None] if is_picture else stacked)
            columns.append(frames.get(key, lengths))
        self.write_columns(columns)
        self._pending, self._pending_values = [], 0

    def _places(self, episode: NumberedEpisode) -> list[object]:
        length = episode.spooled.length
        row: list[object] = [episode.index, [task for task, _ in episode.spooled.task_steps]]
        row += [length, episode.first_row, episode.first_row + length, *self._place, *self._place]
        for number, first in episode.videos:
            row += [*paths.chunk_and_file(number), first / self._fps, (first + length) / self._fps]
        return row
