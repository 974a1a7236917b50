"""Detect an idle robot, a wrong unit and a frozen camera, for both `score` and `check`.

Unless a function says otherwise, its arrays have a row for each episode and a column for each
dimension of the state and the action.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from demoreel.model.column import Array
from demoreel.scoring.result import Range

CODEC_NOISE = 4
"""A pixel of a repeated image may differ by this many levels after compression."""
FROZEN_SHARE = 0.25
"""A camera should show a motion that covers this share of the robot's range."""

_IDLE_SHARE = 0.1
_RESTING = 0.02
_UNIT_FACTOR = 8
_UNIT_RATIOS = {"degrees and radians": (20, 160), "millimetres and metres": (400, 2500)}


def scales_of(usual: Array, ranges: Array, kinds: Sequence[Hashable]) -> Array:
    """Return the positive unit in which each dimension's motion is measured.

    That is its `usual` range, unless it rests. A resting joint is scaled like the others of its
    kind, since its own range is only noise.
    """
    scale, wide = usual.copy(), np.quantile(ranges, 0.9, axis=0, method="higher")
    for kind in set(kinds):
        alike = np.array([other == kind for other in kinds])
        scale[alike] = scale[alike].clip(np.quantile(scale[alike], 0.75, method="lower") / 4)
        # Where those rest too, the episodes in which it does move give its scale.
        widest = scale[alike].max()
        rests = alike & (scale < _RESTING * widest)
        scale[rests] = scale[rests].clip(np.minimum(wide[rests], widest) / 4)
    scale = np.where(scale > 0, scale, ranges.max(axis=0))
    return np.where(scale > 0, scale, 1)


def upper_median(values: Array) -> Array:
    """Return each column's median, which is the higher value where two are in the middle."""
    return np.asarray(np.quantile(values, 0.5, axis=0, method="higher"))


def is_idle(extents: Array, usual: Array | float) -> Array:
    """Mark the idle episodes, given the widest scaled range of each and that of its peers."""
    return np.asarray(extents <= _IDLE_SHARE * usual)


def unit_factors(levels: Array, ranges: Array, roughness: Array, is_relative: bool) -> Array:
    """Return the factor by which each episode's unit differs from the usual one, or NaN.

    A wrong unit scales the level, the range and the roughness of a group's values alike.

    Args:
        levels: The largest magnitude of each of the group's dimensions, which must all move.
        ranges: The range of each of those dimensions.
        roughness: One measure for each episode that grows with noise, such as its jerk.
        is_relative: The values are increments or velocities.
    """
    by_level, by_range = (np.median(v / upper_median(v), axis=1) for v in (levels, ranges))
    larger = np.minimum(by_level, by_range) > _UNIT_FACTOR
    # An arm that rests, or whose increments are zero, is small without being in radians.
    smaller = (np.maximum(by_level, by_range) < 1 / _UNIT_FACTOR) & (by_range > by_level / 4)
    smaller &= (roughness / upper_median(roughness) < 4 * by_range) & (not is_relative)
    return np.where(larger | smaller, by_level, np.nan)


def units_of(factor: float) -> str | None:
    """Return the pair of units that differ by about this factor, or by its inverse."""
    factor = max(factor, 1 / factor)
    return next((units for units, (low, high) in _UNIT_RATIOS.items() if low < factor < high), None)


def pixel_changes(frames: Array) -> tuple[Array, Array]:
    """Return, from each flattened frame to the next, whether it stayed and its mean change."""
    moved = np.maximum(frames[1:], frames[:-1]) - np.minimum(frames[1:], frames[:-1])
    return moved.max(axis=1) <= CODEC_NOISE, moved.mean(axis=1, dtype=np.float32)


def worst_freeze(runs: Iterable[Range], pose: Array) -> tuple[float, Range]:
    """Return the run of equal frames in which the robot covers most of its range, and that share.

    Args:
        runs: The first and the last frame of each run.
        pose: The robot's scaled pose at each frame.
    """
    whole = max(float(np.ptp(pose, axis=0).sum()), 1e-9)
    shares = ((float(np.ptp(pose[a : b + 1], axis=0).sum()) / whole, (a, b)) for a, b in runs)
    return max(shares, default=(0.0, (0, 0)))
