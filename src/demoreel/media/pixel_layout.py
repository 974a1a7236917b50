"""Read cameras that are stored as floats or wide integers, or with the channels first."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from demoreel.model.column import Array, Column, Values, block_ranges
from demoreel.model.errors import DamagedDataError
from demoreel.model.field import Field

_FLOAT32_STEP = 2.0**-23
_FLOATS = ("float16", "float32", "float64")


@dataclass(frozen=True)
class PixelLayout:
    """A layout says how stored values differ from uint8 HWC. No pixel is ever rounded."""

    dtype: str = "uint8"
    channels_first: bool = False
    white: int = 255
    """This is the stored value of full brightness: 255 or 1."""

    @classmethod
    def from_json(cls, content: Mapping[str, Any]) -> PixelLayout:
        dtype = content["dtype"] if content.get("dtype") in _FLOATS else "uint8"
        white = 1 if dtype in _FLOATS and content.get("white") == 1 else 255
        return cls(dtype, bool(content.get("channels_first")), white)

    def __str__(self) -> str:
        order = ", channels first" if self.channels_first else ""
        return f"{self.dtype} from 0 to {self.white}{order}"

    def camera(self, stored: Field) -> Field:
        shape = (*stored.shape[1:], stored.shape[0]) if self.channels_first else stored.shape
        return replace(stored, dtype=np.dtype(np.uint8), shape=shape)

    def stored_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return (shape[2], *shape[:2]) if self.channels_first else shape

    def to_pixels(self, values: Array) -> Array | None:
        """Convert time-first values, or return None if a pixel would have to be rounded."""
        pixels = values
        if self.dtype != "uint8":
            with np.errstate(invalid="ignore", over="ignore"):
                pixels = (values if self.white == 255 else np.rint(values * 255)).astype(np.uint8)
            # Dividing by 255 and multiplying by its inverse differ in float32's last bit.
            scaled = self._scaled(pixels)
            if not np.array_equal(scaled, values) and (
                self.white == 255 or not np.abs(scaled - values).max() <= _FLOAT32_STEP
            ):
                return None
        if not self.channels_first:
            return pixels
        # Strided copies are several times faster than copying a transposed view.
        return np.stack([pixels[:, channel] for channel in range(pixels.shape[1])], axis=-1)

    def from_pixels(self, pixels: Array) -> Array:
        return self._scaled(np.moveaxis(pixels, -1, 1) if self.channels_first else pixels)

    def _scaled(self, pixels: Array) -> Array:
        values = pixels.astype(self.dtype, copy=False)
        return values if self.white == 255 else values / values.dtype.type(255)


class PixelColumn(Column):
    """This column reads values in some `PixelLayout` as a camera."""

    def __init__(self, field: Field, stored: Column, layout: PixelLayout) -> None:
        super().__init__(field, len(stored), stored.place)
        self._stored = stored
        self._layout = layout

    def read_range(self, start: int, stop: int) -> Values:
        frames = np.empty((stop - start, *self.field.known_shape), np.uint8)
        for low, high in block_ranges(stop - start, self._stored.step_bytes):
            frames[low:high] = self._pixels(start + low, start + high)
        return frames

    def _pixels(self, start: int, stop: int) -> Array:
        values = np.asarray(self._stored.read_range(start, stop))
        pixels = self._layout.to_pixels(values)
        if pixels is not None:
            return pixels
        bad = next(
            n for n, frame in enumerate(values) if self._layout.to_pixels(frame[None]) is None
        )
        raise DamagedDataError(
            self.place.at(start + bad),
            f"the frame has values between or beyond the 256 levels that the others have "
            f"({self._layout}), and they are never rounded",
            "Convert with --skip-bad to leave the episode out, or with --drop for the field.",
        )
