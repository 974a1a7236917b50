"""Summarise a whole dataset from its episodes' summaries, where the values are not at hand."""

from __future__ import annotations

import numpy as np

from demoreel.model.column import Array
from demoreel.stats.summary import QUANTILES, STATISTICS

_MIN, _MAX, _MEAN, _STD = map(STATISTICS.index, ("min", "max", "mean", "std"))
_QUANTILES = list(map(STATISTICS.index, QUANTILES))
_SHARES = np.array([0, *QUANTILES.values(), 1])
_GRID_POINTS = 1024


def pool_summaries(summaries: Array, weights: Array) -> Array:
    """Return the summary of episodes x statistics x dimensions, given each episode's steps.

    Extremes and moments are exact. Quantiles take each episode's values to be spread evenly
    between its own, and leave out the episodes whose quantiles are NaN.
    """
    pooled = np.full(summaries.shape[1:], np.nan)
    pooled[_MIN], pooled[_MAX] = summaries[:, _MIN].min(axis=0), summaries[:, _MAX].max(axis=0)
    pooled[_MEAN] = np.average(summaries[:, _MEAN], 0, weights)
    squares = summaries[:, _STD] ** 2 + (summaries[:, _MEAN] - pooled[_MEAN]) ** 2
    pooled[_STD] = np.sqrt(np.average(squares, 0, weights))
    for dimension in range(summaries.shape[2]):
        points = summaries[:, [_MIN, *_QUANTILES, _MAX], dimension]
        points = np.maximum.accumulate(points.clip(points[:, :1], points[:, -1:]), axis=1)
        known = np.isfinite(points).all(axis=1)
        if known.any():
            grid = np.linspace(points[known].min(), points[known].max(), _GRID_POINTS)
            below = np.zeros(_GRID_POINTS)
            for episode, weight in zip(points[known], weights[known], strict=True):
                below += weight * np.interp(grid, episode, _SHARES)
            pooled[_QUANTILES, dimension] = grid[below.searchsorted(_SHARES[1:-1] * below[-1])]
    return pooled
