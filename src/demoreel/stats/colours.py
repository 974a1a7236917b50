"""Hold an episode's colour statistics, on a scale of 0 to 1, in a form that pools over episodes."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from demoreel.model.column import Array
from demoreel.stats.pixels import LEVELS, summarise_colours
from demoreel.stats.summary import QUANTILES, STATISTICS

_MIN, _MAX, _MEAN, _STD = map(STATISTICS.index, ("min", "max", "mean", "std"))
_RISING = [_MIN, *map(STATISTICS.index, QUANTILES), _MAX]
_SHARES_BELOW = np.array([0, *QUANTILES.values(), 1])
_UPPER_EDGES = (np.arange(LEVELS) + 0.5) / (LEVELS - 1)
_ROUNDING = 1 / (LEVELS - 1)
_FRAME_TOLERANCE = 0.08


@dataclass(frozen=True)
class Colours:
    summary: Array
    """Its shape is statistics x channels."""
    histogram: Array
    """Its shape is channels x levels."""

    @classmethod
    def counted(cls, histogram: Array) -> Colours:
        return cls(summarise_colours(histogram), histogram)

    @classmethod
    def declared(cls, summary: Array, pixels: int) -> Colours:
        """Adopt a declared summary, with `pixels` spread evenly between its quantiles."""
        points = np.maximum.accumulate(summary[_RISING]).T
        below = np.zeros((len(points), LEVELS + 1))
        below[:, 1:] = [np.interp(_UPPER_EDGES, known, _SHARES_BELOW) for known in points]
        counts = np.rint(below * pixels)
        return cls(summary, counts[:, 1:] - counts[:, :-1])

    @classmethod
    def unpacked(cls, values: Array) -> Colours:
        rows = values.reshape(len(STATISTICS) + LEVELS, -1)
        return cls(rows[: len(STATISTICS)], rows[len(STATISTICS) :].T)

    def packed(self) -> Array:
        return np.vstack([self.summary, self.histogram.T]).ravel()


def are_possible(summaries: Array) -> Array:
    """Say of each summary whether any pixels could have it, give or take a level."""
    by_statistic = summaries.swapaxes(0, 1)
    points, mean, std = by_statistic[_RISING], by_statistic[_MEAN], by_statistic[_STD]
    # Cantelli's inequality bounds how far from the mean a quantile can lie.
    shares = _SHARES_BELOW[1:-1, np.newaxis, np.newaxis]
    gaps = points[1:-1] - mean
    least_std = np.maximum(gaps * np.sqrt(1 / shares - 1), -gaps / np.sqrt(1 / shares - 1))
    rising = np.diff(points, axis=0, prepend=0, append=1) >= -_ROUNDING
    most_variance = (points[-1] - mean) * (mean - points[0])
    spread = (least_std <= std + _ROUNDING) & (std**2 <= most_variance + _ROUNDING**2)
    return np.asarray(rising.all(axis=(0, 2)) & spread.all(axis=(0, 2)))


def describes(summary: Array, histogram: Array) -> bool:
    """Say whether one frame's histogram is close to its episode's declared mean and spread."""
    gaps = (summarise_colours(histogram) - summary)[[_MEAN, _STD]]
    return bool((np.abs(gaps) <= _FRAME_TOLERANCE).all())


def pool(episodes: Iterable[Colours]) -> Array:
    """Pool episodes, taking extremes and moments from summaries and quantiles from histograms."""
    histogram, mean, variance = np.zeros(1), np.zeros(1), np.zeros(1)
    least, most = np.full(1, np.inf), np.full(1, -np.inf)
    for episode in episodes:
        summary, histogram = episode.summary, histogram + episode.histogram
        share, gap = episode.histogram.sum() / histogram.sum(), summary[_MEAN] - mean
        mean = mean + share * gap
        variance = (1 - share) * (variance + share * gap**2) + share * summary[_STD] ** 2
        least, most = np.minimum(least, summary), np.maximum(most, summary)
    pooled = summarise_colours(histogram)
    pooled[_MEAN], pooled[_STD] = mean, np.sqrt(variance)
    pooled[_RISING] = pooled.clip(least, most)[_RISING]
    pooled[_MIN], pooled[_MAX] = least[_MIN], most[_MAX]
    return pooled
