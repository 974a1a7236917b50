"""Frames that say which episode, step and camera they are, through any codec.

A frame is a grid of 5 x 5 blocks. The top left one is red and the bottom right one blue, which
shows flips and swapped channels. The others are the bits of the three numbers.
"""

import io

import numpy as np
from PIL import Image

_GRID = 5
_BITS = (9, 11, 3)


def paint(episode, step, camera=0, height=40, width=40):
    numbers = zip((episode, step, camera), _BITS, strict=True)
    bits = [number >> bit & 1 for number, count in numbers for bit in range(count)]
    greys = [[210 if bit else 40] * 3 for bit in bits]
    blocks = np.array([(220, 30, 30), *greys, (30, 30, 220)], np.uint8).reshape(_GRID, _GRID, 3)
    return blocks[np.arange(height) * _GRID // height][:, np.arange(width) * _GRID // width]


def read_paint(frame):
    """(episode, step, camera). Fails if the frame is flipped, or its colours or range are off."""
    rows, columns = (
        ((np.arange(_GRID) + 0.5) * size / _GRID).astype(int) for size in frame.shape[:2]
    )
    red, *greys, blue = frame[rows][:, columns].reshape(-1, 3).astype(int)
    assert np.abs(red - (220, 30, 30)).max() < 45, f"the red corner is {red}"
    assert np.abs(blue - (30, 30, 220)).max() < 45, f"the blue corner is {blue}"
    levels = np.mean(greys, axis=1)
    bits = [int(level > 125) for level in levels]
    drift = np.mean(np.where(bits, levels - 210, 40 - levels))
    assert abs(drift) < 6, f"the contrast is off by {drift:.0f} levels"
    numbers = []
    for count in _BITS:
        numbers.append(sum(bit << place for place, bit in enumerate(bits[:count])))
        bits = bits[count:]
    return tuple(numbers)


def encode(pixels, format="JPEG", **options):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, format, **({"quality": 95} | options))
    return file.getvalue()


def psnr(first, second):
    error = np.mean((np.asarray(first, float) - np.asarray(second, float)) ** 2)
    return 10 * np.log10(255**2 / max(error, 1e-9))
