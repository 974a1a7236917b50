"""Lower a dataset's fps."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial

import numpy as np

from demoreel.contract.roles import is_ending
from demoreel.edit.cutting import ShortenedSource, is_boundary, take
from demoreel.edit.describing import declare, set_modes, with_modes
from demoreel.edit.mapped import edit_record, recorded
from demoreel.edit.naming import (
    Names,
    action_names,
    by_field,
    find_dimensions,
    holds_numbers,
    listed,
    with_copies,
)
from demoreel.embodiment.conversion import rotation_beside
from demoreel.embodiment.evidence import follows_motion, modes_shown
from demoreel.embodiment.pooling import pooled_group
from demoreel.model.column import Array, Column, Values
from demoreel.model.dataset import Dataset
from demoreel.model.embodiment import Group, Mode, covering
from demoreel.model.episode import Episode
from demoreel.model.errors import UsageError
from demoreel.model.field import Field, Role
from demoreel.model.notes import LATE_OBSERVATIONS, Note, in_part
from demoreel.model.schema import Schema

_SLOWEST = 0.001
_SUCCESSORS = ("next_obs", "next/obs", "next.obs")


@dataclass(frozen=True)
class _Pool:
    """A pool says how a field is combined over the steps that a kept one stands for."""

    whole: np.ufunc | None = None
    """This function combines all of a reward or a flag."""
    groups: Sequence[tuple[Group, tuple[str, Group] | None]] = ()
    """These are the increments and velocities. A position in the tool frame has its rotation."""


def resample(dataset: Dataset, fps: float, delta: Names | None = None) -> Dataset:
    """Lower the fps, by keeping the latest step at or before each new tick.

    Over the steps that a kept one stands for, increments are composed, an action's velocities are
    averaged, rewards are summed, and done flags are set if any of them is.

    Args:
        dataset: The dataset to edit.
        fps: The new fps, which need not divide the old one.
        delta: The values that are increments, such as `"action[0:6]"`, or `"none"`. By default the
            embodiment, or else the data, says which they are.

    Returns:
        The dataset at the new fps.

    Raises:
        UsageError: If the present fps is unknown or lower, or if nothing shows whether the action
            holds targets or increments.

    Example:
        ```python
        import demoreel
        from demoreel import edit

        data = demoreel.open("build/demo/rlds", fps=10)
        assert edit.resample(data, 5)[0].length == (data[0].length + 1) // 2
        ```
    """
    if dataset.fps is None:
        raise UsageError(f"--resample needs the fps of {dataset.path}. Declare it with --fps N.")
    old_fps = dataset.fps
    declared = dataset if delta is None else _with_increments(dataset, delta)
    if math.isclose(fps, old_fps):
        return dataset
    if not _SLOWEST <= fps < old_fps:
        raise UsageError(
            f"--resample cannot be {fps:g}: it only lowers the fps, which is {old_fps:g}. "
            "To correct a wrong fps, use --fps."
        )
    remedy = "--delta FIELDS, --delta none or --embodiment"
    is_settled = delta is not None and listed(delta) == ["none"]
    dataset = declared if is_settled else with_modes(declared, "--resample", remedy)
    stride = Fraction(old_fps / fps).limit_denominator(100_000)
    pools = {
        name: pool
        for name, field in dataset.schema.items()
        if (pool := _pool(dataset.schema, field))
    }
    schema = dataset.schema.with_fields(
        _pooled_field(dataset.schema[n], p) for n, p in pools.items()
    )
    increments = {
        name: [i for g, _ in pool.groups if g.mode == "increment" for i in range(g.start, g.stop)]
        for name, pool in pools.items()
    }
    summary = f"Resampled from {old_fps:g} to {fps:g} fps, keeping 1 step in {float(stride):.3g}"
    summed = {name: dimensions for name, dimensions in increments.items() if dimensions}
    rates = {"from": old_fps, "to": float(fps)}
    edit = edit_record("resample", summary, **rates, delta=summed, fields=list(pools))
    source = _ResampledSource(dataset.source, stride, pools, schema)
    resampled = replace(dataset.with_written(pools), source=source, schema=schema, fps=float(fps))
    notes = [*_other_actions(dataset), *_notes(pools, stride)]
    if any(note.topic == LATE_OBSERVATIONS for note in dataset.notes):
        text = "the observations are late by one of the source's steps, which is no step of these"
        notes.append(Note("note", text, in_part(LATE_OBSERVATIONS)))
    return recorded(resampled, edit, notes)


def _with_increments(dataset: Dataset, delta: Names) -> Dataset:
    """Declare the named dimensions as increments, and the action's unknown ones as absolute."""
    schema, nothing = dataset.schema, listed(delta) == ["none"]
    found = [] if nothing else find_dimensions(schema, delta, Role.ACTION, "--delta")
    named = by_field(with_copies(dataset, found))
    fields = []
    for field in filter(holds_numbers, schema.values()):
        modes: dict[int, Mode | None] = {}
        for group in covering(field.groups, field.size):
            unknown = group.mode is None and not field.delta and field.name in action_names(schema)
            if unknown or (nothing and group.mode == "increment"):
                modes |= dict.fromkeys(range(group.start, group.stop), "absolute")
        modes |= dict.fromkeys(named.get(field.name, ()), "increment")
        if modes:
            fields.append(set_modes(field, modes))
    return declare(dataset, fields)


