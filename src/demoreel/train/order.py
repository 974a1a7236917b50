"""Shuffling by arithmetic: any position's sample is computed, and no order is held in memory."""

from __future__ import annotations

import numpy as np

from demoreel.model.column import Array

_ROUNDS = 8
_FEWEST_HALF_BITS = 2
# The constants of the SplitMix64 finaliser.
_FIRST, _SECOND = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)
_FOLD = np.uint64(29)


class Permutation:
    """Of 0 to `count` - 1, fixed by the `seeds`: a Feistel network over the next power of four.

    A value that lands past the end is sent through again, which keeps the mapping one to one.
    """

    def __init__(self, count: int, *seeds: int) -> None:
        self._count = np.uint64(count)
        half = max(_FEWEST_HALF_BITS, ((count - 1).bit_length() + 1) // 2)
        self._half, self._rest = np.uint64(half), np.uint64(64 - half)
        self._mask = np.uint64((1 << half) - 1)
        self._keys = seed_sequence(*seeds).generate_state(_ROUNDS, np.uint64)

    def __call__(self, positions: Array) -> Array:
        values = self._scramble(positions.astype(np.uint64))
        outside = np.flatnonzero(values >= self._count)
        while outside.size:
            values[outside] = self._scramble(values[outside])
            outside = outside[values[outside] >= self._count]
        return values.astype(np.int64)

    def _scramble(self, values: Array) -> Array:
        left, right = values >> self._half, values & self._mask
        for key in self._keys:
            mixed = (right + key) * _FIRST
            left, right = right, left ^ ((mixed ^ (mixed >> _FOLD)) * _SECOND >> self._rest)
        return np.asarray(left << self._half | right)


def seed_sequence(seed: int, *path: int) -> np.random.SeedSequence:
    """An independent stream for each path below a seed."""
    return np.random.SeedSequence(seed, spawn_key=path)
