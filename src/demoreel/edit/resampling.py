"""Lowering the rate."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial

import numpy as np

from demoreel.edit.cutting import ShortenedSource, is_boundary, take
from demoreel.edit.mapped import recorded
from demoreel.edit.naming import (
    Names,
    action_names,
    by_field,
    find_dimensions,
    holds_numbers,
    last_level,
    listed,
)
from demoreel.edit.twins import with_twins
from demoreel.model.column import Array, Column, Values
from demoreel.model.dataset import Dataset
from demoreel.model.episode import Episode
from demoreel.model.errors import UsageError
from demoreel.model.field import Field, Role
from demoreel.model.notes import Note
from demoreel.model.schema import Schema

_SLOWEST = 0.001
_SUCCESSORS = ("next_obs", "next/obs", "next.obs")
_ENDINGS = ("is_terminal", "terminal", "terminated", "truncated", "success")


def resample(dataset: Dataset, fps: float, delta: Names | None = None) -> Dataset:
    """Lower the rate to `fps`, by keeping the latest step at or before each new tick.

    Rewards are summed over the steps that a kept one stands for, and done flags are set if any
    of them is. `delta` names the values that must be summed too, such as `"action[0:6]"`, or is
    `"none"`.
    """
    if dataset.fps is None:
        raise UsageError(f"--resample needs the rate of {dataset.path}. State it with --fps N.")
    summed = _deltas(dataset, delta)
    if math.isclose(fps, dataset.fps):
        return dataset
    if not _SLOWEST <= fps < dataset.fps:
        raise UsageError(
            f"--resample cannot be {fps:g}: it only lowers the rate, which is {dataset.fps:g} Hz. "
            "To correct a wrong rate, use --fps."
        )
    stride = Fraction(dataset.fps / fps).limit_denominator(100_000)
    notes = _notes(dataset.schema, delta, stride)
    numeric = [f for f in dataset.schema.values() if not (f.is_text or f.varies or is_boundary(f))]
    rewards = {f.name: list(range(f.size)) for f in numeric if f.role is Role.REWARD}
    flags = {f.name: list(range(f.size)) for f in numeric if _is_ending(f)}
    if rewards or flags:
        said = [f"{name} is the sum" for name in rewards] + [
            f"{name} is set if any is" for name in flags
        ]
        notes.append(
            Note("note", f"over the steps that each kept one stands for, {', '.join(said)}")
        )
    pooled: dict[str, tuple[np.ufunc, list[int]]] = {}
    for pool, chosen in ((np.maximum, flags), (np.add, rewards | summed)):
        pooled |= {name: (pool, dimensions) for name, dimensions in chosen.items()}
    fields = dict(dataset.schema)
    for name, dimensions in (rewards | summed).items():
        whole = name in summed and len(dimensions) == fields[name].size
        dtype = fields[name].dtype if fields[name].dtype.kind == "f" else np.dtype(np.int64)
        fields[name] = replace(fields[name], dtype=dtype, delta=whole or fields[name].delta)
    schema = Schema(fields.values(), dataset.schema.vectors)
    source = _ResampledSource(dataset.source, stride, pooled, schema)
    edit = {
        "edit": "resample",
        "from": dataset.fps,
        "to": float(fps),
        "delta": summed,
        "fields": list(pooled),
    }
    return recorded(replace(dataset, source=source, schema=schema, fps=float(fps)), edit, notes)


def _deltas(dataset: Dataset, delta: Names | None) -> dict[str, list[int]]:
    """Those named, and whole the other fields that are known to be deltas."""
    schema = dataset.schema
    if delta is not None and listed(delta) == ["none"]:
        return {}
    found = [] if delta is None else find_dimensions(schema, delta, Role.ACTION, "--delta")
    known = {f.name: list(range(f.size)) for f in schema.values() if f.delta and holds_numbers(f)}
    return known | by_field(with_twins(dataset, found))


def _is_ending(field: Field) -> bool:
    return field.role is Role.DONE or (field.size == 1 and last_level(field) in _ENDINGS)


def _notes(schema: Schema, delta: Names | None, stride: Fraction) -> list[Note]:
    notes = []
    unstated = [name for name in action_names(schema) if schema[name].delta is None]
    if unstated and delta is None:
        text = (
            f"--resample drops steps of {', '.join(unstated)}, which is right for absolute "
            "targets but loses motion from deltas; say which they are with --delta FIELDS or "
            "--delta none"
        )
        notes.append(Note("warning", text))
    if successors := [name for name in schema if name.startswith(_SUCCESSORS)]:
        text = f"{', '.join(successors)} still holds what came one step later at the old rate"
        notes.append(Note("warning", f"{text}; --drop leaves it out"))
    if stride.denominator > 1:
        text = (
            f"the new rate does not divide the old one, so kept steps lie {math.floor(stride)} or "
            f"{math.ceil(stride)} source steps apart"
        )
        notes.append(Note("note", text))
    return notes


@dataclass(frozen=True)
class _ResampledSource(ShortenedSource):
    stride: Fraction
    pooled: Mapping[str, tuple[np.ufunc, list[int]]]
    schema: Schema

    def episode(self, number: int) -> Episode:
        episode = self.inner.episode(number)
        length = self.new_length(number, episode.length)
        steps: range | Array = range(0, episode.length, self.stride.numerator)
        if self.stride.denominator > 1:
            steps = np.arange(length) * self.stride.numerator // self.stride.denominator
        columns: dict[str, Callable[[], Column]] = {
            name: partial(self._pooled if name in self.pooled else take, episode, name, steps)
            for name in episode
        }
        origin = replace(
            episode.origin, stride=_at_least(self.stride * Fraction(episode.origin.stride))
        )
        return episode.changed(length=length, columns=columns, origin=origin)

    def new_length(self, number: int, length: int) -> int:
        return math.ceil(length / self.stride)

    def _pooled(self, episode: Episode, name: str, steps: range | Array) -> Column:
        edges = np.append(steps, episode.length).astype(np.int64)
        return _PooledColumn(self.schema[name], episode[name], edges, *self.pooled[name])


def _at_least(stride: Fraction) -> float:
    """Rounded up, so that `floor(k * stride)` lands on the whole steps that it should."""
    nearest = float(stride)
    return nearest if nearest >= stride else math.nextafter(nearest, math.inf)


class _PooledColumn(Column):
    """Step k is the inner step `edges[k]`, with some dimensions pooled up to `edges[k + 1]`."""

    def __init__(
        self, field: Field, inner: Column, edges: Array, pool: np.ufunc, dimensions: Sequence[int]
    ) -> None:
        super().__init__(field, len(edges) - 1, inner.place)
        self._inner = inner
        self._edges = edges
        self._pool = pool
        self._dimensions = dimensions

    def read_range(self, start: int, stop: int) -> Values:
        first, last = int(self._edges[start]), int(self._edges[stop])
        rows = np.reshape(self._inner.read_range(first, last), (last - first, self.field.size))
        kept = self._edges[start:stop] - first
        values: Array = rows[kept].astype(self.field.dtype)
        wide = np.float64 if self.field.dtype.kind == "f" else np.int64
        pooled = self._pool.reduceat(rows[:, self._dimensions].astype(wide), kept)
        values[:, self._dimensions] = pooled
        return values.reshape(stop - start, *self.field.known_shape)
