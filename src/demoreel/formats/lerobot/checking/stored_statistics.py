"""Compare stored statistics with the true ones.

Quantiles are only required to lie in range, since lerobot's own are approximations.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from demoreel.contract.checks import MOMENTS, Measured
from demoreel.contract.findings import Finding, Severity, found
from demoreel.formats.lerobot import paths
from demoreel.formats.lerobot.reading.catalog import Catalog, as_damage, json_lines
from demoreel.formats.lerobot.reading.info import Info
from demoreel.model.column import Array
from demoreel.model.errors import DamagedDataError, DemoreelError, Place
from demoreel.model.field import Role
from demoreel.model.schema import Schema
from demoreel.storage.parquet_rows import read_table
from demoreel.storage.source_file import SourceFile, read_json_object

_QUANTILES = ("q01", "q10", "q50", "q90", "q99")
_HARMFUL_DEVIATIONS = 0.1
_OF_RANGE = 2e-3
# By moment, of the values' magnitude. lerobot's float32 sums of squares lose the most.
_OF_MAGNITUDE = np.array([1e-5, 1e-5, 1e-4, 5e-3])[:, np.newaxis]
_FLAT_IMAGE, _COLOUR_FACTOR, _COLOUR_SHIFT = 1e-3, 3, 0.2


def compare(
    catalog: Catalog, schema: Schema, measured: Measured, task_numbers: Array | None
) -> Iterator[Finding]:
    info = catalog.info
    names = [n for n in measured.moments if n in info.features and len(schema[n].shape) < 2]
    names = [name for name in names if name != "timestamp"]
    needed = info.root / (paths.V2_EPISODE_STATS if info.version == "v2.1" else paths.STATS)
    try:
        if not needed.is_file():
            severity: Severity | None = "error" if info.version == "v2.1" else None
            yield found("missing-statistics", "the file is missing", Place(needed), severity)
        elif info.version == "v2.1":
            yield from _of_episodes(needed, *_read_lines(needed, names, measured), measured)
        if (path := info.root / paths.STATS).is_file():
            stats = read_json_object(path)
            with as_damage(path):
                yield from _of_cameras(path, stats, schema, measured)
                if measured.is_whole:
                    counted = {n: _counted(stats.get(n, {}), measured, info) for n in names}
                    yield from _of_dataset(path, stats, schema, counted)
                yield from _of_tasks(path, stats, task_numbers)
        for path in catalog.episode_files if info.is_v3 else ():
            yield from _of_episodes(path, *_read_columns(path, names, measured), measured)
    except DemoreelError as error:
        place = error.place if isinstance(error, DamagedDataError) else Place(needed)
        yield found("wrong-statistics", getattr(error, "problem", str(error)), place)


def _counted(stats: Mapping[str, Any], measured: Measured, info: Info) -> Measured:
    """Return the training episodes alone, if a feature's statistics count just their steps."""
    splits = info.content.get("splits")
    first, _, stop = str(isinstance(splits, dict) and splits.get("train")).partition(":")
    kept = slice(int(stop) or None) if first == "0" and stop.isdecimal() else slice(None)
    if stats.get("count") != [int(measured.lengths[kept].sum())]:
        return measured
    moments = {name: values[kept] for name, values in measured.moments.items()}
    lengths = measured.lengths[kept]
    return replace(measured, numbers=measured.numbers[kept], lengths=lengths, moments=moments)


def _numbers(cells: Any, size: int) -> Array:
    """Return the cells as `size` numbers, or NaN if they hold another count."""
    values = np.array(cells, float).ravel()
    return values if len(values) == size else np.full(size, np.nan)


def _stacked(stats: Mapping[str, Any], size: int) -> Array:
    return np.array([_numbers(stats.get(moment), size) for moment in MOMENTS])


def _differences(stored: Array, true: Array) -> Iterator[tuple[int, str, bool]]:
    """Compare rows x `MOMENTS` x value. Yield each wrong row, a text, and whether it is harmful."""
    low, high = true[:, :1], true[:, 1:2]
    allowed = _OF_RANGE * (high - low) + _OF_MAGNITUDE * np.maximum(-low, high) + 1e-6
    error = np.nan_to_num(np.abs(stored - true), nan=np.inf)
    excess = np.where(np.isfinite(true), error / allowed, 0).reshape(len(true), -1)
    for row in np.flatnonzero(excess.max(axis=1) > 1).tolist():
        moment, value = divmod(int(excess[row].argmax()), true.shape[2])
        at = (row, moment, value)
        text = f"the stored {MOMENTS[moment]} of value {value} is {stored[at]:.6g}"
        harmful = error[at] > _HARMFUL_DEVIATIONS * true[row, -1, value]
        yield row, f"{text}, and the true one {true[at]:.6g}", bool(harmful)


