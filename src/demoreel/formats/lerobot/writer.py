"""The LeRobot v3.0 writer."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

import av
import pyarrow as pa

from demoreel.contract.options import WriteOptions
from demoreel.contract.receipt import Receipt
from demoreel.contract.writer import Numbering, PartWriter, Writer
from demoreel.formats.lerobot.explain import placements, plan_notes
from demoreel.formats.lerobot.layout import Kind, plan_layout
from demoreel.formats.lerobot.numbering import LeRobotNumbering
from demoreel.formats.lerobot.part import open_part
from demoreel.formats.lerobot.rows import EpisodeRows, RowFormat
from demoreel.media.codecs import VideoSettings
from demoreel.media.video import EpisodeEncoder, check_encoder
from demoreel.model.column import ArrayColumn
from demoreel.model.dataset import Dataset
from demoreel.model.episode import Episode
from demoreel.model.errors import UsageError
from demoreel.stats.summary import STATISTICS

_TRIAL_STEPS = 4
_INDEX_BYTES = 36
_MP4_INDEX_BYTES = 8


def make_writer(dataset: Dataset, options: WriteOptions) -> Writer:
    if dataset.fps is None:
        raise UsageError(
            f"{dataset.path}: LeRobot needs a frame rate, and that of {dataset.name} is neither "
            "in its files nor known. Give it with --fps N."
        )
    return LeRobotWriter(dataset, dataset.fps, options)


class LeRobotWriter:
    def __init__(self, dataset: Dataset, fps: float, options: WriteOptions) -> None:
        self._fps = fps
        self._robot = dataset.robot
        self._layout = plan_layout(dataset.schema, options)
        self._videos = {
            video.key: VideoSettings(
                options.codec or "h264",
                options.quality or "normal",
                video.shape[0],
                video.shape[1],
                fps,
            )
            for video in self._layout.of_kind(Kind.VIDEO)
        }
        for settings in set(self._videos.values()):
            check_encoder(settings)
        self.placements = list(placements(self._layout, self._videos))
        self.notes = plan_notes(dataset, self._layout, self._videos, options)
        self.versions = f"av {av.__version__} {av.library_versions['libavcodec']}"

    def estimate_step_bytes(self, episode: Episode) -> float:
        """By converting the episode's first steps."""
        batch = next(EpisodeRows(RowFormat(self._layout), episode).batches())
        size: float = len(pa.compress(batch.serialize(), "snappy")) / len(batch) + _INDEX_BYTES
        dimensions = sum(feature.shape[-1] for feature in self._layout.of_kind(Kind.NUMBERS))
        size += dimensions * len(STATISTICS) * 4 / episode.length
        for feature in self._layout.of_kind(Kind.VIDEO):
            column = episode[feature.field.name]
            trial = ArrayColumn(column.field, column[:_TRIAL_STEPS], column.place)
            packets = EpisodeEncoder(self._videos[feature.key]).encode(trial)
            size += sum(len(packet.data) + _MP4_INDEX_BYTES for packet in packets) / len(trial)
        return size

    def open_part(self, folder: Path) -> AbstractContextManager[PartWriter]:
        return open_part(folder, self._layout, self._videos)

    def number(self, receipts: Sequence[Receipt]) -> Numbering:
        return LeRobotNumbering(self._layout, self._videos, self._fps, self._robot, receipts)
