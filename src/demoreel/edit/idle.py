"""Find the steps in which the robot stands still, and remove them."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from demoreel.edit.chained import ChainedIncrements
from demoreel.edit.cutting import ShortenedSource, cut, cut_end_notes, take
from demoreel.edit.mapped import edit_record, recorded
from demoreel.edit.naming import Names, action_names, by_field, find_dimensions, holds_numbers
from demoreel.model.column import Array
from demoreel.model.dataset import Dataset
from demoreel.model.episode import Episode
from demoreel.model.errors import UsageError
from demoreel.model.field import Field, Role
from demoreel.model.notes import COUNTS, Note
from demoreel.model.schema import Schema
from demoreel.model.wording import some_of

_OF_OWN_RANGE = 0.01
_OF_WIDEST_RANGE = 0.001
_MOST_OF_WIDEST_RANGE = 0.03
_NO_OP = 1e-4
_NEVER_MOVES = Note("warning", "no movement was found, so the episode is left whole")

Watched = Mapping[str, tuple[list[int], list[bool]]]
"""This maps each field to the dimensions to watch, and to whether each is a motion."""

_NOISE_STEPS = 6
_QUIETEST_SHARE = 0.1
# The quietest stretches understate Gaussian noise, so this comes to about six deviations.
_NOISE_MARGIN = 11
_TICKS = 2.5


def trim_idle(
    dataset: Dataset, threshold: float | None = None, fields: Names | None = None
) -> Dataset:
    """Keep each episode from its last step at the starting pose to its first at the final one.

    Args:
        dataset: The dataset to edit.
        threshold: How far a value must be from its first, or its last, to count as movement, in the
            field's own unit. The default is 1% of its range in the episode, and above its noise.
        fields: The values to watch, such as `"qpos[0:6]"`. The default is the state and the action.

    Returns:
        The shortened episodes, each with a note that says how much was cut. One that never moves
        stays whole, with a warning.

    Raises:
        UsageError: If there is nothing to watch, or the threshold is negative.

    Example:
        ```python
        import demoreel
        from demoreel import edit

        data = demoreel.open("build/demo/rlds", fps=10)
        assert edit.trim_idle(data, threshold=0.05)[0].length < data[0].length
        ```
    """
    watched = _checked(dataset, threshold, fields, "--trim-idle")
    choose = partial(moving_steps, watched=watched, threshold=threshold)
    trimmed = _with_steps(dataset, choose)
    edit = _record("trim_idle", "the ends of episodes", watched, threshold)
    return recorded(trimmed, edit, cut_end_notes(dataset))


def remove_pauses(
    dataset: Dataset, threshold: float | None = None, fields: Names | None = None
) -> Dataset:
    """Remove the no-op steps, wherever they are in an episode.

    As in OpenVLA, a step is a no-op if its action asks for no motion and leaves the gripper as it
    was. An action that holds targets does so by repeating the last kept one. A step at which a
    reward or a done flag is set is never removed.

    Args:
        dataset: The dataset to edit.
        threshold: What counts as motion, in the field's own unit. The default is a norm of 1e-4 for
            increments and velocities, and the noise for targets.
        fields: The values to watch. The default is the action, and the state too unless the action
            holds only increments and grippers.

    Returns:
        The shortened episodes, whose remaining steps count as consecutive.

    Raises:
        UsageError: If there is nothing to watch, or the threshold is negative.

    Example:
        ```python
        import demoreel
        import numpy as np
        from demoreel import edit

        data = demoreel.from_episodes([{"action": np.array([[0.0], [1], [1], [1], [2]])}], fps=10)
        assert edit.remove_pauses(data)[0]["action"][:].tolist() == [[0], [1], [2]]
        ```
    """
    schema = dataset.schema
    watched = _checked(dataset, threshold, fields, "--remove-pauses")
    actions = {name: watched[name] for name in action_names(schema) if name in watched}
    if fields is None and any(any(relative) for _, relative in actions.values()):
        watched = actions
    roles = (Role.REWARD, Role.DONE)
    outcomes = [f.name for f in schema.values() if f.role in roles and holds_numbers(f)]
    choose = partial(_acting_steps, watched=watched, threshold=threshold, outcomes=outcomes)
    shortened = _with_steps(dataset, choose)
    return recorded(shortened, _record("remove_pauses", "the steps", watched, threshold))


def watched_values(schema: Schema, fields: Names | None = None) -> Watched:
    """Return the named dimensions, or else those of the state and of every action field."""
    if fields is None:
        # A mobile base may drive while the arms rest.
        parts = [*schema.parts(Role.STATE), *(schema[name] for name in action_names(schema))]
        fields = [part.name for part in parts if holds_numbers(part) and part.size]
        if not fields:
            return {}
    named = by_field(find_dimensions(schema, fields, Role.STATE, "--idle-fields"))
    return {
        name: (dimensions, [_is_relative(schema[name], dimension) for dimension in dimensions])
        for name, dimensions in named.items()
    }


def moving_steps(
    episode: Episode, watched: Watched, threshold: float | None = None
) -> range | None:
    """Return the steps between an episode's motionless ends, or None if it never moves."""
    if episode.length < 2:
        return None
    left_start = np.zeros(episode.length, bool)
    before_end = np.zeros(episode.length, bool)
    for name in watched.keys() & episode.keys():
        values, broken = _read(episode, name, watched)
        relative = watched[name][1]
        motions = values[:, relative]
        values[:, relative] = np.cumsum(motions, axis=0) - motions
        limit = _usual_limit(values[~broken]) if threshold is None else threshold
        # The last step's increment leads to a pose that no step has.
        final = values[-1].copy()
        final[relative] += motions[-1]
        left_start |= broken | (np.abs(values - values[0]) > limit).any(axis=1)
        before_end |= broken | (np.abs(values - final) > limit).any(axis=1)
    if not (left_start.any() and before_end.any()):
        return None
    start = max(0, int(np.flatnonzero(left_start)[0]) - 1)
    stop = min(episode.length, int(np.flatnonzero(before_end)[-1]) + 2)
    return range(start, stop) if start < stop else None


