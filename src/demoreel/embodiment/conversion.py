"""Convert values from one description of them to another, and back, with NumPy alone.

Changing an action space, merging unlike sources and undoing conversions at deployment are all this
one operation, with different descriptions on each side.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from demoreel.embodiment.names import joint_order
from demoreel.embodiment.units import base_unit, factor
from demoreel.geometry.rotations import continuous_sign, from_matrix, rotation_size, to_matrix
from demoreel.model.column import Array
from demoreel.model.embodiment import Group, covering
from demoreel.model.errors import UsageError
from demoreel.model.field import Field
from demoreel.model.schema import Schema

CONVERSION_VERSION = 1

_QUATERNIONS = {"quat_xyzw": "xyzw", "quat_wxyz": "wxyz"}


def holds_angles(group: Group) -> bool:
    """Return whether a group is a rotation whose form has a unit: Euler angles or a vector."""
    return group.rotation is not None and rotation_size(group.rotation) == 3


def in_form(group: Group, form: str) -> Group:
    """Return the description of a rotation after it is converted to `form`."""
    if form == group.rotation:
        return group
    size = rotation_size(form)
    unit = (group.unit or "rad") if size == 3 else None
    plain = replace(group, scale=None, shift=None, mirror=None)
    return replace(plain, rotation=form, stop=group.start + size, unit=unit)


def canonical(group: Group) -> Group:
    """Return the group in metres, radians or a matrix, or as a gripper that is 1 when open."""
    plain = replace(group, unit=base_unit(group.unit), scale=None, shift=None)
    if group.rotation and group.mode != "velocity":
        return in_form(plain, "matrix")
    return replace(plain, open=1.0, closed=0.0) if _has_ends(group) else plain


def convert_group(values: Array, source: Group, target: Group) -> Array:
    """Convert one group's values to another unit, gripper convention or rotation form.

    Args:
        values: An array of shape (..., size). Both groups must have the same mode and frame.

    Returns:
        A float64 array. Quaternions keep a continuous sign along the last axis but one.
    """
    values = np.asarray(values, np.float64)
    if source.rotation == target.rotation or not (source.rotation and target.rotation):
        return _rescaled(values, source, target)
    if source.rotation in _QUATERNIONS and target.rotation in _QUATERNIONS:
        order = [_QUATERNIONS[source.rotation].index(c) for c in _QUATERNIONS[target.rotation]]
        return _stored(_real(values, source)[..., order], target)
    return from_matrices(to_matrices(values, source), target)


def to_matrices(values: Array, group: Group) -> Array:
    """Return a rotation group's stored values as matrices of shape (..., 3, 3)."""
    assert group.rotation
    angles = factor(group.unit, "rad") if holds_angles(group) else 1.0
    return to_matrix(_real(values, group) * angles, group.rotation)


def from_matrices(matrices: Array, group: Group) -> Array:
    """Return rotation matrices as the values that a rotation group stores."""
    assert group.rotation
    values = from_matrix(matrices, group.rotation)
    if group.rotation in _QUATERNIONS and values.ndim > 1 and not group.is_relative:
        values = continuous_sign(values, axis=-2)
    return _stored(values * (factor("rad", group.unit) if holds_angles(group) else 1.0), group)


def _has_ends(group: Group) -> bool:
    return group.open is not None and group.closed is not None


def _real(values: Array, group: Group) -> Array:
    scaled = values if group.scale is None else values * group.scale
    return scaled if group.shift is None else scaled + group.shift


def _stored(values: Array, group: Group) -> Array:
    shifted = values if group.shift is None else values - group.shift
    return shifted if group.scale is None else shifted / group.scale


def _rescaled(values: Array, source: Group, target: Group) -> Array:
    if _has_ends(source) and _has_ends(target):
        old_open, old_closed = source.open or 0.0, source.closed or 0.0
        new_open, new_closed = target.open or 0.0, target.closed or 0.0
        if (old_open, old_closed) == (new_open, new_closed):
            return values
        gain = (new_open - new_closed) / (old_open - old_closed)
        is_position = source.mode in (None, "absolute")
        return (values - old_closed) * gain + new_closed if is_position else values * gain
    if (source.unit, source.scale, source.shift) == (target.unit, target.scale, target.shift):
        return values
    return _stored(_real(values, source) * factor(source.unit, target.unit), target)


