"""Check that rows which are paired by position have the same numbers, where they have any."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from itertools import permutations
from pathlib import Path

import numpy as np

from demoreel.formats.folders.signals import Signal
from demoreel.model.column import Array
from demoreel.model.errors import DamagedDataError, Place
from demoreel.model.notes import Note

_COUNTER = re.compile(r"(.*/)?((step|frame)([ _]?(id|idx|index|number|num|no))?|idx|index)", re.I)
_REMEDY = (
    "Restore what is missing, or add --skip-bad to leave the episode out. If the numbers do not "
    "count steps, add pair_by_position = true to the map."
)


def check_numbering(
    signals: Mapping[str, Signal],
    rows: Mapping[str, range | Array],
    longer: Collection[str],
    place: Place,
) -> list[Note]:
    """Refuse a pairing that the files' numbers, or a column of step numbers, contradict.

    `longer` has the signals with a row past the last step.
    """
    counters: dict[Path, tuple[str, Array]] = {}
    for name, signal in signals.items():
        if signal.file not in counters and (numbers := _numbers(name, signal)) is not None:
            paired = numbers[np.asarray(rows[name], np.int64)]
            if _is_counter(paired):
                counters[signal.file] = name, paired
    for (file, (name, ours)), (_, (other, theirs)) in permutations(counters.items(), 2):
        if (at := _first_disagreement(ours, theirs)) is not None:
            problem = f"number {ours[at]} of {name} would pair with number {theirs[at]} of {other}"
            raise DamagedDataError(Place(file, place.episode), problem, _REMEDY, "missing-file")
    bare = [name for name, signal in signals.items() if signal.file not in counters]
    for file, (name, numbers) in counters.items():
        if not len(holes := np.flatnonzero(_rises(numbers) > 1)):
            continue
        problem = f"the numbers of {name} skip from {numbers[holes[0]]} to {numbers[holes[0] + 1]}"
        # A loop that misses a turn writes neither a row nor a frame, and leaves the counts equal.
        is_lost = signals[name].numbers is not None and len(counters) == 1
        if other := next((other for other in bare if is_lost or other in longer), ""):
            problem += f", so it may be out of step with {other} from there on"
            raise DamagedDataError(Place(file, place.episode), problem, _REMEDY, "missing-file")
        return [Note("warning", f"steps are not evenly spaced, since {problem}")]
    return []


def _numbers(name: str, signal: Signal) -> Array | None:
    values = signal.values if signal.numbers is None else signal.numbers
    if signal.numbers is None and not _COUNTER.fullmatch(name):
        return None
    is_whole = isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype.kind in "iu"
    return np.asarray(values, np.int64) if is_whole else None


def _is_counter(numbers: Array) -> bool:
    """Tell a count from times, which rise unevenly."""
    rises = np.diff(numbers)
    if not len(rises) or (least := rises.min()) < 1:
        return False
    return bool(2 * (rises == least).sum() >= len(rises) and not (rises % least).any())


def _rises(numbers: Array) -> Array:
    rises = np.diff(numbers)
    return np.asarray(rises // rises.min())


def _first_disagreement(ours: Array, theirs: Array) -> int | None:
    if len(skips := np.flatnonzero(_rises(ours) > _rises(theirs))):
        return int(skips[0]) + 1
    # One may count from 1 and the other from 0. Counts that are far apart are unrelated.
    is_same_count = np.diff(ours).min() == np.diff(theirs).min() and ours[0] <= theirs[-1]
    is_late = ours[0] > theirs[0] and (ours[0], theirs[0]) != (1, 0)
    return 0 if is_same_count and is_late else None
