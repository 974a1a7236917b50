"""Change what the action holds: its mode, its frame, or what it is made from."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from demoreel.edit.auxiliary_files import forget_layout
from demoreel.edit.converting import DESCRIBE_IT, convert
from demoreel.edit.cutting import trim
from demoreel.edit.derived import Rule, derive, with_vectors
from demoreel.edit.describing import and_copies, declare, with_mode, with_modes
from demoreel.edit.kinematics import to_end_effector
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
from demoreel.model.embodiment import Group, Mode, covering, with_unique_names
from demoreel.model.errors import UsageError
from demoreel.model.field import Field, Role
from demoreel.model.notes import LATE_OBSERVATIONS, REPEATED_STATE, Note, without_topic
from demoreel.model.schema import Schema, Vector
from demoreel.model.wording import some_of
from demoreel.storage.user_files import UserPath

_MODES = ("absolute", "offset", "increment")
_FRAMES = ("base", "tool")
_MOVING = ("joint", "position", "rotation")

_NEAR_FULL_TURN = 0.35


def to_action_space(
    dataset: Dataset, space: Names, *, urdf: UserPath | None = None, link: Names | None = None
) -> Dataset:
    """Convert the action to another mode or frame, or make it from the state or the joints.

    Grippers stay absolute, and poses are composed on SE(3).

    Args:
        dataset: The dataset to edit.
        space: Any of these words, which apply in this order. `next-state` makes the action from the
            next step's state. `ee` or `ee=LINK` turns joint targets into a link's pose. `absolute`,
            `offset` or `increment` is the mode, and `base` or `tool` is the frame of a relative
            pose.
        urdf: The robot's URDF file, for `ee`.
        link: The link for `ee`, as `add_pose` takes it.

    Returns:
        The dataset with the converted action.

    Raises:
        UsageError: If a word is unknown, or the embodiment does not say enough for the conversion.

    Example:
        ```python
        import demoreel
        import numpy as np
        from demoreel import edit

        steps = {"observation.state": np.full((3, 6), 30.0), "action": np.full((3, 6), 90.0)}
        data = edit.set_embodiment(demoreel.from_episodes([steps], fps=30), "so101")
        assert edit.to_action_space(data, "offset")[0]["action"][0].tolist() == [60] * 5 + [90]
        ```
    """
    words = [word.replace("_", "-") if "=" not in word else word for word in listed(space)]
    links = [word[3:] for word in words if word.startswith("ee=")]
    modes: list[Any] = [word for word in words if word in _MODES]
    frames = [word for word in words if word in _FRAMES]
    known = ("next-state", "ee", *_MODES, *_FRAMES)
    others = [word for word in words if word not in known and not word.startswith("ee=")]
    if others or not words or modes[1:] or frames[1:] or (frames and modes == ["absolute"]):
        raise UsageError(
            f"--action-space cannot be {','.join(words)!r}. Give any of next-state and ee=LINK, "
            f"one of {', '.join(_MODES)}, and for a relative pose base or tool."
        )
    if "next-state" in words:
        dataset = _from_next_state(dataset)
    if not dataset.schema.parts(Role.ACTION):
        raise UsageError(
            f"{dataset.path} declares no action. Name it with --action A,B, or make it from the "
            "state with --action-space next-state."
        )
    if links or ("ee" in words and (link or urdf or not _has_pose(dataset))):
        if not (links or link):
            raise UsageError(
                "--action-space ee needs a link. Give it as ee=LINK, with --urdf FILE."
            )
        if any(g.is_relative for g in dataset.schema.groups(Role.ACTION) if g.kind == "joint"):
            dataset = _to_mode(dataset, "absolute", None)
        dataset = to_end_effector(with_modes(dataset, "--action-space"), links or link or (), urdf)
    if modes or frames:
        dataset = _to_mode(dataset, modes[0] if modes else None, frames[0] if frames else None)
    return dataset


def _has_pose(dataset: Dataset) -> bool:
    return any(group.kind == "position" for group in dataset.schema.groups(Role.ACTION))


def _to_mode(dataset: Dataset, mode: Mode | None, frame: str | None) -> Dataset:
    groups = dataset.schema.groups(Role.ACTION)
    if not any(group.kind in _MOVING or group.is_relative for group in groups):
        raise UsageError(f"--action-space needs to know what the action holds. {DESCRIBE_IT}")
    if frame and not (_has_pose(dataset) and (mode or any(g.is_relative for g in groups))):
        raise UsageError(
            f"--action-space {frame} needs an action that is a relative pose. Add offset or "
            "increment, and ee=LINK if the action holds joints."
        )
    dataset = with_modes(dataset, "--action-space")
    names = and_copies(dataset, dataset.schema.parts(Role.ACTION))

    def change(field: Field, group: Group) -> Group:
        moves = group.kind in _MOVING or (group.is_relative and group.reference)
        if field.name not in names or not moves:
            return group
        return in_mode(group, mode or group.mode, frame)

    parts = dataset.schema.parts(Role.ACTION)
    left = [
        f"{field.name}[{group.start}:{group.stop}]"
        for field in parts
        for group in covering(field.groups, field.size)
        if group.kind == "other" and not group.reference
    ]
    text = f"--action-space leaves {', '.join(left)} alone, as it is no joint or pose"
    wanted = [f"{mode or 'relative'} values", frame and f"{frame} frame"]
    summary = f"Converted {some_of(names)} to {' in the '.join(filter(None, wanted))}"
    edit = edit_record("to_action_space", summary, fields=names, mode=mode, frame=frame)
    return recorded(convert(dataset, change), edit, [Note("note", text)] if left else [])


def in_mode(group: Group, mode: Mode | None, frame: str | None = None) -> Group:
    """Return the description of a group after it is converted to a mode and a frame."""
    if group.kind in ("position", "rotation"):
        relative = mode in ("offset", "increment")
        group = replace(group, frame=(frame or group.frame or "base") if relative else "base")
    if mode == group.mode:
        return group
    return replace(group, mode=mode, chained=mode == "increment", scale=None, shift=None)


def _from_next_state(dataset: Dataset) -> Dataset:
    """Make each step's action the state that follows it. The last step has none, so it goes."""
    schema = dataset.schema
    parts, earlier = schema.parts(Role.STATE), schema.parts(Role.ACTION)
    if not parts:
        raise UsageError("--action-space next-state needs a state. Name it with --state A,B.")
    name = next(n for n in ("action", "next_state_action", None) if n not in schema)
    if name is None:
        raise UsageError("The action is made from the next state already. Leave out next-state.")
    dtype = np.result_type(*(part.dtype for part in parts))
    field = Field(name, dtype, (sum(part.size for part in parts),), Role.ACTION).joining(parts)
    groups = covering(field.groups, field.size)
    field = field.with_groups(replace(group, mode=group.mode or "absolute") for group in groups)
    result = derive(dataset, [Rule.by_episode(field, [part.name for part in parts], _next_steps)])
    for part in earlier:
        result = forget_layout(result, part.name)
    vectors = {**schema.vectors, Role.ACTION: Vector((name,), chosen_by_user=True)}
    notes = without_topic(result.notes, "action", REPEATED_STATE, LATE_OBSERVATIONS)
    result = replace(with_vectors(result, vectors), notes=notes)
    note = Note("note", f"{name} is the next step's state, so each episode loses its last step")
    summary = f"Made {name} from the next step's state"
    return recorded(
        trim(result, stop=-1), edit_record("next_state", summary, fields=[name]), [note]
    )


