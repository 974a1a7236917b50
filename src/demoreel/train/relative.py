"""Make chunks of absolute targets relative to the state at the chunk's own step, and back."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from demoreel.embodiment.conversion import (
    convert_group,
    holds_angles,
    order_in_state,
    rotation_beside,
)
from demoreel.embodiment.units import factor
from demoreel.geometry import rotations
from demoreel.model.column import Array
from demoreel.model.embodiment import Group
from demoreel.model.errors import UsageError
from demoreel.model.field import Field
from demoreel.model.schema import Schema

DESCRIBE_IT = "Describe the robot with demoreel.open(..., embodiment=NAME or FILE)."


def is_target(group: Group) -> bool:
    """Return whether a group is one that a relative chunk measures from the state."""
    is_placed = group.kind in ("joint", "position", "rotation")
    return group.mode != "velocity" and (
        is_placed or (group.kind == "other" and bool(group.reference))
    )


class _Start(NamedTuple):
    """A start is a group of the state, with the field that holds it."""

    field: str
    group: Group


class _Link(NamedTuple):
    """A link pairs a group of the chunk with positions in the list of starts."""

    group: Group
    start: int
    axes: int | None
    """The position of a pose is measured in the axes of this rotation."""
    order: Sequence[int] | None = None
    """The start has the group's joints at these places, if not in the same order."""


@dataclass(frozen=True)
class RelativeChunks:
    """Subtract the state from joints, and give poses as T0⁻¹ Tt. Grippers stay absolute."""

    links: tuple[_Link, ...]
    starts: tuple[_Start, ...]

    @classmethod
    def of(cls, schema: Schema, name: str, parts: Sequence[Field]) -> RelativeChunks:
        """Pair the groups of a vector, which joins `parts`, with those of the state.

        Raises:
            UsageError: If the embodiment does not say where a joint or a pose starts.
        """
        starts: dict[_Start, int] = {}

        def start_of(field: Field, group: Group) -> int:
            return starts.setdefault(_start_of(schema, field, group), len(starts))

        links, first = [], 0
        for part in parts:
            for group in filter(is_target, part.groups):
                axes = None
                if group.kind == "position" and _has_rotation(schema, part.name, group):
                    home, rotation = rotation_beside(schema, part.name, group)
                    axes = start_of(schema[home], rotation)
                placed = replace(group.at(first + group.start), recorded=None)
                is_state = part in schema.state_fields()
                order = None if is_state else order_in_state(schema, part, group)
                links.append(_Link(placed, start_of(part, group), axes, order))
            first += part.size
        if not links:
            raise UsageError(
                f"{name} cannot be made relative, as none of it is known to be a joint or a pose. "
                f"{DESCRIBE_IT}"
            )
        return cls(tuple(links), tuple(starts))

    @property
    def needs(self) -> list[str]:
        """Return the fields of the state that the chunk starts from."""
        return list(dict.fromkeys(start.field for start in self.starts))

    def apply(self, chunks: Array, state: Mapping[str, Array], inverse: bool = False) -> Array:
        """Return float64 chunks relative to the state, or absolute again if `inverse`.

        Args:
            chunks: An array of shape (..., offsets, size).
            state: For each field in `needs`, an array of shape (..., size of the field).
        """
        return self.combine(self.targets(chunks), self.origins(state), inverse)

    # The loader computes `targets` and `origins` once an episode, which halves each batch's work.

    def targets(self, values: Array) -> Array:
        """Return the values in float64, with a quaternion appended for each rotation."""
        values = np.asarray(values, np.float64)
        turns = [_quaternions(values[..., g.span], g) for g, *_ in self.links if g.rotation]
        return np.concatenate([values, *turns], axis=-1)

    def origins(self, state: Mapping[str, Array]) -> Array:
        """Return side by side what each link subtracts and the matrix that it multiplies by."""
        starts = [np.asarray(state[field][..., group.span], float) for field, group in self.starts]
        pieces = []
        for group, index, axes, order in self.links:
            start, described = starts[index], self.starts[index].group
            if order:
                start, described = start[..., order], described.take(order, 0)
            if group.rotation:
                product = rotations.left_product(_quaternions(start, described))
                pieces.append(product.swapaxes(-1, -2).reshape(*start.shape[:-1], 16))
            else:
                pieces.append(convert_group(start, described, group))
            if axes is not None:
                turn = _quaternions(starts[axes], self.starts[axes].group)
                pieces.append(rotations.from_quaternion(turn, "matrix"))
        return np.concatenate(pieces, axis=-1)

    def combine(self, targets: Array, origins: Array, inverse: bool = False) -> Array:
        """Return the relative chunks, which take the memory of `targets`."""
        size = targets.shape[-1] - 4 * sum(bool(link.group.rotation) for link in self.links)
        quaternion, origin = size, 0

        def next_matrix(side: int) -> Array:
            nonlocal origin
            origin += side * side
            matrix = origins[..., origin - side * side : origin].reshape(
                *origins.shape[:-1], side, side
            )
            return matrix.swapaxes(-1, -2) if inverse else matrix

        for group, _, axes, _ in self.links:
            if group.rotation:
                turned = targets[..., quaternion : quaternion + 4] @ next_matrix(4)
                targets[..., group.span] = _stored(turned, group, one_sign=not inverse)
                quaternion += 4
                continue
            start = origins[..., np.newaxis, origin : origin + group.size]
            origin += group.size
            values = targets[..., group.span] if inverse else targets[..., group.span] - start
            values = values if axes is None else values @ next_matrix(3)
            targets[..., group.span] = values + start if inverse else values
        return targets[..., :size]

    def to_json(self) -> dict[str, Any]:
        return {
            "links": [[group.to_json(), *rest] for group, *rest in self.links],
            "starts": [[field, group.to_json()] for field, group in self.starts],
        }

    @classmethod
    def from_json(cls, described: Mapping[str, Any]) -> RelativeChunks:
        return cls(
            tuple(_Link(Group.from_json(group), *rest) for group, *rest in described["links"]),
            tuple(_Start(field, Group.from_json(group)) for field, group in described["starts"]),
        )


