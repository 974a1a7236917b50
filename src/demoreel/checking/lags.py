"""Estimate by how many steps the state follows the action, and each camera the state."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np

from demoreel.contract.findings import Finding, found
from demoreel.model.column import Array
from demoreel.model.errors import Place
from demoreel.model.wording import counted
from demoreel.scoring.lags import (
    SLOWEST_RESPONSE_SECONDS,
    Peak,
    bursts,
    correlations,
    peak,
    robot_motion,
    trend_radius,
)

TARGETS, INCREMENTS = "actions as targets", "actions as increments"
_FEWEST_STEPS, _FEWEST_POOLED, _FEWEST_ALONE = 12, 100, 60
_LEAST_VIDEO_LAG = 3

Curves = dict[str, Array]
"""A curve holds the products at each lag and then the step count, so curves can be added."""


def action_curves(action: Array, state: Array, reach: int) -> Curves:
    """Correlate the action with the state. Values pair by position, as joints and most poses do."""
    width = min(action.shape[1], state.shape[1])
    if not width or len(state) < _FEWEST_STEPS:
        return {}
    action, moves = action[:, :width], np.diff(state[:, :width], axis=0)
    causes = {TARGETS: np.diff(action, axis=0), INCREMENTS: action[1:]}
    return {name: _curve(cause, moves, reach) for name, cause in causes.items()}


def camera_curve(change: Array, state: Array, reach: int) -> Array | None:
    if not state.size or len(state) < _FEWEST_STEPS:
        return None
    # Summing neighbours cancels the flicker of a keyframe every other step.
    motions = (robot_motion(state, 2), np.add(change[1:], change[:-1], dtype=float))
    valid = np.ones((1, len(state) - 2), bool)
    moved, seen = (bursts(motion, valid, trend_radius(reach)).T for motion in motions)
    return _curve(moved, seen, reach)


def judge_camera(curve: Array, place: Place) -> Iterator[Finding]:
    """Report a camera's lag. One episode has to show it more clearly than a whole dataset does."""
    fewest, least, gain = (
        (_FEWEST_POOLED, 0.5, 0.2) if place.episode is None else (_FEWEST_ALONE, 0.7, 0.4)
    )
    lag, best, gained = _peak(curve)
    clear = curve[-1] >= fewest and best > least and gained > gain
    if clear and abs(lag) >= _LEAST_VIDEO_LAG:
        text = f"the image moves {counted(abs(lag), 'step')} {'after' if lag > 0 else 'before'}"
        yield found("video-lag", f"{text} the state does (correlation {best:.2f})", place)


def judge_pooled(curves: Mapping[str, Array], fps: float | None) -> Iterator[Finding]:
    peaks = []
    for name, curve in curves.items():
        if name not in (TARGETS, INCREMENTS):
            yield from judge_camera(curve, Place(field=name))
        elif curve[-1] >= _FEWEST_POOLED:
            peaks.append((*_peak(curve)[:2], name))
    lag, best, name = max(peaks, key=lambda each: each[1], default=(0, 0.0, ""))
    if best > 0.5:
        slow = lag > 2 and fps is not None and lag / fps > SLOWEST_RESPONSE_SECONDS
        order = "follows" if lag >= 0 else "comes before"
        text = f"the state {order} the action by {counted(abs(lag), 'step')}"
        text += f" (correlation {best:.2f}, {name})"
        yield found("action-lag" if lag < 0 or slow else "note", text)


def _peak(curve: Array) -> Peak:
    return peak(curve[:-1] / max(curve[-1], 1))


def _curve(cause: Array, effect: Array, reach: int) -> Array:
    spreads = cause.std(axis=0) * effect.std(axis=0)
    varies = np.isfinite(spreads) & (spreads > 1e-18)
    if not varies.any():
        return np.zeros(2 * reach + 2)
    curve = correlations(cause[:, varies], effect[:, varies], reach).mean(axis=1)
    return np.append(curve * len(cause), len(cause))
