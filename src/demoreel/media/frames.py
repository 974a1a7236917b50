"""Turn a camera column into video frames, by the cheapest route that its stored form allows."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import av
import numpy as np
from av.video.reformatter import ColorRange, Interpolation, VideoReformatter

from demoreel.media.ffmpeg_images import FrameDecoder
from demoreel.media.swapped_yuv import plane_rows, swap_to_limited, to_limited
from demoreel.model.column import Array, Column
from demoreel.model.stored import EncodedImages, VideoClip

_USUAL_FORMATS = ("yuvj420p", "yuvj422p", "yuvj444p", "yuvj440p", "rgb24")
_RGB_FORMATS = ("rgb24", "gbrp")
# FFmpeg's AVColorSpace values. An unspecified matrix is read as BT.601.
_BT601_MATRICES = (2, 5, 6)

# From PyAV 17 the scaler starts a thread per core unless told not to.
ONE_THREAD: dict[str, Any] = {"threads": 1} if int(av.__version__.split(".")[0]) >= 17 else {}


class FrameConverter:
    """A converter keeps its decoders and scaler between columns. One instance serves one thread."""

    def __init__(self, pixel_format: str) -> None:
        self._format = pixel_format
        self._to_rgb = pixel_format in _RGB_FORMATS
        self._decoder = FrameDecoder()
        self._scaler = VideoReformatter()
        self._video_scaler = VideoReformatter()

    def convert(self, column: Column) -> Iterator[av.VideoFrame]:
        """Yield each step. YUV is limited-range BT.601; RGB equals the column's pixels."""
        stored = None if self._to_rgb else column.stored()
        if isinstance(stored, VideoClip):
            return map(self._from_video, stored.frames())
        if stored is not None and stored.can_copy(swapped=stored.swapped, on_demand=False):
            return self._from_files(column, stored)
        return map(self.from_pixels, column)

    def _from_video(self, frame: av.VideoFrame) -> av.VideoFrame:
        as_wanted = frame.colorspace in _BT601_MATRICES and frame.color_range != ColorRange.JPEG
        if as_wanted and frame.format.name == self._format:
            return frame
        return self.from_pixels(rgb_pixels(frame, self._video_scaler))

    def _from_files(self, column: Column, stored: EncodedImages) -> Iterator[av.VideoFrame]:
        """Yield the frames of image files, keeping JPEG in YUV.

        Anything unusual goes through the column, which names any corruption.
        """
        size = column.field.shape[:2]
        formats: tuple[str, ...] = _USUAL_FORMATS
        if stored.swapped:
            even = not any(side is None or side % 2 for side in size)
            formats = ("yuvj420p",) if even and self._format == "yuv420p" else ()
        for step in range(len(column)):
            frame = self._decoder.decode(stored.files[step]) if formats else None
            if frame and frame.format.name in formats and (frame.height, frame.width) == size:
                yield swap_to_limited(frame) if stored.swapped else self._from_full_range(frame)
            else:
                yield self.from_pixels(column[step])

    def from_pixels(self, pixels: Array) -> av.VideoFrame:
        frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format="rgb24")
        return self._from_full_range(frame)

    def _from_full_range(self, frame: av.VideoFrame) -> av.VideoFrame:
        if (frame.format.name, self._format) == ("yuvj420p", "yuv420p"):
            return to_limited(frame)
        return self._scaler.reformat(
            frame,
            format=self._format,
            src_color_range=ColorRange.JPEG,
            dst_color_range=ColorRange.JPEG if self._to_rgb else ColorRange.MPEG,
            interpolation=Interpolation.AREA,
            **ONE_THREAD,
        )


def rgb_pixels(frame: av.VideoFrame, scaler: VideoReformatter) -> Array:
    """Return a decoded video frame, by the range and matrix that it is tagged with."""
    rows = plane_rows(_as_rgb(frame, scaler, "rgb24").planes[0])
    return rows[:, : 3 * frame.width].reshape(frame.height, frame.width, 3)


def rgb_planes(frame: av.VideoFrame, scaler: VideoReformatter, out: Array) -> None:
    """Write the pixels of `rgb_pixels` into `out`, channels first."""
    # FFmpeg has a direct route to planes, with the same values, only for the usual kind of frame.
    if frame.format.name != "yuv420p" or frame.height % 2 or frame.width % 16:
        out[...] = rgb_pixels(frame, scaler).transpose(2, 0, 1)
        return
    for channel, plane in zip((1, 2, 0), _as_rgb(frame, scaler, "gbrp").planes, strict=True):
        out[channel] = plane_rows(plane)[:, : frame.width]


def _as_rgb(frame: av.VideoFrame, scaler: VideoReformatter, format: str) -> av.VideoFrame:
    full = frame.color_range == ColorRange.JPEG or frame.format.name.startswith("yuvj")
    return scaler.reformat(
        frame,
        format=format,
        src_color_range=ColorRange.JPEG if full else ColorRange.MPEG,
        # RGB has no range, but before PyAV 17 the tags are ignored unless the two differ.
        dst_color_range=ColorRange.MPEG if full else ColorRange.JPEG,
        **ONE_THREAD,
    )
