"""Infer modes and units from a sample of a dataset's own values."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Literal

import numpy as np

from demoreel.contract.outputs import sample_episodes
from demoreel.embodiment.names import is_rate
from demoreel.model.column import Array
from demoreel.model.dataset import Dataset
from demoreel.model.embodiment import Group
from demoreel.model.errors import DamagedDataError
from demoreel.model.field import Field

Shown = Literal["absolute", "increment", "relative", "switch", "constant"]
"""A `relative` value follows the state's motion without equalling it. A `switch` has two values."""

Sample = list[Mapping[str, Array]]
"""A sample has, for each episode, each field's values as float64 of shape (steps, size)."""

_EPISODES, _STEPS, _FEWEST_STEPS = 8, 2000, 4
_LARGEST_RADIANS = 2 * np.pi + 0.2


def sample(dataset: Dataset, fields: Sequence[Field], episodes: int = _EPISODES) -> Sample:
    """Read some fields from a few evenly spaced episodes, passing over corrupt ones."""
    found: Sample = []
    for episode in sample_episodes(dataset, episodes):
        steps = min(episode.length, _STEPS)
        if all(field.name in episode for field in fields):
            with suppress(DamagedDataError):
                rows = {field.name: episode[field.name].read_range(0, steps) for field in fields}
                found.append({k: np.asarray(v, float).reshape(steps, -1) for k, v in rows.items()})
    return found


def modes_shown(dataset: Dataset, action: Sequence[Field]) -> dict[str, list[Shown | None]]:
    """Compare each dimension of these fields with every dimension of the state."""
    state = [
        field
        for field in dataset.schema.state_fields()
        if field not in action and not (field.is_text or field.varies or field.optional)
        if len(field.shape) < 2 and field.size <= 128
    ]
    episodes = sample(dataset, [*action, *state])
    places = {field.name: _places(field) for field in state}
    states = [
        np.hstack([e[action[0].name][:, :0], *(e[name][:, kept] for name, kept in places.items())])
        for e in episodes
    ]
    joined = [np.hstack([e[field.name] for field in action]) for e in episodes]
    shown = iter(compare(joined, states))
    return {field.name: [next(shown, None) for _ in range(field.size)] for field in action}


def _places(field: Field) -> list[int]:
    """Return the dimensions that say where the robot is.

    An increment resembles a measured velocity or the previous action, and is no target for that.
    """
    speeds = {i for g in field.groups if g.mode == "velocity" for i in range(g.start, g.stop)}
    labels = enumerate(field.labels)
    return [i for i, label in labels if i not in speeds and not is_rate(f"{field.name} {label}")]


def compare(actions: Sequence[Array], states: Sequence[Array]) -> list[Shown | None]:
    """Say what each column of the episodes' actions does. The list is empty if steps are few."""
    if sum(len(values) - 1 for values in actions) < _FEWEST_STEPS:
        return []
    action = np.concatenate([values[:-1] for values in actions])
    state = np.concatenate([values[:-1] for values in states])
    motion = np.concatenate([np.diff(values, axis=0) for values in states])
    with np.errstate(all="ignore"):
        shown = [_shown(column[:, np.newaxis], state, motion) for column in action.T]
    idle = np.ptp(action, axis=0) == 0
    # Beside targets, a constant that equals some counter's step does so by chance.
    by_chance = any(
        mode == "absolute" for mode, still in zip(shown, idle, strict=True) if not still
    )
    return [
        "constant" if still and (mode is None or (by_chance and mode == "increment")) else mode
        for mode, still in zip(shown, idle, strict=True)
    ]


def follows_motion(shown: Sequence[Shown | None]) -> bool:
    """Return whether most of these dimensions follow the state's motion rather than the state."""
    return sum(mode in ("increment", "relative") for mode in shown) * 2 > len(shown)


def are_no_targets(actions: Sequence[Array], states: Sequence[Array]) -> bool:
    """Return whether commands are plainly differences, beside the state that they would target."""
    shown = compare(actions, states)
    if not shown or "absolute" in shown:
        return follows_motion(shown)
    action, state = (np.linalg.norm(np.concatenate(values)) for values in (actions, states))
    return follows_motion(shown) or bool(0 < action < 0.1 * state)


def is_out_of_range(group: Group, values: Array) -> bool:
    """Return whether a group's values rule out its unit or its gripper's open and closed values."""
    if group.open is not None and group.closed is not None:
        middle, travel = (group.open + group.closed) / 2, abs(group.open - group.closed)
        return bool((np.abs(values - middle) > 1.5 * travel).any())
    return group.unit == "rad" and group.mode == "absolute" and not may_be_radians(values)


def has_another_range(gripper: Group, values: Array) -> bool:
    """Return whether values, glitches aside, pass a gripper's range or fill only 0 to 1."""
    if not values.size or gripper.open is None or gripper.closed is None:
        return False
    low, high = usual = np.quantile(values, [0.02, 0.98])
    is_share = low >= -1 and high <= 1 and high - low > 0.5
    return is_out_of_range(gripper, usual) or (is_share and abs(gripper.open - gripper.closed) > 50)


def _shown(action: Array, state: Array, motion: Array) -> Shown | None:
    size = _rms(action)
    if (_rms(action - motion) < 0.25 * size).any() and not (_rms(action - state) < size / 4).any():
        return "increment"
    with_state = np.abs(_correlation(action, state)).max(initial=0)
    with_motion = _correlation(action, motion).max(initial=0)
    # The state may hold unnamed velocities, which an increment follows less well than the motion.
    if with_motion > max(0.99, with_state + 0.002):
        return "relative"
    if (_rms(action - state) < max(0.1 * size[0], 0.5 * action.std())).any():
        return "absolute"
    # A target in other units than the state's still rises and falls with it.
    if with_state > max(0.9, with_motion):
        return "absolute"
    distinct = len(np.unique(action))
    if not size or (distinct == 2 and len(action) > 2 * _FEWEST_STEPS):
        return "switch"
    return "relative" if with_motion > max(0.6, min(with_state + 0.2, 0.99)) else None


def _rms(values: Array) -> Array:
    return np.asarray(np.sqrt(np.mean(np.square(values), axis=0)))


def _correlation(column: Array, columns: Array) -> Array:
    first, second = column - column.mean(), columns - columns.mean(axis=0)
    found = np.mean(first * second, axis=0) / (_rms(first) * _rms(second))
    return np.asarray(np.nan_to_num(found, nan=0, posinf=0, neginf=0))


def may_be_radians(values: Array) -> bool:
    """Return whether no value is further from zero than a full turn."""
    return not (np.abs(values) > _LARGEST_RADIANS).any()


def degrees_beside_radians(first: Array, second: Array) -> bool:
    """Return whether two runs of steps look like the same joints in different units."""
    return first.shape[1] > 1 and (_are_degrees(first, second) or _are_degrees(second, first))


def _are_degrees(large: Array, small: Array) -> bool:
    """Judge by most dimensions, since a gripper beside the joints may have any range."""
    with np.errstate(all="ignore"):
        ratios = _rms(large) / _rms(small)
    in_range = (np.abs(small) <= _LARGEST_RADIANS).all(axis=0) & (np.abs(large) <= 365).all(axis=0)
    joints = in_range & (ratios > 20) & (ratios < 160)
    return bool(joints.mean() > 0.5) and not may_be_radians(large[:, joints])
