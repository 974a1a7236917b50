"""Trimming steps, and shifting actions against observations."""

from __future__ import annotations

import operator
from dataclasses import dataclass, replace
from functools import partial

from demoreel.edit.cutting import ShortenedSource, cut, cut_end_notes, take
from demoreel.edit.mapped import recorded
from demoreel.edit.naming import action_names
from demoreel.model.dataset import Dataset
from demoreel.model.episode import Episode
from demoreel.model.errors import UsageError


def trim(dataset: Dataset, start: int | None = None, stop: int | None = None) -> Dataset:
    """Keep the steps `start:stop` of every episode. As in a slice, -1 counts from the end."""
    start, stop = (None if end is None else operator.index(end) for end in (start, stop))
    first = start or 0
    if stop is not None and (stop == 0 or (stop <= first and (stop < 0) == (first < 0))):
        raise UsageError(
            f"--trim {first}:{stop} keeps no step. Give the first step to keep and the first to "
            "leave out, such as 10:200 or 10:-5."
        )
    trimmed = replace(dataset, source=_TrimmedSource(dataset.source, start, stop))
    notes = cut_end_notes(dataset) if stop is not None else []
    return recorded(trimmed, {"edit": "trim", "start": start, "stop": stop}, notes)


@dataclass(frozen=True)
class _TrimmedSource(ShortenedSource):
    start: int | None
    stop: int | None

    def episode(self, number: int) -> Episode:
        episode = self.inner.episode(number)
        return cut(episode, range(episode.length)[self.start : self.stop])

    def new_length(self, number: int, length: int) -> int:
        return len(range(length)[self.start : self.stop])


def shift_actions(dataset: Dataset, steps: int) -> Dataset:
    """Pair each observation with the action from `steps` later, or earlier if it is negative.

    The steps that would have no action are left out.
    """
    steps = operator.index(steps)
    if not steps:
        return dataset
    actions = action_names(dataset.schema)
    if not actions:
        raise UsageError(f"--shift-actions needs an action, and {dataset.path} has none.")
    shifted = replace(dataset, source=_ShiftedSource(dataset.source, steps, tuple(actions)))
    edit = {"edit": "shift_actions", "steps": steps, "fields": actions}
    return recorded(shifted, edit, cut_end_notes(dataset) if steps > 0 else [])


@dataclass(frozen=True)
class _ShiftedSource(ShortenedSource):
    steps: int
    actions: tuple[str, ...]

    def episode(self, number: int) -> Episode:
        episode = self.inner.episode(number)
        length = self.new_length(number, episode.length)
        early, late = range(length), range(episode.length - length, episode.length)
        seen, done = (early, late) if self.steps > 0 else (late, early)
        shortened = cut(episode, seen)
        moved = {n: partial(take, episode, n, done) for n in self.actions if n in episode}
        return shortened.changed(columns=shortened.openers | moved)

    def new_length(self, number: int, length: int) -> int:
        return max(0, length - abs(self.steps))
