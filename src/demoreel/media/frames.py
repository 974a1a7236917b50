"""A camera column as video frames, by the cheapest route that its stored form allows."""

from __future__ import annotations

from collections.abc import Iterator

import av
import numpy as np
from av.video.reformatter import ColorRange, Interpolation, VideoReformatter

from demoreel.media.ffmpeg_images import FrameDecoder
from demoreel.model.column import Column

_JPEG_FORMATS = ("yuvj420p", "yuvj422p", "yuvj444p", "yuvj440p")
_RGB_FORMATS = ("rgb24", "gbrp")

# From PyAV 17 the scaler starts a thread per core unless told not to.
_ONE_THREAD = {"threads": 1} if int(av.__version__.split(".")[0]) >= 17 else {}


def video_frames(column: Column, pixel_format: str) -> Iterator[av.VideoFrame]:
    """Each step in `pixel_format`. YUV is limited-range BT.601; RGB equals the column's pixels."""
    scaler = VideoReformatter()
    to_rgb = pixel_format in _RGB_FORMATS
    for frame in _array_frames(column) if to_rgb else _stored_frames(column):
        yield scaler.reformat(
            frame,
            format=pixel_format,
            src_color_range=ColorRange.JPEG,
            dst_color_range=ColorRange.JPEG if to_rgb else ColorRange.MPEG,
            interpolation=Interpolation.AREA,
            **_ONE_THREAD,
        )


def _array_frames(column: Column) -> Iterator[av.VideoFrame]:
    return map(_frame_from_array, column)


def _stored_frames(column: Column) -> Iterator[av.VideoFrame]:
    """JPEGs stay in YUV. Anything unusual goes through the column, which names any damage."""
    stored = column.stored()
    if stored is None:
        yield from _array_frames(column)
        return
    decoder = FrameDecoder()
    for step, data in enumerate(stored.files):
        frame = decoder.decode(data)
        if (
            frame is not None
            and frame.format.name in (*_JPEG_FORMATS, "rgb24")
            and (frame.height, frame.width) == column.field.shape[:2]
        ):
            yield frame
        else:
            yield _frame_from_array(column[step])


def _frame_from_array(pixels: np.typing.NDArray[np.uint8]) -> av.VideoFrame:
    return av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format="rgb24")
