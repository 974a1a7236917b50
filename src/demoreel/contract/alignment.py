"""Put signals that have their own clocks on one clock. Times are sorted int64 nanoseconds."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from demoreel.model.column import Array
from demoreel.model.notes import Note

SECOND = 10**9
MAX_STEPS = 5_000_000
SAME_INSTANT = 1000
"""A stamp that passed through floating-point seconds is off by up to a quarter of this."""

_USUAL_MAX_AGE = SECOND // 2
_PERIODS_OF_AGE = 3
_NEVER = 1 << 62
_ROUNDED_WITHIN = 0.02


class AlignmentError(Exception):
    """The signals give no steps. The text is a clause about the episode."""


def usual_period(times: Array) -> int:
    """Return the median interval, or 0 if there are not two distinct times."""
    intervals = np.diff(times)
    intervals = intervals[intervals > SAME_INSTANT]
    return int(np.median(intervals)) if len(intervals) else 0


def missed_between(times: Array) -> Array:
    """Return how many messages were due in each interval and never came."""
    period = usual_period(times)
    if not period:
        return np.zeros(max(len(times) - 1, 0), np.int64)
    periods = np.diff(times) / period
    # A message that is only late, or early, leaves a short interval beside the long one.
    beside = np.pad(np.minimum(periods, 1), 1, constant_values=1)
    missed = np.rint(periods + np.minimum(beside[:-2], beside[2:]) - 2)
    return np.asarray(np.maximum(missed, 0), np.int64)


def distinct(times: Array) -> Array:
    return np.asarray(times[np.diff(times, prepend=-_NEVER) > SAME_INSTANT])


def with_gaps_filled(times: Array) -> Array:
    """Return distinct times with evenly spaced ones added where messages were missed."""
    counts = missed_between(times) + 1
    _check_steps(int(counts.sum(dtype=float)))
    within = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
    offsets = np.rint(within * np.repeat(np.diff(times) / counts, counts)).astype(np.int64)
    return np.append(np.repeat(times[:-1], counts) + offsets, times[-1:])


def steady_rate(times: Array) -> float | None:
    """Return the rate in Hz, as it would be with no message missed."""
    times = distinct(times)
    if len(times) < 2:
        return None
    return float(
        (len(times) - 1 + float(missed_between(times).sum())) * SECOND / (times[-1] - times[0])
    )


def nominal_rate(rate: float | None) -> float | None:
    """Return the rate that was probably intended: 30 for a measured 29.8."""
    if rate is None:
        return None
    return round(rate) if abs(round(rate) / rate - 1) <= _ROUNDED_WITHIN else float(f"{rate:.3g}")


def even_steps(start: int, end: int, rate: float) -> Array:
    count = max(math.floor((end + SAME_INSTANT - start) * rate / SECOND) + 1, 0)
    _check_steps(count)
    return np.asarray(start + np.rint(np.arange(count) * (SECOND / rate)).astype(np.int64))


def _check_steps(count: int) -> None:
    if count > MAX_STEPS:
        raise AlignmentError(f"its times span {count:,} steps, past the limit of {MAX_STEPS:,}")


@dataclass(frozen=True)
class Match:
    """A match gives the sample to use for each step."""

    samples: Array
    skew: Array
    """The skew is the step's time less that of its sample."""
    age: Array
    """The age is the distance from the step to the furthest sample in use."""
    weight: Array | None = None
    """When interpolating, the following sample gets this share."""


