"""A dataset's statistics, as JSON values and as a table."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from demoreel.model.schema import Schema
from demoreel.reporting.terminal import aligned

_SHOWN = ("min", "q01", "q50", "q99", "max", "mean", "std")
_MOST_DIMENSIONS = 64

Statistics = Mapping[str, Mapping[str, Any]]


def statistics_json(statistics: Statistics) -> dict[str, dict[str, Any]]:
    """What is not finite becomes null, since JSON has no such numbers."""
    return {
        field: {
            name: np.where(np.isfinite(values), np.asarray(values, object), np.array(None)).tolist()
            for name, values in summary.items()
        }
        for field, summary in statistics.items()
    }


def statistics_text(statistics: Statistics, schema: Schema) -> str:
    if not statistics:
        return "No field holds numbers, so there are no statistics."
    rows: list[tuple[str, ...]] = [("field", *_SHOWN)]
    cut = []
    for field, summary in statistics.items():
        indices = list(np.ndindex(summary["min"].shape))
        names = schema[field].dimension_names if field in schema else None
        if len(names or ()) != len(indices):
            names = None
        for number, index in enumerate(indices[:_MOST_DIMENSIONS]):
            label = f"{field}[{','.join(map(str, index))}]" if index else field
            values = [summary[name][index] for name in _SHOWN]
            cells = ["-" if np.isnan(value) else f"{value:.5g}" for value in values]
            rows.append((f"{label} {names[number]}" if names else label, *cells))
        if len(indices) > _MOST_DIMENSIONS:
            cut.append([f"{field} has {len(indices):,} dimensions; --json gives them all."])
    return "\n".join([*aligned(rows, "  "), *aligned(cut)])
