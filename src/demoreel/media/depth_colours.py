"""Show depth as colour images."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np

from demoreel.model.column import Array, Column, Values
from demoreel.model.errors import DamagedDataError
from demoreel.model.field import Role
from demoreel.model.views import DerivedColumn

# From near to far. Brightness falls throughout, so the order survives any colour blindness.
_STOPS = ((253, 240, 130), (250, 160, 60), (220, 75, 95), (135, 45, 150), (40, 40, 125))
_LEVELS = 255
_COLOURS = np.zeros((_LEVELS + 1, 3), np.uint8)
_COLOURS[1:] = np.transpose(
    [
        np.interp(np.linspace(0, len(_STOPS) - 1, _LEVELS), range(len(_STOPS)), channel)
        for channel in zip(*_STOPS, strict=True)
    ]
)
_FRAMES_SAMPLED = 8
_PIXELS_SAMPLED = 20_000


class ColouredDepth(DerivedColumn):
    """This column shows depth as a camera: yellow is near, blue is far, and black is unmeasured."""

    def __init__(self, depth: Column) -> None:
        field = replace(
            depth.field,
            dtype=np.dtype(np.uint8),
            shape=(*depth.field.shape[:2], 3),
            role=Role.CAMERA,
            encoded=False,
            video=False,
        )
        super().__init__(field, depth)

    @cached_property
    def span(self) -> tuple[float, float]:
        """Return near and far for the whole episode, ignoring outliers."""
        samples = [np.empty(0)]
        for step in np.unique(np.linspace(0, len(self) - 1, _FRAMES_SAMPLED, dtype=int)):
            # Corruption is reported when that step is shown.
            with suppress(DamagedDataError):
                values = np.ravel(self._inner[step])
                values = values[_measured(values)]
                samples.append(values[:: 1 + values.size // _PIXELS_SAMPLED])
        measured = np.concatenate(samples)
        near, far = np.percentile(measured, (1, 99)) if measured.size else (0, 1)
        return float(near), float(far)

    def colour(self, depth: Array) -> Array:
        near, far = self.span
        depth = depth.reshape(depth.shape[:2])
        with np.errstate(over="ignore", invalid="ignore"):
            levels = (depth.astype(np.float32) - near) * ((_LEVELS - 1) / ((far - near) or 1))
            levels = np.where(_measured(depth), levels.clip(0, _LEVELS - 1) + 1, 0)
            return _COLOURS.take(levels.astype(np.uint8), axis=0)

    def read_range(self, start: int, stop: int) -> Values:
        frames = [self.colour(depth) for depth in self._inner.read_range(start, stop)]
        return frames if self.field.varies else np.array(frames, np.uint8)


def _measured(depth: Array) -> Array:
    return np.asarray(np.isfinite(depth) & (depth != 0))
