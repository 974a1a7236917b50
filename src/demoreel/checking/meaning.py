"""Check values against what the embodiment and the URDF say that they are."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from demoreel.checking.signals import Signals
from demoreel.contract.findings import Finding, found
from demoreel.edit.kinematics import paired_joints
from demoreel.embodiment.conversion import canonical, convert_group
from demoreel.embodiment.evidence import compare, follows_motion, sample
from demoreel.embodiment.units import NORMALIZED, base_unit, factor
from demoreel.geometry.urdf import read_urdf
from demoreel.model.column import Array
from demoreel.model.dataset import Dataset
from demoreel.model.embodiment import covering
from demoreel.model.errors import DamagedDataError, Place, UsageError
from demoreel.model.field import Role
from demoreel.model.schema import Schema
from demoreel.model.wording import counted
from demoreel.storage.user_files import UserPath

_NEAR_FULL_TURN = 0.35
_QUATERNION_TOLERANCE = 0.01
_LIMIT_TOLERANCE = 0.02
"""Calibration and overshoot take a real joint this many radians or metres past its limits."""


class AngleChecks:
    """This class finds wrapped angles and bad quaternions in an episode's matrix of signals."""

    def __init__(self, schema: Schema, signals: Signals) -> None:
        self._labels = signals.labels
        self._quaternions: list[slice] = []
        columns: list[int] = []
        scales: list[float] = []
        for name, span in signals.spans.items():
            field = schema[name]
            for group in covering(field.groups, field.size):
                first, last = span.start + group.start, span.start + group.stop
                if (group.rotation or "").startswith("quat"):
                    self._quaternions += [slice(first, last)] * (group.scale is None)
                elif (
                    name in signals.trained
                    and field.dtype.kind == "f"
                    and group.kind not in ("position", "gripper")
                    and group.mode != "velocity"
                    and base_unit(group.unit) in (None, "rad")
                ):
                    columns += range(first, last)
                    scales += [factor(group.unit, "rad")] * group.size
        self._columns, self._scales = np.array(columns, np.intp), np.array(scales)

    def findings(self, values: Array, place: Place) -> Iterator[Finding]:
        if len(values) > 2 and self._columns.size:
            yield from self._wraps(values[:, self._columns] * self._scales, place)
        for span in self._quaternions:
            quaternions, at = values[:, span], place.within(self._labels[span.start][0])
            lengths = np.linalg.norm(quaternions, axis=1)
            if (wrong := np.abs(lengths - 1) > _QUATERNION_TOLERANCE).any():
                step = int(wrong.argmax())
                text = f"the quaternion's length is {lengths[step]:.3g}, not 1"
                yield found("bad-quaternion", text, at.at(step))
            elif (flips := np.sum(quaternions[1:] * quaternions[:-1], axis=1) < 0).any():
                text = f"the quaternion changes sign at {counted(int(flips.sum()), 'step')}"
                yield found("quaternion-flip", text, at.at(int(flips.argmax()) + 1))

    def _wraps(self, angles: Array, place: Place) -> Iterator[Finding]:
        changes = np.abs(np.diff(angles, axis=0))
        wraps = np.abs(changes - 2 * np.pi) < _NEAR_FULL_TURN
        for column in np.flatnonzero(wraps.any(axis=0)).tolist():
            others = changes[~wraps[:, column], column]
            # Noise and large units also change by about 6 now and then, but by 1 to 5 as well.
            # A hand that switches between -3 and 3 does not move otherwise.
            if others.any() and others.max() < 1:
                name, label = self._labels[self._columns[column]]
                count = counted(int(wraps[:, column].sum()), "step")
                at = place.within(name).at(int(wraps[:, column].argmax()) + 1)
                yield found("angle-wrap", f"value {label} jumps by a full turn at {count}", at)


def contradicted_modes(dataset: Dataset) -> Iterator[Finding]:
    """Compare each of the action's joints and positions with the state's, in a few episodes."""
    schema = dataset.schema
    pairs = [
        (field, group, *state)
        for field in schema.parts(Role.ACTION)
        for group in field.groups
        if group.kind in ("joint", "position") and group.mode and (state := schema.reference(group))
    ]
    fields = list(dict.fromkeys(field for pair in pairs for field in (pair[0], pair[2])))
    episodes = sample(dataset, fields) if pairs else []
    for field, group, home, measured in pairs if episodes else ():
        actions = [values[field.name][:, group.span] for values in episodes]
        states = [values[home.name][:, measured.span] for values in episodes]
        if group.mode == "absolute":
            is_wrong = follows_motion(compare(actions, states))
            seen = "follows the motion of"
        else:
            action, start = np.concatenate(actions), np.concatenate(states)
            is_wrong = bool(np.linalg.norm(action - start) < 0.2 * np.linalg.norm(start))
            seen = "nearly equals"
        if is_wrong:
            text = (
                f"the mode of {group.name} is declared as {group.mode}, but it {seen} {home.name}"
            )
            yield found("wrong-mode", text, Place(field=field.name))


def outside_limits(dataset: Dataset, numbers: Sequence[int], urdf: UserPath) -> Iterator[Finding]:
    """Find the joint positions of the state and the action that a URDF does not allow.

    Raises:
        UsageError: If no dimension is an angle that is named after one of the URDF's joints.
    """
    robot, schema = read_urdf(urdf), dataset.schema
    fields = list(dict.fromkeys([*schema.state_fields(), *schema.parts(Role.ACTION)]))
    joints = [
        (name, joint)
        for name, held in paired_joints(fields, list(robot.joints)).items()
        for joint in held
        if joint.group.unit != NORMALIZED and joint.group.kind != "gripper"
    ]
    if not joints:
        raise UsageError(
            f"No angle of {dataset.path} is named after a joint of {urdf}. Give the joints' names "
            "and unit with --embodiment NAME or FILE."
        )
    for number in numbers:
        try:
            episode = dataset.source.episode(number)
            names = {joint.field.name for _, joint in joints} & episode.keys()
            values = {name: np.asarray(episode[name][:]) for name in names}
        except DamagedDataError:
            continue  # The other checks report it.
        for name, joint in joints:
            if name in robot.limits and joint.field.name in values and episode.length:
                group = joint.group.take([joint.position - joint.group.start], 0)
                stored = values[joint.field.name].reshape(episode.length, -1)[:, [joint.position]]
                angles = convert_group(stored, group, canonical(group))[:, 0]
                low, high = robot.limits[name]
                past = (angles < low - _LIMIT_TOLERANCE) | (angles > high + _LIMIT_TOLERANCE)
                if past.any():
                    step = int(past.argmax())
                    text = (
                        f"{name} is {angles[step]:.4g}, outside its limits {low:.4g} to {high:.4g}"
                    )
                    at = Place(dataset.folder / episode.origin.file, number, joint.field.name, step)
                    yield found("joint-limit", text, at)
