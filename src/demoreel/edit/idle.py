"""Trimming the steps before the robot starts to move, and after it has stopped."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from demoreel.edit.cutting import ShortenedSource, cut, cut_end_notes
from demoreel.edit.mapped import recorded
from demoreel.edit.naming import (
    Names,
    action_names,
    by_field,
    find_dimensions,
    holds_numbers,
    vector_parts,
)
from demoreel.model.column import Array
from demoreel.model.dataset import Dataset
from demoreel.model.episode import Episode
from demoreel.model.errors import UsageError
from demoreel.model.field import Field, Role
from demoreel.model.notes import Note

_OF_OWN_RANGE = 0.01
_OF_WIDEST_RANGE = 0.001
# For Gaussian noise this comes to six standard deviations.
_NOISE_QUANTILE, _NOISE_MARGIN = 0.1, 20
_NEVER_MOVES = Note("warning", "--trim-idle found no movement, and left the episode whole")


def trim_idle(
    dataset: Dataset, threshold: float | None = None, fields: Names | None = None
) -> Dataset:
    """Keep each episode from its last step at the starting pose to its first at the final one.

    Args:
        threshold: How far a value must be from its first, or its last, to count as movement, in
            the field's own unit. By default 1% of its range in the episode, and above its noise.
        fields: Those to watch, such as `"qpos[0:6]"`. By default the state and the action.
    """
    if threshold is not None and not 0 <= threshold < math.inf:
        raise UsageError(f"--idle-threshold cannot be {threshold:g}. Give 0 or more.")
    if fields is None:
        # Every action: a mobile base may drive while the arms rest.
        actions = filter(
            holds_numbers, map(dataset.schema.__getitem__, action_names(dataset.schema))
        )
        parts = [*vector_parts(dataset.schema, Role.STATE), *actions]
        if not parts:
            raise UsageError(
                f"--trim-idle watches the state and the action, and {dataset.path} declares "
                "neither. Name what to watch with --idle-fields."
            )
        fields = [part.name for part in parts]
    watched = by_field(find_dimensions(dataset.schema, fields, Role.STATE, "--idle-fields"))
    threshold = None if threshold is None else float(threshold)
    relative = {
        name: [_is_relative(dataset.schema[name], dimension) for dimension in dimensions]
        for name, dimensions in watched.items()
    }
    trimmed = replace(dataset, source=_MovingSource(dataset.source, watched, relative, threshold))
    edit = {"edit": "trim_idle", "watched": watched, "threshold": threshold}
    return recorded(trimmed, edit, cut_end_notes(dataset))


def _is_relative(watched: Field, dimension: int) -> bool:
    groups = (group for group in watched.groups if group.start <= dimension < group.stop)
    return next((group.mode != "absolute" for group in groups if group.mode), bool(watched.delta))


@dataclass(frozen=True)
class _MovingSource(ShortenedSource):
    watched: dict[str, list[int]]
    relative: dict[str, list[bool]]
    """Which of the watched dimensions are motions, and must be summed to give a pose."""
    threshold: float | None
    found: dict[int, range | None] = field(default_factory=dict, compare=False)
    """A loader opens an episode for every sample."""

    def episode(self, number: int) -> Episode:
        episode = self.inner.episode(number)
        if number not in self.found:
            self.found[number] = self._moving(episode)
        steps = self.found[number]
        return episode.changed(notes=[_NEVER_MOVES]) if steps is None else cut(episode, steps)

    def lengths(self, numbers: Sequence[int], most_bytes: int) -> list[int] | None:
        unknown = [number for number in numbers if number not in self.found]
        if sum(self.inner.stored_bytes(unknown)) > most_bytes:
            return None
        return [len(self.found.get(n) or ()) or self.episode(n).length for n in numbers]

    def new_length(self, number: int, length: int) -> int:
        return self.episode(number).length

    def _moving(self, episode: Episode) -> range | None:
        if episode.length < 2:
            return None
        left_start = np.zeros(episode.length, bool)
        before_end = np.zeros(episode.length, bool)
        for name, positions in self.watched.items():
            if name not in episode:
                continue
            values = np.asarray(episode[name], np.float64).reshape(episode.length, -1)[:, positions]
            # A step with a value that is not finite counts as movement, so it is never hidden.
            broken = ~np.isfinite(values).all(axis=1)
            values = np.nan_to_num(values, nan=0, posinf=0, neginf=0)
            motions = values[:, self.relative[name]]
            values[:, self.relative[name]] = np.cumsum(motions, axis=0) - motions
            limit = _usual_limit(values[~broken]) if self.threshold is None else self.threshold
            left_start |= broken | (np.abs(values - values[0]) > limit).any(axis=1)
            before_end |= broken | (np.abs(values - values[-1]) > limit).any(axis=1)
        if not (left_start.any() and before_end.any()):
            return None
        start = max(0, int(np.flatnonzero(left_start)[0]) - 1)
        stop = min(episode.length, int(np.flatnonzero(before_end)[-1]) + 2)
        return range(start, stop) if start < stop else None


def _usual_limit(values: Array) -> Array | float:
    if len(values) < 3:
        return 0.0
    ranges = np.ptp(values, axis=0)
    noise = np.quantile(np.abs(np.diff(values, 2, axis=0)), _NOISE_QUANTILE, axis=0)
    floor = np.maximum(noise * _NOISE_MARGIN, ranges.max() * _OF_WIDEST_RANGE)
    return np.asarray(np.maximum(ranges * _OF_OWN_RANGE, floor))
