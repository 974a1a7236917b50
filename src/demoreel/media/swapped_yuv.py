"""Convert a JPEG's YUV planes to the limited range of video, and BGR ones to true colours.

That takes under half the time of FFmpeg's scaler, and a third of that of going through RGB.

With full-range BT.601, exchanging red and blue moves luma by (kb - kr)(R - B). R - B depends on
chroma alone, so one table, indexed by both chroma values, gives that shift and the new chroma.
"""

from __future__ import annotations

from functools import cache
from typing import Any

import av
import numpy as np

from demoreel.model.column import Array

_RED_WEIGHT, _BLUE_WEIGHT = 0.299, 0.114
_LUMA_RANGE, _CHROMA_RANGE = 219 / 255, 224 / 255
_FRACTION_BITS = 6
_LIMITED = [tuple(np.array(pair, np.uint16)) for pair in ((220, 4206), (225, 4096), (225, 4096))]
"""Each plane is multiplied by its factor and moved by its offset, both in 256ths."""


@cache
def _tables() -> tuple[Array, Array]:
    """Return the fixed-point luma offset, twice side by side, and both new chroma bytes."""
    cb, cr = np.divmod(np.arange(1 << 16), 256)
    red, blue = 2 * (1 - _RED_WEIGHT) * (cr - 128), 2 * (1 - _BLUE_WEIGHT) * (cb - 128)
    shift = (_BLUE_WEIGHT - _RED_WEIGHT) * (red - blue)
    offset = np.rint((shift * _LUMA_RANGE + 16.5) * (1 << _FRACTION_BITS)).astype(np.int16)
    chroma = [(red - shift) / (2 * (1 - _BLUE_WEIGHT)), (blue - shift) / (2 * (1 - _RED_WEIGHT))]
    levels = np.rint(np.stack(chroma, axis=1) * _CHROMA_RANGE + 128).clip(0, 255).astype(np.uint8)
    return np.repeat(offset, 2).view(np.int32), levels.view(np.uint16).ravel()


def plane_rows(plane: Any) -> Array:
    """Return a frame's plane as rows of bytes, padding included, without a copy."""
    return np.frombuffer(plane, np.uint8, plane.height * plane.line_size).reshape(plane.height, -1)


def plane_views(frame: av.VideoFrame) -> list[Array]:
    """Return the planes of an 8-bit planar frame, without padding and without a copy."""
    planes: Any = frame.planes
    return [np.ndarray((p.height, p.width), np.uint8, p, 0, (p.line_size, 1)) for p in planes]


def to_limited(frame: av.VideoFrame) -> av.VideoFrame:
    """Convert `yuvj420p` to limited-range `yuv420p`."""
    result = av.VideoFrame(frame.width, frame.height, "yuv420p")
    planes = zip(plane_views(frame), plane_views(result), _LIMITED, strict=True)
    for full, limited, (factor, offset) in planes:
        levels = full.astype(np.uint16)
        levels *= factor
        levels += offset
        levels >>= 8
        limited[:] = levels
    return result


def swap_to_limited(frame: av.VideoFrame) -> av.VideoFrame:
    """Convert `yuvj420p` of even size to limited-range `yuv420p`, exchanging red and blue."""
    offsets, chroma = _tables()
    result = av.VideoFrame(frame.width, frame.height, "yuv420p")
    (y, cb, cr), (new_y, new_cb, new_cr) = plane_views(frame), plane_views(result)
    pairs = (cb.astype(np.uint16) << 8 | cr).astype(np.intp)
    both = chroma.take(pairs, mode="wrap").view(np.uint8)
    new_cb[:], new_cr[:] = both[:, 0::2], both[:, 1::2]
    luma = y.astype(np.int16)
    luma *= round(_LUMA_RANGE * (1 << _FRACTION_BITS))
    row_pairs = luma.reshape(-1, 2, frame.width)
    row_pairs += offsets.take(pairs, mode="wrap").view(np.int16)[:, np.newaxis]
    luma >>= _FRACTION_BITS
    new_y[:] = luma.clip(np.int16(0), np.int16(255), out=luma)
    return result
