"""Encode frames for the browser, with one image file a step so that each step shows exactly."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from demoreel.contract.roles import is_mask
from demoreel.media.depth_colours import ColouredDepth
from demoreel.media.ffmpeg_images import JPEG_MAGIC
from demoreel.media.images import encode_jpeg, encode_lossless, opens_as
from demoreel.model.column import Array, Column, Values, block_ranges
from demoreel.model.errors import DemoreelError
from demoreel.model.field import Role
from demoreel.model.views import DerivedColumn

_JPEG_QUALITY = 88
_MOST_LOSSLESS_PIXELS = 160 * 160
"""Small frames are shown enlarged, which would show JPEG's blocks too."""

_ENTRY = struct.Struct("<I?")
"""An entry's header gives its size, and says whether it is an image file or an error's text."""


# Label 0 is the background. The others are far apart in hue.
_LABEL_COLOURS = np.array(
    [
        *((230, 159, 0), (86, 180, 233), (0, 158, 115), (240, 228, 66), (0, 114, 178)),
        *((213, 94, 0), (204, 121, 167), (255, 255, 255), (136, 204, 68), (136, 85, 221)),
        (153, 153, 153),
    ],
    np.uint8,
)


class ColouredLabels(DerivedColumn):
    """This column shows a mask as a camera, with a colour for each label and black for 0."""

    def __init__(self, mask: Column) -> None:
        shape = (*mask.field.shape[:2], 3)
        plain = replace(mask.field, encoded=False, video=False, role=Role.CAMERA)
        super().__init__(replace(plain, dtype=np.dtype(np.uint8), shape=shape), mask)

    def colour(self, mask: Array) -> Array:
        channels = np.nan_to_num(mask.reshape(*mask.shape[:2], -1)).round().astype(np.int64)
        labels = channels @ 256 ** np.arange(channels.shape[2])
        colours = _LABEL_COLOURS[(labels - 1) % len(_LABEL_COLOURS)]
        return np.asarray(colours * (labels != 0)[..., None])

    def read_range(self, start: int, stop: int) -> Values:
        return [self.colour(mask) for mask in self._inner.read_range(start, stop)]


def in_colour(column: Column) -> Column:
    """Return any column of images as RGB. Other values than labels are coloured as depth is."""
    field = column.field
    if field.role is Role.CAMERA:
        return column
    if field.role is not Role.DEPTH and is_mask(field):
        return ColouredLabels(column)
    if field.shape[2:] in ((), (1,)):
        return ColouredDepth(column)
    is_rgb = field.shape[2:] == (3,) and field.dtype == np.uint8
    return column if is_rgb else ColouredLabels(column)


def entry(file: bytes) -> bytes:
    return _ENTRY.pack(len(file), True) + file


def final_entry(open_column: Callable[[], Column], final: Any) -> bytes:
    """Return the entry for the observation after the last action, which may be None."""
    if final is None:
        return failure("This camera has no final observation.")
    try:
        column, pixels = open_column(), np.asarray(final)
    except DemoreelError as error:
        return failure(error)
    pixels = column.colour(pixels) if isinstance(column, ColouredDepth | ColouredLabels) else pixels
    return entry(_image_file(pixels, b"", isinstance(column, ColouredLabels)))


def frame_entries(open_column: Callable[[], Column], steps: range) -> bytes:
    """Return an entry for each step. A corrupt frame does not take its neighbours with it."""
    try:
        column = open_column()
    except DemoreelError as error:
        return failure(error) * len(steps)
    blocks = block_ranges(len(steps), column.step_bytes)
    return b"".join(_entries(column, steps[start:stop]) for start, stop in blocks)


def _entries(column: Column, steps: range) -> bytes:
    try:
        # Stored files are decoded too: a browser would show a damaged one without a word.
        frames: Iterable[Any] = column[steps.start : steps.stop]
        stored = column.image_files(on_demand=False)
        files = [
            _image_file(pixels, stored[step] if stored else b"", isinstance(column, ColouredLabels))
            for step, pixels in zip(steps, frames, strict=True)
        ]
    except DemoreelError as error:
        if len(steps) == 1:
            return failure(error)
        return b"".join(_entries(column, range(step, step + 1)) for step in steps)
    return b"".join(map(entry, files))


def _image_file(pixels: Any, stored: bytes, lossless: bool) -> bytes:
    if stored.startswith(JPEG_MAGIC) and opens_as(stored, pixels):
        return stored
    if lossless or pixels.shape[0] * pixels.shape[1] <= _MOST_LOSSLESS_PIXELS:
        return encode_lossless(pixels)
    return encode_jpeg(pixels, _JPEG_QUALITY)


def failure(error: DemoreelError | str) -> bytes:
    text = str(error).encode(errors="backslashreplace")
    return _ENTRY.pack(len(text), False) + text
