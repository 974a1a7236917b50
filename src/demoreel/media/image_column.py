"""Read columns of image files."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from demoreel.media.images import ImageError, decode_image, decode_jpeg_into, swap_channels
from demoreel.model.column import Array, Column, Values
from demoreel.model.errors import DamagedDataError, Place
from demoreel.model.field import Field
from demoreel.model.stored import EncodedImages, Stored
from demoreel.model.views import DerivedColumn

_UNKNOWN_IMAGE_BYTES = 4 << 20


class ImageColumn(Column):
    """This column decodes one image file a step, on demand. `swapped` files are BGR."""

    def __init__(
        self, field: Field, files: Sequence[bytes], place: Place, swapped: bool = False
    ) -> None:
        super().__init__(field, len(files), place)
        self._files = files
        self._swapped = swapped
        plain = type(self).decode is ImageColumn.decode and field.dtype == np.uint8
        self._is_plain_rgb = plain and field.shape[2:] == (3,)

    def stored(self) -> Stored | None:
        return EncodedImages(self._files, self._swapped)

    @property
    def step_bytes(self) -> int:
        return _UNKNOWN_IMAGE_BYTES if self.field.varies else super().step_bytes

    def read_range(self, start: int, stop: int) -> Values:
        if self.field.varies:
            return [self._pixels(step) for step in range(start, stop)]
        frames = np.empty((stop - start, *self.field.known_shape), self.field.dtype)
        self.fill(range(start, stop), frames)
        return frames

    def read(self, steps: Sequence[int] | Array, out: Array | None = None) -> Values:
        wanted = self._positions(steps)
        if self.field.varies or wanted.ndim != 1:
            return super().read(wanted, out)
        out = self._buffer(wanted, out)
        self.fill(wanted.tolist(), out)
        return out

    def decode(self, data: bytes) -> Array:
        return decode_image(data, self.field.shape, self.field.dtype, self._swapped)

    def fill(self, steps: Sequence[int], out: Array) -> None:
        """Each distinct step is decoded once, and a JPEG straight into its place."""
        rows: dict[int, int] = {}
        for row, step in enumerate(steps):
            if rows.setdefault(step, row) != row:
                out[row] = out[rows[step]]
                continue
            data = self._files[step]
            if not (self._is_plain_rgb and decode_jpeg_into(data, out[row], self._swapped)):
                out[row] = self._pixels(step, data)

    def _pixels(self, step: int, data: bytes | None = None) -> Array:
        try:
            return self.decode(self._files[step] if data is None else data)
        except ImageError as error:
            raise DamagedDataError(self.place.at(step), str(error)) from error


class SwappedColumn(DerivedColumn):
    """This column is another camera's, with red and blue exchanged."""

    def __init__(self, inner: Column) -> None:
        super().__init__(inner.field, inner)

    def stored(self) -> Stored | None:
        stored = self._inner.stored()
        if isinstance(stored, EncodedImages):
            return replace(stored, swapped=not stored.swapped)
        return None

    def read_range(self, start: int, stop: int) -> Values:
        frames = self._inner.read_range(start, stop)
        return (
            list(map(swap_channels, frames)) if isinstance(frames, list) else swap_channels(frames)
        )

    def read(self, steps: Sequence[int] | Array, out: Array | None = None) -> Values:
        stored = self.stored()
        if isinstance(stored, EncodedImages) and isinstance(self._inner, ImageColumn):
            # The decoder exchanges the channels for nothing.
            return ImageColumn(self.field, stored.files, self.place, stored.swapped).read(
                steps, out
            )
        return super().read(steps, out)
