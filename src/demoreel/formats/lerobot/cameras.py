"""Turn each camera into video, by copying its packets where possible and otherwise by encoding."""

from __future__ import annotations

import hashlib
import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import BinaryIO, NamedTuple

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from demoreel.contract.options import WriteOptions
from demoreel.contract.writer import reporting
from demoreel.formats.lerobot.layout import Feature
from demoreel.media.codecs import CODECS, VideoSettings
from demoreel.media.frames import rgb_pixels
from demoreel.media.video import EpisodeEncoder, check_encoder
from demoreel.media.video_column import DepthVideoColumn
from demoreel.model.column import Array, ArrayColumn, Column
from demoreel.model.dataset import Dataset
from demoreel.model.errors import DamagedDataError, DemoreelError
from demoreel.model.stored import CopyablePackets, Packet, VideoClip, VideoStream
from demoreel.model.views import underlying
from demoreel.stats.colours import describes
from demoreel.stats.pixels import colour_histogram

EPISODES_TRIED = 8
_PACKETS_TRIED = 256
_MOST_EPISODES_OPENED = 1000
_HEADER = struct.Struct("<I?i")


@dataclass(frozen=True)
class Camera:
    settings: VideoSettings
    """These apply to the episodes that are encoded. Copied episodes have the same codec."""
    may_copy: bool
    copied_format: str | None = None
    """This is the pixel format of the source's video, if the sampled episodes can be copied."""
    keeps_colours: bool = False
    """This is True if the source's statistics fitted the sampled frame."""
    keyframe_spacing: float = 0
    """This is the mean number of frames per keyframe in the sampled video."""

    def copyable(self, column: Column) -> CopyablePackets | None:
        packets = _packets(column) if self.may_copy else None
        stream, settings = packets and packets.stream, self.settings
        wanted = (settings.codec, settings.height, settings.width)
        return packets if stream and (stream.codec, stream.height, stream.width) == wanted else None

    def declared_colours(self, column: Column) -> Array | None:
        return _declared_colours(column) if self.keeps_colours else None


def plan_camera(dataset: Dataset, feature: Feature, fps: float, options: WriteOptions) -> Camera:
    codec, copied_format, keeps_colours, spacing = options.codec, None, False, 0.0
    may_copy = feature.field.video and options.quality is None
    for column in islice(sample_columns(dataset, feature), EPISODES_TRIED * may_copy):
        with suppress(DamagedDataError):
            packets, clip = _packets(column), column.stored()
            fits = packets and packets.stream.codec in ([codec] if codec else CODECS)
            if packets and fits and isinstance(clip, VideoClip):
                (frame,) = clip.take([len(column) // 4 * 2]).frames()
                codec, copied_format = packets.stream.codec, frame.format.name
                keeps_colours = _colours_fit(column, frame)
                keyframes = [packet.keyframe for packet in islice(packets.read(), _PACKETS_TRIED)]
                spacing = len(keyframes) / sum(keyframes)
                break
    height, width, _ = feature.shape
    settings = VideoSettings(codec or "h264", options.quality or "normal", height, width, fps)
    if copied_format is None:
        check_encoder(settings)
    return Camera(settings, may_copy, copied_format, keeps_colours, spacing)


def _colours_fit(column: Column, frame: av.VideoFrame) -> bool:
    if (declared := _declared_colours(column)) is None:
        return False
    pixels = rgb_pixels(frame, VideoReformatter())[np.newaxis]
    return describes(declared, colour_histogram(ArrayColumn(column.field, pixels, column.place)))


def _declared_colours(column: Column) -> Array | None:
    clip = column.stored()
    return clip.declared_colours() if isinstance(clip, VideoClip) else None


def sample_columns(dataset: Dataset, feature: Feature) -> Iterator[Column]:
    """Try a spread and then the episodes in order, since most videos may be missing."""
    later = range(min(len(dataset), _MOST_EPISODES_OPENED))
    for position in dict.fromkeys([*dataset.spread(EPISODES_TRIED), *later]):
        with suppress(DamagedDataError):
            if len(column := dataset[position][feature.field.name]):
                yield column


def _packets(column: Column) -> CopyablePackets | None:
    inner = underlying(column)
    stored = inner.codes if isinstance(inner, DepthVideoColumn) else column.stored()
    return stored.packets() if isinstance(stored, VideoClip) else None


class PartVideo(NamedTuple):
    """This locates one camera of one episode in a part's packet file."""

    offset: int
    size: int
    stream: str = ""
    """Copied packets can share a file if this is equal."""
    template_offset: int = 0
    template_size: int = 0
    delay: int = 0


class PacketWriter:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._encoders: dict[VideoSettings, EpisodeEncoder] = {}
        self._templates: dict[VideoStream, tuple[str, int, int]] = {}

    def add(self, camera: Camera, column: Column, report: Callable[[int], None]) -> PartVideo:
        """Append the column's packets, and tell `report` of further steps done."""
        if copy := camera.copyable(column):
            if copy.stream not in self._templates:
                name = hashlib.sha256(repr(copy.stream).encode()).hexdigest()[:16]
                template = copy.template()
                self._templates[copy.stream] = name, self._file.tell(), self._file.write(template)
            offset, size = self._append(copy.read(), column, report)
            return PartVideo(offset, size, *self._templates[copy.stream], copy.delay)
        if camera.settings not in self._encoders:
            if camera.copied_format:
                check_encoder(camera.settings)
            self._encoders[camera.settings] = EpisodeEncoder(camera.settings)
        return PartVideo(
            *self._append(self._encoders[camera.settings].encode(column), column, report)
        )

    def _append(
        self, packets: Iterator[Packet], column: Column, report: Callable[[int], None]
    ) -> tuple[int, int]:
        offset, count = self._file.tell(), 0
        for packet in reporting(packets, report):
            self._file.write(_HEADER.pack(len(packet.data), packet.keyframe, packet.pts_minus_dts))
            self._file.write(packet.data)
            count += 1
        if count != len(column):
            raise DemoreelError(
                f"{column.place}: the encoder gave {count} frames for {len(column)} steps. "
                "Use another --codec."
            )
        return offset, self._file.tell() - offset


def read_packets(path: Path, offset: int, count: int) -> Iterator[Packet]:
    with path.open("rb") as file:
        file.seek(offset)
        for _ in range(count):
            size, keyframe, pts_minus_dts = _HEADER.unpack(file.read(_HEADER.size))
            yield Packet(file.read(size), keyframe, pts_minus_dts)
