"""Compute two published measures of smoothness. Both are negative, and higher is smoother."""

from __future__ import annotations

import math

import numpy as np

from demoreel.model.column import Array

_PADDING_DOUBLINGS = 4
_HIGHEST_HZ = 10
_LEAST_MAGNITUDE = 0.05


def sparc(speed: Array, fps: float) -> float:
    """Return the spectral arc length of a speed profile, or NaN if nothing moves.

    See Balasubramanian et al., "On the analysis of movement smoothness", 2015.
    """
    size = 2 ** (math.ceil(math.log2(max(1, len(speed)))) + _PADDING_DOUBLINGS)
    spectrum = np.abs(np.fft.rfft(speed, size))[: int(_HIGHEST_HZ * size / fps) + 1]
    if not spectrum.max() > 0:
        return math.nan
    spectrum /= spectrum.max()
    strong = np.flatnonzero(spectrum >= _LEAST_MAGNITUDE)
    steps = np.diff(spectrum[strong[0] : strong[-1] + 1])
    return -float(np.sqrt(steps**2 + 1 / max(1, len(steps)) ** 2).sum())


def ldlj(speed: Array) -> float:
    """Return the log dimensionless jerk of a speed profile, or NaN if the speed is constant."""
    jerk = float(np.square(np.diff(speed, 2)).sum())
    # The step's duration cancels out.
    return -math.log(len(speed) ** 3 * jerk / np.abs(speed).max() ** 2) if jerk else math.nan
