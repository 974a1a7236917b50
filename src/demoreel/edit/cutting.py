"""Trim episodes, and shift their actions or cameras in time."""

from __future__ import annotations

import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from demoreel.edit.chained import ChainedIncrements
from demoreel.edit.mapped import edit_record, recorded
from demoreel.edit.naming import action_names, find_images, last_level
from demoreel.model.column import Array, ArrayColumn, Column
from demoreel.model.dataset import Dataset
from demoreel.model.episode import Episode, Origin
from demoreel.model.errors import DamagedDataError, UsageError
from demoreel.model.field import Field, Role
from demoreel.model.notes import LATE_OBSERVATIONS, REPEATED_STATE, Note, without_topic
from demoreel.model.views import TakenColumn
from demoreel.model.wording import counted, some_of
from demoreel.model.wrapping import WrappedSource

# RLDS's flags say where in its episode a step lies, so they move to the new ends.
_BOUNDARIES = {"is_first": 0, "is_last": -1}


def is_boundary(field: Field) -> bool:
    return last_level(field) in _BOUNDARIES and field.size == 1 and field.dtype.kind in "biu"


def take(episode: Episode, name: str, steps: range | Array) -> Column:
    column = episode[name]
    if not (is_boundary(column.field) and len(steps)):
        return TakenColumn(column, steps)
    end = _BOUNDARIES[last_level(column.field)]
    flags = np.asarray(column.read(steps))
    flags[end] = column[end]
    return ArrayColumn(column.field, flags, column.place)


def cut(episode: Episode, steps: range) -> Episode:
    """Keep these steps. The first one that is cut off the end gives the final observation."""
    if len(steps) == episode.length:
        return episode
    origin = episode.origin
    return episode.changed(
        steps=steps,
        columns={name: partial(take, episode, name, steps) for name in episode},
        origin=replace(origin, first_step=_source_step(origin, steps.start)),
        final=partial(_final, episode, steps.stop),
    )


def _final(episode: Episode, stop: int) -> Mapping[str, Any]:
    if stop >= episode.length:
        return episode.final
    return {name: episode[name][stop] for name in episode.final if name in episode}


def _source_step(origin: Origin, step: int) -> int:
    return origin.first_step + math.floor(step * origin.stride)


def cut_end_notes(dataset: Dataset) -> list[Note]:
    ends = [f.name for f in dataset.schema.with_role(Role.DONE) if not is_boundary(f)]
    text = (
        f"{', '.join(ends)} stays as recorded, so an episode whose end is cut off may have no "
        "step that is marked done"
    )
    return [Note("note", text)] if ends else []


@dataclass(frozen=True)
class ShortenedSource(WrappedSource, ABC):
    """This source gives episodes fewer steps, and ignores corruption in the steps that are gone."""

    @abstractmethod
    def new_length(self, number: int, length: int) -> int: ...

    def lengths(self, numbers: Sequence[int], most_bytes: int) -> list[int] | None:
        before = self.inner.lengths(numbers, most_bytes)
        return None if before is None else list(map(self.new_length, numbers, before))

    def find_damage(self, numbers: Sequence[int]) -> list[DamagedDataError]:
        found = self.inner.find_damage(numbers)
        if all(damage.place.step is None for damage in found):
            return found
        if len(numbers) == 1:
            return list(filter(self._reaches(numbers[0]), found))
        # Halving finds whose damage it is, whatever numbering the edits below have made.
        half = len(numbers) // 2
        found = self.find_damage(numbers[:half]) + self.find_damage(numbers[half:])
        return list({str(damage): damage for damage in found}.values())

    def _reaches(self, number: int) -> Callable[[DamagedDataError], bool]:
        try:
            episode = self.episode(number)
        except DamagedDataError:
            return lambda damage: True
        kept = range(episode.origin.first_step, _source_step(episode.origin, episode.length))
        return lambda damage: damage.place.step is None or damage.place.step in kept


def trim(dataset: Dataset, start: int | None = None, stop: int | None = None) -> Dataset:
    """Keep the steps `start:stop` of every episode. As in a slice, -1 counts from the end.

    Args:
        dataset: The dataset to edit.
        start: The first step to keep.
        stop: The first step to leave out.

    Returns:
        The shortened episodes. Labels move with their steps.

    Raises:
        UsageError: If the range can hold no step.

    Example:
        ```python
        import demoreel
        from demoreel import edit

        data = demoreel.open("build/demo/rlds", fps=10)
        assert edit.trim(data, 2, -3)[0].length == data[0].length - 5
        ```
    """
    start, stop = (None if end is None else operator.index(end) for end in (start, stop))
    first = start or 0
    if stop is not None and (stop == 0 or (stop <= first and (stop < 0) == (first < 0))):
        raise UsageError(
            f"--trim {first}:{stop} keeps no step. Give the first step to keep and the first to "
            "leave out, such as 10:200 or 10:-5."
        )
    trimmed = with_cuts(dataset, Cut(slice(start, stop), {}))
    notes = cut_end_notes(dataset) if stop is not None else []
    summary = f"Cut {_outside(first, stop or 0) or 'no step'} of each episode"
    return recorded(trimmed, edit_record("trim", summary, start=start, stop=stop), notes)


def _outside(start: int, stop: int) -> str:
    """Return in words the steps that lie outside `start:stop`."""
    head = "the first" if start > 0 else "all but the last"
    tail = "all but the first" if stop > 0 else "the last"
    ends = ((head, start), (tail, stop))
    return " and ".join(f"{which} {counted(abs(steps), 'step')}" for which, steps in ends if steps)


