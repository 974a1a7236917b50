"""Find the k-th smallest values of columns too large for memory, by radix selection.

Values are mapped to unsigned integers that sort alike. Each pass over the data counts one digit
of those keys, among the values that still share their leading digits with a wanted rank. That
takes three passes for float32 and six for 64-bit values, whatever the number of rows.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from demoreel.model.column import Array
from demoreel.stats.blocks import Blocks

_DIGIT_BITS = 11


def select_ranks(blocks: Blocks, ranks: Array, dtype: np.dtype[Any]) -> Array:
    """Return each dimension's finite values at `ranks`, whose shape is dimensions x n."""
    dimensions = len(ranks)
    remaining = ranks.astype(np.int64)
    # A group is the set of values in one dimension that share the digits found so far.
    groups = np.broadcast_to(np.arange(dimensions)[:, np.newaxis], ranks.shape)
    group_count = dimensions
    found = np.zeros(ranks.shape, np.uint64)
    routes: list[tuple[int, Array]] = []
    for shift, radix in _digits(dtype):
        counts = np.zeros((group_count, radix), np.int64)
        for block in blocks():
            _count_digit(counts, block, routes, shift)
        totals = np.cumsum(counts, axis=1)
        digits = np.minimum((totals[groups] <= remaining[..., np.newaxis]).sum(axis=2), radix - 1)
        remaining -= totals[groups, digits] - counts[groups, digits]
        found |= digits.astype(np.uint64) << np.uint64(shift)

        cells, narrowed = np.unique(groups * radix + digits, return_inverse=True)
        route = np.full(counts.shape, -1, np.int32)
        route.ravel()[cells] = np.arange(len(cells))
        routes.append((shift, route))
        groups, group_count = narrowed.reshape(ranks.shape), len(cells)
    return _values_from_keys(found, dtype)


def _digits(dtype: np.dtype[Any]) -> Iterable[tuple[int, int]]:
    """Yield the shift and radix of each digit, most significant first."""
    for top in range(8 * dtype.itemsize, 0, -_DIGIT_BITS):
        shift = max(0, top - _DIGIT_BITS)
        yield shift, 1 << (top - shift)


def _count_digit(counts: Array, block: Array, routes: list[tuple[int, Array]], shift: int) -> None:
    keys = _keys_from_values(block).ravel()
    groups: Array = np.empty(keys.shape, np.int32)
    groups.reshape(block.shape)[:] = np.arange(block.shape[1], dtype=np.int32)
    if block.dtype.kind == "f" and not (finite := np.isfinite(block).ravel()).all():
        keys, groups = keys[finite], groups[finite]
    for earlier_shift, route in routes:
        groups = route.take(_cells(keys, groups, earlier_shift, route.shape[1]))
        wanted = np.flatnonzero(groups >= 0)
        keys, groups = keys[wanted], groups[wanted]
    np.add.at(counts.ravel(), _cells(keys, groups, shift, counts.shape[1]), 1)


def _cells(keys: Array, groups: Array, shift: int, radix: int) -> Array:
    unsigned = keys.dtype.type
    digits = ((keys >> unsigned(shift)) & unsigned(radix - 1)).astype(np.int32)
    return np.asarray(groups * radix + digits)


def _keys_from_values(values: Array) -> Array:
    bits = np.ascontiguousarray(values).view(f"u{values.itemsize}")
    sign = bits.dtype.type(1 << (8 * values.itemsize - 1))
    if values.dtype.kind == "f":
        # A negative value has all its bits flipped, and any other just its sign.
        negative = bits.view(f"i{values.itemsize}") >> (8 * values.itemsize - 1)
        return np.asarray(bits ^ (negative.view(bits.dtype) | sign))
    return bits ^ sign if values.dtype.kind == "i" else bits


def _values_from_keys(keys: Array, dtype: np.dtype[Any]) -> Array:
    bits = keys.astype(f"u{dtype.itemsize}")
    sign = bits.dtype.type(1 << (8 * dtype.itemsize - 1))
    if dtype.kind == "f":
        bits = np.where(bits & sign, bits ^ sign, ~bits)
    elif dtype.kind == "i":
        bits = bits ^ sign
    return bits if dtype.kind == "b" else bits.view(dtype)
