"""Turn chosen dimensions, described or not, into offsets from the state."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from demoreel.edit.action_space import in_mode
from demoreel.edit.converting import DESCRIBE_IT, convert
from demoreel.edit.derived import Rule, derive
from demoreel.edit.describing import and_copies, declare, with_mode
from demoreel.edit.mapped import edit_record, recorded
from demoreel.edit.naming import (
    Dimension,
    Names,
    by_field,
    dimensions_list,
    find_dimensions,
    last_level,
    listed,
)
from demoreel.embodiment.conversion import order_in_state
from demoreel.embodiment.evidence import follows_motion, modes_shown, sample
from demoreel.embodiment.names import joint_order
from demoreel.model.column import Array
from demoreel.model.dataset import Dataset
from demoreel.model.embodiment import Group, covering, with_unique_names
from demoreel.model.errors import UsageError
from demoreel.model.field import Field, Role
from demoreel.model.notes import Note
from demoreel.model.schema import Schema

_NEAR_FULL_TURN = 0.35


def to_delta(dataset: Dataset, fields: Names = "action", state: Names | None = None) -> Dataset:
    """Turn absolute targets into offsets from the same step's state.

    Joints and positions are subtracted, and rotations are composed in the base frame. Where a field
    is named whole, its grippers stay absolute.

    Args:
        dataset: The dataset to edit.
        fields: The values to convert, such as `"action"` or `"action[0:6,7:13]"`.
        state: As many dimensions to subtract, such as `"qpos[0:6]"`. The default is the state's
            groups of the same kind and side, or else the dimensions at the same positions.

    Returns:
        The dataset with offsets in those dimensions.

    Raises:
        UsageError: If the values are relative already, the state to subtract is not clear, or a
            field is named whole and nothing shows where its gripper is.

    Example:
        ```python
        import demoreel
        import numpy as np
        from demoreel import edit

        data = demoreel.open("build/demo/rlds", fps=10)
        offsets = edit.to_delta(data, "action[0:2]")[0]["action"][:]
        assert np.allclose(offsets, data[0]["action"][:] - data[0]["observation/state"][:])
        ```
    """
    targets = find_dimensions(dataset.schema, fields, Role.ACTION, "--to-delta")
    whole = state is None and not any("[" in item for item in listed(fields))
    targets, notes = _absolute_targets(dataset, targets, leave_grippers=whole)
    if state is None:
        origins = _default_origins(dataset.schema, targets)
    else:
        origins = find_dimensions(dataset.schema, state, Role.STATE, "--to-delta")
    if len(origins) != len(targets):
        raise UsageError(
            f"--to-delta cannot subtract {len(origins)} values from {len(targets)}. Name as many "
            "on each side, as in action[0:6]=state[0:6]."
        )
    described, paired = _paired(dataset.schema, dict(zip(targets, origins, strict=True)))
    dataset = declare(dataset, described)
    names = and_copies(dataset, [dataset.schema[name] for name in by_field(targets)])

    def change(field: Field, group: Group) -> Group:
        is_chosen = field.name in names and (group.name, group.reference) in paired
        return in_mode(group, "offset", "base") if is_chosen else group

    inputs = [dataset.schema[name] for name in by_field(origins)]
    result = convert(dataset, change, all(field.dtype.kind != "f" for field in inputs))
    chosen = by_field(targets)
    result = derive(result, list(_guards(result.schema, chosen)))
    made, starts = (dimensions_list(dataset.schema, by_field(d)) for d in (targets, origins))
    summary = f"Made {made} relative to the same step's {starts}"
    edit = edit_record(
        "to_delta", summary, fields=names, dimensions=chosen, reference=by_field(origins)
    )
    return recorded(result, edit, notes)


def _owner(schema: Schema, dimension: Dimension) -> Group:
    field = schema[dimension.field]
    return next(g for g in covering(field.groups, field.size) if dimension.position < g.stop)


def _absolute_targets(
    dataset: Dataset, targets: Sequence[Dimension], leave_grippers: bool
) -> tuple[list[Dimension], list[Note]]:
    """Refuse what is relative already, and take out the grippers if asked to."""
    schema = dataset.schema
    owners = {target: _owner(schema, target) for target in targets}
    grippers = [t for t in targets if leave_grippers and owners[t].kind == "gripper"]
    for target, group in owners.items():
        is_relative = group.mode not in (None, "absolute") or schema[target.field].delta
        if is_relative and target not in grippers:
            raise UsageError(f"{target.field} holds deltas already. Leave out --to-delta.")
    if unknown := [t for t in targets if owners[t].mode is None and t not in grippers]:
        shown = modes_shown(dataset, [schema[name] for name in by_field(unknown)])
        seen = {target: shown[target.field][target.position] for target in unknown}
        if follows_motion(list(seen.values())):
            raise UsageError(
                f"{unknown[0].field} holds deltas already: it follows the state's motion, not the "
                "state. Leave out --to-delta, or declare it absolute with --embodiment FILE."
            )
        if leave_grippers:
            grippers += [t for t in unknown if seen[t] == "switch" and owners[t].kind == "other"]
    kept = [target for target in targets if target not in grippers]
    if not kept:
        raise UsageError("--to-delta finds only grippers. Name them by index, as in action[6].")
    unclear = [target for target in kept if owners[target].kind == "other"]
    if leave_grippers and unclear and not _has_gripper(dataset, grippers):
        name, size = unclear[0].field, schema[unclear[0].field].size
        raise UsageError(
            f"--to-delta cannot tell whether {name} holds a gripper, which must stay absolute. "
            f"Name the dimensions to convert: '{name}[:]' is all of them, and "
            f"'{name}[0:{max(1, size - 1)}]' leaves out a gripper at the end. Or describe them "
            "with --embodiment NAME or FILE."
        )
    left = dimensions_list(schema, by_field(grippers))
    return kept, [Note("note", f"--to-delta leaves the gripper, {left}, absolute")] if left else []


def _has_gripper(dataset: Dataset, switches: Sequence[Dimension]) -> bool:
    """Return whether the action has a declared gripper, or a value that switches as one does."""
    if any(group.kind == "gripper" for group in dataset.schema.groups(Role.ACTION)):
        return True
    # A joint that is never commanded counts as a switch too, and shows nothing.
    episodes = sample(dataset, [dataset.schema[name] for name in by_field(switches)])
    return any(values[name][:, index].any() for values in episodes for name, index in switches)


def _default_origins(schema: Schema, targets: Sequence[Dimension]) -> list[Dimension]:
    origins = {}
    for target in targets:
        group = _owner(schema, target)
        if group.kind != "other" and (found := schema.reference(group)):
            field, other = found
            index = min(target.position - group.start, other.size - 1)
            if order := order_in_state(schema, schema[target.field], group):
                index = order[index]
            origins[target] = Dimension(field.name, other.start + index)
    if rest := [target for target in targets if target not in origins]:
        origins |= _without_groups(schema, rest, targets)
    return [origins[target] for target in targets]


def _without_groups(
    schema: Schema, rest: Sequence[Dimension], targets: Sequence[Dimension]
) -> dict[Dimension, Dimension]:
    """Pair the `rest` of the targets with the state by name, or else by position."""
    action, state = (
        {
            Dimension(f.name, at): name
            for f in schema.parts(role)
            for at, name in enumerate(f.labels)
        }
        for role in (Role.ACTION, Role.STATE)
    )
    fields = by_field(targets)
    named = {dimension: name for dimension, name in action.items() if dimension.field in fields}
    if len(state) not in (len(action), len(named)) or not action.keys() >= set(rest):
        raise UsageError(
            f"--to-delta cannot tell what to subtract: the action has {len(action)} values and "
            f"the state {len(state)}. Name both sides, as in action[0:6]=state[0:6]."
        )
    own, measured = action if len(state) == len(action) else named, list(state)
    order = joint_order(list(own.values()), list(state.values())) or range(len(state))
    places = dict(zip(own, order, strict=True))
    return {target: measured[places[target]] for target in rest}


def _paired(
    schema: Schema, origins: Mapping[Dimension, Dimension]
) -> tuple[list[Field], set[tuple[str, str | None]]]:
    """Split both sides into groups that pair one to one, and have each target name its origin."""

    def run_of(target: Dimension) -> tuple[object, ...]:
        origin = origins[target]
        group, other = _owner(schema, target), _owner(schema, origin)
        shift = 0 if group.kind == "rotation" else origin.position - target.position
        return target.field, group, origin.field, other, shift

    spans = []
    ordered = sorted(origins)
    for _, run in itertools.groupby(enumerate(ordered), lambda p: (run_of(p[1]), p[1][1] - p[0])):
        first, *rest = (target for _, target in run)
        origin, size = origins[first], len(rest) + 1
        group, other = _owner(schema, first), _owner(schema, origin)
        if "rotation" in (group.kind, other.kind):
            if group.kind != other.kind or size < group.size:
                raise UsageError(
                    f"--to-delta needs a whole rotation on each side, and has {group.name} of "
                    f"{first.field} and {other.name} of {origin.field}. {DESCRIBE_IT}"
                )
            spans.append((first, size, Dimension(origin.field, other.start), other.size))
        else:
            spans.append((first, size, origin, size))
    fields: dict[str, Field] = {}
    paired: set[tuple[str, str | None]] = set()
    for first, size, origin, origin_size in spans:
        home, measured = _split(fields.get(origin.field, schema[origin.field]), origin, origin_size)
        others = schema.with_fields(fields.values()).state_fields()
        taken = {g.name for f in others if f.name != home.name for g in f.groups}
        if measured.name in taken and measured not in schema[home.name].groups:
            # Two arms' fields often end alike, and a reference goes by the name alone.
            old, measured = measured, replace(measured, name=f"{home.name}_{measured.name}")
            home = home.with_groups(measured if g is old else g for g in home.groups)
        fields[origin.field] = home
        field, group = _split(fields.get(first.field, schema[first.field]), first, size)
        target = replace(with_mode(group, "absolute"), reference=measured.name)
        fields[first.field] = field.with_groups(target if g is group else g for g in field.groups)
        found = schema.with_fields(fields.values()).reference(target)
        if found is None or found[0].name != origin.field:
            raise UsageError(
                f"--to-delta cannot start from {measured.name} of {origin.field}, which must be "
                "absolute and have a name of its own. Correct it with --embodiment FILE."
            )
        paired.add((target.name, target.reference))
    return list(fields.values()), paired


def _split(field: Field, first: Dimension, size: int) -> tuple[Field, Group]:
    """Make `size` dimensions, which lie in one group or gap, a group of their own."""
    groups, start, stop = [], first.position, first.position + size
    for group in covering(field.groups, field.size):
        cuts = [edge for edge in (start, stop) if group.start < edge < group.stop]
        edges = [group.start, *cuts, group.stop]
        for low, high in itertools.pairwise(edges):
            piece = group.take(range(low - group.start, high - group.start), low)
            if len(edges) > 2 or group not in field.groups:
                stem = group.name if group.kind != "other" else last_level(field)
                piece = replace(piece, name=f"{stem}_{low}_{high}")
            groups.append(piece)
    field = field.with_groups(with_unique_names(groups))
    return field, next(group for group in field.groups if group.start == start)


def _guards(schema: Schema, chosen: Mapping[str, Sequence[int]]) -> Iterator[Rule]:
    """Watch the undescribed dimensions for the jump that subtracting wrapped angles leaves."""
    for name in chosen:
        field = schema[name]
        groups = [
            g for g in field.groups if g.kind == "other" and g.mode == "offset" and not g.unit
        ]
        if groups and field.dtype.kind == "f":
            pairs = [(each, schema.reference(each)) for each in groups]
            spans = [(each.span, found[1].span) for each, found in pairs if found]
            inputs = [name, *(found[0].name for _, found in pairs if found)]
            yield Rule.by_step(field, inputs, partial(_refuse_wrapping, name, spans))


def _refuse_wrapping(
    name: str, spans: Sequence[tuple[slice, slice]], block: Array, *states: Array
) -> Array:
    for (own, theirs), state in zip(spans, states, strict=True):
        offsets = block.reshape(len(block), -1)[:, own]
        starts = state.reshape(len(block), -1)[:, theirs]
        near_pi = (np.abs(starts) <= np.pi + 1e-3) & (np.abs(starts + offsets) <= np.pi + 1e-3)
        if (wrapped := near_pi & (np.abs(offsets) > 2 * np.pi - _NEAR_FULL_TURN)).any():
            dimension = own.start + int(wrapped.any(axis=0).argmax())
            raise UsageError(
                f"--to-delta would make {name}[{dimension}] jump by a full turn: it is an angle "
                f"that wraps at pi, and must be known as a rotation. {DESCRIBE_IT}"
            )
    return block