def same_motion(first: Group, second: Group) -> bool:
    """Return whether two groups have one mode and frame, so that no state is needed."""
    if first.mode != second.mode:
        return False
    ways = [(group.frame == "tool", group.chained) for group in (first, second)]
    return not first.is_relative or ways[0] == ways[1]


def same_values(first: Group, second: Group) -> bool:
    """Return whether two descriptions of a group give it the same numbers."""
    keys = ("unit", "rotation", "open", "closed", "scale", "shift")
    return same_motion(first, second) and all(getattr(first, k) == getattr(second, k) for k in keys)


@dataclass(frozen=True)
class _Form:
    """A form is one description of a group, with the places of its values in their field."""

    group: Group
    positions: tuple[int, ...]
    field_size: int

    @classmethod
    def of(cls, group: Group, field_size: int) -> _Form:
        positions = tuple(range(group.start, group.stop))
        return cls(replace(group, recorded=None), positions, field_size)

    def to_json(self) -> list[Any]:
        return [self.group.to_json(), list(self.positions), self.field_size]

    @classmethod
    def from_json(cls, described: Sequence[Any]) -> _Form:
        return cls(Group.from_json(described[0]), tuple(described[1]), int(described[2]))


@dataclass(frozen=True)
class _Step:
    """A step converts one group. It refers to other groups by their places in the list of steps."""

    field: str
    forms: tuple[_Form, _Form]
    """The forms are those before and after the conversion."""
    state: int | None = None
    """A relative value starts from this group of the state."""
    state_rotation: int | None = None
    own_rotation: int | None = None
    """A position in the tool frame needs the state's rotation and that of its own pose."""
    order: Sequence[int] | None = None
    """The state's group has this one's joints at these places, if not in the same order."""


