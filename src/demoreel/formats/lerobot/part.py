"""Write a part, in which an episode's cameras become packets and its other fields Arrow batches."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from demoreel.contract.writer import Added, Advance
from demoreel.formats.lerobot.cameras import PacketWriter, PartVideo
from demoreel.formats.lerobot.jpeg_cameras import JpegCamera
from demoreel.formats.lerobot.layout import Feature
from demoreel.formats.lerobot.part_files import PACKETS, PIXELS, ROWS, BatchWriter
from demoreel.formats.lerobot.rows import EpisodeRows, RowFormat
from demoreel.formats.lerobot.target import Target
from demoreel.model.column import Array, Column
from demoreel.model.episode import Episode
from demoreel.model.notes import Note
from demoreel.model.views import TakenColumn
from demoreel.model.wording import some_of
from demoreel.stats.colours import Colours
from demoreel.stats.pixels import colour_histogram, depth_sample, sampled_pixels, sampled_steps
from demoreel.storage.parquet import as_lists

_STEPS_PER_SAMPLE_OF_A_COPY = 256


@contextmanager
def open_part(folder: Path, target: Target) -> Iterator[LeRobotPart]:
    format = RowFormat(target.layout)
    pixel_schema = pa.schema((f.key, _sample_type(f)) for f in target.layout.image_features)
    with (
        (folder / ROWS).open("wb") as rows_file,
        (folder / PIXELS).open("wb") as pixels_file,
        (folder / PACKETS).open("wb", buffering=1 << 18) as packets,
    ):
        rows, pixels = BatchWriter(rows_file, format.schema), BatchWriter(pixels_file, pixel_schema)
        yield LeRobotPart(target, format, rows, pixels, PacketWriter(packets))
        rows.close()
        pixels.close()


@dataclass(frozen=True)
class LeRobotPart:
    target: Target
    format: RowFormat
    rows: BatchWriter
    pixels: BatchWriter
    videos: PacketWriter

    def add(
        self, episode: Episode, advance: Advance, kept: Collection[str] = (), has_rows: bool = True
    ) -> Added:
        """Write the episode. A change in place leaves out the `kept` images, or all rows."""
        target, image_features = self.target, self.target.layout.image_features
        columns = {f.key: episode[f.field.name] for f in image_features if f.key not in kept}
        # Pictures are nearly all of the work, so progress is shared out among them.
        video_share = 1 / max(len(image_features), 1) / episode.length
        table_share = 1 / episode.length - video_share * len(target.cameras)

        first_batch, first_byte = self.rows.count, self.rows.size
        rows = EpisodeRows(self.format, episode, target.has_instructions)
        for batch in rows.batches() if has_rows else ():
            self.rows.append(batch)
            advance(table_share * len(batch))
        notes, videos = list(rows.notes), []
        declared: dict[str, Array] = {}
        encoded: dict[str, list[str]] = {}
        for key, camera in target.cameras.items():
            if key in kept:
                videos.append(PartVideo(0, 0))
                continue
            videos.append(self.videos.add(camera, columns[key], lambda n: advance(n * video_share)))
            if isinstance(camera, JpegCamera):
                if camera.encodes(columns[key]):
                    text = f"{key} is MJPEG video, so its new frames become JPEG files, with loss"
                    notes.append(Note("note", text))
            elif (
                videos[-1].stream and (colours := camera.declared_colours(columns[key])) is not None
            ):
                declared[key] = colours
            elif videos[-1].stream:
                columns[key] = few_frames(columns[key])
            elif camera.copied_format:
                encoded.setdefault(camera.settings.codec, []).append(key)
        for codec, keys in encoded.items():
            why = f"where it is cut between keyframes or is not {codec} video"
            text = f"the video of {some_of(keys)} is not copied but re-encoded with loss {why}"
            notes.append(Note("note", text))
        if columns:
            samples = [
                sample_pixels(f, columns.get(f.key), declared.get(f.key)) for f in image_features
            ]
            self.pixels.append(pa.record_batch(samples, [f.key for f in image_features]))

        detail = {
            "batches": [first_batch, self.rows.count],
            "pixel_batch": self.pixels.count - 1,
            "sampled": [len(sampled_steps(len(columns.get(f.key, ())))) for f in image_features],
            "table_bytes": self.rows.size - first_byte,
            "videos": videos,
            "task_steps": list(rows.task_steps.items()),
            "labels": target.label_record(episode),
        }
        return Added(detail, notes)


def few_frames(column: Column) -> Column:
    """Take up to three frames, since decoding the usual sample would cost more than copying the
    video. They are at even steps, which are often keyframes.
    """
    count = min(3, -(-len(column) // _STEPS_PER_SAMPLE_OF_A_COPY))
    steps = (2 * np.arange(count) + 1) * len(column) // (2 * count)
    return TakenColumn(column, steps // 2 * 2)


def _sample_type(feature: Feature) -> pa.DataType:
    return pa.list_(pa.from_numpy_dtype(feature.dtype) if feature.is_depth else pa.float64())


def sample_pixels(feature: Feature, column: Column | None, declared: Array | None) -> pa.Array:
    if column is None:
        return pa.nulls(1, _sample_type(feature))
    if feature.is_depth:
        return as_lists(depth_sample(column).astype(feature.dtype).reshape(1, -1))
    if declared is None:
        colours = Colours.counted(colour_histogram(column))
    else:
        colours = Colours.declared(declared, sampled_pixels(column))
    return as_lists(colours.packed().reshape(1, -1))
