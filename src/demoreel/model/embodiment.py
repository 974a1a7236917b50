"""Describe what the numbers in a state or an action mean. See docs/actions.md.

The description lives in `Field.groups`, so it goes wherever its field goes.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Literal, get_args

Kind = Literal["joint", "position", "rotation", "gripper", "other"]
Mode = Literal["absolute", "offset", "increment", "velocity"]

KINDS: tuple[Kind, ...] = get_args(Kind)
MODES: tuple[Mode, ...] = get_args(Mode)

_PER_DIMENSION = ("scale", "shift", "mirror")


@dataclass(frozen=True)
class Group:
    """A group is consecutive dimensions of a field that share a meaning. What is unknown is None.

    Joint names are the field's `dimension_names`. A pose is a position group and a rotation
    group with the same side.
    """

    name: str
    kind: Kind
    start: int
    stop: int
    """The group is `[start:stop]` of the field's flattened step."""
    side: str | None = None
    """The side is `left`, `right`, or any other label that tells one arm from another."""
    unit: str | None = None
    """The unit may be `rad`, `deg`, `m` or `mm`, for example. A velocity is in this unit a second.
    """
    frame: str | None = None
    """An offset or an increment of a pose is in the `base` frame or the `tool` frame."""
    mode: Mode | None = None
    rotation: str | None = None
    """A rotation has this form, as `demoreel.geometry` names it."""
    open: float | None = None
    closed: float | None = None
    """A gripper stores these values when it is fully open and fully closed."""
    scale: tuple[float, ...] | None = None
    shift: tuple[float, ...] | None = None
    """A stored value x stands for `x * scale + shift` in `unit`, dimension by dimension."""
    mirror: tuple[float, ...] | None = None
    """Each joint takes this sign in the robot's mirror image."""
    reference: str | None = None
    """An offset starts from the state's group of this name, where kind and side do not say."""
    chained: bool = False
    """A chained increment starts from the previous target rather than from the measured state."""
    recorded: Recorded | None = None
    """This is what the group was before demoreel first converted its field."""

    @property
    def size(self) -> int:
        return self.stop - self.start

    @property
    def span(self) -> slice:
        return slice(self.start, self.stop)

    @property
    def is_relative(self) -> bool:
        return self.mode in ("offset", "increment")

    def at(self, start: int) -> Group:
        """Return the same group, starting at another dimension."""
        return replace(self, start=start, stop=start + self.size)

    def take(self, indices: Sequence[int], start: int) -> Group:
        """Return some of the group's dimensions, counted from its first, as a group at `start`.

        Part of a position or a rotation is no longer one, so its kind becomes `other`.
        """
        if list(indices) == list(range(self.size)):
            return self.at(start)
        changes: dict[str, Any] = {
            key: tuple(values[index] for index in indices)
            for key in _PER_DIMENSION
            if (values := getattr(self, key))
        }
        if self.kind in ("position", "rotation"):
            changes |= {"kind": "other", "rotation": None}
        was = self.recorded
        if was and was.group.size == self.size and was.group.rotation == self.rotation:
            positions = tuple(was.positions[index] for index in indices)
            changes["recorded"] = Recorded(was.group.take(indices, 0), positions, was.field_size)
        else:
            changes["recorded"] = None
        return replace(self, start=start, stop=start + len(indices), **changes)

    def to_json(self) -> dict[str, Any]:
        """Return the group as JSON values, leaving out what is unknown."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        values |= {key: list(values[key]) for key in _PER_DIMENSION if values[key]}
        values["recorded"] = self.recorded and self.recorded.to_json()
        return {
            key: value for key, value in values.items() if not (value is None or value is False)
        }

    @classmethod
    def from_json(cls, described: Mapping[str, Any]) -> Group:
        """Read what `to_json` wrote. Malformed input raises ValueError or TypeError."""
        known = {field.name for field in fields(cls)}
        values = {key: value for key, value in described.items() if key in known}
        values |= {key: tuple(map(float, values[key])) for key in _PER_DIMENSION if key in values}
        if "recorded" in values:
            values["recorded"] = Recorded.from_json(values["recorded"])
        group = cls(**values)
        if group.kind not in KINDS or group.mode not in (None, *MODES):
            raise ValueError(f"the group {group.name} has an unknown kind or mode")
        if not 0 <= group.start < group.stop:
            raise ValueError(f"the group {group.name} has no dimensions")
        return group


@dataclass(frozen=True)
class Recorded:
    """This holds a group as the robot gave it, and where it lay in its field."""

    group: Group
    positions: tuple[int, ...]
    field_size: int

    def to_json(self) -> dict[str, Any]:
        positions = list(self.positions)
        return {"group": self.group.to_json(), "positions": positions, "size": self.field_size}

    @classmethod
    def from_json(cls, described: Mapping[str, Any]) -> Recorded:
        positions = tuple(map(int, described["positions"]))
        return cls(Group.from_json(described["group"]), positions, int(described["size"]))


def with_unique_names(groups: Iterable[Group]) -> tuple[Group, ...]:
    """Number the groups whose name an earlier one has."""
    named: dict[str, Group] = {}
    for group in groups:
        name, copy = group.name, 1
        while name in named:
            copy += 1
            name = f"{group.name}_{copy}"
        named[name] = replace(group, name=name)
    return tuple(named.values())


def covering(groups: Sequence[Group], size: int) -> tuple[Group, ...]:
    """Return the groups in order, with one of kind `other` in each gap between them."""
    found, start = [], 0
    for group in sorted(groups, key=lambda group: group.start):
        if start < group.start:
            found.append(Group(f"dims_{start}_{group.start}", "other", start, group.start))
        found.append(group)
        start = group.stop
    if start < size:
        found.append(Group(f"dims_{start}_{size}", "other", start, size))
    return tuple(found)


def remembering(groups: Sequence[Group], size: int) -> tuple[Group, ...]:
    """Return groups that cover the field and remember what they are now, unless they already do."""
    groups = covering(groups, size)
    if all(group.recorded for group in groups):
        return groups
    if any(group.recorded for group in groups):
        return restacked(groups)
    return tuple(
        replace(group, recorded=Recorded(group.at(0), tuple(range(group.start, group.stop)), size))
        for group in groups
    )


def restacked(groups: Sequence[Group]) -> tuple[Group, ...]:
    """Lay the groups' recorded forms end to end, after groups were added or taken away."""
    before = [group.recorded.group if group.recorded else group.at(0) for group in groups]
    size, start, found = sum(was.size for was in before), 0, []
    for group, was in zip(groups, before, strict=True):
        positions = tuple(range(start, start + was.size))
        found.append(replace(group, recorded=Recorded(was, positions, size)))
        start += was.size
    return tuple(found)


