"""Find by how many steps one signal follows another, for both `check` and `score`."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from demoreel.model.column import Array

MAX_LAG_SECONDS = 2
SLOWEST_RESPONSE_SECONDS = 0.5
_GAPS = 3
_LEAST_OVERLAP = 0.65
_SHORTEST_GAP_OF_REACH, _TREND_OF_REACH = 0.04, 0.7
_SPEED_FLOOR, _MOTION_FLOOR = 0.1, 0.3
_JUMP_SHARE = 0.9


class Peak(NamedTuple):
    """A peak is a curve's best lag, its correlation, and its gain over the expected lag's."""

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
    # A lone jump, such as from a stale first state, would match any one change in the images.
    travel = np.linalg.norm(np.diff(pose, axis=0), axis=1)
    if travel.max(initial=0) > _JUMP_SHARE * travel.sum():
        return np.zeros(2 * reach + 1)
    shown = steps - np.arange(-reach, reach + 1)[:, np.newaxis]
    curves = []
    stride = int(np.diff(steps).max(initial=1))
    radius = trend_radius(reach, stride)
    # At a high rate, neighbouring frames differ by under a pixel, or are repeats.
    shortest = max(1, round(_SHORTEST_GAP_OF_REACH * reach / stride))
    for gap in range(shortest, min(_GAPS * shortest, len(steps) // 4) + 1, shortest):
        moved, starts = robot_motion(pose, gap * stride), shown[:, :-gap]
        inside = (starts >= 0) & (starts < len(moved))
        motions = np.abs(images[gap:] - images[:-gap]).mean(axis=1), moved.take(starts, mode="clip")
        seen, moved = (bursts(motion, inside, radius) for motion in motions)
        curves.append(_masked_correlation(seen, moved, inside))
    return np.mean(curves, axis=0) if curves else np.zeros(2 * reach + 1)


def robot_motion(pose: Array, gap: int) -> Array:
    """Return how far the robot moves from each step to the one `gap` later.

    Each joint counts in units of its own speed in this episode, because a camera may show a slow
    joint as clearly as a fast one.
    """
    speeds = np.diff(pose, axis=0).std(axis=0)
    units = speeds.clip(max(_SPEED_FLOOR * speeds.max(), 1e-12))
    return np.asarray(np.linalg.norm((pose[gap:] - pose[:-gap]) / units, axis=1))


def bursts(motion: Array, valid: Array, radius: int) -> Array:
    """Return the logarithm of a motion, less its mean over `radius` samples on each side.

    A motion changes more pixels when it is near the camera. That factor drifts slowly, and this
    removes it, which leaves the starts and stops by which a lag shows. The result has a row for
    each row of `valid`, which marks the samples that count.
    """
    logs = np.log1p(motion / max(_MOTION_FLOOR * motion.mean(), 1e-12), dtype=float) * valid
    padding, width = ((0, 0), (radius + 1, radius)), 2 * radius + 1
    sums, counts = (np.pad(values, padding).cumsum(axis=1) for values in (logs, valid))
    means = (sums[:, width:] - sums[:, :-width]) / (counts[:, width:] - counts[:, :-width]).clip(1)
    # Rounding errors of a steady motion must not pass for a signal.
    return np.asarray((logs - means).round(9))


def trend_radius(reach: int, stride: int = 1) -> int:
    """Return the radius for `bursts` of samples that are `stride` steps apart."""
    return max(3, round(_TREND_OF_REACH * reach / stride))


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
