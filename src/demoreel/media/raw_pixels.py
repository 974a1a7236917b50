"""Unpack uncompressed images in the layouts that cameras deliver."""

from __future__ import annotations

from typing import Any, NamedTuple

import av
import numpy as np

from demoreel.media.ffmpeg_images import MAX_PIXELS
from demoreel.media.images import ImageError
from demoreel.model.column import Array


class PixelLayout(NamedTuple):
    dtype: str
    channels: int
    """This is the number of stored values in a pixel."""
    order: tuple[int, ...] | None = None
    """These stored channels are red, green and blue."""
    ffmpeg: str | None = None
    """This is FFmpeg's name, where RGB takes more than reordering."""


def unpack_pixels(
    data: Any, layout: PixelLayout, height: int, width: int, stride: int, big_endian: bool = False
) -> Array:
    """Return height x width x channel, possibly a view of `data`.

    `stride` is the bytes of one row.
    """
    stored = np.dtype(layout.dtype).newbyteorder(">" if big_endian else "<")
    row_bytes = width * layout.channels * stored.itemsize
    row_count = height * 3 // 2 if layout.ffmpeg in ("nv12", "nv21") else height
    flat = np.frombuffer(data, np.uint8)
    if not 0 < height * width <= MAX_PIXELS:
        raise ImageError(f"the image is {height}x{width}; the limit is {MAX_PIXELS:,} pixels")
    if stride < row_bytes or len(flat) < stride * row_count:
        raise ImageError(
            f"the image has {len(flat):,} bytes in rows of {stride:,}, too few for {height}x{width}"
        )
    rows = flat[: stride * row_count].reshape(row_count, stride)[:, :row_bytes]
    if layout.ffmpeg:
        return _through_ffmpeg(rows, layout.ffmpeg, height, width)
    pixels = np.ascontiguousarray(rows).view(stored).reshape(height, width, layout.channels)
    if layout.order and layout.order != tuple(range(layout.channels)):
        # Channel by channel is several times faster than one fancy index.
        return np.stack([pixels[..., at] for at in layout.order], -1).astype(
            layout.dtype, copy=False
        )
    return pixels.astype(layout.dtype, copy=False)


def _through_ffmpeg(rows: Array, name: str, height: int, width: int) -> Array:
    if width % 2 or (height % 2 and "422" not in name):
        raise ImageError(f"the image is {height}x{width}, and {name} needs an even size")
    frame = av.VideoFrame(width, height, name)
    for plane, part in zip(frame.planes, (rows[:height], rows[height:]), strict=False):
        target = np.frombuffer(plane, np.uint8).reshape(-1, plane.line_size)  # type: ignore[call-overload]
        target[: len(part), : part.shape[1]] = part
    return frame.to_ndarray(format="rgb24")