def _of_dataset(
    path: Path, stats: Mapping[str, Any], schema: Schema, counted: Mapping[str, Measured]
) -> Iterator[Finding]:
    for name, measured in counted.items():
        place, true = Place(path, field=name), measured.pooled(name)
        is_trained = schema[name].role in (Role.ACTION, Role.STATE)
        if name not in stats:
            yield from [found("missing-statistics", "it has none", place)] if is_trained else ()
            continue
        stored = _stacked(stats[name], true.shape[1])
        for _, text, harmful in _differences(stored[np.newaxis], true[np.newaxis]):
            yield found("wrong-statistics", text, place, None if harmful else "warning")
        slack = 0.05 * (stored[1] - stored[0]) + 1e-4 * np.abs(stored[:2]).max(axis=0) + 1e-6
        for quantile in (q for q in _QUANTILES if q in stats[name]):
            values = _numbers(stats[name][quantile], true.shape[1])
            if ((values < stored[0] - slack) | (values > stored[1] + slack)).any():
                yield found("wrong-statistics", f"{quantile} lies outside min and max", place)
        if is_trained and "q01" not in stats[name]:
            yield found("note", "there are no quantiles, which pi05 needs", Place(path))


def _of_tasks(path: Path, stats: Mapping[str, Any], numbers: Array | None) -> Iterator[Finding]:
    if numbers is not None and numbers.size and "task_index" in stats:
        true = np.array([numbers.min(), numbers.max(), numbers.mean(), numbers.std()])
        stored = _stacked(stats["task_index"], 1)
        for _, text, _ in _differences(stored[np.newaxis], true.reshape(1, -1, 1)):
            yield found("wrong-statistics", text, Place(path, field="task_index"), "warning")


def _of_cameras(
    path: Path, stats: Mapping[str, Any], schema: Schema, measured: Measured
) -> Iterator[Finding]:
    """Compare the cameras' statistics. Both sides sample frames, so only gross faults show."""
    for name in (field.name for field in schema.with_role(Role.CAMERA) if field.name in stats):
        low, high, mean, deviation = _stacked(stats[name], 3)
        place, true = Place(path, field=name), measured.colours.get(name)
        text = f"the stored mean and std are {mean.mean():.3g} and {deviation.mean():.3g}"
        if mean.max() > 1:
            yield found("wrong-statistics", f"{text}, on a scale that ends at 1", place)
        elif (high - low).min() > 0.5 and deviation.max() < _FLAT_IMAGE:
            yield found("wrong-statistics", f"{text}, though the pixels vary", place, "warning")
        elif true is not None and measured.is_whole:
            ratio = (deviation.mean() + 0.01) / (true[1].mean() + 0.01)
            if max(ratio, 1 / ratio) > _COLOUR_FACTOR or abs(mean - true[0]).max() > _COLOUR_SHIFT:
                text += f", and sampled frames give {true[0].mean():.3g} and {true[1].mean():.3g}"
                yield found("wrong-statistics", text, place, "warning")


def _of_episodes(
    path: Path, ids: Array, stored: Mapping[str, Array], measured: Measured
) -> Iterator[Finding]:
    known = np.isin(ids, measured.numbers)
    rows = np.searchsorted(measured.numbers, ids[known])
    for name, values in stored.items() if known.any() else ():
        for row, text, harmful in _differences(values[known], measured.moments[name][rows]):
            place = Place(path, int(measured.numbers[rows[row]]), name)
            yield found("wrong-statistics", text, place, None if harmful else "warning")
    if path.suffix == ".jsonl":
        for number in np.setdiff1d(measured.numbers, ids).tolist():
            yield found("missing-statistics", "it has none", Place(path, number), "error")


def _read_lines(path: Path, names: list[str], measured: Measured) -> tuple[Array, dict[str, Array]]:
    file, ids = SourceFile.find(path), []
    stored: dict[str, list[Array]] = {}
    with as_damage(path):
        for line in json_lines(file) if file else ():
            ids.append(int(line["episode_index"]))
            for name in (name for name in names if name in line["stats"]):
                size = measured.moments[name].shape[2]
                stored.setdefault(name, []).append(_stacked(line["stats"][name], size))
        return np.array(ids), {n: np.array(v) for n, v in stored.items() if len(v) == len(ids)}


def _read_columns(
    path: Path, names: list[str], measured: Measured
) -> tuple[Array, dict[str, Array]]:
    file, stored = SourceFile.find(path), {}
    if file is None:
        return np.empty(0), {}
    keys = {name: [f"stats/{name}/{moment}" for moment in MOMENTS] for name in names}
    table = read_table(file, ["episode_index", *(key for four in keys.values() for key in four)])
    with as_damage(path):
        for name, four in keys.items():
            if set(four) <= set(table.column_names):
                size = measured.moments[name].shape[2]
                stored[name] = np.stack([_cells(table[key], size) for key in four], axis=1)
        return table["episode_index"].to_numpy(), stored


def _cells(column: pa.ChunkedArray, size: int) -> Array:
    flat = column.combine_chunks()
    while hasattr(flat, "value_lengths"):
        flat = flat.flatten()
    if len(flat) == size * len(column):
        return np.asarray(flat.to_numpy(zero_copy_only=False), float).reshape(-1, size)
    return np.array([_numbers(cell, size) for cell in column.to_pylist()]).reshape(-1, size)
