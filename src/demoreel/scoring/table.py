"""Describe a dataset as a table with a row for each episode."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from demoreel.edit.mapped import source_numbers
from demoreel.edit.selection import CHOICES, task_of
from demoreel.model.dataset import Dataset
from demoreel.model.errors import DamagedDataError
from demoreel.scoring.result import FLAG_CODES, ScoreReport

MAX_ATTRIBUTE_VALUES = 64
MEASURES = (
    *("sparc", "ldlj", "jerk", "idle_share", "longest_pause", "tracking_error"),
    *("saturation", "gripper_events", "path_length", "path_distance", "end_distance"),
    *("sharpness", "brightness", "action_lag", "camera_lag"),
)
SCORE_COLUMNS = ("score", "rank", "flags", "duplicates", *MEASURES)

_TEXTS = pa.list_(pa.string())
_TYPES = {
    "episode": pa.int64(),
    "length": pa.int64(),
    "seconds": pa.float64(),
    "task": pa.string(),
    "split": pa.string(),
    "splits": _TEXTS,
    "success": pa.bool_(),
    "tags": _TEXTS,
    "note": pa.string(),
    "subtasks": _TEXTS,
}
_MAIN_SPLITS = ("train", "val", "valid", "validation", "test", "eval")


def episode_table(dataset: Dataset) -> pa.Table:
    """Return each episode's number, length, task, splits, labels and attributes."""
    return table_of_rows(episode_rows(dataset, range(len(dataset))))


def episode_rows(dataset: Dataset, positions: Iterable[int]) -> Iterator[dict[str, Any]]:
    """Yield the rows at these positions. That of a corrupt episode has an `error`."""
    numbers = source_numbers(dataset)
    members = {name: set(dataset.splits[name]) for name in dataset.splits}
    for position in positions:
        splits = [name for name in members if position in members[name]]
        main = min(splits, key=lambda name: name not in _MAIN_SPLITS, default=None)
        row = {"episode": numbers[position], "split": main, "splits": splits}
        try:
            yield _with_contents(row, dataset, position)
        except DamagedDataError as error:
            yield row | {"error": str(error)}


def table_of_rows(rows: Iterable[Mapping[str, Any]]) -> pa.Table:
    """Return rows as a table. A column whose values differ in kind becomes text."""
    columns: dict[str, list[Any]] = {name: [] for name in _TYPES}
    for count, row in enumerate(rows):
        for name in [name for name in row if name not in columns]:
            columns[name] = [None] * count
        for name, values in columns.items():
            values.append(row.get(name))
    return pa.table({_valid(name): _array(v, _TYPES.get(name)) for name, v in columns.items()})


def with_scores(table: pa.Table, report: ScoreReport) -> pa.Table:
    """Add the scores of the same episodes. A name that is taken gets `scores.` before it."""
    episodes = report.episodes
    columns = {
        "score": pa.array([e.score for e in episodes], pa.float64()),
        "rank": pa.array([e.rank for e in episodes], pa.int64()),
        "flags": pa.array([[*dict.fromkeys(f.code for f in e.flags)] for e in episodes], _TEXTS),
        "duplicates": pa.array([e.duplicates for e in episodes], pa.list_(pa.int64())),
        **{n: pa.array([e.measures.get(n) for e in episodes], pa.float64()) for n in MEASURES},
    }
    for name, values in columns.items():
        heading = f"scores.{name}" if name in table.schema.names else name
        metadata = {CHOICES: ",".join(FLAG_CODES)} if name == "flags" else None
        table = table.append_column(pa.field(heading, values.type, metadata=metadata), values)
    return table


def _with_contents(row: dict[str, Any], dataset: Dataset, position: int) -> dict[str, Any]:
    episode = dataset[position]
    labels = episode.labels
    row = row | {
        "length": episode.length,
        "seconds": episode.length / dataset.fps if dataset.fps else None,
        "task": task_of(dataset.schema, episode) or None,
        "success": labels.success,
        "tags": list(labels.tags),
        "note": labels.note,
        "subtasks": [span.text for span in labels.subtasks],
    }
    for name, value in _flattened({**episode.attrs, **labels.values}):
        if name not in _TYPES:
            row[name] = value
        elif value != row[name]:
            row[f"attrs.{name}"] = value
    return row


def _flattened(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the values that fit a cell: numbers, texts and short lists of them."""
    for key, given in values.items():
        name, value = f"{prefix}{key}".replace("/", "."), given
        if isinstance(value, np.ndarray | np.generic) and value.size <= MAX_ATTRIBUTE_VALUES:
            value = value.item() if value.size == 1 else value.tolist()
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{name}.")
        elif isinstance(value, list | tuple):
            if len(value) <= MAX_ATTRIBUTE_VALUES and all(map(_is_plain, value)):
                yield name, list(value)
        elif _is_plain(value):
            yield name, None if isinstance(value, float) and math.isnan(value) else value


def _is_plain(value: Any) -> bool:
    return isinstance(value, bool | int | float | str)


def _array(values: Sequence[Any], kind: pa.DataType | None) -> pa.Array:
    try:
        return pa.array(values, kind)
    except UnicodeError:
        return _array(list(map(_valid, values)), kind)
    except (pa.ArrowException, OverflowError):
        texts = (v if v is None or isinstance(v, str) else json.dumps(v) for v in values)
        return pa.array(map(_valid, texts), pa.string())


def _valid(value: Any) -> Any:
    """Return a value with any bytes that are not UTF-8 spelled out, as Arrow needs."""
    if isinstance(value, list):
        return list(map(_valid, value))
    return value.encode("utf-8", "backslashreplace").decode() if isinstance(value, str) else value