def _pool(schema: Schema, field: Field) -> _Pool | None:
    if field.is_text or field.varies or is_boundary(field):
        return None
    if field.role is Role.REWARD:
        return _Pool(np.add)
    if is_ending(field):
        return _Pool(np.maximum)
    # A measured velocity belongs to its instant, as every observation does.
    commands = field.role is Role.ACTION or field in schema.parts(Role.ACTION)
    groups = []
    for group in field.groups:
        if group.mode == "increment" and group.kind == "rotation" and not group.rotation:
            raise UsageError(
                f"--resample cannot compose {group.name} of {field.name}, a rotation whose form is "
                "not known. Give it with --embodiment FILE."
            )
        if group.mode == "increment" or (group.mode == "velocity" and commands):
            in_tool = (group.kind, group.frame, group.mode) == ("position", "tool", "increment")
            groups.append((group, rotation_beside(schema, field.name, group) if in_tool else None))
    return _Pool(groups=groups) if groups else None


def _pooled_field(field: Field, pool: _Pool) -> Field:
    if field.dtype.kind == "f" or pool.whole is np.maximum:
        return field
    sums = all(group.mode == "increment" and not group.rotation for group, _ in pool.groups)
    return replace(field, dtype=np.dtype(np.int64 if sums else np.float64))


def _other_actions(dataset: Dataset) -> list[Note]:
    """Refuse an undescribed field beside the action if it follows the state's motion."""
    fields = (dataset.schema[name] for name in action_names(dataset.schema))
    unknown = [
        field
        for field in filter(holds_numbers, fields)
        if field.dtype.kind == "f" and not any(group.mode for group in field.groups)
    ]
    for name, shown in modes_shown(dataset, unknown).items() if unknown else ():
        if follows_motion(shown):
            raise UsageError(
                f"--resample must know whether {name} holds increments, since it follows the "
                "state's motion. Say with --delta FIELDS or --delta none, or --drop it."
            )
    names = ", ".join(field.name for field in unknown)
    text = f"{names} is outside the action, and is taken as absolute (override: --delta FIELDS)"
    return [Note("assumption", text)] if unknown else []


def _notes(pools: Mapping[str, _Pool], stride: Fraction) -> list[Note]:
    notes, said = [], []
    for name, pool in pools.items():
        if pool.whole:
            said.append(
                f"{name} is the sum" if pool.whole is np.add else f"{name} is set if any is"
            )
        for mode, verb in (("increment", "composed"), ("velocity", "averaged")):
            if any(group.mode == mode for group, _ in pool.groups):
                said.append(f"each {mode} in {name} is {verb}")
        if any(group.mode == "increment" and group.scale for group, _ in pool.groups):
            text = f"{name} may now pass the range that its controller takes for one step"
            notes.append(Note("warning", f"{text}; raise the controller's limits to match"))
    if said:
        text = f"over the steps that each kept one stands for, {', '.join(said)}"
        notes.append(Note("note", text))
    if stride.denominator > 1:
        text = (
            f"the new fps does not divide the old one, so kept steps lie {math.floor(stride)} or "
            f"{math.ceil(stride)} source steps apart"
        )
        notes.append(Note("note", text))
    return notes


@dataclass(frozen=True)
class _ResampledSource(ShortenedSource):
    stride: Fraction
    pools: Mapping[str, _Pool]
    schema: Schema

    def episode(self, number: int) -> Episode:
        episode = self.inner.episode(number)
        length = self.new_length(number, episode.length)
        steps: range | Array = range(0, episode.length, self.stride.numerator)
        if self.stride.denominator > 1:
            steps = np.arange(length) * self.stride.numerator // self.stride.denominator
        columns: dict[str, Callable[[], Column]] = {
            name: partial(self._pooled if name in self.pools else take, episode, name, steps)
            for name in episode
        }
        # What followed a kept step is now what followed the last step that it stands for.
        for name in episode:
            if name.startswith(_SUCCESSORS) and length:
                last_steps = np.append(steps[1:], episode.length).astype(np.int64) - 1
                columns[name] = partial(take, episode, name, last_steps)
        origin = replace(
            episode.origin, stride=_at_least(self.stride * Fraction(episode.origin.stride))
        )
        return episode.changed(steps=steps, columns=columns, origin=origin)

    def new_length(self, number: int, length: int) -> int:
        return math.ceil(length / self.stride)

    def _pooled(self, episode: Episode, name: str, steps: range | Array) -> Column:
        edges = np.append(steps, episode.length).astype(np.int64)
        return _PooledColumn(self.schema[name], episode, edges, self.pools[name])


def _at_least(stride: Fraction) -> float:
    """Round the stride up, so that `floor(k * stride)` lands on the whole steps that it should."""
    nearest = float(stride)
    return nearest if nearest >= stride else math.nextafter(nearest, math.inf)


class _PooledColumn(Column):
    """Step k is the inner step `edges[k]`, with some dimensions pooled up to `edges[k + 1]`."""

    def __init__(self, field: Field, episode: Episode, edges: Array, pool: _Pool) -> None:
        super().__init__(field, len(edges) - 1, episode[field.name].place)
        self._episode = episode
        self._edges = edges
        self._pool = pool

    def read_range(self, start: int, stop: int) -> Values:
        first, last = int(self._edges[start]), int(self._edges[stop])

        def read(name: str) -> Array:
            column = self._episode[name]
            return np.reshape(column.read_range(first, last), (last - first, column.field.size))

        rows, kept = read(self.field.name), self._edges[start:stop] - first
        values: Array = rows[kept].astype(self.field.dtype)
        wide = rows.astype(np.float64 if self.field.dtype.kind == "f" else np.int64)
        if self._pool.whole:
            values[:] = self._pool.whole.reduceat(wide, kept)
        for group, beside in self._pool.groups if len(kept) else ():
            turns = beside and (read(beside[0])[:, beside[1].span], beside[1])
            values[:, group.span] = pooled_group(wide[:, group.span], group, kept, turns)
        return values.reshape(stop - start, *self.field.known_shape)
