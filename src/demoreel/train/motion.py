"""Compose a window's increments and velocities across a stride, and zero them past the ends."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from demoreel.embodiment.conversion import from_matrices
from demoreel.embodiment.pooling import pooled_group
from demoreel.model.column import Array
from demoreel.model.embodiment import Group
from demoreel.model.errors import UsageError
from demoreel.model.field import Field
from demoreel.train.offsets import Reach


@dataclass(frozen=True)
class Motion:
    """This holds the groups of an action that say how the robot moves, rather than where to."""

    groups: tuple[Group, ...]
    rotations: tuple[Group | None, ...]
    """Each position in the tool frame has here the rotation that turns its axes."""
    at_rest: tuple[Array, ...]

    @classmethod
    def of(cls, field: Field, reach: Reach) -> Motion | None:
        """Return the motion in an action, or None if it holds none.

        Raises:
            UsageError: If strided increments cannot be composed.
        """
        groups = tuple(group for group in field.groups if group.mode in ("increment", "velocity"))
        if not groups:
            return None
        turns = [_rotation_for(field, group) if reach.is_strided else None for group in groups]
        return cls(groups, tuple(turns), tuple(map(_at_rest, groups)))

    def stop(self, values: Array, padded: Array) -> None:
        """Put the entries that lie outside the episode at rest, in samples x offsets x size."""
        if padded.any():
            for group, rest in zip(self.groups, self.at_rest, strict=True):
                values[padded, group.span] = rest

    def compose(self, values: Array, runs: Sequence[Array], reach: Reach, counts: Array) -> None:
        """Make each entry the motion from its offset to the next.

        Args:
            values: Samples x offsets x size, changed in place.
            runs: For each sample, the steps that its window spans inside the episode.
            counts: For each sample, how many of them lie between each two of `reach.bounds`.
        """
        steps = np.concatenate(runs).reshape(-1, values.shape[-1]).astype(np.float64)
        inside = counts > 0
        starts = counts[inside].cumsum() - counts[inside]
        entries = reach.bounds.searchsorted(reach.array)
        for group, rotation, rest in zip(self.groups, self.rotations, self.at_rest, strict=True):
            pooled = np.tile(rest, (*counts.shape, 1))
            if len(starts):
                turns = (steps[:, rotation.span], rotation) if rotation else None
                pooled[inside] = pooled_group(steps[:, group.span], group, starts, turns)
            if group.mode == "velocity":
                pooled = rest + (pooled - rest) * (counts / np.diff(reach.bounds))[..., np.newaxis]
            values[..., group.span] = pooled[:, entries]


def _rotation_for(field: Field, group: Group) -> Group | None:
    if group.mode != "increment":
        return None
    if group.kind == "rotation" and not group.rotation:
        raise UsageError(
            f"Strided offsets cannot compose {group.name} in {field.name}, as the form of its "
            "rotation is not known. Give it with demoreel.open(..., embodiment=FILE)."
        )
    if (group.kind, group.frame) != ("position", "tool"):
        return None
    for other in field.groups:
        if other.rotation and (other.side, other.mode) == (group.side, group.mode):
            return other
    raise UsageError(
        f"Strided offsets cannot compose {field.name} in the tool frame without its rotation. "
        "Take the window of 'action', which joins the two."
    )


def _at_rest(group: Group) -> Array:
    if group.rotation and group.mode == "increment":
        return from_matrices(np.eye(3), group)
    return np.asarray((np.zeros(group.size) - (group.shift or 0.0)) / (group.scale or 1.0))