class Conversion:
    """Convert between two descriptions of the same fields, in either direction."""

    def __init__(self, source: Schema, target: Schema) -> None:
        """Pair groups by name, in fields of the same name.

        Raises:
            UsageError: If a group's mode changes and the state does not say where it starts.
        """
        forms = {}
        for name, field in target.items():
            if field.groups and name in source:
                before = covering(source[name].groups, source[name].size)
                named = {group.name: _Form.of(group, source[name].size) for group in before}
                after = covering(field.groups, field.size)
                gaps = [named[g.name] for g in before if g not in source[name].groups]
                for group in after:
                    old = named[group.name] if group in field.groups else gaps.pop(0)
                    forms[name, group.name] = (old, _Form.of(group, field.size))
        self._steps = _linked(forms, target)

    @classmethod
    def from_recorded(cls, schema: Schema) -> Conversion:
        """Return the conversion from the robot's own values to those that a dataset now holds."""
        forms = {}
        for name, field in schema.items():
            for group in covering(field.groups, field.size) if field.groups else ():
                now, was = _Form.of(group, field.size), group.recorded
                before = _Form(was.group, was.positions, was.field_size) if was else now
                forms[name, group.name] = (before, now)
        return cls._of(_linked(forms, schema))

    @classmethod
    def _of(cls, steps: Iterable[_Step]) -> Conversion:
        conversion = cls(Schema([]), Schema([]))
        conversion._steps = tuple(steps)
        return conversion

    @property
    def fields(self) -> list[str]:
        """Return the fields whose values the conversion changes."""
        return list(dict.fromkeys(step.field for step in self._steps if _changes(step)))

    def needs(self, field: str) -> list[str]:
        """Return the other fields that must be given along with `field`."""
        links = (
            link
            for step in self._steps
            if step.field == field
            for link in (step.state, step.state_rotation, step.own_rotation)
        )
        names = (self._steps[link].field for link in links if link is not None)
        return [name for name in dict.fromkeys(names) if name != field]

    def forward(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Convert arrays of shape (..., steps, size) or (size,), given by field.

        A converted field is float64, and other fields pass through. One step's state serves for
        a whole chunk of actions.
        """
        return _Run(self._steps, values, source=0).result(self.fields)

    def inverse(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Undo `forward`. A dimension that the conversion left out comes back as NaN."""
        return _Run(self._steps, values, source=1).result(self.fields)

    def to_json(self) -> dict[str, Any]:
        steps = [vars(step) | {"forms": [f.to_json() for f in step.forms]} for step in self._steps]
        return {"version": CONVERSION_VERSION, "steps": steps}

    @classmethod
    def from_json(cls, described: Mapping[str, Any]) -> Conversion:
        if described.get("version") != CONVERSION_VERSION:
            raise UsageError(
                f"The saved conversion has version {described.get('version')}, and this demoreel "
                f"reads version {CONVERSION_VERSION}. Upgrade demoreel."
            )
        return cls._of(
            _Step(**step | {"forms": tuple(map(_Form.from_json, step["forms"]))})
            for step in described["steps"]
        )


def _changes(step: _Step) -> bool:
    before, after = step.forms
    moved = (before.positions, before.field_size) != (after.positions, after.field_size)
    return moved or not same_values(before.group, after.group)


def _linked(
    forms: Mapping[tuple[str, str], tuple[_Form, _Form]], schema: Schema
) -> tuple[_Step, ...]:
    """Tell each group whose mode changes which other groups it depends on."""
    index = {key: position for position, key in enumerate(forms)}

    def start_of(field: str, group: Group) -> int:
        found = schema.reference(group)
        if found is None or (found[0].name, found[1].name) not in index:
            raise UsageError(
                f"The mode of {group.name} in {field} cannot be changed, as no group of the state "
                f"measures the same {group.kind}. Describe the state with --embodiment FILE, or "
                "add its pose with --add-pose LINK."
            )
        if group.kind == "rotation" and not (group.rotation and found[1].rotation):
            raise UsageError(
                f"The form of the rotation {found[1].name if group.rotation else group.name} is "
                "not known. Give it with --embodiment FILE."
            )
        return index[found[0].name, found[1].name]

    steps = []
    for (field, _), (before, after) in forms.items():
        step, groups = _Step(field, (before, after)), (before.group, after.group)
        if not same_motion(*groups):
            if any(group.mode in (None, "velocity") for group in groups):
                old, new = before.group.mode or "not known", after.group.mode or "another"
                raise UsageError(
                    f"The mode of {after.group.name} in {field} is {old}, which cannot be "
                    f"converted to {new}. If a mode is wrong, correct it with --embodiment FILE."
                )
            step = replace(step, state=start_of(field, after.group))
            step = replace(step, order=order_in_state(schema, schema[field], after.group))
            if after.group.kind == "position" and any(group.frame == "tool" for group in groups):
                home, rotation = rotation_beside(schema, field, after.group)
                own = index[home, rotation.name]
                step = replace(step, state_rotation=start_of(home, rotation), own_rotation=own)
        steps.append(step)
    return tuple(steps)


def order_in_state(schema: Schema, field: Field, group: Group) -> tuple[int, ...] | None:
    """Return where the state's group has these joints, if its names show another order."""
    found = schema.reference(group) if group.kind == "joint" else None
    return joint_order(field.labels[group.span], found[0].labels[found[1].span]) if found else None


def rotation_beside(schema: Schema, field: str, position: Group) -> tuple[str, Group]:
    """Return the field and the group that hold the rotation of the same pose as a position."""
    parts = next((v.parts for v in schema.vectors.values() if field in v.parts), ())
    found = [
        (name, group)
        for name in (field, *parts)
        for group in schema[name].groups
        if group.rotation and group.side == position.side
    ]
    if not found or position.size != 3:
        raise UsageError(
            f"{position.name} in {field} cannot be in the tool frame without three values and a "
            "rotation of the same side. Use the base frame, or describe it with --embodiment FILE."
        )
    return found[0]


class _Run:
    """A run converts some arrays in one direction."""

    def __init__(self, steps: Sequence[_Step], values: Mapping[str, Any], source: int) -> None:
        self._steps, self._values = steps, values
        self._source, self._target = source, 1 - source

    def result(self, fields: Sequence[str]) -> dict[str, Any]:
        result = dict(self._values)
        for name in filter(self._values.__contains__, fields):
            steps = [step for step in self._steps if step.field == name]
            parts = [self._converted(step) for step in steps]
            leading = np.broadcast_shapes(*(part.shape[:-1] for part in parts))
            result[name] = np.full((*leading, steps[0].forms[self._target].field_size), np.nan)
            for step, part in zip(steps, parts, strict=True):
                result[name][..., step.forms[self._target].positions] = part
        return result

    def _given(self, step: _Step) -> Array:
        if step.field not in self._values:
            raise UsageError(f"A relative action needs {step.field}. Give it with the action.")
        form = step.forms[self._source]
        values = np.asarray(self._values[step.field], np.float64)
        if values.shape[-1:] != (form.field_size,):
            if form.field_size > 1:
                raise UsageError(
                    f"{step.field} needs {form.field_size} values a step, and has the shape "
                    f"{values.shape}. Give all of its dimensions, along the last axis."
                )
            values = values[..., np.newaxis]
        return values[..., form.positions]

    def _converted(self, step: _Step) -> Array:
        source, target = (step.forms[side].group for side in (self._source, self._target))
        if step.state is None:
            return convert_group(self._given(step), source, target)
        if source.rotation:
            return from_matrices(self._turned(step, target), target)
        return self._moved(step, source, target)

    def _state(self, link: int | None) -> tuple[Array, Group]:
        """Return a group of the state as it is after the conversion, where offsets start."""
        assert link is not None
        step = self._steps[link]
        after = step.forms[1].group
        return convert_group(self._given(step), step.forms[self._source].group, after), after

    def _orientations(self, step: _Step, start: Array) -> Array:
        """Return a rotation group's targets as absolute matrices."""
        source = step.forms[self._source].group
        given = to_matrices(self._given(step), source)
        if not source.is_relative:
            return given
        if source.chained and given.ndim > 2:
            given, start = given.copy(), _first(start, 2)
            for t in range(1, given.shape[-3]):
                given[..., t, :, :] = turn(given[..., t - 1, :, :], given[..., t, :, :], source)
        return turn(start, given, source)

    def _turned(self, step: _Step, target: Group) -> Array:
        start = to_matrices(*self._state(step.state))
        goals = self._orientations(step, start)
        if not target.is_relative:
            return goals
        back = np.swapaxes(_previous(goals, start, 2) if target.chained else start, -1, -2)
        return back @ goals if target.frame == "tool" else goals @ back

    def _tool_axes(self, step: _Step, group: Group) -> Array:
        """Return the orientation in which each of a position's relative values is measured."""
        start = to_matrices(*self._state(step.state_rotation))
        if not group.chained:
            return start
        assert step.own_rotation is not None
        return _previous(self._orientations(self._steps[step.own_rotation], start), start, 2)

    def _moved(self, step: _Step, source: Group, target: Group) -> Array:
        # The sums are done in the source's unit, without its scale.
        plain = replace(source, scale=None, shift=None)
        start, measured = self._state(step.state)
        if step.order:
            start, measured = start[..., step.order], measured.take(step.order, 0)
        start = _rescaled(start, measured, plain)
        values = _rescaled(self._given(step), source, plain)
        if source.is_relative:
            if source.frame == "tool" and source.kind == "position":
                values = np.einsum("...ij,...j->...i", self._tool_axes(step, source), values)
            chain = source.chained and values.ndim > 1
            values = _first(start, 1) + values.cumsum(axis=-2) if chain else start + values
        if target.is_relative:
            values = values - (_previous(values, start, 1) if target.chained else start)
            if target.frame == "tool" and target.kind == "position":
                values = np.einsum("...ji,...j->...i", self._tool_axes(step, target), values)
        return _rescaled(values, replace(plain, mode=target.mode), target)


def turn(start: Array, by: Array, group: Group) -> Array:
    """Return the orientations `start`, turned by relative rotations in the group's frame."""
    turned: Array = start @ by if group.frame == "tool" else by @ start
    return turned


def _first(states: Array, axes: int) -> Array:
    """Return the first step of `states`, whose last `axes` axes hold one value."""
    return states if states.ndim == axes else states.take([0], axis=-axes - 1)


def _previous(targets: Array, states: Array, axes: int) -> Array:
    """Return the target before each step. Before the first step, that is the state."""
    if targets.ndim == axes:
        return states
    previous = np.roll(targets, 1, axis=-axes - 1)
    first_step: Any = (..., slice(0, 1), *[slice(None)] * axes)
    previous[first_step] = _first(states, axes)
    return previous
