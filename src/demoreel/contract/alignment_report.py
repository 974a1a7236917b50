"""Report how well each signal fits the steps, in figures and in notes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from demoreel.contract.alignment import SECOND, Match, Timeline, distinct, missed_between
from demoreel.model.column import Array
from demoreel.model.notes import Note
from demoreel.model.wording import counted

_MILLISECOND = SECOND / 1000


@dataclass(frozen=True)
class Timing:
    """These figures describe one field over an episode's steps."""

    median_skew_ms: float
    largest_skew_ms: float
    gaps: int
    largest_gap_ms: float
    repeated: int
    """This many steps use the same message as the step before."""
    unused: int
    """No step uses this many of the messages between the first step and the last."""


def measure(fits: Sequence[tuple[Timeline, Match]]) -> Timing:
    """Return the worst figures among a field's streams."""
    timings = [_measure(timeline, match) for timeline, match in fits]
    return Timing(*map(max, zip(*(vars(timing).values() for timing in timings), strict=True)))


def _measure(timeline: Timeline, match: Match) -> Timing:
    skew = np.abs(match.skew) / _MILLISECOND
    times = distinct(timeline.times)
    first, last = timeline.times[match.samples[[0, -1]]]
    during = (times[:-1] >= first) & (times[:-1] < last + max(match.skew[-1], 0))
    gaps = np.diff(times)[during & (missed_between(times) > 0) & (not timeline.is_held)]
    advance = np.diff(match.samples)
    return Timing(
        median_skew_ms=round(float(np.median(skew)), 3),
        largest_skew_ms=round(float(skew.max()), 3),
        gaps=len(gaps),
        largest_gap_ms=round(float(gaps.max(initial=0)) / _MILLISECOND, 3),
        repeated=int(np.sum(advance == 0)),
        unused=int(np.maximum(advance - timeline.block, 0).sum()),
    )


def timing_note(
    name: str, line: Timeline, timing: Timing, steps: int, *, is_image: bool, exact: bool
) -> Note:
    """Describe one signal's fit. Unless `exact`, figures are rounded so that notes get grouped."""
    sample = "frame" if is_image else "value"
    keeps_all = line.block > 1

    def share(count: int, noun: str) -> str:
        if exact:
            return counted(count, noun)
        return f"up to {counted(int(_rounded_up(100 * count / steps)), noun)} in 100 steps"

    skew, gap = timing.largest_skew_ms, timing.largest_gap_ms
    if exact:
        facts = [f"skew {timing.median_skew_ms:.1f} ms in the median, {skew:.1f} ms at most"]
        gaps = f"{counted(timing.gaps, 'gap')}, the longest {gap:.0f} ms"
    else:
        facts = [f"skew of up to {_rounded_up(skew):,.0f} ms"]
        gaps = f"gaps of up to {_rounded_up(gap):,.0f} ms"
    facts.append(gaps if timing.gaps else "no gap")
    if timing.repeated and line.align != "linear":
        facts.append(share(timing.repeated, f"repeated {sample}"))
    if timing.unused and (is_image or keeps_all):
        facts.append(share(timing.unused, f"unused {sample}"))
    troubled = timing.gaps or (is_image and timing.repeated) or (keeps_all and timing.unused)
    return Note("warning" if troubled else "note", f"{name}: {'; '.join(facts)}")


def trim_notes(timelines: Sequence[tuple[str, Timeline]], steps: Array, exact: bool) -> list[Note]:
    """Say how much was recorded before every signal had begun, and after one had ended."""
    running = [(name, line) for name, line in timelines if not line.is_held] or timelines
    step = (steps[-1] - steps[0]) / max(len(steps) - 1, 1)
    before = int(steps[0]) - min(int(line.times[0]) for _, line in running)
    after = max(int(line.times[-1]) for _, line in running) - int(steps[-1])
    late = max(timelines, key=lambda pair: pair[1].first)[0]
    early = min(timelines, key=lambda pair: pair[1].last())[0]
    notes = []
    for lost, where in ((before, f"before {late} begins"), (after, f"after {early} ends")):
        if lost > step:
            milliseconds = lost / _MILLISECOND
            amount = f"{milliseconds:,.0f}" if exact else f"up to {_rounded_up(milliseconds):,.0f}"
            is_much = lost > SECOND and lost > (steps[-1] - steps[0]) / 10
            notes.append(
                Note("warning" if is_much else "note", f"{amount} ms {where} are left out")
            )
    return notes


def _rounded_up(value: float) -> float:
    """Round up to 1, 2, 5, 10, 20 and so on."""
    power = 10 ** math.floor(math.log10(max(value, 1)))
    return float(next(power * factor for factor in (1, 2, 5, 10) if power * factor >= value))
