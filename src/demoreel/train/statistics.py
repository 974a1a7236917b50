"""Compute the statistics of a dataset or of windows, in one pass."""

from __future__ import annotations

import math
from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any

import numpy as np

from demoreel.contract.outputs import Output
from demoreel.model.column import Array
from demoreel.model.dataset import Dataset
from demoreel.model.errors import UsageError
from demoreel.model.field import Role
from demoreel.model.wording import listed_names
from demoreel.stats.blocks import RowBuffer, open_row_buffer
from demoreel.stats.pixels import LEVELS, colour_histogram, sampled_steps, summarise_colours
from demoreel.stats.summary import STATISTICS, summarise
from demoreel.train.fields import check_fixed_shape, find_output, holds_numbers
from demoreel.train.samples import Measurable

Statistics = dict[str, dict[str, Any]]

_WIDEST_BY_DEFAULT = 4096


def dataset_statistics(dataset: Dataset, fields: str | Iterable[str] | None = None) -> Statistics:
    names = _default_names(dataset) if fields is None else listed_names(fields)
    outputs = {name: _checked(dataset, find_output(dataset, name)) for name in names}
    cameras = {name for name, output in outputs.items() if output.field.role is Role.CAMERA}
    histograms = {name: np.zeros((3, LEVELS), np.int64) for name in cameras}
    frames = dict.fromkeys(cameras, 0)
    with ExitStack() as stack:
        buffers = {
            name: stack.enter_context(open_row_buffer(output.field.dtype, output.field.size))
            for name, output in outputs.items()
            if name not in cameras
        }
        for episode in dataset if outputs else ():
            for name, output in outputs.items():
                if not (episode.length and output.is_in(episode)):
                    continue
                if name in cameras:
                    histograms[name] += colour_histogram(output.column(episode))
                    frames[name] += len(sampled_steps(episode.length))
                else:
                    for block in output.column(episode).blocks():
                        buffers[name].append(np.asarray(block))
        return {
            name: _named(summarise_colours(histograms[name]), (3,), frames[name])
            if name in cameras
            else _named(
                summarise(buffers[name].blocks), output.field.known_shape, buffers[name].count
            )
            for name, output in outputs.items()
        }


def window_statistics(
    windows: Measurable, fields: str | Iterable[str] | None = None, per_offset: bool = False
) -> Statistics:
    """Return statistics of the values that the windows hold before normalising, padding aside."""
    offered = {
        name: field for name, (field, _) in windows._fields().items() if holds_numbers(field)
    }
    names = [name for name in windows.layout if name in offered]
    names = names if fields is None else listed_names(fields)
    if unknown := [name for name in names if name not in offered]:
        raise UsageError(
            f"{unknown[0]} is not among these windows' numbers. Choose from: {', '.join(offered)}."
        )
    if not len(windows):
        raise UsageError("There are no windows. Use more episodes, or shorter windows.")
    shapes: dict[str, tuple[int, ...]] = {}
    buffers: dict[str, RowBuffer] = {}
    with ExitStack() as stack:
        for block in windows._numbers_of(names):
            for name, values in block.items():
                shapes[name] = values.shape[1:] if per_offset else offered[name].known_shape
                rows = values.reshape(-1, math.prod(shapes[name]))
                if name not in buffers:
                    dtype = np.result_type(offered[name].dtype, np.float32)
                    buffers[name] = stack.enter_context(open_row_buffer(dtype, rows.shape[1]))
                buffers[name].append(rows[~np.isnan(rows).all(axis=1)])
        return {
            name: _named(summarise(buffer.blocks), shapes[name], buffer.count)
            for name, buffer in buffers.items()
        }


def _default_names(dataset: Dataset) -> list[str]:
    schema = dataset.schema
    names = [f.name for f in schema.values() if holds_numbers(f) and f.size <= _WIDEST_BY_DEFAULT]
    joined = [role.value for role, vector in schema.vectors.items() if vector.parts[1:]]
    return list(dict.fromkeys([*names, *joined]))


def _checked(dataset: Dataset, output: Output) -> Output:
    check_fixed_shape(dataset, output)
    if not (holds_numbers(output.field) or output.field.role is Role.CAMERA):
        raise UsageError(
            f"{dataset.path}: {output.field.name} has no statistics, being neither numbers nor a "
            "colour camera. Leave it out."
        )
    return output


def _named(summary: Array, shape: tuple[int, ...], count: int) -> dict[str, Any]:
    rows = zip(STATISTICS, summary, strict=True)
    return {"count": count, **{name: row.reshape(shape) for name, row in rows}}
