"""JPEG's full range becomes the limited range of video, as BT.601 defines it."""

import av
import numpy as np
import pytest

from demoreel.media.swapped_yuv import to_limited


def planes(frame):
    rows = (np.frombuffer(p, np.uint8).reshape(-1, p.line_size) for p in frame.planes)
    return [values[: p.height, : p.width] for values, p in zip(rows, frame.planes, strict=True)]


@pytest.mark.parametrize("size", [(32, 32), (35, 33)])
def test_every_level_is_converted(size):
    frame = av.VideoFrame(*size, "yuvj420p")
    for plane in planes(frame):
        plane[:] = np.resize(np.arange(256), plane.shape)
    (y, cb, cr), found = (p.astype(float) for p in planes(frame)), planes(to_limited(frame))
    expected = [16 + y * 219 / 255, *(128 + (c - 128) * 224 / 255 for c in (cb, cr))]
    for plane, levels in zip(found, expected, strict=True):
        assert np.abs(plane - levels).max() < 0.6