def _shift_summary(lags: Mapping[str, int]) -> str:
    moves = [f"{name} from step t{lag:+}" for name, lag in lags.items()]
    lost = max([0, *lags.values()]) - min([0, *lags.values()])
    return f"Gave step t {some_of(moves)}, which cut {counted(lost, 'step')} of each episode"


def shift_actions(dataset: Dataset, steps: int) -> Dataset:
    """Pair each observation with the action of a later or an earlier step.

    Args:
        dataset: The dataset to edit.
        steps: Step t gets the action of step t + `steps`, which may be negative. With 0,
            `prepare` takes LIBERO's steps as they are.

    Returns:
        The episodes without the steps that would have no action.

    Raises:
        UsageError: If there is no action, or it is an offset from its own step's state.

    Example:
        ```python
        import demoreel
        from demoreel import edit

        data = demoreel.open("build/demo/rlds", fps=10)
        assert (edit.shift_actions(data, 1)[0]["action"][0] == data[0]["action"][1]).all()
        ```
    """
    steps = operator.index(steps)
    # A late observation is the state that the next step's offset starts from.
    restores = steps == 1 and any(note.topic == LATE_OBSERVATIONS for note in dataset.notes)
    notes = without_topic(dataset.notes, REPEATED_STATE, LATE_OBSERVATIONS)
    dataset = dataset if notes == tuple(dataset.notes) else replace(dataset, notes=notes)
    if not steps:
        return dataset
    actions = action_names(dataset.schema) if restores else []
    actions = actions or shiftable_actions(dataset, "--shift-actions")
    shifted = with_cuts(dataset, Cut(slice(None), dict.fromkeys(actions, steps)))
    summary = _shift_summary(dict.fromkeys(actions, steps))
    edit = edit_record("shift_actions", summary, steps=steps, fields=actions)
    return recorded(shifted, edit, cut_end_notes(dataset) if steps > 0 else [])


def shift_cameras(dataset: Dataset, lags: Mapping[str, int]) -> Dataset:
    """Pair each step with the image of a later or an earlier step.

    Args:
        dataset: The dataset to edit.
        lags: By how many steps each camera is late, as `demoreel.score` measures it. A negative
            number means early.

    Returns:
        The episodes without the steps that would have no image.

    Raises:
        UsageError: If a name is not a camera's.

    Example:
        ```python
        import demoreel
        from demoreel import edit

        data = demoreel.open("build/demo/rlds", fps=10)
        assert edit.shift_cameras(data, {"image": 2})[0].length == data[0].length - 2
        ```
    """
    named = {
        camera.name: operator.index(steps)
        for name, steps in lags.items()
        for camera in find_images(dataset.schema, [name], "--shift-cameras")
    }
    shifted = with_cuts(dataset, Cut(slice(None), named))
    summary = _shift_summary(named)
    return recorded(
        shifted, edit_record("shift_cameras", summary, steps=named), cut_end_notes(dataset)
    )


def shiftable_actions(dataset: Dataset, option: str) -> list[str]:
    """Return the action's fields, or refuse if they cannot move to another step."""
    if not (actions := action_names(dataset.schema)):
        raise UsageError(f"{option} needs an action to shift, and {dataset.path} has none.")
    for name in actions:
        if any(group.mode == "offset" for group in dataset.schema[name].groups):
            raise UsageError(
                f"{option} cannot move {name}, which is relative to its own step's state. "
                "Convert it first with --action-space absolute, in a command of its own."
            )
    return actions


class Cut(NamedTuple):
    """A cut keeps a span of an episode's steps, and reads some fields from later steps."""

    span: slice
    lags: Mapping[str, int]

    def kept(self, length: int) -> range:
        """Return the steps of the span for which every late field has a value."""
        span, lags = range(length)[self.span], [0, *self.lags.values()]
        start = max(span.start, -min(lags))
        return range(start, max(start, min(span.stop, length - max(lags))))


def with_cuts(dataset: Dataset, usual: Cut, own: Mapping[int, Cut] | None = None) -> Dataset:
    """Give each episode the cut that `own` has for its number, or else the usual one."""
    shifted = {name for each in (usual, *(own or {}).values()) for name in each.lags}
    source = _CutSource(dataset.source, usual, own or {}, ChainedIncrements.of(dataset.schema))
    return replace(dataset.with_written(shifted), source=source)


@dataclass(frozen=True)
class _CutSource(ShortenedSource):
    usual: Cut
    own: Mapping[int, Cut]
    chained: ChainedIncrements | None

    def episode(self, number: int) -> Episode:
        episode, wanted = self.inner.episode(number), self.own.get(number, self.usual)
        kept = wanted.kept(episode.length)
        shortened = cut(episode, kept)
        late = {
            name: range(kept.start + lag, kept.stop + lag)
            for name, lag in wanted.lags.items()
            if lag and name in episode
        }

        def final() -> dict[str, Any]:
            names = late.keys() & episode.final.keys()
            return {**shortened.final, **{n: _final(episode, late[n].stop)[n] for n in names}}

        moved = {name: partial(take, episode, name, steps) for name, steps in late.items()}
        result = shortened
        if late:
            result = shortened.changed(columns=shortened.openers | moved, final=final)
        if self.chained:
            return self.chained.kept(episode, result, dict.fromkeys(episode, kept) | late)
        return result

    def new_length(self, number: int, length: int) -> int:
        return len(self.own.get(number, self.usual).kept(length))
