"""Measure one episode's motion. Whether a value is unusual is decided later, among its peers."""

from __future__ import annotations

import hashlib
import itertools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from demoreel.edit.idle import rolling_mean, rolling_range, runs_of
from demoreel.model.column import Array
from demoreel.scoring import lags
from demoreel.scoring.channels import FEWEST_STEPS, Channels
from demoreel.scoring.result import Range
from demoreel.scoring.smoothness import ldlj, sparc

PATH_POINTS = 12
_HELD_WINDOWS, _TREMOR = 4, 0.03


class Measure(NamedTuple):
    """A measure has a value, the steps that account for it, and a column if it concerns one."""

    value: float
    steps: Range = (0, 0)
    column: int | None = None


UNMEASURED = Measure(np.nan)


@dataclass(frozen=True)
class Motion:
    """This record describes an episode's motion. Distances are in units of each column's scale."""

    measures: dict[str, Measure]
    low: Array
    high: Array
    """`low` and `high` are each column's extremes after smoothing."""
    level: Array
    """This is the largest magnitude of each column's stored values."""
    saturated: Array
    """Each column stays at exactly its extreme for this share of the moving steps."""
    path: Array
    """These poses lie at even distances along the path, from the first to the last."""
    lag_curve: Array
    digest: bytes
    subtasks: tuple[tuple[int, int, str], ...]


