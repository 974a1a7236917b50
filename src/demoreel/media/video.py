"""Encode frames to packets, and join packets into an mp4 file."""

from __future__ import annotations

import io
import itertools
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, nullcontext
from pathlib import Path
from typing import cast

import av
from av.codec.context import Flags
from av.video.codeccontext import VideoCodecContext
from av.video.frame import PictureType
from av.video.reformatter import ColorRange

from demoreel.media.codecs import CODECS, KEYFRAME_INTERVAL, VideoSettings, exact_rate
from demoreel.media.frames import FrameConverter
from demoreel.media.scheduling import same_scheduling
from demoreel.model.column import Column
from demoreel.model.errors import UsageError
from demoreel.model.stored import Packet

# FFmpeg's AVColorSpace values.
_MATRIX_RGB = 0
_MATRIX_BT601 = 6

# SVT-AV1 accepts smaller frames, and then corrupts its memory.
_SMALLEST_AV1_SIDE = 16

# The index holds each packet's size, keyframe flag and time offset, and 20 bytes for each chunk.
# FFmpeg fills chunks up to 1 MiB, so any two neighbours exceed that.
_MP4_HEADER_BYTES = 2048
_MP4_BYTES_PER_PACKET = 16
_BYTES_PER_MP4_CHUNK_BYTE = (1 << 20) // 40


def check_encoder(settings: VideoSettings) -> None:
    """Raise, before any work, if these settings cannot be encoded here."""
    if settings.encoder not in av.codecs_available:
        others = [
            codec
            for codec in CODECS
            if VideoSettings(codec, "normal", 2, 2, 1).encoder in av.codecs_available
        ]
        choices = [*(f"--codec {codec}" for codec in others if codec != settings.codec), "--images"]
        raise UsageError(
            f"This build of PyAV has no {settings.encoder} encoder. Use {' or '.join(choices)}."
        )
    if not _accepts(settings):
        other = "" if settings.codec == "h264" else "--codec h264 or "
        raise UsageError(
            f"{settings.encoder} cannot encode {settings.height}x{settings.width} frames at "
            f"{settings.fps:g} fps and {settings.quality} quality. Use {other}--images."
        )


def _accepts(settings: VideoSettings) -> bool:
    if settings.codec == "av1" and min(settings.height, settings.width) < _SMALLEST_AV1_SIDE:
        return False
    try:
        _open_encoder(settings)
    except av.FFmpegError:
        return False
    return True


class EpisodeEncoder:
    """This class encodes columns one after another, each decodable without the others.

    Opening an encoder can cost more than a short episode does, so one that holds no frame back
    is kept for the next.
    """

    def __init__(self, settings: VideoSettings) -> None:
        self.settings = settings
        self._frames = FrameConverter(settings.pixel_format)
        self._idle: VideoCodecContext | None = None
        self._clock = itertools.count()

    def encode(self, column: Column) -> Iterator[Packet]:
        """Yield one packet a step, starting with a keyframe."""
        encoder, self._idle = self._idle or _open_encoder(self.settings), None
        frame_time = 1 / self.settings.rate
        held_back = 0
        for step, frame in enumerate(self._frames.convert(column)):
            frame.pts, frame.time_base = next(self._clock), frame_time
            # A decoded image is marked as a keyframe, and the encoder would obey.
            frame.pict_type = PictureType.NONE if step else PictureType.I
            packets = encoder.encode(frame)
            held_back += 1 - len(packets)
            for packet in packets:
                yield Packet(bytes(packet), packet.is_keyframe)
        # SVT-AV1 answers from other threads, so what it holds back differs from run to run.
        if held_back or self.settings.codec == "av1":
            for packet in encoder.encode(None):
                yield Packet(bytes(packet), packet.is_keyframe)
        else:
            self._idle = encoder


def write_mp4(
    path: Path,
    packets: Iterable[Packet],
    source: VideoSettings | bytes,
    fps: float | None = None,
    delay: int = 0,
    extent: tuple[int, int] | None = None,
) -> None:
    """Write packets with frame k shown at exactly k / fps, and the index before them.

    Args:
        source: The settings of the `EpisodeEncoder` that made the packets. For copied packets it
            is their template, and `fps` and `delay` are needed too.
        extent: The number of packets and their bytes, at most. Room is then left for the index,
            which spares moving all the packets once they are written.
    """
    options = {"movflags": "+faststart"}
    if extent:
        header = _MP4_HEADER_BYTES + (len(source) if isinstance(source, bytes) else 0)
        tables = extent[0] * _MP4_BYTES_PER_PACKET + extent[1] // _BYTES_PER_MP4_CHUNK_BYTE
        options = {"moov_size": str(header + tables)}
    rate = source.rate if isinstance(source, VideoSettings) else exact_rate(fps or 0)
    frame_time = 1 / rate
    with ExitStack() as stack:
        container = stack.enter_context(av.open(str(path), "w", format="mp4", options=options))
        if isinstance(source, VideoSettings):
            # The stream's encoder sees no frame. With equal settings, it supplies the header.
            stream = cast(av.VideoStream, container.add_stream(source.encoder, rate=rate))
            if source.codec == "hevc":
                stream.codec_context.codec_tag = "hvc1"
            _start(stream.codec_context, source)
        else:
            template = stack.enter_context(av.open(io.BytesIO(source), "r", format="mp4"))
            stream = container.add_stream_from_template(template.streams.video[0], opaque=True)
            stream.time_base = frame_time
        for index, (data, keyframe, pts_minus_dts) in enumerate(packets):
            packet = av.Packet(data)
            packet.stream = stream
            packet.time_base = frame_time
            packet.pts, packet.dts, packet.duration = index + pts_minus_dts, index - delay, 1
            packet.is_keyframe = keyframe
            container.mux_one(packet)


def _open_encoder(settings: VideoSettings) -> VideoCodecContext:
    encoder = cast(VideoCodecContext, av.CodecContext.create(settings.encoder, "w"))
    _start(encoder, settings)
    return encoder


def _start(encoder: VideoCodecContext, settings: VideoSettings) -> None:
    if settings.codec == "av1":
        # SVT-AV1 prints its banner for every encoder and listens only to the environment.
        os.environ.setdefault("SVT_LOG", "0")
    encoder.width, encoder.height = settings.width, settings.height
    encoder.pix_fmt = settings.pixel_format
    encoder.framerate = settings.rate
    encoder.time_base = 1 / settings.rate
    encoder.gop_size = KEYFRAME_INTERVAL
    encoder.max_b_frames = 0
    encoder.thread_count = 1
    encoder.color_range = ColorRange.JPEG if settings.keeps_rgb else ColorRange.MPEG
    encoder.colorspace = _MATRIX_RGB if settings.keeps_rgb else _MATRIX_BT601
    encoder.flags |= Flags.global_header
    encoder.options = settings.options
    with same_scheduling() if settings.codec == "av1" else nullcontext():
        encoder.open()
