"""Describe what the numbers mean, in those Open X sets that document it.

Each entry follows the set's own feature descriptions, and OpenVLA's transforms for the grippers.
A unit is given only where the source gives one.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from demoreel.embodiment.presets import TEMPLATES
from demoreel.embodiment.templates import Template, assumed, fitted, gripper, group, pose
from demoreel.formats.rlds.open_x import look_up
from demoreel.model.dataset import Dataset

_MOVE, _TURN = pose("euler_xyz", metric=False, mode="increment")
_POSE = pose("euler_xyz", metric=False)
_END = group("other", 1, "terminate")
_SEVEN_JOINTS = group("joint", 7)
# The action is +1 to close, -1 to open and 0 for no change.
_SPLIT_ACTION = [
    Template(r"action\.world_vector", [replace(_MOVE, frame="base")]),
    Template(r"action\.rotation_delta", [replace(_TURN, frame="base")]),
    Template(r"action\.gripper_closedness_action", [gripper(mode="increment")]),
]
# These say that the rotation is a delta, and not in which form.
_DELTA_POSE = Template("action", [_MOVE, group("other", 3, "turn", mode="increment"), gripper()])
_STATE = r"observation\.state"

_TEMPLATES: Mapping[str, Sequence[Template]] = {
    **dict.fromkeys(
        ("bridge", "bridge_data_v2", "bridge_dataset", "bridge_orig", "bridge_oxe"),
        TEMPLATES["bridge"],
    ),
    **{
        f"libero_{suite}_no_noops": TEMPLATES["libero"]
        for suite in ("10", "goal", "object", "spatial")
    },
    "droid": TEMPLATES["droid"],
    "fractal20220817_data": _SPLIT_ACTION,
    "berkeley_autolab_ur5": _SPLIT_ACTION,
    "austin_buds_dataset": [_DELTA_POSE],
    "austin_sailor_dataset": [_DELTA_POSE],
    "utaustin_mutex": [_DELTA_POSE],
    "berkeley_fanuc_manipulation": [Template("action", [_MOVE, _TURN])],
    "berkeley_mvp": [Template("action", [replace(_SEVEN_JOINTS, mode="increment"), gripper()])],
    "nyu_franka_play_dataset": [
        Template(
            "action", [replace(_SEVEN_JOINTS, mode="velocity"), _MOVE, _TURN, gripper(), _END]
        ),
        Template(_STATE, [_SEVEN_JOINTS, *_POSE]),
    ],
    "nyu_rot_dataset": [
        Template("action", [_MOVE, _TURN, gripper(0, 1)]),
        Template(_STATE, [*_POSE, gripper(0, 1)]),
    ],
    "stanford_hydra_dataset": [Template("action", [_MOVE, _TURN, gripper(0, 1)])],
}


def described(dataset: Dataset) -> Dataset:
    """Return the dataset with the groups that the Open X table has for it."""
    name, _ = look_up([dataset.name, dataset.path.parent.name, dataset.path.name])
    fields = fitted(dataset.schema, _TEMPLATES.get(name, ()))
    return assumed(dataset, fields, f"the Open X table's entry for {name}")
