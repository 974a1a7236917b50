"""By how many steps the state follows the action, and each camera the state."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from demoreel.contract.findings import Finding, found
from demoreel.model.column import Array
from demoreel.model.errors import Place
from demoreel.model.wording import counted

REACH = 15
TARGETS, INCREMENTS = "actions as targets", "actions as increments"
_FEWEST_STEPS, _FEWEST_POOLED, _FEWEST_ALONE = 12, 100, 60
_SLOWEST_RESPONSE_SECONDS = 0.5
_LEAST_VIDEO_LAG = 3

Curves = dict[str, Array]
"""Sums that add up over episodes: the products at each lag, and then the number of steps."""


def action_curves(action: Array, state: Array) -> Curves:
    """Values pair by position, which holds for joints and for most poses."""
    width = min(action.shape[1], state.shape[1])
    if not width or len(state) < _FEWEST_STEPS:
        return {}
    action, moves = action[:, :width], np.diff(state[:, :width], axis=0)
    return {TARGETS: _curve(np.diff(action, axis=0), moves), INCREMENTS: _curve(action[1:], moves)}


def camera_curve(change: Array, state: Array) -> Array | None:
    if not state.size or len(state) < _FEWEST_STEPS:
        return None
    moves = np.diff(state, axis=0)
    speed = np.sqrt(((moves / np.maximum(moves.std(axis=0), 1e-12)) ** 2).sum(axis=1))
    # Summing neighbours cancels the flicker of a keyframe every other step.
    speed, change = (np.add(v[1:], v[:-1], dtype=float)[:, np.newaxis] for v in (speed, change))
    return _curve(speed, change)


def judge_camera(curve: Array, place: Place) -> Iterator[Finding]:
    """One episode has to show it more clearly than many do."""
    fewest, least, gain = (
        (_FEWEST_POOLED, 0.5, 0.2) if place.episode is None else (_FEWEST_ALONE, 0.7, 0.4)
    )
    lag, best = _peak(curve)
    clear = curve[-1] >= fewest and best > least and best - curve[REACH] / curve[-1] > gain
    if clear and _LEAST_VIDEO_LAG <= abs(lag) < REACH:
        text = f"the picture moves {counted(abs(lag), 'step')} {'after' if lag > 0 else 'before'}"
        yield found("video-lag", f"{text} the state does (correlation {best:.2f})", place)


def judge_pooled(curves: Mapping[str, Array], fps: float | None) -> Iterator[Finding]:
    peaks = []
    for name, curve in curves.items():
        if name not in (TARGETS, INCREMENTS):
            yield from judge_camera(curve, Place(field=name))
        elif curve[-1] >= _FEWEST_POOLED:
            peaks.append((*_peak(curve), name))
    lag, best, name = max(peaks, key=lambda peak: peak[1], default=(0, 0.0, ""))
    if best > 0.5 and abs(lag) < REACH:
        slow = lag > 2 and fps is not None and lag / fps > _SLOWEST_RESPONSE_SECONDS
        order = "follows" if lag >= 0 else "comes before"
        text = f"the state {order} the action by {counted(abs(lag), 'step')}"
        text += f" (correlation {best:.2f}, {name})"
        yield found("action-lag" if lag < 0 or slow else "note", text)


def _peak(curve: Array) -> tuple[int, float]:
    at = int(curve[:-1].argmax())
    return at - REACH, float(curve[at] / max(curve[-1], 1))


def _curve(cause: Array, effect: Array) -> Array:
    spreads = cause.std(axis=0) * effect.std(axis=0)
    varies = np.isfinite(spreads) & (spreads > 1e-18)
    if not varies.any():
        return np.zeros(2 * REACH + 2)
    cause, effect = ((v - v.mean(axis=0))[:, varies] for v in (cause, effect))
    padded = np.zeros((len(effect) + 2 * REACH, effect.shape[1]))
    padded[REACH:-REACH] = effect / spreads[varies]
    products = np.einsum("td,ldt->l", cause, sliding_window_view(padded, len(cause), axis=0))
    return np.append(products / varies.sum(), len(cause))
