"""Frames for the browser: one image file a step, so that a step can be shown exactly."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterable
from typing import Any

from demoreel.media.ffmpeg_images import JPEG_MAGIC
from demoreel.media.images import encode_jpeg, encode_lossless, opens_as
from demoreel.model.column import Column, block_ranges
from demoreel.model.errors import DemoreelError

_JPEG_QUALITY = 88
_MOST_LOSSLESS_PIXELS = 160 * 160
"""Small frames are shown enlarged, which would show JPEG's blocks too."""

_ENTRY = struct.Struct("<I?")
"""The size of what follows, and whether that is an image file or the text of an error."""


def frame_entries(open_column: Callable[[], Column], steps: range) -> bytes:
    """An entry for each step. A damaged frame does not take its neighbours with it."""
    try:
        column = open_column()
    except DemoreelError as error:
        return _failure(error) * len(steps)
    blocks = block_ranges(len(steps), column.step_bytes)
    return b"".join(_entries(column, steps[start:stop]) for start, stop in blocks)


def _entries(column: Column, steps: range) -> bytes:
    try:
        # Stored files are decoded too: a browser would show a damaged one without a word.
        frames: Iterable[Any] = column[steps.start : steps.stop]
        stored = column.image_files(remade=False)
        files = [
            _image_file(pixels, stored[step] if stored else b"")
            for step, pixels in zip(steps, frames, strict=True)
        ]
    except DemoreelError as error:
        if len(steps) == 1:
            return _failure(error)
        return b"".join(_entries(column, range(step, step + 1)) for step in steps)
    return b"".join(_ENTRY.pack(len(file), True) + file for file in files)


def _image_file(pixels: Any, stored: bytes) -> bytes:
    if stored.startswith(JPEG_MAGIC) and opens_as(stored, pixels):
        return stored
    if pixels.shape[0] * pixels.shape[1] <= _MOST_LOSSLESS_PIXELS:
        return encode_lossless(pixels)
    return encode_jpeg(pixels, _JPEG_QUALITY)


def _failure(error: DemoreelError) -> bytes:
    text = str(error).encode(errors="backslashreplace")
    return _ENTRY.pack(len(text), False) + text