def _next_steps(*blocks: Array) -> Array:
    return np.roll(np.hstack(blocks), -1, axis=0)  # The last row is trimmed away.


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
    origins = []
    for target in targets:
        group = _owner(schema, target)
        if group.kind != "other" and (found := schema.reference(group)):
            field, other = found
            index = min(target.position - group.start, other.size - 1)
            if order := order_in_state(schema, schema[target.field], group):
                index = order[index]
            origins.append(Dimension(field.name, other.start + index))
        else:
            origins.append(_at_same_position(schema, target, targets))
    return origins


def _at_same_position(schema: Schema, target: Dimension, targets: Sequence[Dimension]) -> Dimension:
    action, state = (
        [Dimension(f.name, index) for f in schema.parts(role) for index in range(f.size)]
        for role in (Role.ACTION, Role.STATE)
    )
    named = [dimension for dimension in action if dimension.field in by_field(targets)]
    if len(state) not in (len(action), len(named)) or target not in action:
        raise UsageError(
            f"--to-delta cannot tell what to subtract: the action has {len(action)} values and "
            f"the state {len(state)}. Name both sides, as in action[0:6]=state[0:6]."
        )
    own = action if len(state) == len(action) else named
    labels = ([schema[field].labels[index] for field, index in side] for side in (own, state))
    order = joint_order(*labels) or range(len(state))
    return state[order[own.index(target)]]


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
