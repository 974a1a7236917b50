"""Guess the roles, the vectors and the fps of a replay buffer, which declares none of them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from demoreel.contract.rates import as_rate
from demoreel.contract.roles import with_evident_vectors, with_guessed_roles
from demoreel.model.column import Array
from demoreel.model.field import Field, Role
from demoreel.model.notes import Note
from demoreel.model.schema import Schema, Vector, can_join

_USUAL_NAMES = {
    Role.ACTION: ("action", "actions"),
    Role.STATE: ("state", "agent_pos", "obs.state", "obs", "qpos", "robot_eef_pose"),
}
_ROBOT_STATE = re.compile(r"robot\d*_(?!demo_)\w+")
_UMI_PARTS = {"eef_pos": "m", "eef_rot_axis_angle": "rad", "gripper_width": "m"}
_PUSH_T = {"img": (96, 96, 3), "state": (5,), "action": (2,), "keypoint": (9, 2)}
_PUSH_T_FPS = 10.0
_SLOWEST_FPS, _FASTEST_FPS = 0.5, 2000


def describe_fields(fields: Iterable[Field]) -> tuple[Schema, list[Note]]:
    named = {field.name: _with_role(field) for field in with_guessed_roles(fields)}
    umi = _umi_state(named)
    named |= {name: replace(named[name], unit=unit) for name, unit in umi.items()}
    schema, notes = with_evident_vectors(named.values(), _USUAL_NAMES)
    vectors = dict(schema.vectors)
    if umi and Role.STATE not in vectors:
        vectors[Role.STATE] = Vector(tuple(umi))
        text = f"the state is {' + '.join(umi)}, as in UMI (override: --state A,B,C)"
        notes.append(Note("assumption", text, "state"))
    if umi and not schema.with_role(Role.ACTION):
        text = f"UMI stores no action; its trainer uses the pose, as --action {','.join(umi)} does"
        notes.append(Note("note", text, "action"))
    return Schema(named.values(), vectors), notes


def find_fps(
    schema: Mapping[str, Field], attributes: Mapping[str, Any], timestamps: Callable[[], Array]
) -> tuple[float | None, list[Note]]:
    if declared := as_rate(attributes.get("fps")):
        return declared, []
    if all(name in schema and schema[name].shape == shape for name, shape in _PUSH_T.items()):
        text = f"the fps is {_PUSH_T_FPS:g}, as the arrays are Push-T's (override: --fps N)"
        return _PUSH_T_FPS, [Note("assumption", text, "fps")]
    with np.errstate(all="ignore"):
        gaps = np.diff(timestamps().astype(np.float64))
        fps = round(float(1 / gaps.mean()), 3) if gaps.size else 0
        if _SLOWEST_FPS <= fps <= _FASTEST_FPS and np.abs(gaps * fps - 1).max() < 0.01:
            text = f"the fps is {fps:g}, taking the even timestamps as seconds (override: --fps N)"
            return fps, [Note("assumption", text, "fps")]
    return None, []


def _with_role(field: Field) -> Field:
    is_state = field.role is Role.OTHER and can_join(field) and _ROBOT_STATE.fullmatch(field.name)
    return replace(field, role=Role.STATE) if is_state else field


def _umi_state(fields: Mapping[str, Field]) -> dict[str, str]:
    """Return each robot's pose and gripper, with their units."""
    parts: dict[str, str] = {}
    while True:
        robot = {f"robot{len(parts) // 3}_{part}": unit for part, unit in _UMI_PARTS.items()}
        if not all(name in fields and can_join(fields[name]) for name in robot):
            return parts
        parts |= robot
