"""Shuffle by arithmetic, so that any position's sample is known and no order is in memory."""

from __future__ import annotations

from typing import Any

import numpy as np

from demoreel.model.column import Array

_ROUNDS = 8
_FEWEST_HALF_BITS = 2
_FEW = 16
"""Up to this many values, Python's integers are quicker than NumPy's calls."""
# The multipliers of the SplitMix64 finaliser.
_FIRST, _SECOND = 0xBF58476D1CE4E5B9, 0x94D049BB133111EB
_WORD = (1 << 64) - 1


class Permutation:
    """This permutes 0 to `count` - 1 by a Feistel network over the next power of four.

    A value that lands past the end is sent through again, which keeps the mapping one to one.
    """

    def __init__(self, count: int, *seeds: int) -> None:
        self._count = count
        self._half = max(_FEWEST_HALF_BITS, ((count - 1).bit_length() + 1) // 2)
        self._keys = seed_sequence(*seeds).generate_state(_ROUNDS, np.uint64).tolist()

    def __call__(self, positions: Array) -> Array:
        values = positions.astype(np.uint64)
        unplaced = np.arange(len(values))
        while len(unplaced) > _FEW:
            values[unplaced] = self._scramble(values[unplaced])
            unplaced = unplaced[values[unplaced] >= self._count]
        values[unplaced] = [self.at(value) for value in values[unplaced].tolist()]
        return values.astype(np.int64)

    def at(self, position: int) -> int:
        value: int = self._scramble(position)
        while value >= self._count:
            value = self._scramble(value)
        return value

    def _scramble(self, values: Any) -> Any:
        """Apply the network to one integer, or to an array of uint64."""
        half = self._half
        left, right = values >> half, values & ((1 << half) - 1)
        for key in self._keys:
            mixed = (right + key) * _FIRST & _WORD
            mixed = (mixed ^ (mixed >> 29)) * _SECOND & _WORD
            left, right = right, left ^ (mixed >> (64 - half))
        return left << half | right


def seed_sequence(seed: int, *path: int) -> np.random.SeedSequence:
    """Return an independent stream for each path below a seed."""
    return np.random.SeedSequence(seed, spawn_key=path)


def scrambled(values: Array, *seeds: int) -> Array:
    """Return a random uint64 for each whole number, which depends only on it and the seeds."""
    return _mixed(values.astype(np.uint64) + seed_sequence(*seeds).generate_state(1, np.uint64))


def uniform(seeds: Array, count: int, *stream: int) -> Array:
    """Return `count` numbers from 0 up to 1 for each of some uint64 seeds."""
    steps = scrambled(np.arange(count), *stream)
    return np.asarray((_mixed(seeds[:, np.newaxis] + steps) >> np.uint64(11)) / 2.0**53)


def _mixed(values: Array) -> Array:
    for shift, factor in ((30, _FIRST), (27, _SECOND)):
        values = (values ^ (values >> np.uint64(shift))) * np.uint64(factor)
    return np.asarray(values ^ (values >> np.uint64(31)))
