"""Combine increments and velocities over runs of steps."""

from __future__ import annotations

import numpy as np

from demoreel.embodiment.conversion import from_matrices, to_matrices, turn
from demoreel.model.column import Array
from demoreel.model.embodiment import Group


def pooled_group(
    values: Array, group: Group, starts: Array, turns: tuple[Array, Group] | None = None
) -> Array:
    """Return one value for each run of steps: the composed increment, or the mean velocity.

    Args:
        values: The group's values, of shape (steps, size).
        starts: The first step of each run, in ascending order. The last run goes to the end.
        turns: For a position in the tool frame, the values and the group of its rotation.
    """
    counts = np.diff(starts, append=len(values))[:, np.newaxis]
    if group.mode == "velocity":
        return np.asarray(np.add.reduceat(values, starts) / counts)
    if group.rotation:
        turned = _turned_so_far(to_matrices(values, group), starts, group)
        return from_matrices(turned[starts + counts[:, 0] - 1], group)
    if turns is None and group.shift is None:
        return np.add.reduceat(values, starts)
    scale, shift = np.array(group.scale or 1.0), np.array(group.shift or 0.0)
    moves = values * scale + shift
    if turns is not None:
        # Each move is measured in the frame that the run's earlier turns have led to.
        axes = np.roll(_turned_so_far(to_matrices(*turns), starts, turns[1]), 1, axis=0)
        axes[starts] = np.eye(3)
        moves = np.einsum("tij,tj->ti", axes, moves)
    return np.asarray((np.add.reduceat(moves, starts) - shift) / scale)


def _turned_so_far(turns: Array, starts: Array, group: Group) -> Array:
    """Return for each step the turn since the start of its run, with its own included."""
    stops, totals = np.append(starts[1:], len(turns)), turns.copy()
    for ahead in range(1, int((stops - starts).max())):
        steps = (starts + ahead)[starts + ahead < stops]
        totals[steps] = turn(totals[steps - 1], turns[steps], group)
    return totals
