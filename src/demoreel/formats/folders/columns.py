"""Read a signal as a column of its field."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from demoreel.contract.trees import column_of
from demoreel.formats.folders.folder_map import FieldSettings
from demoreel.formats.folders.signals import Contents, Video
from demoreel.media.image_column import ImageColumn, SwappedColumn
from demoreel.media.images import encode_lossless, swap_channels
from demoreel.media.video_column import open_video
from demoreel.model.column import Array, Column, Values
from demoreel.model.errors import DamagedDataError, Place
from demoreel.model.field import Field, shape_text
from demoreel.model.stored import JPEG_MAGIC, PNG_MAGIC, LazyFiles
from demoreel.model.views import RelabelledColumn

_MAGIC = (JPEG_MAGIC, PNG_MAGIC)
_DEPTH_LEVELS = (1 << 24) - 1


def open_column(
    field: Field, contents: Contents, settings: FieldSettings, number: int, is_bgr: bool
) -> Column:
    """Return all of a signal's rows, before they are paired with steps."""
    signal = contents.signals[field.name]
    values, place = signal.values, Place(signal.file, number, field.name)
    column: Column
    if isinstance(values, Video):
        video = open_video(values.file, field.name, place)
        if video.field.shape != field.shape:
            found, wanted = shape_text(video.field.shape[:2]), shape_text(field.shape[:2])
            raise DamagedDataError(place, f"the video is {found}, where others are {wanted}")
        column = RelabelledColumn(field, video)
    elif isinstance(values, LazyFiles) and settings.near:
        near, far = (
            _plane(contents, key, field.name, place) for key in (settings.near, settings.far)
        )
        column = _PackedDepth(field, values, near, far, place)
    elif isinstance(values, LazyFiles) and field.encoded:
        return ImageColumn(field, image_files(values, settings, field.name), place, is_bgr)
    else:
        column = column_of(field, values, place)
    return SwappedColumn(column) if is_bgr else column


def image_files(files: LazyFiles, settings: FieldSettings, name: str) -> LazyFiles:
    """Return image files, with a lossless one made of any row that is bare pixels."""
    if not settings.raw_sizes:
        return files
    return LazyFiles(len(files), partial(_as_file, files, settings, "depth" in name))


def _as_file(files: LazyFiles, settings: FieldSettings, is_depth: bool, step: int) -> bytes:
    data = files[step]
    dtype, channels = (np.dtype(np.uint16), 1) if is_depth else (np.dtype(np.uint8), 3)
    for height, width in settings.raw_sizes:
        if len(data) == height * width * channels * dtype.itemsize and not data.startswith(_MAGIC):
            pixels = np.frombuffer(data, dtype).reshape(height, width, channels)
            # The rows are what OpenCV would have been given to encode.
            return encode_lossless(pixels if is_depth else swap_channels(pixels))
    return data


def _plane(contents: Contents, key: str, name: str, place: Place) -> Array:
    key = key.replace("{camera}", name.removesuffix("_depth"))
    signal = contents.signals.get(key)
    value = signal.values if signal else contents.attrs.get(key)
    if value is None:
        raise DamagedDataError(place, f"there is no {key} to turn its depth into metres")
    return np.resize(np.asarray(value, float), len(contents.signals[name]))


class _PackedDepth(Column):
    """This column unpacks depth from 24 bits of colour, red highest, between clipping planes."""

    def __init__(
        self, field: Field, files: LazyFiles, near: Array, far: Array, place: Place
    ) -> None:
        super().__init__(field, len(files), place)
        colour = replace(field, dtype=np.dtype(np.uint8), shape=(*field.shape[:2], 3))
        self._images = ImageColumn(colour, files, place)
        self._near, self._far = (plane.reshape(-1, 1, 1) for plane in (near, far))

    def read_range(self, start: int, stop: int) -> Values:
        levels = np.asarray(self._images.read_range(start, stop)) @ np.array([65536.0, 256, 1])
        near, far = self._near[start:stop], self._far[start:stop]
        metres = near + levels / _DEPTH_LEVELS * (far - near)
        return np.asarray(metres[..., np.newaxis], np.float32)