def _checked(
    dataset: Dataset, threshold: float | None, fields: Names | None, option: str
) -> Watched:
    if threshold is not None and not 0 <= threshold < math.inf:
        raise UsageError(f"--idle-threshold cannot be {threshold:g}. Give 0 or more.")
    if not (watched := watched_values(dataset.schema, fields)):
        raise UsageError(
            f"{option} watches the state and the action, and {dataset.path} declares "
            "neither. Name what to watch with --idle-fields."
        )
    return watched


def _record(name: str, what: str, watched: Watched, threshold: float | None) -> dict[str, object]:
    dimensions = {name: positions for name, (positions, _) in watched.items()}
    given = None if threshold is None else float(threshold)
    summary = f"Cut {what} in which {some_of(list(watched))} did not move"
    return edit_record(name, summary, watched=dimensions, threshold=given)


def _is_relative(watched: Field, dimension: int) -> bool:
    groups = (group for group in watched.groups if group.start <= dimension < group.stop)
    return next((group.mode != "absolute" for group in groups if group.mode), bool(watched.delta))


def _read(episode: Episode, name: str, watched: Watched) -> tuple[Array, Array]:
    """Return a field's values, and the steps where one is not finite. Those count as movement."""
    values = np.asarray(episode[name], np.float64).reshape(episode.length, -1)[:, watched[name][0]]
    broken = np.asarray(~np.isfinite(values).all(axis=1))
    return np.nan_to_num(values, nan=0, posinf=0, neginf=0), broken


def _usual_limit(values: Array) -> Array | float:
    if len(values) < 3:
        return 0.0
    ranges = np.ptp(values, axis=0)
    noise = noise_band(values)
    # Where the robot never rests, what looks like noise is its motion.
    is_noise = (ranges < 2 * noise) & (ranges < _MOST_OF_WIDEST_RANGE * ranges.max())
    noise = np.where(is_noise, ranges, np.minimum(noise, _MOST_OF_WIDEST_RANGE * ranges))
    floor = np.maximum(noise, ranges.max() * _OF_WIDEST_RANGE)
    return np.asarray(np.maximum(ranges * _OF_OWN_RANGE, floor))


def _acting_steps(
    episode: Episode, watched: Watched, threshold: float | None, outcomes: Sequence[str]
) -> Array | None:
    if episode.length < 2:
        return None
    acts = np.zeros(episode.length, bool)
    poses, limits = [], []
    for name in watched.keys() & episode.keys():
        values, broken = _read(episode, name, watched)
        relative = np.array(watched[name][1])
        motion = np.linalg.norm(values[:, relative], axis=1)
        acts |= broken | (motion > threshold if threshold is not None else motion >= _NO_OP)
        poses.append(pose := values[:, ~relative])
        noise = np.minimum(noise_band(pose), _OF_OWN_RANGE * np.ptp(pose, axis=0).max(initial=0))
        limits.append(noise if threshold is None else np.full(len(noise), threshold))
    if not poses:
        return None
    pose, limit = np.hstack(poses), np.concatenate(limits)
    last = pose[0]
    for step in range(episode.length):
        # Measured from the last kept step, so that a slow motion is thinned out and never lost.
        if acts[step] or (np.abs(pose[step] - last) > limit).any():
            acts[step], last = True, pose[step]
    if not acts.any():
        return None
    # The first target repeats none.
    acts[0] |= not any(any(relative) for _, relative in watched.values())
    for name in filter(episode.__contains__, outcomes):
        values = np.asarray(episode[name]).reshape(episode.length, -1)
        acts[1:] |= (values[1:] != values[:-1]).any(axis=1) & values[1:].any(axis=1)
    return np.flatnonzero(acts)


