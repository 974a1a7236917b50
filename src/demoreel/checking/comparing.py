"""What shows only when episodes are held against each other."""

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
from demoreel.scoring.motion_flags import UNIT_RATIOS

_FEWEST_PEERS = 4
_IDLE_SHARE, _NEGLIGIBLE = 0.01, 0.002
_JUMP, _SUDDEN, _OUTLYING, _ODD_LENGTH = 10, 5, 20, 5
_RATE_TOLERANCE = 0.15
_HELD_OUT = ("val", "valid", "validation", "test", "eval")


class Peers:
    def __init__(
        self, dataset: Dataset, signals: Signals, summaries: Sequence[Summary], figures: Array
    ) -> None:
        self._dataset = dataset
        self._summaries = summaries
        self._labels = [signals.labels[column] for column in signals.motion]
        self._spans = signals.spans
        self._trained = signals.trained
        self._largest = np.abs(figures[:, :2]).max(axis=1)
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
            yield from self._idle()
            yield from self._duplicates()
            yield from self._unit_changes()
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
                text = f"the rate is {fps:g} fps, but the timestamps give {rate:.3g}"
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

    def _idle(self) -> Iterator[Finding]:
        usual = _median(self._range)
        # A joint that usually rests has only noise to be compared with.
        limits = np.maximum(_IDLE_SHARE * usual, _NEGLIGIBLE * self._widest(usual))
        idle = (self._range <= limits).all(axis=1) & (self._lengths > 1)
        for row in np.flatnonzero(idle).tolist():
            yield found("idle-episode", "neither the state nor the action moves", self._place(row))

    def _widest(self, ranges: Array) -> Array:
        """Return, for each column, the widest of these ranges in its field."""
        fields = np.array([name for name, _ in self._labels])
        return np.array([ranges[fields == name].max() for name in fields])

    def _jumps_and_outliers(self) -> Iterator[Finding]:
        """A gripper that snaps shut does so in most episodes, or else never moves in them."""
        usual = _median(self._leap)
        jumps = (usual > 0) & (self._leap > _JUMP * usual) & (self._leap > self._range / 2)
        jumps &= (self._leap > _median(self._range)) & (self._leap > _SUDDEN * self._pace)
        jumps &= self._leap > (np.fmax.reduce(self._high) - np.fmin.reduce(self._low)) / 4
        jumps &= self._leap > _NEGLIGIBLE * self._widest(_median(self._range))
        for row, column in _first_of_each_row(jumps):
            text = (
                f"value {self._labels[column][1]} changes by {self._leap[row, column]:.4g} in one "
                f"step, where an episode's most is usually {usual[column]:.4g}"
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

    def _unit_changes(self) -> Iterator[Finding]:
        """Find episodes in which most values of a group are a unit's factor off the usual."""
        for name in filter(self._trained.__contains__, self._spans):
            field = self._dataset.schema[name]
            for group in covering(field.groups, field.size):
                if group.size < 2 or group.is_relative or group.mode == "velocity":
                    continue
                largest = self._largest[:, self._spans[name]][:, group.span]
                usual = np.argsort(np.nan_to_num(largest).sum(axis=1))[len(largest) // 2]
                # An episode in which the robot stands at zero is small without being in radians.
                ratios = np.maximum(largest / largest[usual], largest[usual] / largest)
                ratios[np.maximum(largest, largest[usual]).max(axis=1) < 2 * np.pi] = 1
                for units, (low, high) in UNIT_RATIOS.items():
                    odd = ((ratios > low) & (ratios < high)).mean(axis=1) > 0.6
                    for row in np.flatnonzero(odd).tolist():
                        text = (
                            f"it reaches {largest[row].max():.3g}, and {largest[usual].max():.3g} "
                            f"in episode {self._summaries[usual].number}, like {units}"
                        )
                        yield found("unit-change", text, self._place(row).within(name))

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
    columns = (column[np.isfinite(column)] for column in values.T)
    return np.array([np.median(column) if column.size else 0.0 for column in columns])


def _first_of_each_row(marks: Array) -> list[tuple[int, int]]:
    return [(row, int(marks[row].argmax())) for row in np.flatnonzero(marks.any(axis=1)).tolist()]
