"""Read cameras at half size, for video that is only looked at."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from functools import partial

import numpy as np

from demoreel.media.scaled_reading import read_scaled
from demoreel.model.column import Column, Values
from demoreel.model.episode import Episode
from demoreel.model.views import DerivedColumn

_NARROWEST_HALVED = 320


def at_half_size(episode: Episode, cameras: Collection[str]) -> Episode:
    """Return an episode of these cameras alone. Small ones and varying ones keep their size."""
    columns = {name: partial(_halved, episode[name]) for name in cameras}
    return Episode(episode.length, columns, dict, episode.origin, lambda: episode.final)


def _halved(column: Column) -> Column:
    if column.field.varies or column.field.known_shape[1] < _NARROWEST_HALVED:
        return column
    height, width, channels = column.field.known_shape
    shape = (max(1, height // 2), width // 2, channels)
    return _ScaledColumn(replace(column.field, shape=shape), column)


class _ScaledColumn(DerivedColumn):
    def read_range(self, start: int, stop: int) -> Values:
        height, width, _ = self.field.known_shape
        return np.array(list(read_scaled(self._inner, range(start, stop), (height, width))))
