"""Compute the overview's charts of each column, over all episodes and over the listed ones."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from demoreel.model.column import Array
from demoreel.model.errors import UsageError

_BINS = 24
_MOST_BARS = 50
_USUAL = ("task", "length", "splits", "success", "score", "flags", "findings", "tags", "subtasks")


def column_kinds(table: pa.Table) -> dict[str, str]:
    """Return whether each column holds a `number`, a `list` or some other `value`.

    Columns with nothing in them are left out.
    """
    filled = (name for name in table.column_names if _has_values(table[name]))
    return {name: _kind(table[name].type) for name in filled}


def distributions(table: pa.Table, listed: Array, more: list[str]) -> list[dict[str, Any]]:
    """Return a chart for each of the usual columns, and for those in `more`."""
    kinds = column_kinds(table)
    return [
        {"column": name} | (_histogram if kinds[name] == "number" else _bars)(table[name], listed)
        for name in dict.fromkeys([*_USUAL, *more])
        if name in kinds
    ]


def picked(column: pa.ChunkedArray, pick: Any) -> Array:
    """Return a mask of the rows that have a bar's value, or lie in `[low, high)`."""
    try:
        if _kind(column.type) == "number":
            values = _numbers(column)
            low, high = map(float, pick)
            return np.asarray((values >= low) & (values < high))
        equal = pc.equal(plain_values(column), pick).fill_null(False)
    except (pa.ArrowException, TypeError, ValueError):
        raise UsageError("The chart selection does not fit its column. Clear it.") from None
    if _kind(column.type) != "list":
        return np.asarray(equal)
    mask = np.zeros(len(column), bool)
    mask[np.asarray(pc.list_parent_indices(column.combine_chunks()).filter(equal))] = True
    return mask


def plain_values(column: pa.ChunkedArray) -> pa.Array:
    """Return a column's values, with lists taken apart."""
    whole = column.combine_chunks()
    return whole.flatten() if _kind(column.type) == "list" else whole


def _kind(kind: pa.DataType) -> str:
    if pa.types.is_list(kind):
        return "list"
    return "number" if pa.types.is_integer(kind) or pa.types.is_floating(kind) else "value"


def _has_values(column: pa.ChunkedArray) -> bool:
    values = plain_values(column)
    return bool(values.null_count < len(values))


def _numbers(column: pa.ChunkedArray) -> Array:
    return np.asarray(column.cast(pa.float64(), safe=False).fill_null(math.nan))


def _histogram(column: pa.ChunkedArray, listed: Array) -> dict[str, Any]:
    values = _numbers(column)
    finite = np.isfinite(values)
    whole = pa.types.is_integer(column.type)
    edges = _round_edges(values[finite], whole)
    return {
        "edges": edges,
        "whole": whole,
        "all": np.histogram(values[finite], edges)[0].tolist(),
        "listed": np.histogram(values[finite & listed], edges)[0].tolist(),
        "median": float(np.median(values[finite])) if finite.any() else None,
    }


def _round_edges(values: Array, whole: bool) -> list[float]:
    """Return edges at multiples of 1, 2 or 5 times a power of ten. The last is above all values."""
    low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 0.0)
    rough = max((high - low) / _BINS, 1 if whole else 1e-9 * max(abs(low), abs(high))) or 1
    power = math.floor(math.log10(rough))
    width = next(width for times in (1, 2, 5, 10) if (width := times * 10.0**power) >= rough)
    first, last = math.floor(low / width), math.floor(high / width)
    edges = [round(index * width, -power) for index in range(first - 1, last + 3)]
    start, stop = np.searchsorted(edges, [low, high], side="right")
    return edges[start - 1 : stop + 1]


def _bars(column: pa.ChunkedArray, listed: Array) -> dict[str, Any]:
    counts = pc.value_counts(plain_values(column).drop_null())
    commonest = np.argsort(-np.asarray(counts.field("counts")), kind="stable")[:_MOST_BARS]
    values = counts.field("values").take(commonest).to_pylist()
    # Episodes are counted, although a list may hold a value twice.
    masks = [picked(column, value) for value in values]
    return {
        "values": values,
        "all": [int(mask.sum()) for mask in masks],
        "listed": [int((mask & listed).sum()) for mask in masks],
        "distinct": len(counts),
    }