def joined_groups(parts: Sequence[tuple[Sequence[Group], int]]) -> tuple[Group, ...]:
    """Return the groups of a vector that joins parts, each given as its groups and its size."""
    if any(group.recorded for groups, _ in parts for group in groups):
        parts = [(remembering(groups, size), size) for groups, size in parts]
    sizes = [
        groups[0].recorded.field_size if groups and groups[0].recorded else size
        for groups, size in parts
    ]
    found, start = [], 0
    for index, (groups, size) in enumerate(parts):
        for group in groups:
            was = group.recorded
            if was:
                positions = tuple(sum(sizes[:index]) + position for position in was.positions)
                was = Recorded(was.group, positions, sum(sizes))
            found.append(replace(group.at(start + group.start), recorded=was))
        start += size
    return with_unique_names(found)


def groups_within(groups: Sequence[Group], start: int, stop: int) -> tuple[Group, ...]:
    """Return the groups of the slice `[start:stop]` of a field, counted from its start."""
    found = []
    for group in groups:
        if shared := range(max(start, group.start), min(stop, group.stop)):
            found.append(group.take([index - group.start for index in shared], shared[0] - start))
    if len(found) == len(groups) or not any(group.recorded for group in found):
        return tuple(found)
    return restacked(found)


def reference_for(group: Group, state: Iterable[Group]) -> Group | None:
    """Return the group of the state that measures what an action's group commands.

    It is the one that `group.reference` names, or else one of the same kind and side. Among
    several, one with the same name wins, and then the first.
    """
    fitting = [
        other
        for other in state
        if other.mode in (None, "absolute")
        and (other.size == group.size or other.kind == group.kind == "rotation")
    ]
    if group.reference is not None:
        return next((other for other in fitting if other.name == group.reference), None)
    alike = [other for other in fitting if (other.kind, other.side) == (group.kind, group.side)]
    named = [other for other in alike if other.name == group.name]
    return next(iter(named if group.kind == "other" else named or alike), None)
