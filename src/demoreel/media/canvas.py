"""Put several images in one video frame, without leaving YUV."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

import av
from av.video.reformatter import Interpolation, VideoReformatter

from demoreel.media.frames import ONE_THREAD, FrameConverter
from demoreel.media.h264_file import PIXEL_FORMAT
from demoreel.media.swapped_yuv import plane_views
from demoreel.model.column import Array

_BLACK = (16, 128, 128)


class Box(NamedTuple):
    """A box is in pixels. All four values are even, because colour has half the resolution."""

    left: int
    top: int
    width: int
    height: int

    def fitted(self, width: int, height: int) -> Box:
        """Return the largest box of that shape in the middle of this one."""
        scale = min(self.width / width, self.height / height)
        width, height = even(width * scale), even(height * scale)
        left, top = (self.width - width) // 4 * 2, (self.height - height) // 4 * 2
        return Box(self.left + left, self.top + top, width, height)


def even(size: float) -> int:
    return max(2, (round(size) + 1) // 2 * 2)


def frame_from_rgb(pixels: Array) -> av.VideoFrame:
    return FrameConverter(PIXEL_FORMAT).from_pixels(pixels)


class Canvas:
    """A canvas is one frame that is painted repeatedly. x264 copies it, so it may then change."""

    def __init__(self, width: int, height: int) -> None:
        self.frame = av.VideoFrame(width, height, PIXEL_FORMAT)
        self.box = Box(0, 0, width, height)
        self._planes = plane_views(self.frame)
        self._scalers: dict[Box, VideoReformatter] = defaultdict(VideoReformatter)
        self.fill(self.box, _BLACK)

    def fill(self, box: Box, yuv: tuple[int, int, int]) -> None:
        for area, level in zip(_areas(self._planes, box), yuv, strict=True):
            area[...] = level

    def restore(self, box: Box, background: av.VideoFrame) -> None:
        """Copy `box` from a frame of the canvas's own size."""
        sources = _areas(plane_views(background), box)
        for area, source in zip(_areas(self._planes, box), sources, strict=True):
            area[...] = source

    def luma(self, box: Box) -> Array:
        """Return the brightness inside `box`, to write to."""
        return _areas(self._planes, box)[0]

    def paste(self, frame: av.VideoFrame, box: Box) -> None:
        """Show all of `frame`, as large as `box` allows, in its own shape."""
        if (even(frame.width), even(frame.height)) != (box.width, box.height):
            inner = box.fitted(frame.width, frame.height)
            if box.width - inner.width > 2 or box.height - inner.height > 2:
                self.fill(box, _BLACK)
                box = inner
            method = Interpolation.AREA if box.width < frame.width else Interpolation.BILINEAR
            frame = self._scalers[box].reformat(
                frame, box.width, box.height, interpolation=method, **ONE_THREAD
            )
        for area, source in zip(_areas(self._planes, box), plane_views(frame), strict=True):
            rows, columns = source.shape
            area[:rows, :columns] = source
            # An odd size is made even by repeating the last row or column.
            area[rows:, :columns] = source[-1:]
            area[:, columns:] = area[:, columns - 1 : columns]


def _areas(planes: list[Array], box: Box) -> list[Array]:
    left, top, width, height = box
    return [
        plane[top // step : (top + height) // step, left // step : (left + width) // step]
        for plane, step in zip(planes, (1, 2, 2), strict=True)
    ]
