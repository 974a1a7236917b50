"""Compute the minimum, maximum, mean, standard deviation and exact quantiles per dimension.

NaN and infinite values are left out. A dimension with nothing else gives NaN throughout.
Quantiles interpolate linearly between neighbouring values, as `numpy.quantile` does.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from demoreel.model.column import Array
from demoreel.stats.blocks import Blocks, RowBuffer, narrow_groups, open_row_buffer, rechunked
from demoreel.stats.selection import select_ranks

QUANTILES = {"q01": 0.01, "q10": 0.10, "q50": 0.50, "q90": 0.90, "q99": 0.99}
STATISTICS = ("min", "max", "mean", "std", *QUANTILES)
"""These are the rows of a summary, which is a float64 array of statistics x dimensions."""

IN_MEMORY_VALUES = 1 << 20
"""Up to this many values are sorted. More are selected in passes."""

DIMENSIONS_PER_PASS = 64
_CHUNK_VALUES = 1 << 17
_REGROUPED_VALUES = 1 << 20
_FRACTIONS = np.array([0.0, 1.0, *QUANTILES.values()])


def summarise(blocks: Blocks, scratch: Path | None = None) -> Array:
    """Summarise data of any size. `blocks` must give at least one array.

    Large data with many dimensions passes through a temporary file in the folder `scratch`.
    """
    held: list[Array] = []
    size = 0
    for block in blocks():
        held.append(block)
        size += block.size
        if size > IN_MEMORY_VALUES:
            break
    else:
        return summarise_array(np.concatenate(held))
    dimensions, dtype = held[0].shape[1], held[0].dtype
    held.clear()
    if dimensions <= DIMENSIONS_PER_PASS:
        return _summarise_in_passes(lambda: rechunked(blocks(), _CHUNK_VALUES), dtype)
    chunks = rechunked(blocks(), _REGROUPED_VALUES)
    return np.hstack(list(map(summarise, narrow_groups(chunks, DIMENSIONS_PER_PASS, scratch))))


def summarise_columns(
    batches: Iterable[Sequence[Array]], scratch: Path | None = None
) -> list[Array]:
    """Return the summary of each of several columns, in one pass over batches of all of them."""
    with ExitStack() as stack:
        buffers: list[RowBuffer] = []
        for arrays in batches:
            for array in arrays[len(buffers) :]:
                opened = open_row_buffer(array.dtype, array.shape[1], scratch)
                buffers.append(stack.enter_context(opened))
            for buffer, array in zip(buffers, arrays, strict=True):
                buffer.append(array)
        return [summarise(buffer.blocks, scratch) for buffer in buffers]


def summarise_array(values: Array) -> Array:
    """Summarise an array of rows x dimensions that fits in memory."""
    if not len(values):
        return np.full((len(STATISTICS), values.shape[1]), np.nan)
    ordered = _by_dimension(values)
    finite = np.isfinite(ordered)
    if finite.all():
        ordered.sort(axis=1)
        return _summarise_sorted(ordered)
    ordered[~finite] = np.nan
    ordered.sort(axis=1)
    counts, mean, squares = _moments(ordered)
    return _assemble(counts, mean, squares, lambda ranks: np.take_along_axis(ordered, ranks, 1))


def _summarise_sorted(ordered: Array) -> Array:
    """Summarise finite dimensions x rows, in few NumPy calls since all have the same ranks."""
    count = ordered.shape[1]
    below, above, weight = _neighbours(count)
    low, high = ordered.take(below, axis=1), ordered.take(above, axis=1)
    with np.errstate(over="ignore", invalid="ignore"):
        points = np.where(weight > 0, low + (high - low) * weight, low).T
        mean = ordered.sum(axis=1) / count
        squares = np.square(ordered - mean[:, np.newaxis]).sum(axis=1)
    return np.concatenate([points[:2], [mean, np.sqrt(squares / count)], points[2:]])


@lru_cache(maxsize=1024)
def _neighbours(count: int) -> tuple[Array, Array, Array]:
    """Return the ranks on both sides of each extreme and quantile, and the upper one's weight."""
    positions = (count - 1) * _FRACTIONS
    below = positions.astype(np.int64)
    return below, np.minimum(below + 1, count - 1), positions - below


def summarise_counts(values: Array, counts: Array) -> Array:
    """Summarise sorted `values` that occur `counts` (dimensions x values) times."""
    values = values.astype(np.float64)
    totals = counts.sum(axis=1)
    mean = (counts * values).sum(axis=1) / np.maximum(totals, 1)
    squares = (counts * (values - mean[:, np.newaxis]) ** 2).sum(axis=1)

    def at_ranks(ranks: Array) -> Array:
        pairs = zip(np.cumsum(counts, axis=1), ranks, strict=True)
        found = [np.searchsorted(ends, wanted, side="right") for ends, wanted in pairs]
        return values.take(found, mode="clip")

    return _assemble(totals, mean, squares, at_ranks)


def summarise_range(count: int) -> Array:
    """Summarise the numbers 0 to `count` - 1."""
    mean, squares = (count - 1) / 2, count * (count**2 - 1) / 12
    return _assemble(np.array([count]), np.array([mean]), np.array([squares]), lambda ranks: ranks)


def _summarise_in_passes(blocks: Blocks, dtype: np.dtype[Any]) -> Array:
    counts: Any = 0
    mean: Any = 0.0
    squares: Any = 0.0
    for block in blocks():
        # Chan's pairwise update, which stays accurate when the mean dwarfs the spread.
        added, added_mean, added_squares = _moments(_by_dimension(block))
        share = added / np.maximum(counts + added, 1)
        with np.errstate(over="ignore", invalid="ignore"):
            gap = added_mean - mean
            squares = squares + added_squares + gap * (gap * counts * share)
            mean = mean + gap * share
        counts = counts + added
    return _assemble(counts, mean, squares, lambda ranks: select_ranks(blocks, ranks, dtype))


def _by_dimension(values: Array) -> Array:
    """Return a float64 copy of dimensions x rows, along which NumPy sorts and sums fastest."""
    return np.array(values.T, np.float64, order="C")


def _moments(values: Array) -> tuple[Array, Array, Array]:
    """Return each row's count, mean and sum of squared deviations, over its finite values."""
    finite = np.isfinite(values)
    counts = np.count_nonzero(finite, axis=1)
    counted = True if finite.all() else finite
    with np.errstate(over="ignore", invalid="ignore"):
        mean = values.sum(axis=1, where=counted) / np.maximum(counts, 1)
        squares = np.square(values - mean[:, np.newaxis]).sum(axis=1, where=counted)
    return counts, mean, squares


def _assemble(
    counts: Array, mean: Array, squares: Array, at_ranks: Callable[[Array], Array]
) -> Array:
    last = np.maximum(counts - 1, 0)[:, np.newaxis]
    positions = last * _FRACTIONS
    below = np.floor(positions).astype(np.int64)
    with np.errstate(over="ignore", invalid="ignore"):
        neighbours = at_ranks(np.hstack([below, np.minimum(below + 1, last)])).astype(np.float64)
        low, high = neighbours[:, : len(_FRACTIONS)], neighbours[:, len(_FRACTIONS) :]
        weight = positions - below
        points = np.where(weight > 0, low + (high - low) * weight, low).T
    std = np.sqrt(squares / np.maximum(counts, 1))
    summary = np.vstack([points[:2], mean, std, points[2:]])
    summary[:, counts == 0] = np.nan
    return summary
