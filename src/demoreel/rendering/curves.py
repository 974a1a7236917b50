"""Arrange an episode's numbers as panels of curves, with each joint's state beside its command."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from demoreel.model.column import Array
from demoreel.model.embodiment import Group, reference_for
from demoreel.model.episode import Episode
from demoreel.model.errors import DamagedDataError
from demoreel.model.field import Field, Role
from demoreel.model.schema import Schema

MOST_DIMENSIONS = 128
"""A field with more dimensions, such as an embedding or a point cloud, is not drawn."""

_MOST_VALUES = 8_000_000
_SEPARATORS = ("_", ".", "/", "-", " ")


@dataclass(frozen=True)
class Curve:
    field: Field
    index: int
    """This is the dimension's position in the flattened field."""
    values: Array
    """The curve has one float64 value for each step."""
    role: Role

    @property
    def name(self) -> str | None:
        """Return the source's own name for this dimension, if it has one."""
        names = self.field.dimension_names
        return names[self.index] if names and len(names) == self.field.size else None

    @property
    def group(self) -> Group | None:
        """Return the embodiment's group that holds this dimension."""
        return next((g for g in self.field.groups if g.start <= self.index < g.stop), None)

    @property
    def label(self) -> str:
        short = self.field.name.rpartition("/")[2].removeprefix("observation.")
        return self.name or (short if self.field.size == 1 else f"{short}[{self.index}]")


@dataclass(frozen=True)
class Panel:
    """A panel holds one curve, or a state and then its command."""

    curves: tuple[Curve, ...]
    one_scale: bool = True
    """This is False if the command, such as a velocity, needs a scale of its own."""

    @property
    def title(self) -> str:
        named = [curve.name for curve in self.curves if curve.name]
        return " · ".join(dict.fromkeys(named or [curve.label for curve in self.curves]))


@dataclass
class CurveReader:
    """This class reads one episode's curves in bounded memory, and lists what it leaves out."""

    schema: Schema
    episode: Episode
    too_large: list[str] = field(default_factory=list)
    damage: list[DamagedDataError] = field(default_factory=list)
    _seen: set[str] = field(default_factory=set)
    _values: int = 0

    def joints(self) -> list[Panel]:
        states, actions = (
            self._read(self.schema.parts(role) or self.schema.with_role(role), role)
            for role in (Role.STATE, Role.ACTION)
        )
        pairs = _pair(states, actions)
        one_scale = _alike([(states[state], actions[action]) for state, action in pairs.items()])
        panels = [
            _paired(curve, actions[pairs[at]], one_scale) if at in pairs else Panel((curve,))
            for at, curve in enumerate(states)
        ]
        paired = set(pairs.values())
        return panels + [Panel((curve,)) for at, curve in enumerate(actions) if at not in paired]

    def others(self) -> list[Panel]:
        """Return panels for the numeric fields that `joints`, which comes first, did not read."""
        fields = [field for field in self.schema.values() if field.name not in self._seen]
        fields.sort(key=lambda field: field.role is Role.OTHER)
        return [Panel((curve,)) for curve in self._read(fields, Role.OTHER)]

    def _read(self, fields: Iterable[Field], role: Role) -> list[Curve]:
        curves = []
        for one in fields:
            self._seen.add(one.name)
            is_image = one.role in (Role.CAMERA, Role.DEPTH) or one.encoded or one.video
            if is_image or one.is_text or one.varies or one.name not in self.episode:
                continue
            count = one.size * self.episode.length
            if one.size > MOST_DIMENSIONS or self._values + count > _MOST_VALUES:
                self.too_large.append(one.name)
                continue
            try:
                rows = np.asarray(self.episode[one.name][:], np.float64)
            except DamagedDataError as error:
                self.damage.append(error)
                continue
            self._values += count
            columns = rows.reshape(len(rows), one.size).T
            curves += [Curve(one, index, values, role) for index, values in enumerate(columns)]
        return curves


def _paired(state: Curve, action: Curve, alike: bool) -> Panel:
    """Return a panel. Where both modes are declared, they say whether one scale serves."""
    groups = [curve.group for curve in (state, action) if curve.group and curve.group.mode]
    if len(groups) == 2:
        first, second = groups
        same_unit = (first.unit, first.scale) == (second.unit, second.scale)
        alike = first.mode == second.mode and (same_unit or alike)
    return Panel((state, action), alike)


def _pair_groups(states: list[Curve], actions: list[Curve], pairs: dict[int, int]) -> None:
    """Add the pairs that the embodiment gives, among the curves that have none."""
    for place, action in enumerate(actions):
        if action.group and place not in pairs.values():
            offset = action.index - action.group.start
            free = {
                at: group
                for at, state in enumerate(states)
                if at not in pairs
                and (group := state.group)
                and state.index - group.start == offset
            }
            found = reference_for(action.group, free.values())
            if found and found.size == action.group.size:
                pairs[next(at for at, group in free.items() if group is found)] = place


def _pair(states: list[Curve], actions: list[Curve]) -> dict[int, int]:
    """Return each state's command: by name, by the embodiment's groups, or else by place."""
    pairs: dict[int, int] = {}
    for exact in (True, False):
        for at, state in enumerate(states):
            if at not in pairs and state.name:
                longer = tuple(state.name + separator for separator in _SEPARATORS)
                taken = set(pairs.values())
                matches = (
                    place
                    for place, action in enumerate(actions)
                    if place not in taken
                    and action.name
                    and (action.name == state.name if exact else action.name.startswith(longer))
                )
                pairs.update((at, place) for place in islice(matches, 1))
    _pair_groups(states, actions, pairs)
    if pairs:
        return pairs
    # Where the sizes differ, only the values can say that the leading dimensions correspond.
    leading = list(zip(states, actions, strict=False))
    in_place = len(states) == len(actions) or all(_follows(*pair) for pair in leading)
    return {at: at for at in range(len(leading))} if in_place else {}


def _alike(pairs: list[tuple[Curve, Curve]]) -> bool:
    """Tell whether most commands stay near their states, as positions do and velocities do not."""
    if any(action.field.delta for _, action in pairs):
        return False
    return 2 * sum(_follows(*pair) for pair in pairs) >= len(pairs)


def _follows(state: Curve, action: Curve) -> bool:
    known = np.isfinite(state.values) & np.isfinite(action.values)
    if not known.any():
        return False
    reached, asked = state.values[known], action.values[known]
    with np.errstate(over="ignore", invalid="ignore"):
        travel = max(np.ptp(reached), np.ptp(asked), 0.1 * np.abs(reached).max())
        return bool(np.abs(reached - asked).mean() <= 0.2 * travel)
