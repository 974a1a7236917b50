"""Compute what most trainers keep: moments, extremes, and the 1st and 99th percentiles.

Chunks of actions multiply the data by up to fifty. The two percentiles lie in the tails, so one
pass that keeps only the tails finds them exactly.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np

from demoreel.model.column import Array
from demoreel.trainers.trainer import TrainingData

_TAIL = 0.01
_BLOCK_VALUES = 1 << 18


def summarise_columns(blocks: Iterable[Array], count: int) -> dict[str, Array]:
    """Summarise finite arrays of dimensions x samples, which hold `count` samples in all."""
    rank = (count - 1) * _TAIL
    kept = min(int(rank) + 2, count)
    lowest: list[Array] = []
    highest: list[Array] = []
    origin = total = squares = np.zeros(())
    for block in _joined(blocks, 4 * kept):
        # Sums about a value near the mean stay accurate when the mean dwarfs the spread.
        origin = origin if lowest else block.mean(axis=1, dtype=np.float64)
        centred = block - origin[:, np.newaxis]
        total, squares = (
            total + centred.sum(axis=1),
            squares + np.einsum("ij,ij->i", centred, centred),
        )
        lowest, highest = [_smallest([*lowest, block], kept)], [_smallest([*highest, -block], kept)]
    low, high = (np.sort(tail[0].astype(np.float64), axis=1) for tail in (lowest, highest))

    def at_rank(tail: Array) -> Array:
        below = tail[:, int(rank)]
        return np.asarray(below + (tail[:, -1] - below) * (rank % 1))

    return {
        "mean": origin + total / count,
        "std": np.sqrt(np.maximum(squares / count - (total / count) ** 2, 0)),
        "min": low[:, 0],
        "max": 0 - high[:, 0],
        "q01": at_rank(low),
        "q99": 0 - at_rank(high),
    }


def _smallest(blocks: list[Array], count: int) -> Array:
    values = np.hstack(blocks)
    values.partition(count - 1, axis=1)
    return values[:, :count].copy()


def _joined(blocks: Iterable[Array], fewest: int) -> Iterator[Array]:
    held, samples = [], 0
    for block in blocks:
        held.append(block)
        samples += block.shape[1]
        if samples >= max(fewest, _BLOCK_VALUES // max(len(block), 1)):
            yield np.ascontiguousarray(np.hstack(held))
            held, samples = [], 0
    if samples:
        yield np.ascontiguousarray(np.hstack(held))


def as_lists(summary: dict[str, Array]) -> dict[str, list[float]]:
    return {name: values.tolist() for name, values in summary.items()}


def of_steps(data: TrainingData) -> dict[str, dict[str, list[float]]]:
    """Return the statistics of the state and of the action, over every training step."""
    count = sum(data.lengths)
    return {
        "state": as_lists(summarise_columns((e.state.T for e in data.episodes()), count)),
        "action": as_lists(summarise_columns((e.action.T for e in data.episodes()), count)),
    }