def _with_steps(dataset: Dataset, choose: Callable[[Episode], range | Array | None]) -> Dataset:
    source = _MovingSource(dataset.source, choose, ChainedIncrements.of(dataset.schema))
    return replace(dataset, source=source)


@dataclass(frozen=True)
class _MovingSource(ShortenedSource):
    choose: Callable[[Episode], range | Array | None]
    chained: ChainedIncrements | None
    found: dict[int, range | Array | None] = field(default_factory=dict, compare=False)
    """The chosen steps are kept, since a loader opens an episode for every sample."""

    def episode(self, number: int) -> Episode:
        episode = self.inner.episode(number)
        if number not in self.found:
            self.found[number] = self.choose(episode)
        steps = self.found[number]
        if steps is None:
            return episode.changed(notes=[_NEVER_MOVES])
        if len(steps) == episode.length:
            return episode
        shortened = self._shortened(episode, steps)
        if self.chained:
            return self.chained.kept(episode, shortened, dict.fromkeys(episode, steps))
        return shortened

    def _shortened(self, episode: Episode, steps: range | Array) -> Episode:
        if isinstance(steps, range):
            text = (
                f"--trim-idle cut {episode.length - len(steps)} of {episode.length} steps: "
                f"{steps.start} at the start and {episode.length - steps.stop} at the end"
            )
            return cut(episode, steps).changed(notes=[Note("note", text, COUNTS)])
        ends = cut(episode, range(steps[0], steps[-1] + 1))
        kept = steps - steps[0]
        text = f"--remove-pauses removed {episode.length - len(steps)} of {episode.length} steps"
        columns = {name: partial(take, ends, name, kept) for name in ends}
        return ends.changed(steps=kept, columns=columns, notes=[Note("note", text, COUNTS)])

    def lengths(self, numbers: Sequence[int], most_bytes: int) -> list[int] | None:
        unknown = [number for number in numbers if number not in self.found]
        if sum(self.inner.stored_bytes(unknown)) > most_bytes:
            return None
        found = (self.found.get(number) for number in numbers)
        return [
            self.episode(number).length if steps is None else len(steps)
            for number, steps in zip(numbers, found, strict=True)
        ]

    def new_length(self, number: int, length: int) -> int:
        return self.episode(number).length


def noise_band(values: Array) -> Array:
    """Return how far each column wanders at rest: its noise, or a few of its sensor's ticks.

    Values that never rest give too wide a band, so callers limit it to a share of their range.
    """
    if len(values) < _NOISE_STEPS + 2:
        return np.zeros(values.shape[1])
    power = rolling_mean(np.square(np.diff(values, 2, axis=0)), _NOISE_STEPS) / 6
    quiet = int(_QUIETEST_SHARE * len(power))
    noise = np.sqrt(np.partition(power, quiet, axis=0)[quiet].clip(0))
    changes = np.abs(np.diff(values, axis=0))
    tick = np.where(changes > 0, changes, np.inf).min(axis=0)
    # A sensor that flickers between two ticks goes there and straight back.
    flickers = ((values[2:] == values[:-2]) & (changes[1:] > 0) & (changes[1:] < 1.5 * tick)).any(0)
    return np.asarray(np.maximum(_NOISE_MARGIN * noise, np.where(flickers, _TICKS * tick, 0)))


def rolling_mean(values: Array, width: int) -> Array:
    """Return the mean of each run of `width` steps."""
    sums = np.cumsum(np.concatenate([np.zeros_like(values[:1]), values]), axis=0)
    return np.asarray((sums[width:] - sums[:-width]) / width)


def rolling_range(values: Array, width: int) -> Array:
    """Return the range of each run of `width` steps."""
    high, low, covered = values, values, 1
    while covered < width:
        step = min(covered, width - covered)
        high, low = np.maximum(high[step:], high[:-step]), np.minimum(low[step:], low[:-step])
        covered += step
    return np.asarray(high - low)


def runs_of(mask: Array) -> list[tuple[int, int]]:
    """Return the first index, and the one after the last, of each run of true values."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return [(start, stop) for start, stop in edges.reshape(-1, 2).tolist()]