@dataclass(frozen=True)
class Timeline:
    """A timeline says when a quantity was sampled, and how to read it between samples."""

    times: Array
    align: str
    max_age: float | None
    block: int = 1

    @cached_property
    def period(self) -> int:
        return usual_period(self.times)

    @property
    def is_held(self) -> bool:
        return self.max_age == math.inf

    @property
    def age_limit(self) -> int:
        if self.max_age is None:
            return max(_USUAL_MAX_AGE, _PERIODS_OF_AGE * self.period)
        return round(min(self.max_age * SECOND, _NEVER))

    @property
    def first(self) -> int:
        """Return the earliest time at which a step has a value."""
        if self.align != "nearest":
            return int(self.times[self.block - 1])
        return -_NEVER if self.is_held else int(self.times[0]) - self._reach(self.period // 2)

    def last(self, stretched: bool = False) -> int:
        """Return the time just before another sample is due or, if `stretched`, the age limit."""
        end = int(self.times[-1])
        if self.align == "linear":
            return end
        if stretched or self.is_held:
            return min(end + self.age_limit, _NEVER)
        return end + self._reach(self.period // 2 if self.align == "nearest" else self.period)

    def match(self, steps: Array) -> Match:
        times = self.times
        before = np.maximum(np.searchsorted(times, steps + SAME_INSTANT, "right") - 1, 0)
        after = np.minimum(before + 1, len(times) - 1)
        since, until = steps - times[before], times[after] - steps
        if self.align == "nearest":
            samples = np.where(np.abs(until) < np.abs(since), after, before)
            return Match(samples, steps - times[samples], np.abs(steps - times[samples]))
        since = np.maximum(since, 0)
        if self.align == "latest":
            return Match(before, since, since)
        between = (since > SAME_INSTANT) & (until > 0)
        weight = np.where(between, since / np.maximum(since + until, 1), 0)
        return Match(before, since, np.where(between, np.maximum(since, until), since), weight)

    def _reach(self, wanted: int) -> int:
        return max(min(wanted - 2 * SAME_INSTANT, self.age_limit), 0)


def shared_steps(lines: Sequence[Timeline], clock: Array | float, notes: list[Note]) -> Array:
    """Return the steps' times, from when every signal has begun to when the first has ended.

    `clock` is either the times to choose from or a rate in Hz.
    """
    first = max(line.first for line in lines)
    for stretched in (False, True):
        last = min(line.last(stretched) for line in lines)
        if isinstance(clock, np.ndarray):
            ticks = clock
        else:
            begun = [int(line.times[0]) for line in lines if line.first > -_NEVER]
            start = max([first, *begun] if begun else [int(line.times[0]) for line in lines])
            ticks = even_steps(start, min(last, max(int(line.times[-1]) for line in lines)), clock)
        steps = ticks[(ticks >= first - SAME_INSTANT) & (ticks <= last + SAME_INSTANT)]
        if len(steps):
            if stretched:
                text = "the signals never run at the same time, so one that has ended is held"
                notes.append(Note("warning", f"{text}, for as long as its max_age allows"))
            return np.asarray(steps)
    raise AlignmentError("there is no time at which every signal has a value")


def staleness(line: Timeline, match: Match, steps: Array) -> str | None:
    """Say where a step is further from a sample than the limit allows, if one is."""
    step = int(np.argmax(match.age))
    if match.age[step] <= line.age_limit + SAME_INSTANT:
        return None
    return (
        f"within {match.age[step] / SECOND:.3f} s of step {step} "
        f"({(steps[step] - steps[0]) / SECOND:.2f} s in), and the limit is "
        f"{line.age_limit / SECOND:.3g} s"
    )


def quaternion_starts(names: Sequence[str]) -> list[int]:
    """Return the positions at which four dimension names end in w, x, y and z, in any order."""
    return [
        at
        for at, name in enumerate(names)
        if sorted(names[at : at + 4]) == [name[:-1] + axis for axis in "wxyz"]
    ]


def interpolate(values: Array, match: Match, quaternions: Sequence[int] = ()) -> Array:
    """Interpolate linearly, but use slerp for the quaternions that start at these columns."""
    assert match.weight is not None
    result = values[match.samples]
    between = np.flatnonzero(match.weight)
    first = result[between].astype(np.float64)
    second = values[match.samples[between] + 1].astype(np.float64)
    weight = match.weight[between, np.newaxis]
    with np.errstate(invalid="ignore", over="ignore"):
        mixed = first + (second - first) * weight
        for start in quaternions:
            span = slice(start, start + 4)
            mixed[:, span] = _slerp(first[:, span], second[:, span], weight)
    result[between] = mixed
    return np.asarray(result)


def _slerp(first: Array, second: Array, weight: Array) -> Array:
    cosine = np.sum(first * second, axis=1, keepdims=True)
    turn = np.arccos(np.minimum(np.abs(cosine), 1)) / np.pi
    # sin(w a) / sin(a), written so that it holds as the angle vanishes.
    shares = [share * np.sinc(share * turn) / np.sinc(turn) for share in (1 - weight, weight)]
    return np.asarray(shares[0] * first + shares[1] * np.where(cosine < 0, -second, second))
