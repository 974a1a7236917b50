"""Change what the action holds: its mode, its frame, or what it is made from."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from demoreel.edit.auxiliary_files import forget_layout
from demoreel.edit.converting import DESCRIBE_IT, convert
from demoreel.edit.cutting import trim
from demoreel.edit.derived import Rule, derive, with_vectors
from demoreel.edit.describing import and_copies, with_modes
from demoreel.edit.kinematics import to_end_effector
from demoreel.edit.mapped import edit_record, recorded
from demoreel.edit.naming import (
    Names,
    listed,
)
from demoreel.model.column import Array
from demoreel.model.dataset import Dataset
from demoreel.model.embodiment import Group, Mode, covering
from demoreel.model.errors import UsageError
from demoreel.model.field import Field, Role
from demoreel.model.notes import LATE_OBSERVATIONS, REPEATED_STATE, Note, without_topic
from demoreel.model.schema import Vector
from demoreel.model.wording import some_of
from demoreel.storage.user_files import UserPath

_MODES = ("absolute", "offset", "increment")
_FRAMES = ("base", "tool")
_MOVING = ("joint", "position", "rotation")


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
