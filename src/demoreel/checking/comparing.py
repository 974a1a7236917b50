"""Find the faults that show only when episodes are compared with each other."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

import numpy as np

from demoreel.checking.episodes import Summary
from demoreel.checking.meaning import contradicted_modes
from demoreel.checking.signals import Signals
from demoreel.contract.findings import Finding, found
from demoreel.model.column import Array
from demoreel.model.dataset import Dataset
from demoreel.model.embodiment import covering
from demoreel.model.errors import Place
from demoreel.model.wording import counted
from demoreel.scoring.detectors import is_idle, scales_of, unit_factors, units_of, upper_median
from demoreel.scoring.peers import median

_FEWEST_PEERS = 4
_NEGLIGIBLE = 0.01
_JUMP, _SUDDEN, _OUTLYING, _ODD_LENGTH = 10, 5, 20, 5
_RATE_TOLERANCE = 0.15
_HELD_OUT = ("val", "valid", "validation", "test", "eval")


class Comparison:
    def __init__(
        self, dataset: Dataset, signals: Signals, summaries: Sequence[Summary], figures: Array
    ) -> None:
        self._dataset = dataset
        self._summaries = summaries
        self._labels = [signals.labels[column] for column in signals.motion]
        self._fields = np.array([name for name, _ in self._labels])
        self._lengths = np.array([summary.length for summary in summaries])
        chosen = figures[:, :, signals.motion].swapaxes(0, 1)
        self._low, self._high, self._mean, _, self._leap, self._leap_step, self._pace = chosen
        self._range = self._high - self._low

    def findings(self) -> Iterator[Finding]:
        yield from self._rate()
        yield from self._odd_lengths()
        yield from self._shared_members()
        if self._labels:
            yield from self._constants()
            yield from self._duplicates()
            yield from self._idle_and_units()
            yield from contradicted_modes(self._dataset)
        if self._labels and len(self._summaries) >= _FEWEST_PEERS:
            yield from self._jumps_and_outliers()

    def _place(self, row: int, column: int | None = None) -> Place:
        summary = self._summaries[row]
        field = None if column is None else self._labels[column][0]
        return Place(Path(summary.file), summary.number, field)

    def _rate(self) -> Iterator[Finding]:
        seconds = float(_median(np.array([[s.step_seconds] for s in self._summaries]))[0])
        fps = self._dataset.fps
        if fps and seconds > 0:
            # A clock may count milli-, micro- or nanoseconds.
            rate = 1000.0 ** max(0, round(np.log10(seconds * fps) / 3)) / seconds
            if abs(rate / fps - 1) > _RATE_TOLERANCE:
                text = f"the declared fps is {fps:g}, but the timestamps give {rate:.3g}"
                yield found("wrong-rate", text)

    def _odd_lengths(self) -> Iterator[Finding]:
        short, usual, long = np.quantile(self._lengths, [0.25, 0.5, 0.75])
        odd = (self._lengths > long * _ODD_LENGTH) | (self._lengths * _ODD_LENGTH < short)
        for row in np.flatnonzero(odd).tolist() if len(odd) >= _FEWEST_PEERS else ():
            text = f"it has {counted(int(self._lengths[row]), 'step')}, where {usual:,.0f} is usual"
            yield found("outlying-episode", text, self._place(row))

    def _constants(self) -> Iterator[Finding]:
        same = np.fmin.reduce(self._low) == np.fmax.reduce(self._high)
        labels = [self._labels[column] for column in np.flatnonzero(same)]
        for name, group in groupby(labels, lambda label: label[0]):
            text = f"these values never change: {', '.join(label for _, label in group)}"
            yield found("constant-dimension", text, Place(field=name))

    def _idle_and_units(self) -> Iterator[Finding]:
        """Judge the units first, because an episode in radians looks idle among degrees."""
        rows = np.flatnonzero(np.isfinite(self._range).all(axis=1) & (self._lengths > 1))
        if not len(rows):
            return
        ranges = self._range[rows]
        scaled = ranges / scales_of(upper_median(ranges), ranges, self._fields.tolist())
        changed = list(self._unit_changes(rows, upper_median(scaled) > 0.1))
        yield from changed
        extents, explained = scaled.max(axis=1), {finding.episode for finding in changed}
        for row in rows[is_idle(extents, np.quantile(extents, 0.75))].tolist():
            if self._summaries[row].number not in explained:
                yield found(
                    "idle-episode", "the state and the action hardly move", self._place(row)
                )

    def _widest(self, ranges: Array) -> Array:
        """Return, for each column, the widest of these ranges in its field."""
        return np.array([ranges[self._fields == name].max() for name in self._fields])

    def _jumps_and_outliers(self) -> Iterator[Finding]:
        """Find jumps and outliers. A gripper's usual snap, or one that usually rests, gives no
        jump.
        """
        usual = _median(self._leap)
        jumps = (usual > 0) & (self._leap > _JUMP * usual) & (self._leap > self._range / 2)
        jumps &= (self._leap > _median(self._range)) & (self._leap > _SUDDEN * self._pace)
        jumps &= self._leap > (np.fmax.reduce(self._high) - np.fmin.reduce(self._low)) / 4
        jumps &= self._leap > _NEGLIGIBLE * self._widest(_median(self._range))
        for row, column in _first_of_each_row(jumps):
            text = (
                f"value {self._labels[column][1]} changes by {self._leap[row, column]:.4g} in one "
                f"step, where an episode's largest change is usually {usual[column]:.4g}"
            )
            if abs(self._leap[row, column] / (2 * np.pi) - 1) < 0.05:
                text += ", like an angle that wraps around"
            step = int(self._leap_step[row, column]) + 1
            yield found("sudden-jump", text, self._place(row, column).at(step))
        centre = _median(self._mean)
        distance = np.abs(self._mean - centre)
        spread = _median(self._range) + _median(distance)
        far = (spread > 0) & (distance > _OUTLYING * spread) & (distance > 2 * self._range)
        for row, column in _first_of_each_row(far):
            text = f"value {self._labels[column][1]} averages {self._mean[row, column]:.4g}"
            text += f", where {centre[column]:.4g} is usual"
            yield found("outlying-episode", text, self._place(row, column))

    def _unit_changes(self, rows: Array, moves: Array) -> Iterator[Finding]:
        """Find the episodes in which a group of values is off by the factor between two units."""
        levels = np.maximum(-self._low, self._high)
        for name in dict.fromkeys(self._fields.tolist()):
            field = self._dataset.schema[name]
            for group in covering(field.groups, field.size):
                columns = np.flatnonzero(self._fields == name)[group.span]
                columns = columns[moves[columns]]
                if len(columns) < 2 or group.is_relative or group.mode == "velocity":
                    continue
                own, ranges, pace = (v[rows][:, columns] for v in (levels, self._range, self._pace))
                factors = unit_factors(own, ranges, pace.mean(axis=1), is_relative=False)
                for at in np.flatnonzero(np.isfinite(factors)).tolist():
                    if units := units_of(factors[at]):
                        text = f"it is {factors[at]:.3g} times its usual size, as with {units}"
                        yield found("unit-change", text, self._place(rows[at]).within(name))

    def _members(self, names: Sequence[str]) -> dict[int, str]:
        splits, numbers = self._dataset.splits, self._dataset.numbers
        return {numbers[position]: name for name in names for position in splits.get(name, ())}

    def _shared_members(self) -> Iterator[Finding]:
        held_out = self._members(_HELD_OUT)
        for number in sorted(held_out.keys() & self._members(["train"])):
            text = f"it is in both train and {held_out[number]}"
            yield found("split-leak", text, Place(episode=number))

    def _duplicates(self) -> Iterator[Finding]:
        splits = self._members([*_HELD_OUT, "train"])
        firsts: dict[bytes, int] = {}
        for row in np.flatnonzero((self._range > 0).any(axis=1)).tolist():
            number = self._summaries[row].number
            first = firsts.setdefault(self._summaries[row].digest, number)
            if first != number:
                text = f"its states and actions are exactly those of episode {first}"
                here, there = splits.get(number), splits.get(first)
                if here and there and here != there and "train" in (here, there):
                    text += f", which is in {there} while this one is in {here}"
                    yield found("split-leak", text, self._place(row))
                else:
                    yield found("duplicate-episode", text, self._place(row))


def _median(values: Array) -> Array:
    """Return the median of each column's finite values, or 0."""
    return np.nan_to_num(median(np.where(np.isfinite(values), values, np.nan)))


def _first_of_each_row(marks: Array) -> list[tuple[int, int]]:
    return [(row, int(marks[row].argmax())) for row in np.flatnonzero(marks.any(axis=1)).tolist()]
