"""The heavy step: an episode's cameras become packets, and its other fields Arrow batches."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa

from demoreel.contract.writer import Added, Advance
from demoreel.formats.lerobot.layout import Feature, Kind, Layout
from demoreel.formats.lerobot.rows import EpisodeRows, RowFormat
from demoreel.formats.lerobot.spools import PACKETS, PIXELS, ROWS, BatchSpool
from demoreel.media.codecs import VideoSettings
from demoreel.media.packet_spool import append_packet
from demoreel.media.video import EpisodeEncoder
from demoreel.model.column import Column
from demoreel.model.episode import Episode
from demoreel.model.errors import DemoreelError
from demoreel.stats.pixels import colour_histogram, depth_sample
from demoreel.storage.parquet import as_lists

_STEPS_PER_REPORT = 64


def sampled_features(layout: Layout) -> list[Feature]:
    """The columns of the pixel spool."""
    return [feature for feature in layout.features if feature.is_picture]


@contextmanager
def open_part(
    folder: Path, layout: Layout, videos: Mapping[str, VideoSettings]
) -> Iterator[LeRobotPart]:
    format = RowFormat(layout)
    pixel_schema = pa.schema(
        (f.key, pa.list_(pa.from_numpy_dtype(f.dtype) if f.kind is Kind.DEPTH else pa.int64()))
        for f in sampled_features(layout)
    )
    with (
        (folder / ROWS).open("wb") as rows_file,
        (folder / PIXELS).open("wb") as pixels_file,
        (folder / PACKETS).open("wb", buffering=1 << 18) as packets,
    ):
        rows, pixels = BatchSpool(rows_file, format.schema), BatchSpool(pixels_file, pixel_schema)
        yield LeRobotPart(format, videos, rows, pixels, packets)
        rows.close()
        pixels.close()


class LeRobotPart:
    def __init__(
        self,
        format: RowFormat,
        videos: Mapping[str, VideoSettings],
        rows: BatchSpool,
        pixels: BatchSpool,
        packets: BinaryIO,
    ) -> None:
        self._format = format
        self._videos = videos
        self._encoders = {settings: EpisodeEncoder(settings) for settings in videos.values()}
        self._rows = rows
        self._pixels = pixels
        self._packets = packets

    def add(self, episode: Episode, advance: Advance) -> Added:
        layout = self._format.layout
        pictures = sampled_features(layout)
        # Pictures are nearly all of the work, so progress is shared out among them.
        video_share = 1 / max(len(pictures), 1) / episode.length
        table_share = 1 / episode.length - video_share * len(self._videos)

        first_batch, first_byte = self._rows.count, self._rows.size
        rows = EpisodeRows(self._format, episode)
        for batch in rows.batches():
            self._rows.append(batch)
            advance(table_share * len(batch))
        videos = [
            self._encode(
                episode[feature.field.name], self._videos[feature.key], advance, video_share
            )
            for feature in layout.of_kind(Kind.VIDEO)
        ]
        if pictures:
            samples = [_sample(feature, episode[feature.field.name]) for feature in pictures]
            self._pixels.append(pa.record_batch(samples, [feature.key for feature in pictures]))

        detail = {
            "batches": [first_batch, self._rows.count],
            "pixel_batch": self._pixels.count - 1,
            "table_bytes": self._rows.size - first_byte,
            "videos": videos,
            "task_steps": list(rows.task_steps.items()),
        }
        return Added(detail, list(rows.notes))

    def _encode(
        self, column: Column, settings: VideoSettings, advance: Advance, share: float
    ) -> tuple[int, int]:
        offset, count = self._packets.tell(), 0
        for count, packet in enumerate(self._encoders[settings].encode(column), 1):
            append_packet(self._packets, packet)
            if count % _STEPS_PER_REPORT == 0:
                advance(share * _STEPS_PER_REPORT)
        advance(share * (count % _STEPS_PER_REPORT))
        if count != len(column):
            raise DemoreelError(
                f"{column.place}: {settings.encoder} gave {count} frames for {len(column)} steps. "
                "Use another --codec."
            )
        return offset, self._packets.tell() - offset


def _sample(feature: Feature, column: Column) -> pa.Array:
    if feature.kind is Kind.DEPTH:
        return as_lists(depth_sample(column).astype(feature.dtype).reshape(1, -1))
    return as_lists(colour_histogram(column).reshape(1, -1))
