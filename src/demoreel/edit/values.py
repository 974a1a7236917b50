"""Changing some dimensions of a field: scale and offset, and deltas."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from demoreel.edit.derived import Rule, derive
from demoreel.edit.mapped import recorded
from demoreel.edit.naming import Dimension, Names, by_field, find_dimensions, vector_parts
from demoreel.edit.side_files import follow_values
from demoreel.edit.twins import with_twins
from demoreel.model.column import Array
from demoreel.model.dataset import Dataset
from demoreel.model.errors import UsageError
from demoreel.model.field import Field, Role
from demoreel.model.schema import Schema


def affine(dataset: Dataset, fields: Names, scale: float = 1, offset: float = 0) -> Dataset:
    """Turn x into `scale * x + offset`. `affine(data, "action[6]", -1, 1)` inverts a gripper.

    Floats keep their dtype. Integers become int64, or float64 if the result may not be whole.
    """
    scale, offset = float(scale), float(offset)
    if not (math.isfinite(scale) and math.isfinite(offset)):
        raise UsageError(f"--affine needs a finite scale and offset, not {scale:g},{offset:g}.")
    named = find_dimensions(dataset.schema, fields, Role.ACTION, "--affine")
    chosen = by_field(with_twins(dataset, named))
    rules = []
    for name, positions in chosen.items():
        field = dataset.schema[name]
        dtype = _result_dtype(field, whole=scale.is_integer() and offset.is_integer())
        field = replace(field, dtype=dtype, unit=field.unit if abs(scale) == 1 else None)
        rules.append(Rule.by_step(field, [name], partial(_affine, dtype, positions, scale, offset)))
    edit = {
        "edit": "affine",
        "fields": list(chosen),
        "dimensions": chosen,
        "scale": scale,
        "offset": offset,
    }
    return recorded(follow_values(derive(dataset, rules), chosen), edit)


def _result_dtype(field: Field, whole: bool) -> np.dtype[Any]:
    return field.dtype if field.dtype.kind == "f" else np.dtype(np.int64 if whole else np.float64)


def _affine(
    dtype: np.dtype[Any], positions: list[int], scale: float, offset: float, block: Array
) -> Array:
    rows = block.astype(dtype).reshape(len(block), -1)
    if dtype.kind == "f":
        rows[:, positions] = rows[:, positions].astype(np.float64) * scale + offset
    else:
        exact = block.reshape(rows.shape).astype(np.float64)
        largest = max(
            exact.max(initial=0), abs(exact[:, positions] * scale + offset).max(initial=0)
        )
        if largest >= 2.0**63:
            raise UsageError(f"--affine gives {largest:g}, which int64 cannot hold. Scale it less.")
        rows[:, positions] = rows[:, positions] * int(scale) + int(offset)
    return rows.reshape(block.shape)


def to_delta(dataset: Dataset, fields: Names = "action", state: Names | None = None) -> Dataset:
    """Subtract the same step's state from absolute targets, so that they become deltas.

    Args:
        fields: Such as `"action[0:6,7:13]"`, which leaves two grippers absolute.
        state: As many dimensions to subtract, such as `"qpos[0:6]"`. By default the state's,
            at the positions that `fields` have in the action.
    """
    schema = dataset.schema
    targets = find_dimensions(schema, fields, Role.ACTION, "--to-delta")
    if state is None:
        origins = _same_positions_in_state(schema, targets)
    else:
        origins = find_dimensions(schema, state, Role.STATE, "--to-delta")
    if len(origins) != len(targets):
        raise UsageError(
            f"--to-delta cannot subtract {len(origins)} values from {len(targets)}. Name as many "
            "on each side, as in action[0:6]=state[0:6]."
        )
    origin_of, copies = dict(zip(targets, origins, strict=True)), with_twins(dataset, targets)
    chosen, rules = by_field(copies), []
    for name, positions in chosen.items():
        field = schema[name]
        if field.delta:
            raise UsageError(f"{name} holds deltas already. Leave out --to-delta.")
        used = [origin_of[named] for copy, named in copies.items() if copy.field == name]
        inputs = list(dict.fromkeys(origin.field for origin in used))
        whole = all(schema[other].dtype.kind != "f" for other in inputs)
        field = replace(
            field,
            dtype=_result_dtype(field, whole),
            delta=True if len(positions) == field.size else None,
            optional=any(schema[other].optional for other in (name, *inputs)),
        )
        picks = [(inputs.index(origin.field), origin.position) for origin in used]
        subtract = partial(_subtract, field.dtype, positions, picks)
        rules.append(Rule.by_step(field, [name, *inputs], subtract))
    edit = {
        "edit": "to_delta",
        "fields": list(chosen),
        "dimensions": chosen,
        "reference": by_field(origins),
    }
    return recorded(follow_values(derive(dataset, rules), chosen, absolute=False), edit)


def _same_positions_in_state(schema: Schema, targets: Sequence[Dimension]) -> list[Dimension]:
    action, state = (
        [Dimension(f.name, index) for f in vector_parts(schema, role) for index in range(f.size)]
        for role in (Role.ACTION, Role.STATE)
    )
    named = [dimension for dimension in action if dimension.field in by_field(targets)]
    if len(state) not in (len(action), len(named)) or not set(targets) <= set(action):
        raise UsageError(
            f"--to-delta cannot tell what to subtract: the action has {len(action)} values and "
            f"the state {len(state)}. Name both sides, as in action[0:6]=state[0:6]."
        )
    pairs = dict(zip(action if len(state) == len(action) else named, state, strict=True))
    return [pairs[target] for target in targets]


def _subtract(
    dtype: np.dtype[Any],
    positions: list[int],
    picks: list[tuple[int, int]],
    block: Array,
    *references: Array,
) -> Array:
    rows = block.astype(dtype).reshape(len(block), -1)
    flat = [reference.reshape(len(block), -1) for reference in references]
    origins = np.stack([flat[index][:, position] for index, position in picks], axis=1)
    wide = np.float64 if dtype.kind == "f" else np.int64
    rows[:, positions] = rows[:, positions].astype(wide) - origins.astype(wide)
    return rows.reshape(block.shape)
