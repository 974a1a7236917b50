"""Write LeRobot datasets. v3.0 and v2.1 differ only in how the parts become files."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from itertools import islice
from pathlib import Path

import av
import pyarrow as pa

from demoreel.contract.completion import WrittenPart
from demoreel.contract.options import WriteOptions
from demoreel.contract.routes import Route
from demoreel.contract.writer import Numbering, PartWriter
from demoreel.formats.lerobot import paths
from demoreel.formats.lerobot.cameras import Camera
from demoreel.formats.lerobot.explain import placements, plan_notes
from demoreel.formats.lerobot.jpeg_cameras import choose_camera, jpeg_notes, try_routes
from demoreel.formats.lerobot.labels import SCORES
from demoreel.formats.lerobot.layout import Feature, Kind, plan_layout, required_fps
from demoreel.formats.lerobot.part import open_part
from demoreel.formats.lerobot.rows import EpisodeRows, RowFormat
from demoreel.formats.lerobot.target import Target
from demoreel.formats.lerobot.v2_files import V2Numbering
from demoreel.formats.lerobot.v3_files import V3Numbering
from demoreel.media.video import EpisodeEncoder
from demoreel.model.column import ArrayColumn
from demoreel.model.dataset import Dataset
from demoreel.model.episode import Episode
from demoreel.model.label_columns import PROPORTIONS
from demoreel.stats.summary import STATISTICS

_TRIAL_STEPS = 4
_TRIAL_PACKETS = 256
_INDEX_BYTES = 36
_MP4_INDEX_BYTES = 8

_PlanCamera = Callable[[Dataset, Feature, float, WriteOptions], Camera]


class LeRobotWriter:
    def __init__(
        self,
        dataset: Dataset,
        options: WriteOptions,
        is_v3: bool,
        plan_camera: _PlanCamera = choose_camera,
        depth_videos: Collection[str] = (),
    ) -> None:
        """A change in place plans cameras its own way, and names depth that it copies as video."""
        fps, layout = required_fps(dataset), plan_layout(dataset, options, is_v3)
        features = (
            replace(f, kind=Kind.VIDEO) if f.key in depth_videos else f for f in layout.features
        )
        layout = replace(layout, features=tuple(features))
        cameras = {
            video.key: plan_camera(dataset, video, fps, options)
            for video in layout.of_kind(Kind.VIDEO)
        }
        own = [paths.MODALITY, paths.SUBTASKS] if layout.naming == "native" else []
        wanted = {*own, *PROPORTIONS.values()}
        side_files = {name: path for name, path in dataset.side_files.items() if name in wanted}
        # lerobot 0.3.3 reads no scores, and cannot record beside their Parquet files.
        has_scores = dataset.format.startswith("lerobot-v2") and (dataset.path / SCORES).is_dir()
        supplied = dataset.provenance.placeholders if dataset.provenance else ()
        self.target = Target(
            *(is_v3, layout, cameras, fps, dataset.robot, side_files),
            writes_scores=is_v3 or has_scores,
            has_instructions=layout.task is not None and layout.task.name not in supplied,
        )
        self.placements = placements(self.target)
        self.notes = [*jpeg_notes(cameras), *plan_notes(dataset, self.target, options)]
        self.versions = f"av {av.__version__} {av.library_versions['libavcodec']}"

    def estimate_step_bytes(self, episode: Episode) -> float:
        """Estimate the bytes of a step by converting the episode's first steps."""
        layout = self.target.layout
        batch = next(EpisodeRows(RowFormat(layout), episode).batches())
        size: float = len(pa.compress(batch.serialize(), "snappy")) / len(batch) + _INDEX_BYTES
        dimensions = sum(feature.shape[-1] for feature in layout.of_kind(Kind.NUMBERS))
        size += dimensions * len(STATISTICS) * 4 / episode.length
        for feature in layout.of_kind(Kind.VIDEO):
            column, camera = episode[feature.field.name], self.target.cameras[feature.key]
            if copy := camera.copyable(column):
                packets = islice(copy.read(), _TRIAL_PACKETS)
            else:
                trial = ArrayColumn(column.field, column[:_TRIAL_STEPS], column.place)
                packets = islice(EpisodeEncoder(camera.settings).encode(trial), None)
            sizes = [len(packet.data) + _MP4_INDEX_BYTES for packet in packets]
            size += sum(sizes) / len(sizes)
        return size

    def try_routes(self, episode: Episode) -> list[Route]:
        videos = self.target.layout.of_kind(Kind.VIDEO)
        return try_routes((self.target.cameras[f.key], episode[f.field.name]) for f in videos)

    def open_part(self, folder: Path) -> AbstractContextManager[PartWriter]:
        return open_part(folder, self.target)

    def number(self, parts: Sequence[WrittenPart]) -> Numbering:
        return (V3Numbering if self.target.is_v3 else V2Numbering)(self.target, parts)
