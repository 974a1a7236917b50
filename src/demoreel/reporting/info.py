"""Describe a dataset and its statistics, as JSON values and as text."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from demoreel.edit.selection import task_of
from demoreel.formats.registry import format_named
from demoreel.model.dataset import Dataset
from demoreel.model.errors import DamagedDataError
from demoreel.model.field import Role, shape_text
from demoreel.model.schema import Schema
from demoreel.model.wording import byte_size, counted
from demoreel.reporting.terminal import aligned, printable, splits_text
from demoreel.storage.source_file import is_remote

INFO_VERSION = 1
MOST_SCANNED_BYTES = 2 << 30
_MOST_FETCHED_BYTES = 16 << 20
_MOST_TASK_BYTES, _MOST_TASK_EPISODES, _TASKS_SHOWN = 256 << 20, 1000, 20
_FEW_EPISODES = 8
_STATISTICS_SHOWN = ("min", "q01", "q50", "q99", "max", "mean", "std")
_MOST_DIMENSIONS = 64

Statistics = Mapping[str, Mapping[str, Any]]


def describe(dataset: Dataset) -> dict[str, Any]:
    damage = dataset.source.find_damage(dataset.numbers)
    lengths = None
    try:
        if not damage:
            most = _MOST_FETCHED_BYTES if is_remote(dataset.path) else MOST_SCANNED_BYTES
            lengths = dataset.source.lengths(dataset.numbers, most)
    except DamagedDataError as error:
        damage = [error]
    vectors = {role.value: list(vector.parts) for role, vector in dataset.schema.vectors.items()}
    return {
        "version": INFO_VERSION,
        "name": dataset.name,
        "path": str(dataset.path),
        "format": dataset.format,
        "episodes": len(dataset),
        "steps": None if lengths is None else sum(lengths),
        "lengths": _spread(lengths),
        **_tasks(dataset, damage),
        "bytes": sum(dataset.source.stored_bytes(dataset.numbers)),
        "fps": dataset.fps,
        "robot": dataset.robot,
        "splits": {name: len(members) for name, members in dataset.splits.items()},
        "fields": {name: field.to_json() for name, field in dataset.schema.items()},
        "action": vectors.get("action"),
        "state": vectors.get("state"),
        **_log_facts(dataset),
        "notes": [{"kind": note.kind, "text": note.text} for note in dataset.notes],
        "damage": [str(error) for error in damage],
    }


def info_text(info: Mapping[str, Any]) -> str:
    uncounted = "unknown" if info["damage"] else "not counted, as that would read the whole set"
    facts = [
        ("name", info["name"]),
        ("path", info["path"]),
        ("format", info["format"]),
        ("episodes", f"{info['episodes']:,}"),
        ("steps", uncounted if info["steps"] is None else f"{info['steps']:,}"),
        *(
            [("lengths", _lengths_text(info["lengths"], info["episodes"]))]
            if info["lengths"]
            else []
        ),
        ("size", byte_size(info["bytes"])),
        ("fps", f"{info['fps']:g}" if info["fps"] else "unknown (give it with --fps)"),
        ("robot", info["robot"] or "unknown"),
        ("splits", splits_text(info["splits"])),
        *[
            (role, " + ".join(info[role] or []) or f"not known (build it with --{role})")
            for role in ("action", "state")
        ],
    ]
    fields = [("field", "dtype", "shape", "role")]
    fields += [
        (name, field["dtype"], shape_text(field["shape"]), field["role"])
        for name, field in info["fields"].items()
    ]
    lines = [*aligned(facts), "", *aligned(fields, "  ")]
    if groups := _group_rows(info):
        lines += ["", *aligned([("embodiment", "group", "kind", "mode", "values"), *groups], "  ")]
    if info["tasks"]:
        lines += ["", *_task_lines(info)]
    if "topics" in info:
        lines += ["", topics_text(info["topics"], info["first_log"])]
    if info["notes"]:
        lines += ["", *(printable(f"{note['kind']}: {note['text']}") for note in info["notes"])]
    return "\n".join(lines)


def _spread(lengths: Sequence[int] | None) -> dict[str, int] | None:
    if not lengths:
        return None
    values = np.quantile(lengths, [0, 0.25, 0.5, 0.75, 1], method="lower").tolist()
    return dict(zip(("min", "q25", "median", "q75", "max"), values, strict=True))


def _lengths_text(spread: Mapping[str, int], episodes: int) -> str:
    if spread["min"] == spread["max"]:
        return counted(spread["min"], "step")
    text = "{min:,} to {max:,} steps, with a median of {median:,}"
    quartiles = "" if episodes < _FEW_EPISODES else ", and half from {q25:,} to {q75:,}"
    return (text + quartiles).format(**spread)


def _tasks(dataset: Dataset, damage: Sequence[DamagedDataError]) -> dict[str, Any]:
    """Count the episodes of each task, in as many evenly spaced ones as are quick to read."""
    counts: Counter[str] = Counter()
    if dataset.schema.with_role(Role.INSTRUCTION) and not (damage or is_remote(dataset.path)):
        size = sum(dataset.source.stored_bytes(dataset.numbers))
        # An episode of still images may be one record, which is read whole.
        whole = any(field.encoded for field in dataset.schema.values())
        share = min(1, _MOST_TASK_BYTES / max(1, size)) if whole else 1
        for position in dataset.spread(min(_MOST_TASK_EPISODES, int(share * len(dataset)) or 1)):
            with suppress(DamagedDataError):
                counts[task_of(dataset.schema, dataset[position])] += 1
    return {"tasks": dict(counts.most_common()), "tasks_counted_in": counts.total()}


def _task_lines(info: Mapping[str, Any]) -> list[str]:
    tasks, seen = list(info["tasks"].items()), info["tasks_counted_in"]
    rows = [(f"{count:,}", text or "(empty)") for text, count in tasks[:_TASKS_SHOWN]]
    lines = aligned([("episodes", "task"), *rows], "  ")
    if more := len(tasks) - len(rows):
        lines.append(f"  and {more:,} more, which --json lists")
    if seen < info["episodes"]:
        lines.append(f"  These counts are of {seen:,} episodes. --episodes-table lists every task.")
    return lines


def _group_rows(info: Mapping[str, Any]) -> list[tuple[str, ...]]:
    return [
        (
            f"{name}[{group['start']}:{group['stop']}]",
            group["name"],
            group["kind"],
            group.get("mode", "unknown"),
            ", ".join(_group_facts(group)),
        )
        for name, field in info["fields"].items()
        for group in field.get("groups", ())
    ]


def _group_facts(group: Mapping[str, Any]) -> list[str]:
    facts = [group[key] for key in ("rotation", "unit") if key in group]
    if "scale" in group:
        facts.append(f"scaled by {'/'.join(dict.fromkeys(f'{x:.3g}' for x in group['scale']))}")
    if "open" in group:
        facts.append(f"{group['open']:g} open, {group['closed']:g} closed")
    return [*facts, f"{group['frame']} frame"] if "frame" in group else facts


def topics_text(topics: Sequence[Mapping[str, Any]], log: str) -> str:
    rows = [("topic", "type", "count", "rate", "largest gap", "fields")]
    rows += [
        (
            topic["topic"],
            topic["type"],
            f"{topic['count']:,}",
            "-" if topic["rate"] is None else f"{topic['rate']:,.1f} Hz",
            "-" if topic["largest_gap"] is None else f"{topic['largest_gap'] * 1000:,.0f} ms",
            ", ".join(topic["fields"]),
        )
        for topic in topics
    ]
    return "\n".join([printable(f"Topics of {log}:"), *aligned(rows, "  ")])


def _log_facts(dataset: Dataset) -> dict[str, Any]:
    format = format_named(dataset.format)
    is_log = format and format.is_log and "topics" in dataset.attrs
    return {key: dataset.attrs[key] for key in ("first_log", "topics")} if is_log else {}


def statistics_json(statistics: Statistics) -> dict[str, dict[str, Any]]:
    """Return the statistics as JSON values, with null for what is not finite."""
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
    rows: list[tuple[str, ...]] = [("field", *_STATISTICS_SHOWN)]
    cut = []
    for field, summary in statistics.items():
        indices = list(np.ndindex(summary["min"].shape))
        names = schema[field].dimension_names if field in schema else None
        if len(names or ()) != len(indices):
            names = None
        for number, index in enumerate(indices[:_MOST_DIMENSIONS]):
            label = f"{field}[{','.join(map(str, index))}]" if index else field
            values = [summary[name][index] for name in _STATISTICS_SHOWN]
            cells = ["-" if np.isnan(value) else f"{value:.5g}" for value in values]
            rows.append((f"{label} {names[number]}" if names else label, *cells))
        if len(indices) > _MOST_DIMENSIONS:
            cut.append([f"{field} has {len(indices):,} dimensions; --json gives them all."])
    return "\n".join([*aligned(rows, "  "), *aligned(cut)])