def _has_rotation(schema: Schema, field: str, position: Group) -> bool:
    parts = next((vector.parts for vector in schema.vectors.values() if field in vector.parts), ())
    groups = [group for name in (field, *parts) for group in schema[name].groups]
    turns = any(g.rotation and is_target(g) and g.side == position.side for g in groups)
    return turns and position.size == 3


def _start_of(schema: Schema, part: Field, group: Group) -> _Start:
    found = (part, group) if part in schema.state_fields() else schema.reference(group)
    if found is None or found[0].optional:
        raise UsageError(
            f"{group.name} in {part.name} cannot be made relative, as no group of the state "
            f"measures the same {group.kind} in every episode. {DESCRIBE_IT}"
        )
    if group.kind == "rotation" and not (group.rotation and found[1].rotation):
        unknown = found[0] if group.rotation else part
        raise UsageError(f"The form of the rotation in {unknown.name} is not known. {DESCRIBE_IT}")
    if not group.rotation:
        factor(found[1].unit, group.unit)  # Raises now, rather than at the first batch.
    return _Start(found[0].name, replace(found[1], recorded=None))


def _radians(group: Group) -> float:
    return factor(group.unit, "rad") if holds_angles(group) else 1.0


def _quaternions(values: Array, group: Group) -> Array:
    assert group.rotation
    if group.scale or group.shift:
        values = convert_group(values, group, replace(group, scale=None, shift=None))
    return rotations.to_quaternion(values * _radians(group), group.rotation)


def _stored(quaternions: Array, group: Group, one_sign: bool) -> Array:
    assert group.rotation
    if group.rotation.startswith("quat") and one_sign:
        # A small motion then always has the same numbers.
        quaternions *= np.copysign(1, quaternions[..., 3:])
    values, radians = rotations.from_quaternion(quaternions, group.rotation), _radians(group)
    return values if radians == 1 else values / radians
