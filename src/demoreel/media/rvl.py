"""Decode RVL, a lossless code for 16-bit depth: runs of zeros, then differences."""

from __future__ import annotations

import numpy as np

from demoreel.media.ffmpeg_images import MAX_PIXELS
from demoreel.media.images import ImageError
from demoreel.model.column import Array

_MOST_NIBBLES_A_PIXEL = 8


def decode_rvl(data: bytes, height: int, width: int) -> Array:
    size = height * width
    if not 0 < size <= MAX_PIXELS or len(data) * 2 > (size + 4) * _MOST_NIBBLES_A_PIXEL:
        raise ImageError(f"the RVL image declares a size of {height}x{width}, which cannot be")
    numbers = _numbers(data)
    is_difference = np.zeros(len(numbers), bool)
    is_measured = np.zeros(size, bool)
    pixel = at = 0
    while pixel < size and at + 2 <= len(numbers):
        zeros, count = numbers[at : at + 2].tolist()
        is_difference[at + 2 : at + 2 + count] = True
        is_measured[pixel + zeros : pixel + zeros + count] = True
        pixel, at = pixel + zeros + count, at + 2 + count
    if pixel != size or at > len(numbers):
        raise ImageError("the image cannot be decoded (its RVL data does not fill it)")
    folded = numbers[is_difference]
    depth = np.zeros(size, np.uint16)
    depth[is_measured] = np.cumsum((folded >> 1) ^ -(folded & 1)) & 0xFFFF
    return depth.reshape(height, width, 1)


def _numbers(data: bytes) -> Array:
    """Each word is read from its top nibble down. A nibble's top bit says that more follow."""
    words = np.frombuffer(data, "<u4", len(data) // 4).astype(">u4").view(np.uint8)
    nibbles = np.stack([words >> 4, words & 15], axis=1).ravel()
    ends = np.flatnonzero(nibbles < 8) + 1
    lengths = np.diff(ends, prepend=0)
    numbers = np.zeros(len(ends), np.int64)
    for place in range(min(int(lengths.max(initial=0)), 11)):
        longer = np.flatnonzero(lengths > place)
        groups = nibbles[ends[longer] - lengths[longer] + place] & 7
        numbers[longer] |= groups.astype(np.int64) << 3 * place
    return numbers
