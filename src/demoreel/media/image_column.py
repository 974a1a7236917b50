"""Columns of pictures."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from demoreel.media.images import ImageError, decode_image, swap_channels
from demoreel.model.column import Array, Column, Values
from demoreel.model.errors import DamagedDataError, Place
from demoreel.model.field import Field
from demoreel.model.stored import EncodedImages, Stored

_UNKNOWN_IMAGE_BYTES = 4 << 20


class ImageColumn(Column):
    """One image file a step, decoded on demand. `swapped` files have red and blue exchanged."""

    def __init__(
        self, field: Field, files: Sequence[bytes], place: Place, swapped: bool = False
    ) -> None:
        super().__init__(field, len(files), place)
        self._files = files
        self._swapped = swapped

    def stored(self) -> Stored | None:
        return EncodedImages(self._files, self._swapped)

    @property
    def step_bytes(self) -> int:
        return _UNKNOWN_IMAGE_BYTES if self.field.varies else super().step_bytes

    def read_range(self, start: int, stop: int) -> Values:
        if self.field.varies:
            return [self._pixels(step) for step in range(start, stop)]
        if stop - start == 1:
            return self._pixels(start)[np.newaxis]
        frames = np.empty((stop - start, *self.field.known_shape), self.field.dtype)
        for step in range(start, stop):
            frames[step - start] = self._pixels(step)
        return frames

    def decode(self, data: bytes) -> Array:
        return decode_image(data, self.field.shape, self.field.dtype, self._swapped)

    def _pixels(self, step: int) -> Array:
        try:
            return self.decode(self._files[step])
        except ImageError as error:
            raise DamagedDataError(self.place.at(step), str(error)) from error


class SwappedColumn(Column):
    """Another camera column with red and blue exchanged."""

    def __init__(self, inner: Column) -> None:
        super().__init__(inner.field, len(inner), inner.place)
        self._inner = inner

    def stored(self) -> Stored | None:
        stored = self._inner.stored()
        if isinstance(stored, EncodedImages):
            return EncodedImages(stored.files, not stored.swapped)
        return None

    @property
    def step_bytes(self) -> int:
        return self._inner.step_bytes

    def read_range(self, start: int, stop: int) -> Values:
        frames = self._inner.read_range(start, stop)
        return (
            list(map(swap_channels, frames)) if isinstance(frames, list) else swap_channels(frames)
        )
