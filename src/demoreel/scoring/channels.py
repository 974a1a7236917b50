"""Work out what each dimension of the state and the action means, and its scale and noise."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from demoreel.edit.idle import noise_band
from demoreel.edit.naming import action_names, holds_numbers
from demoreel.embodiment.names import joint_order
from demoreel.geometry.rotations import continuous_sign
from demoreel.model.column import Array
from demoreel.model.dataset import Dataset
from demoreel.model.embodiment import Group, covering, reference_for
from demoreel.model.episode import Episode
from demoreel.model.errors import DamagedDataError
from demoreel.model.field import Field, Role
from demoreel.scoring.detectors import scales_of, upper_median
from demoreel.scoring.lags import correlations, reach_at

MAX_CHANNELS = 256
FEWEST_STEPS = 5
_SAMPLED_EPISODES, _SAMPLED_STEPS = 48, 3000
_GRIPPER = re.compile(r"grip|finger|thumb|jaw|claw|(?<![a-z])hand(?![a-z])", re.IGNORECASE)
_LEAST_BAND, _MOST_BAND = 0.01, 0.2
_LEAST_CORRELATION = 0.5
_FEWEST_STEPS_FOR_NOISE = 30


class Channel(NamedTuple):
    """A channel is one dimension of the state or the action, within which its group counts."""

    field: str
    label: str
    group: Group
    is_action: bool

    def __str__(self) -> str:
        role = "action" if self.is_action else "state"
        return self.label if role in self.label else f"the {role}'s {self.label}"


class Channels:
    """This class joins the state and the action, and knows each column's meaning, scale and noise.

    Attributes:
        rate: The fps or, where that is unknown, a tenth of a usual episode's steps.
        scale: Each column's usual range in an episode.
        band: The share of its scale by which a resting column may wander.
        commands, followers: The action's columns that the state follows, and the state's that do.
        gain: Each follower's motion for one unit of its command, both scaled.
    """

    def __init__(self, dataset: Dataset) -> None:
        schema = dataset.schema
        state = schema.parts(Role.STATE) or schema.with_role(Role.STATE)
        action = schema.parts(Role.ACTION) or [schema[name] for name in action_names(schema)]
        self._fields: list[Field] = []
        self.all: list[Channel] = []
        for fields, is_action in ((state, False), (action, True)):
            self._add(fields, is_action)
        self.is_action = np.array([channel.is_action for channel in self.all], bool)
        self._unusable = np.zeros(len(self.all), bool)
        self._quaternions: list[slice] = []
        sample = self._sample(dataset)
        usual_length = np.median([len(values) for values in sample]) if sample else 0
        self.rate = dataset.fps or max(5.0, float(usual_length) / 10)
        self.window = max(2, round(self.rate / 2))
        self.reach = reach_at(self.rate)
        self._find_quaternions(sample)
        sample = [self._continuous(values) for values in sample] or [np.zeros((9, len(self.all)))]
        self.is_gripper = self._grippers(sample)
        self._pair(sample)
        self._measure([self._integrated(values) for values in sample])

    def read(self, episode: Episode, steps: int | None = None) -> Array:
        """Return an episode's values, with no leap where an angle wraps or a quaternion flips."""
        length = min(episode.length, steps or episode.length)
        blocks = [np.asarray(episode[f.name][:length], float) for f in self._fields]
        values = np.hstack([np.zeros((length, 0)), *(b.reshape(length, -1) for b in blocks)])
        values[:, self._unusable] = 0
        return self._continuous(values)

    def poses(self, values: Array) -> Array:
        """Return values in units of their scale, with increments and velocities summed."""
        return np.asarray(self._integrated(values) / self.scale)

    def _add(self, fields: Sequence[Field], is_action: bool) -> None:
        first = len(self.all)
        for field in fields:
            fits = holds_numbers(field) and len(self.all) + field.size <= MAX_CHANNELS
            if not fits or field.optional or field in self._fields:
                continue
            self._fields.append(field)
            start = len(self.all) - first
            for group in covering(field.groups, field.size):
                placed = group.at(start + group.start)
                if field.delta and not group.mode:
                    placed = replace(placed, mode="increment")
                labels = field.labels[group.span]
                self.all += [Channel(field.name, label, placed, is_action) for label in labels]

    def _sample(self, dataset: Dataset) -> list[Array]:
        sample = []
        for position in dataset.spread(_SAMPLED_EPISODES) if self.all else ():
            try:
                if (episode := dataset[position]).length >= FEWEST_STEPS:
                    sample.append(self.read(episode, _SAMPLED_STEPS))
            except DamagedDataError:
                continue
        # A recorder may write NaN for a sensor that the robot lacks.
        broken = [~np.isfinite(values).all(axis=0) for values in sample]
        self._unusable |= np.sum(broken, axis=0) * 2 > len(sample)
        for values in sample:
            values[:, self._unusable] = 0
        return [values for values in sample if np.isfinite(values).all()]

    def _find_quaternions(self, sample: list[Array]) -> None:
        """Take any four columns whose length is always 1 for a quaternion."""
        squares = np.square(
            np.concatenate([values[::7] for values in sample] or [np.zeros((0, 0))])
        )
        start = 0
        while start + 4 <= squares.shape[1]:
            four = squares[:, start : start + 4]
            if np.mean(np.abs(four.sum(axis=1) - 1) < 1e-3) > 0.9 and np.ptp(four, axis=0).all():
                self._quaternions.append(slice(start, start + 4))
                start += 3
            start += 1

    def _continuous(self, values: Array) -> Array:
        with np.errstate(invalid="ignore"):
            for span in self._quaternions:
                values[:, span] = continuous_sign(values[:, span])
            changes, largest = np.diff(values, axis=0), np.abs(values).max(axis=0, initial=0)
            for turn in (2 * np.pi, 360):
                wraps = (np.abs(np.abs(changes) / turn - 1) < 0.15) & (largest <= turn * 1.01)
                if wraps.any():
                    values[1:] -= np.cumsum(np.sign(changes) * wraps * turn, axis=0)
        return values

    def _integrated(self, values: Array) -> Array:
        motions = values[:, self.is_relative]
        poses = values.copy()
        poses[:, self.is_relative] = np.cumsum(motions, axis=0) - motions
        return poses

    def _grippers(self, sample: list[Array]) -> Array:
        """Count a hand's joints, and any value that only switches, as a gripper's."""
        values = np.concatenate(sample)
        switches = ((values == values.min(axis=0)) | (values == values.max(axis=0))).all(axis=0)
        named = [
            c.group.kind == "gripper"
            or (
                c.group.kind in ("joint", "other")
                and bool(_GRIPPER.search(f"{c.label} {c.group.name}"))
            )
            for c in self.all
        ]
        return np.asarray(np.array(named, bool) | (switches & (np.ptp(values, axis=0) > 0)))

    def _candidates(self) -> list[tuple[int, int]]:
        """Pair each action with the state that the embodiment names, or else by position."""
        states = int((~self.is_action).sum())
        groups = list(dict.fromkeys(channel.group for channel in self.all[:states]))
        quaternions = {at for span in self._quaternions for at in range(span.start, span.stop)}
        labels = [channel.label for channel in self.all]
        by_name = joint_order(labels[states:], labels[:states])
        pairs = []
        for column in np.flatnonzero(self.is_action & ~self.is_gripper).tolist():
            group, position = self.all[column].group, column - states
            found = reference_for(group, groups)
            if by_name:
                position = by_name[position]
            elif found and found.size == group.size:
                order = joint_order(labels[states:][group.span], labels[found.span])
                position = found.start + (order or range(group.size))[position - group.start]
            # A quaternion's parts do not follow those of a rotation in another form.
            if position < states and (position in quaternions) == (column in quaternions):
                pairs.append((column, position))
        return pairs

    def _pair(self, sample: list[Array]) -> None:
        commands, followers = np.array(self._candidates(), int).reshape(-1, 2).T
        modes = [channel.group.mode for channel in self.all]
        self.is_relative = np.array([mode not in (None, "absolute") for mode in modes], bool)
        undeclared = np.array([mode is None for mode in modes], bool)
        as_targets, as_motions = (
            self._agreement(sample, commands, followers, summed) for summed in (False, True)
        )
        gaps = [np.abs(v[:, commands] - v[:, followers]).mean(axis=0) for v in sample]
        levels = [np.abs(v[:, followers]).mean(axis=0) for v in sample]
        alike = np.median(gaps, axis=0) < 0.3 * np.median(levels, axis=0)
        best = np.maximum(as_targets, as_motions) > _LEAST_CORRELATION
        votes = np.where(alike | (as_targets >= as_motions), -1, 1)[best & undeclared[commands]]
        if votes.sum() > 0:
            self.is_relative |= undeclared & self.is_action & ~self.is_gripper
        agreement = np.where(self.is_relative[commands], as_motions, as_targets)
        follows = (agreement > _LEAST_CORRELATION) & ~self.is_relative[followers]
        self.commands, self.followers = commands[follows], followers[follows]

    def _agreement(
        self, sample: list[Array], commands: Array, followers: Array, summed: bool
    ) -> Array:
        """Return each pair's correlation of motions, at its best lag, in a typical episode."""
        best = []
        for values in sample:
            width = min(self.window, len(values) // 3)
            command = np.cumsum(values[:, commands], axis=0) if summed else values[:, commands]
            asked, done = (v[width:] - v[:-width] for v in (command, values[:, followers]))
            curves = correlations(asked, done, self.reach)
            best.append(curves[curves.sum(axis=1).argmax()])
        return np.asarray(np.median(best, axis=0))

    def _measure(self, poses: list[Array]) -> None:
        ranges = np.array([np.ptp(values, axis=0) for values in poses])
        wide = np.quantile(ranges, 0.9, axis=0, method="higher")
        scale = np.where(self.is_gripper, wide, upper_median(ranges))
        for column, (*_, group, _) in enumerate(self.all):
            if group.open is not None and group.closed is not None:
                scale[column] = max(scale[column], abs(group.open - group.closed) / 2)
        kinds = [
            (c.is_action, c.group.kind, gripper, relative)
            for c, gripper, relative in zip(
                self.all, self.is_gripper, self.is_relative, strict=True
            )
        ]
        self.scale = scales_of(scale, ranges, kinds)
        noise = np.median([noise_band(values) for values in poses], axis=0)
        if np.median([len(values) for values in poses]) < _FEWEST_STEPS_FOR_NOISE:
            noise = np.minimum(noise, 3 * _LEAST_BAND * self.scale)
        self.band = (noise / self.scale).clip(_LEAST_BAND, _MOST_BAND)
        signal = (noise < 2 * self.scale / 3) & (ranges.max(axis=0) > 0)
        self.is_arm = ~self.is_gripper & signal
        # The sum of a command that the state follows would drift while the arm holds still.
        self.is_watched = signal | self.is_gripper
        self.is_watched[self.commands] &= ~self.is_relative[self.commands]
        moving = self.is_arm & ~self.is_action
        self.is_pose = moving if moving.any() else self.is_arm
        spreads = np.array([values.std(axis=0) for values in poses]) / self.scale
        ratios = spreads[:, self.followers] / spreads[:, self.commands].clip(1e-12)
        self.gain = np.median(ratios, axis=0)
