"""Telling motion from a sensor's noise. Edits and scores share these measures."""

from __future__ import annotations

import numpy as np

from demoreel.model.column import Array

_NOISE_STEPS = 6
_QUIETEST_SHARE = 0.1
# The quietest stretches understate Gaussian noise, so this comes to about six deviations.
_NOISE_MARGIN = 11
_TICKS = 2.5


def noise_band(values: Array) -> Array:
    """Return how far each column wanders at rest: its noise, or a few of its sensor's ticks.

    Values that never rest give too wide a band, so callers limit it to a share of their range.
    """
    if len(values) < _NOISE_STEPS + 2:
        return np.zeros(values.shape[1])
    power = rolling_mean(np.square(np.diff(values, 2, axis=0)), _NOISE_STEPS) / 6
    quiet = int(_QUIETEST_SHARE * len(power))
    noise = np.sqrt(np.partition(power, quiet, axis=0)[quiet].clip(0))
    changes = np.abs(np.diff(values, axis=0))
    tick = np.where(changes > 0, changes, np.inf).min(axis=0)
    # A sensor that flickers between two ticks goes there and straight back.
    flickers = ((values[2:] == values[:-2]) & (changes[1:] > 0) & (changes[1:] < 1.5 * tick)).any(0)
    return np.asarray(np.maximum(_NOISE_MARGIN * noise, np.where(flickers, _TICKS * tick, 0)))


def rolling_mean(values: Array, width: int) -> Array:
    """Return the mean of each run of `width` steps."""
    sums = np.cumsum(np.concatenate([np.zeros_like(values[:1]), values]), axis=0)
    return np.asarray((sums[width:] - sums[:-width]) / width)


def rolling_range(values: Array, width: int) -> Array:
    """Return the range of each run of `width` steps."""
    high, low, covered = values, values, 1
    while covered < width:
        step = min(covered, width - covered)
        high, low = np.maximum(high[step:], high[:-step]), np.minimum(low[step:], low[:-step])
        covered += step
    return np.asarray(high - low)


def runs_of(mask: Array) -> list[tuple[int, int]]:
    """Return the first index, and the one after the last, of each run of true values."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return [(start, stop) for start, stop in edges.reshape(-1, 2).tolist()]