def measure_motion(channels: Channels, values: Array) -> Motion:
    """Measure an episode whose values are all finite."""
    poses, length = channels.poses(values), len(values)
    width = min(channels.window, length - 1)
    still = rolling_range(poses, width + 1) <= channels.band
    rests = [(a, b + width) for a, b in runs_of(still[:, channels.is_watched].all(axis=1))]
    moving = np.ones(length, bool)
    for start, stop in rests:
        moving[start:stop] = False
    pauses = [(start, stop) for start, stop in rests if start > 0 and stop < length]
    smooth = smoothed(poses, min(width // 2, length // 8))
    pose = smooth[:, channels.is_pose]
    steps = np.linalg.norm(np.diff(pose, axis=0), axis=1) * (moving[1:] | moving[:-1])
    curve = _lag_curve(channels, poses)
    measures = {
        "idle_share": Measure(1 - float(moving.mean())),
        "longest_pause": _longest_pause(channels, poses, pauses),
        "idle_end": _longest([rest for rest in rests if rest not in pauses]),
        "path_length": Measure(float(steps.sum())),
        "state_jerk": _jerk(channels, poses, channels.is_arm & ~channels.is_action),
        "action_jerk": _jerk(channels, poses, channels.is_arm & channels.is_action),
        **_smoothness(channels, poses, moving),
        **_tracking(channels, poses, still, lags.peak(curve)),
    }
    events = _gripper_events(channels, values, poses)
    if channels.is_gripper.any():
        measures["gripper_events"] = Measure(len(events))
    return Motion(
        measures,
        smooth.min(axis=0).astype(np.float32),
        smooth.max(axis=0).astype(np.float32),
        np.abs(values).max(axis=0),
        _saturated(channels, values, poses, moving),
        _along_path(pose, steps),
        curve.astype(np.float16),
        hashlib.sha256(values.tobytes()).digest(),
        _subtasks(channels, length, events, pauses),
    )


def smoothed(values: Array, width: int) -> Array:
    """Return a moving average of the same length."""
    if width < 2:
        return values
    padding = (values[:1].repeat(width // 2, 0), values[-1:].repeat((width - 1) // 2, 0))
    return rolling_mean(np.concatenate([padding[0], values, padding[1]]), width)


def at_steps(values: Array, steps: Array) -> Array:
    """Return the values at fractional steps."""
    before = steps.astype(int).clip(max=len(values) - 2)
    between = (steps - before)[:, np.newaxis]
    return np.asarray(values[before] * (1 - between) + values[before + 1] * between)


def _longest(runs: list[Range]) -> Measure:
    start, stop = max(runs, key=lambda run: run[1] - run[0], default=(0, 0))
    return Measure(stop - start, (start, stop))


def _longest_pause(channels: Channels, poses: Array, pauses: list[Range]) -> Measure:
    """Return the longest pause. Staying near one pose counts, since a holding hand trembles."""
    exact, width = _longest(pauses), _HELD_WINDOWS * channels.window
    if len(poses) <= width:
        return exact
    watched = channels.is_watched
    near = rolling_range(poses[:, watched], width + 1) <= channels.band[watched] + _TREMOR
    holds = [(a, b + width) for a, b in runs_of(near.all(axis=1))]
    held = _longest([(start, stop) for start, stop in holds if start > 0 and stop < len(poses)])
    # Its ends take in some slow motion, so the exact one is better where both are found.
    return held if held.value > exact.value + width / 2 else exact


def _where_high(values: Array, extra: int) -> Range:
    """Return the span of the steps at which rolling values are above a third of their peak."""
    high = np.flatnonzero(values >= values.max() / 3)
    return int(high[0]), int(high[-1]) + 1 + extra


def _jerk(channels: Channels, poses: Array, columns: Array) -> Measure:
    """Return the RMS of the third derivative, which does not grow with the episode's length."""
    if not columns.any():
        return UNMEASURED
    power = np.square(np.diff(poses[:, columns], 3, axis=0))
    by_step, width = power.mean(axis=1), min(channels.window, len(power))
    worst = int(np.flatnonzero(columns)[power.sum(axis=0).argmax()])
    value = float(np.sqrt(by_step.mean())) * channels.rate**3
    return Measure(value, _where_high(rolling_mean(by_step, width), width + 2), worst)


def _smoothness(channels: Channels, poses: Array, moving: Array) -> dict[str, Measure]:
    steps = np.flatnonzero(moving)
    pose = poses[steps[0] : steps[-1] + 1, channels.is_pose] if len(steps) > 3 else poses[:0]
    if not pose.size:
        return {}
    speed = np.linalg.norm(np.diff(pose, axis=0), axis=1)
    return {"sparc": Measure(sparc(speed, channels.rate)), "ldlj": Measure(ldlj(speed))}


def _lag_curve(channels: Channels, poses: Array) -> Array:
    """Return the correlation of commanded and measured motion, weighted by how much each moves."""
    width = max(1, min(channels.window // 4, len(poses) // 8))
    motion = poses[width:] - poses[:-width]
    asked, done = motion[:, channels.commands], motion[:, channels.followers]
    weights = np.sqrt(asked.std(axis=0) * done.std(axis=0))
    curves = lags.correlations(asked, done, channels.reach)
    return np.asarray(curves @ weights / max(weights.sum(), 1e-12))


def _tracking(channels: Channels, poses: Array, still: Array, lag: lags.Peak) -> dict[str, Measure]:
    """Measure how far the state's motion is from the commanded one, and how much it leaves out."""
    width = len(poses) - len(still)
    late = lag.lag if lag.correlation > 0.5 and abs(lag.lag) < len(still) // 2 else 0
    if not len(channels.commands):
        return {}
    motion = poses[width:] - poses[:-width]
    first, stop = max(0, late), len(motion) + min(0, late)
    asked = motion[first - late : stop - late, channels.commands] * channels.gain
    done = motion[first:stop, channels.followers]
    span = min(2 * width, len(done))
    errors = rolling_mean(np.abs(asked - done), span)
    worst = int(errors.max(axis=0).argmax())
    start, end = _where_high(errors[:, worst], span + width - 1)
    error = Measure(
        float(errors[:, worst].max()), (first + start, first + end), channels.followers.item(worst)
    )
    travel = np.abs(asked) * (np.abs(asked) > 3 * channels.band[channels.followers]) / width
    ignored = travel * still[first:stop, channels.followers]
    shares = ignored.sum(axis=0) / travel.sum(axis=0).clip(1)
    worst = int(shares.argmax())
    start, end = _where_high(np.sign(ignored[:, worst]), width)
    stuck = Measure(
        float(shares[worst]), (first + start, first + end), channels.followers.item(worst)
    )
    return {"tracking_error": error, "stuck": stuck}


def _saturated(channels: Channels, values: Array, poses: Array, moving: Array) -> Array:
    at_limit = (values == values.max(axis=0)) | (values == values.min(axis=0))
    at_limit &= ~channels.is_relative | (values != 0)
    # A joint that waits where it started or ended has met no limit.
    for order in (slice(None), slice(None, None, -1)):
        waiting = np.logical_and.accumulate(values[order] == values[order][0])[order]
        at_limit &= ~waiting | channels.is_relative
    at_limit[1:] &= at_limit[:-1]
    commands = channels.is_action if channels.is_action.any() else True
    counts = channels.is_arm & commands & (np.ptp(poses, axis=0) > 0.1)
    counts &= at_limit[moving].sum(axis=0) >= FEWEST_STEPS
    return np.asarray(at_limit[moving].sum(axis=0) * counts / max(1, moving.sum()), np.float32)


def _along_path(pose: Array, steps: Array) -> Array:
    travelled = np.concatenate([[0], np.cumsum(steps + 1e-12)])
    wanted = np.linspace(0, travelled[-1], PATH_POINTS)
    at = np.interp(wanted, travelled, np.arange(len(pose)))
    return at_steps(pose, at).astype(np.float32)


def _gripper_events(channels: Channels, values: Array, poses: Array) -> list[tuple[int, str]]:
    """Return each step at which a gripper switches, with what it was until then, if known."""
    columns = np.flatnonzero(channels.is_gripper & channels.is_action)
    columns = columns if len(columns) else np.flatnonzero(channels.is_gripper)
    ranges, widest = np.ptp(poses, axis=0), {}
    for column in sorted(columns.tolist(), key=ranges.item):
        widest[channels.all[column].group.name] = column
    events = []
    for column in (column for column in widest.values() if ranges[column] > 0.3):
        share = (poses[:, column] - poses[:, column].min()) / ranges[column]
        clear = np.flatnonzero(np.abs(share - 0.5) > 0.15)
        group = channels.all[column].group
        for at in np.flatnonzero(np.diff(share[clear] > 0.5)).tolist():
            before, after = clear[at], clear[at + 1]
            verb = ""
            if group.open is not None and group.closed is not None:
                change = values[after, column] - values[before, column]
                verb = "open" if change * (group.open - group.closed) > 0 else "close"
                verb = f"{verb} the {f'{group.side} ' if group.side else ''}gripper"
            events.append((int(after), verb))
    return sorted(events)


def _subtasks(
    channels: Channels, length: int, events: list[tuple[int, str]], pauses: list[Range]
) -> tuple[tuple[int, int, str], ...]:
    """Cut the episode at gripper events, and in long pauses that have none near them."""
    ends: dict[int, str] = {}
    middles = [((a + b) // 2, "") for a, b in pauses if b - a >= 2 * channels.window]
    for step, text in [*events, *middles]:
        if all(abs(step - other) >= channels.window for other in (0, length, *ends)):
            ends[step] = text and f"move, then {text}"
    spans = itertools.pairwise([0, *sorted(ends), length] if ends else [])
    return tuple((a, b, ends.get(b) or f"part {i}") for i, (a, b) in enumerate(spans, 1))
