"""Check a window's offsets and edge rules, and turn them into steps."""

from __future__ import annotations

import numbers
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from demoreel.model.column import Array
from demoreel.model.dataset import Dataset
from demoreel.model.errors import UsageError

Edge = Literal["repeat", "zero", "drop"]
Edges = Edge | tuple[Edge, Edge]
Offsets = float | Iterable[float]

MOST_OFFSETS = 100_000
_EDGES = ("repeat", "zero", "drop")
_FARTHEST = 1 << 40


@dataclass(frozen=True)
class Reach:
    """A reach says which steps a field takes around a sample's own, and how it is padded."""

    steps: tuple[int, ...]
    stacked: bool
    """This is true if the sample has a time axis. One bare number gives none."""
    before: Edge
    after: Edge

    @cached_property
    def array(self) -> Array:
        return np.array(self.steps, np.int64)

    @cached_property
    def consecutive(self) -> bool:
        return bool((np.diff(self.array) == 1).all())

    @cached_property
    def bounds(self) -> Array:
        """Return the distinct offsets in order, and one more at the last stride's distance."""
        distinct = np.unique(self.array)
        last_stride = distinct[-1] - distinct[-2] if len(distinct) > 1 else 1
        return np.append(distinct, distinct[-1] + last_stride)

    @cached_property
    def is_strided(self) -> bool:
        return bool((np.diff(self.bounds) > 1).any())

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.steps),) if self.stacked else ()

    @property
    def margins(self) -> tuple[int, int]:
        """Return how many steps at the start and at the end of an episode give no sample."""
        return (
            max(0, -min(self.steps)) if self.before == "drop" else 0,
            max(0, max(self.steps)) if self.after == "drop" else 0,
        )


def steps_per_unit(dataset: Dataset, unit: str) -> float:
    if unit not in ("steps", "seconds"):
        raise UsageError(f"unit cannot be {unit!r}. Use 'steps' or 'seconds'.")
    if unit == "steps":
        return 1.0
    if dataset.fps is None:
        raise UsageError(
            f"{dataset.path}: offsets in seconds need a frame rate, and none is declared. "
            "Give it with demoreel.open(..., fps=N)."
        )
    return dataset.fps


def make_reach(
    name: str, offsets: Offsets, edges: Edges, unit: str, rate: float, tolerance: float
) -> Reach:
    given = _listed(name, offsets)
    exact = given * rate
    steps = np.rint(exact)
    between = np.abs(exact - steps) > (tolerance * rate if unit == "seconds" else 0)
    if between.any():
        offset = f"{name}: the offset {given[between][0]:g}"
        if unit == "steps":
            raise UsageError(f"{offset} is not a whole step. For seconds, pass unit='seconds'.")
        raise UsageError(
            f"{offset} s falls between two steps at {rate:g} Hz. Use multiples of 1/{rate:g}, or "
            f"pass tolerance={0.51 / rate:.2g} to take the nearest step."
        )
    pair: Any = (edges, edges) if isinstance(edges, str) else edges
    if not isinstance(pair, Iterable) or [edge in _EDGES for edge in pair] != [True, True]:
        raise UsageError(
            f"edges cannot be {edges!r}. Use 'repeat', 'zero' or 'drop', or a pair of them for "
            "the start and the end."
        )
    stacked = not isinstance(offsets, numbers.Real)
    return Reach(tuple(steps.astype(np.int64).tolist()), stacked, *pair)


def _listed(name: str, offsets: Any) -> Array:
    try:
        listed = [offsets] if isinstance(offsets, numbers.Real) else offsets
        if not isinstance(listed, str):
            first = [
                float(offset) for _, offset in zip(range(MOST_OFFSETS + 1), listed, strict=False)
            ]
            if 0 < len(first) <= MOST_OFFSETS and all(abs(value) < _FARTHEST for value in first):
                return np.array(first)
    except (TypeError, ValueError, OverflowError):
        pass
    raise UsageError(
        f"{name}: give one offset, or from 1 to {MOST_OFFSETS:,} of them, such as [-1, 0] or "
        "range(16)."
    )
