"""Finding by how many steps one signal follows another. `check` and `score` both use this."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from demoreel.model.column import Array

MAX_LAG_SECONDS = 2
SLOWEST_RESPONSE_SECONDS = 0.5
_GAPS = 3
_LEAST_OVERLAP = 0.65


class Peak(NamedTuple):
    """The best lag of a curve, its correlation, and by how much that beats the expected lag's."""

    lag: int
    correlation: float
    gain: float


def reach_at(fps: float) -> int:
    """Return how many steps a curve spans on each side, which is a little past the largest lag."""
    return round(MAX_LAG_SECONDS * fps) + 2


def correlations(cause: Array, effect: Array, reach: int) -> Array:
    """Return the correlation of each pair of columns, with the effect `-reach` to `reach` late."""
    cause, effect = cause - cause.mean(axis=0), effect - effect.mean(axis=0)
    length, lags = len(cause), np.arange(-reach, reach + 1)
    size = 1 << (length + reach).bit_length()
    spectra = np.fft.rfft(cause, size, axis=0).conj() * np.fft.rfft(effect, size, axis=0)
    products = np.fft.irfft(spectra, size, axis=0)[lags % size]
    norms = np.sqrt(_overlapping_power(cause, lags) * _overlapping_power(effect, -lags))
    weights = _weights(1 - np.abs(lags) / length)[:, np.newaxis]
    return np.asarray(weights * products / np.where(norms > 1e-18, norms, np.inf)).clip(-1, 1)


def camera_curve(images: Array, steps: Array, pose: Array, reach: int) -> Array:
    """Return how well the change between images matches the robot's, at each lag of the camera.

    Args:
        images: Thumbnails, flattened, of evenly spaced steps.
        steps: Those steps.
        pose: The robot's pose at every step, in comparable units.
        reach: The largest lag to try.
    """
    shown = steps - np.arange(-reach, reach + 1)[:, np.newaxis]
    inside = (shown >= 0) & (shown < len(pose))
    poses = pose.astype(np.float32)[shown.clip(0, len(pose) - 1)]
    curves = []
    for gap in range(1, min(_GAPS, len(steps) // 4) + 1):
        # An image's change levels off as the motion grows, which a root follows well enough.
        seen = np.abs(images[gap:] - images[:-gap]).mean(axis=1)
        moved = np.sqrt(np.linalg.norm(poses[:, gap:] - poses[:, :-gap], axis=2))
        curves.append(_masked_correlation(seen, moved, inside[:, gap:] & inside[:, :-gap]))
    return np.mean(curves, axis=0) if curves else np.zeros(2 * reach + 1)


def peak(curve: Array, expected: int = 0) -> Peak:
    """Return a curve's best lag. One at either end is no peak, and has no correlation."""
    at, reach = int(curve.argmax()), len(curve) // 2
    if at in (0, len(curve) - 1):
        return Peak(0, 0.0, 0.0)
    return Peak(at - reach, float(curve[at]), float(curve[at] - curve[reach + expected]))


def _masked_correlation(seen: Array, moved: Array, valid: Array) -> Array:
    count = valid.sum(axis=1, keepdims=True).clip(1)
    first, second = (
        (values - (values * valid).sum(axis=1, keepdims=True) / count) * valid
        for values in (seen, moved)
    )
    norms = np.sqrt(np.square(first).sum(axis=1) * np.square(second).sum(axis=1))
    found = (first * second).sum(axis=1) / np.maximum(norms, 1e-12)
    return np.asarray(found * _weights(count[:, 0] / valid.shape[1]))


def _overlapping_power(values: Array, lags: Array) -> Array:
    """Return the sum of squares of the steps that have a partner at each lag."""
    sums = np.cumsum(np.square(np.concatenate([values[:1] * 0, values])), axis=0)
    stops, starts = (len(values) - lags).clip(0, len(values)), (-lags).clip(0, len(values))
    return np.asarray(sums[stops] - sums[starts])


def _weights(overlaps: Array) -> Array:
    """Prefer the smaller of two equal lags, and ignore short overlaps, which fit by chance."""
    return np.where(overlaps >= _LEAST_OVERLAP, 0.95 + 0.05 * overlaps, 0)
