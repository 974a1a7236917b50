"""Scale and shift some dimensions of a field."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from demoreel.edit.auxiliary_files import follow_values
from demoreel.edit.derived import Rule, derive
from demoreel.edit.mapped import edit_record, recorded
from demoreel.edit.naming import Names, by_field, dimensions_list, find_dimensions, with_copies
from demoreel.embodiment.conversion import convert_group
from demoreel.embodiment.units import family
from demoreel.model.column import Array
from demoreel.model.dataset import Dataset
from demoreel.model.embodiment import Group, remembering, with_unique_names
from demoreel.model.errors import UsageError
from demoreel.model.field import Role
from demoreel.model.schema import Schema


def affine(dataset: Dataset, fields: Names, scale: float = 1, offset: float = 0) -> Dataset:
    """Turn each x into `scale * x + offset`.

    Args:
        dataset: The dataset to edit.
        fields: The fields or dimensions to change, such as `"action[6]"`.
        scale: The factor.
        offset: The number to add afterwards.

    Returns:
        The dataset with the new values, also in any full-precision copy. Floats keep their dtype,
        and integers become int64, or float64 if the result may not be whole.

    Raises:
        UsageError: If a dimension does not exist, or a number is not finite.

    Example:
        ```python
        import demoreel
        from demoreel import edit

        data = demoreel.open("build/demo/rlds", fps=10)
        flipped = edit.affine(data, "action[1]", -1)
        assert flipped[0]["action"][0][1] == -data[0]["action"][0][1]
        ```
    """
    scale, offset = float(scale), float(offset)
    if not (math.isfinite(scale) and math.isfinite(offset)):
        raise UsageError(f"--affine needs a finite scale and offset, not {scale:g},{offset:g}.")
    named = find_dimensions(dataset.schema, fields, Role.ACTION, "--affine")
    chosen = by_field(with_copies(dataset, named))
    for_integers = np.dtype(np.int64 if scale.is_integer() and offset.is_integer() else np.float64)
    rules = []
    for name, positions in chosen.items():
        field = dataset.schema[name]
        dtype = field.dtype if field.dtype.kind == "f" else for_integers
        field = replace(field, dtype=dtype, unit=field.unit if abs(scale) == 1 else None)
        field = field.with_groups(_groups_after(dataset.schema, name, positions, scale, offset))
        rules.append(Rule.by_step(field, [name], partial(_affine, dtype, positions, scale, offset)))
    summary = f"Turned x into {scale:g} x {offset:+g} in {dimensions_list(dataset.schema, chosen)}"
    edit = edit_record(
        "affine", summary, fields=list(chosen), dimensions=chosen, scale=scale, offset=offset
    )
    return recorded(follow_values(derive(dataset, rules), chosen), edit)


def _groups_after(
    schema: Schema, name: str, positions: Sequence[int], scale: float, offset: float
) -> tuple[Group, ...]:
    """Describe the field so that the change can be undone at deployment."""
    field, groups = schema[name], []
    if not scale:
        spans = [(group, range(group.start, group.stop)) for group in field.groups]
        return tuple(replace(g, recorded=None) for g, span in spans if not {*span} & {*positions})
    converted = [g for f in schema.values() for g in f.groups if g.recorded and g.is_relative]
    starts = [found[1] for group in converted if (found := schema.reference(group))]
    states = [field.name for field in schema.state_fields()]
    for group in remembering(field.groups, field.size):
        touched = [index in positions for index in range(group.start, group.stop)]
        # Each finger of a gripper may get open and closed values of its own.
        apart = touched if group.kind == "gripper" else [False] * group.size
        for _, indices in itertools.groupby(range(group.size), apart.__getitem__):
            run = list(indices)
            piece = group.take(run, group.start + run[0])
            scales = [scale if touched[index] else 1.0 for index in run]
            offsets = [offset if touched[index] else 0.0 for index in run]
            changed = any(touched[index] for index in run)
            is_start = any(start.name == group.name for start in starts) and name in states
            groups.append(_after(piece, scales, offsets, is_start) if changed else piece)
    return with_unique_names(groups)


def _after(group: Group, scales: list[float], offsets: list[float], is_start: bool) -> Group:
    assert group.recorded
    was = group.recorded.group
    if group.open is not None and group.closed is not None and group.mode in (None, "absolute"):
        ends = [end * scales[0] + offsets[0] for end in (group.open, group.closed)]
        return replace(group, open=ends[0], closed=ends[1], unit=None)
    old_scale, old_shift = np.array(group.scale or 1.0), np.array(group.shift or 0.0)
    scale = old_scale / scales
    shift = old_shift - scale * offsets
    units = family(group.unit)
    for unit in units if group.unit and not shift.any() else ():
        if np.allclose(scale * units[group.unit or unit], units[unit], rtol=1e-4, atol=0):
            return replace(group, unit=unit, scale=None, shift=None)
    if is_start or (was.mode, was.rotation, was.frame) != (group.mode, group.rotation, group.frame):
        return replace(group, scale=tuple(scale.tolist()), shift=tuple(shift.tolist()))
    # Otherwise the user is correcting the values, and later edits must take them as they now are.
    zero, one = (
        convert_group(np.full(group.size, x), was, group) * scales + offsets for x in (0, 1)
    )
    plain: dict[str, Any] = dict.fromkeys(("unit", "open", "closed", "scale", "shift"))
    if group.kind == "rotation" and (set(np.abs(scales)) != {1} or any(offsets)):
        plain |= {"kind": "other", "rotation": None}
    elif set(np.abs(scales)) == {1} and group.scale is None:
        plain["unit"] = group.unit
    was = replace(was, **plain)
    was = replace(was, scale=tuple((one - zero).tolist()), shift=tuple(zero.tolist()))
    return replace(group, recorded=replace(group.recorded, group=was), **plain)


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
