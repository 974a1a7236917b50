"""A camera column as video frames, by the cheapest route that its stored form allows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import av
import numpy as np
from av.video.reformatter import ColorRange, Interpolation, VideoReformatter

from demoreel.media.ffmpeg_images import FrameDecoder
from demoreel.model.column import Column

_USUAL_FORMATS = ("yuvj420p", "yuvj422p", "yuvj444p", "yuvj440p", "rgb24")
_RGB_FORMATS = ("rgb24", "gbrp")

# From PyAV 17 the scaler starts a thread per core unless told not to.
_ONE_THREAD = {"threads": 1} if int(av.__version__.split(".")[0]) >= 17 else {}


class FrameConverter:
    """Keeps its decoders and scaler from one column to the next. One instance serves one thread."""

    def __init__(self, pixel_format: str) -> None:
        self._format = pixel_format
        self._to_rgb = pixel_format in _RGB_FORMATS
        self._decoder = FrameDecoder()
        self._scaler = VideoReformatter()

    def convert(self, column: Column) -> Iterator[av.VideoFrame]:
        """Each step. YUV is limited-range BT.601; RGB equals the column's pixels."""
        files = None if self._to_rgb else column.image_files()
        frames = self._decoded(column, files) if files else map(_frame_from_array, column)
        for frame in frames:
            yield self._scaler.reformat(
                frame,
                format=self._format,
                src_color_range=ColorRange.JPEG,
                dst_color_range=ColorRange.JPEG if self._to_rgb else ColorRange.MPEG,
                interpolation=Interpolation.AREA,
                **_ONE_THREAD,
            )

    def _decoded(self, column: Column, files: Sequence[bytes]) -> Iterator[av.VideoFrame]:
        """JPEGs stay in YUV. Anything unusual goes through the column, which names any damage."""
        size = column.field.shape[:2]
        for step, data in enumerate(files):
            frame = self._decoder.decode(data)
            if (
                frame
                and frame.format.name in _USUAL_FORMATS
                and (frame.height, frame.width) == size
            ):
                yield frame
            else:
                yield _frame_from_array(column[step])


def _frame_from_array(pixels: np.typing.NDArray[np.uint8]) -> av.VideoFrame:
    return av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format="rgb24")
