"""Small datasets whose dimensions are described, for the tests of relative chunks and mixtures."""

from dataclasses import replace

import numpy as np

from demoreel.geometry.rotations import rotation_size
from demoreel.model.embodiment import Group, with_unique_names
from support.memory import in_memory

STATE = "observation/state"


def joints(size, unit="rad", mode="absolute", **more):
    return [Group("joints", "joint", 0, size, unit=unit, mode=mode, **more)]


def gripper(open=1, closed=0, **more):
    return [Group("gripper", "gripper", 0, 1, mode="absolute", open=open, closed=closed, **more)]


def pose(form, mode="absolute", frame="base", length="m", **more):
    size = rotation_size(form)
    more |= {"mode": mode, "frame": frame}
    return [
        Group("position", "position", 0, 3, unit=length, **more),
        Group(
            "rotation",
            "rotation",
            0,
            size,
            unit="rad" if size == 3 else None,
            rotation=form,
            **more,
        ),
    ]


def robot(state, state_groups, action, action_groups, names=None, **described):
    """One episode. The groups are laid end to end."""
    data = in_memory(
        [{STATE: np.array(state, float), "action": np.array(action, float)}], **described
    )
    fields = []
    for name, groups in ((STATE, state_groups), ("action", action_groups)):
        starts = np.cumsum([0, *(group.size for group in groups)]).tolist()
        placed = with_unique_names(map(Group.at, groups, starts))
        fields.append(replace(data.schema[name], dimension_names=names).with_groups(placed))
    return replace(data, schema=data.schema.with_fields(fields))
