"""Define the built-in embodiments. docs/actions.md gives the source of each."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from demoreel.embodiment.names import from_names
from demoreel.embodiment.templates import Template, fitted, gripper, group, pose
from demoreel.embodiment.units import NORMALIZED
from demoreel.model.embodiment import Group
from demoreel.model.field import Field, Role
from demoreel.model.schema import Schema

_SIDES = ("left", "right")
_TARGETS = r"<action>|<state>|actions?|(observations?\.)?(state|qpos)"
_OBSERVED = r"(next_)?obs(ervations?)?\.((robot_)?state\.)?"

_SO_JOINTS = ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper")
_ALOHA_JOINTS = ("waist", "shoulder", "elbow", "forearm_roll", "wrist_angle", "wrist_rotate")
_ALOHA_SIGNS = (-1.0, 1.0, 1.0, -1.0, 1.0, -1.0)
_FRANKA_JOINTS = tuple(f"joint{number}" for number in range(1, 8))
_UR_JOINTS = tuple(
    f"{name}_joint"
    for name in ("shoulder_pan", "shoulder_lift", "elbow", "wrist_1", "wrist_2", "wrist_3")
)


def _sided(names: Sequence[str]) -> list[str]:
    return [f"{side}_{name}" for side in _SIDES for name in names]


def _lerobot_arm(unit: str) -> list[Template]:
    def arm(side: str | None) -> list[Group]:
        # The pan and the roll turn about axes that lie in the arm's own plane of symmetry.
        signs = (-1.0, 1.0, 1.0, 1.0, -1.0) if side else None
        return [group("joint", 5, unit=unit, side=side, mirror=signs), gripper(100, 0, side=side)]

    return [
        Template(_TARGETS, arm(None), _SO_JOINTS),
        Template(_TARGETS, [*arm("left"), *arm("right")], _sided(_SO_JOINTS)),
    ]


def _aloha() -> list[Template]:
    arms = [
        each
        for side in _SIDES
        for each in (
            group("joint", 6, unit="rad", side=side, mirror=_ALOHA_SIGNS),
            gripper(1, 0, side=side),
        )
    ]
    speeds = [replace(each, name=f"{each.name}_velocity", mode="velocity") for each in arms]
    efforts = [
        replace(each, name=f"{each.name}_effort", kind="other", unit=None, open=None, closed=None)
        for each in arms
    ]
    efforts = [replace(each, mirror=each.mirror or (1.0,)) for each in efforts]
    base = group("other", 2, "base", mode="velocity", mirror=(1.0, -1.0))
    names, base_names = _sided((*_ALOHA_JOINTS, "gripper")), ("linear_vel", "angular_vel")
    return [
        Template(_TARGETS, arms, names),
        Template("<action>|actions?", [*arms, base], (*names, *base_names)),
        Template(r"(observations?\.)?(qvel|velocity)", speeds, names),
        Template(r"(observations?\.)?effort", efforts, names),
        Template(r"(.*\.)?base_(action|vel)", [base], base_names),
    ]


def _droid() -> list[Template]:
    either = rf"({_OBSERVED}|action(_dict)?\.)"
    flange, fingers = pose("euler_xyz", frame="base"), gripper(0, 1)
    # DROID's velocities are shares of a limit, so they have no unit.
    return [
        Template(f"{either}cartesian_position", flange),
        Template(f"{either}joint_positions?", [group("joint", 7, unit="rad")], _FRANKA_JOINTS),
        Template(f"{either}gripper_position", [fingers]),
        Template(
            f"{either}joint_velocity",
            [group("joint", 7, "arm_velocity", mode="velocity")],
            _FRANKA_JOINTS,
        ),
        Template(f"{either}cartesian_velocity", [group("other", 6, "twist", mode="velocity")]),
        Template(f"{either}gripper_velocity", [gripper(name="gripper_velocity", mode="velocity")]),
    ]


def _bridge() -> list[Template]:
    position, rotation = pose("euler_xyz", mode="increment", frame="base")
    return [
        Template("<action>|actions?", [position, rotation, gripper(1, 0)]),
        Template(r"action\.world_vector", [position]),
        Template(r"action\.rotation_delta", [rotation]),
        Template(r"action\.open_gripper", [gripper(1, 0)]),
        Template(r"<state>|observation\.state", [*pose("euler_xyz", frame="base"), gripper(1, 0)]),
    ]


def robosuite_observations() -> list[Template]:
    """Return the templates of robosuite's observations, for one robot or for two."""
    templates = []
    for robot, side in (("robot0_", None), ("robot1_", "robot1")):
        position, rotation = pose("quat_xyzw", side=side, frame="base")
        fingers = group("other", 2, "fingers", side=side, unit="m")
        templates += [
            Template(f"{_OBSERVED}{robot}eef_pos", [position]),
            Template(f"{_OBSERVED}{robot}eef_quat", [rotation]),
            Template(f"{_OBSERVED}{robot}joint_pos", [group("joint", 7, unit="rad", side=side)]),
            Template(f"{_OBSERVED}{robot}gripper_qpos", [fingers]),
        ]
    position, rotation = pose("rotvec", frame="base")
    return [
        *templates,
        Template(f"{_OBSERVED}ee_pos", [position]),
        Template(f"{_OBSERVED}ee_ori", [rotation]),
        Template(f"{_OBSERVED}ee_states", [position, rotation]),
        Template(f"{_OBSERVED}joint_states?", [group("joint", 7, unit="rad")]),
    ]


def osc_action(limits: Sequence[float] | None) -> list[Template]:
    """Return the templates of robosuite's OSC_POSE action, for one robot or for two.

    Args:
        limits: The motion that an action of 1 asks for in each of the six dimensions, or None
            for a controller that takes absolute targets.
    """

    def arm(side: str | None) -> list[Group]:
        position, rotation = pose("rotvec", side=side, frame="base")
        if limits:
            position = replace(position, mode="increment", scale=tuple(limits[:3]))
            rotation = replace(rotation, mode="increment", scale=tuple(limits[3:]))
        return [position, rotation, gripper(-1, 1, side=side)]

    name = "<action>|actions?"
    # A tool without fingers, such as the Wipe task's, has no gripper value.
    layouts = (arm(None), arm(None)[:2], [*arm(None), *arm("robot1")])
    return [Template(name, groups) for groups in layouts]


def _robomimic() -> list[Template]:
    return [*osc_action((0.05,) * 3 + (0.5,) * 3), *robosuite_observations()]


def _libero() -> list[Template]:
    state = [*pose("rotvec", frame="base"), group("other", 2, "fingers", unit="m")]
    return [*_robomimic(), Template(r"<state>|(observation\.)?state", state)]


def _umi() -> list[Template]:
    templates, joined = [], []
    for robot, side in (("robot0_", None), ("robot1_", "robot1")):
        position, rotation = pose("rotvec", side=side, frame="base")
        width = gripper(unit="m", side=side)
        joined += [position, rotation, width]
        templates += [
            Template(rf"(.*\.)?{robot}eef_pos", [position]),
            Template(rf"(.*\.)?{robot}eef_rot_axis_angle", [rotation]),
            Template(rf"(.*\.)?{robot}gripper_width", [width]),
            Template("<action>|action", list(joined)),
        ]
    return templates


def _ur5() -> list[Template]:
    arm = group("joint", 6, unit="rad")
    return [
        Template(rf"{_TARGETS}|(.*\.)?joint_positions?", [arm], _UR_JOINTS),
        Template(_TARGETS, [arm, gripper()], (*_UR_JOINTS, "gripper")),
    ]


TEMPLATES: Mapping[str, Sequence[Template]] = {
    "so100": _lerobot_arm("deg"),
    "so101": _lerobot_arm("deg"),
    "so100-normalized": _lerobot_arm(NORMALIZED),
    "so101-normalized": _lerobot_arm(NORMALIZED),
    # Which way a Koch arm's motors turn is set in each motor, so it has no mirror signs.
    "koch": _lerobot_arm(NORMALIZED)[:1],
    "aloha": _aloha(),
    "droid": _droid(),
    "bridge": _bridge(),
    "robomimic": _robomimic(),
    "libero": _libero(),
    "umi": _umi(),
    "ur5": _ur5(),
}
PRESETS = (*TEMPLATES, "unitree-g1")


def preset_fields(name: str, schema: Schema) -> list[Field]:
    """Return the fields that the preset of this name describes, with their groups."""
    return fitted(schema, TEMPLATES[name]) if name in TEMPLATES else _unitree_g1(schema)


def _unitree_g1(schema: Schema) -> list[Field]:
    """Describe a G1 by its joints' names, since datasets differ in which joints they hold."""
    found = []
    for field in map(from_names, [*schema.parts(Role.STATE), *schema.parts(Role.ACTION)]):
        groups = []
        for each in field.groups:
            if each.kind == "joint" and not each.name.endswith("hand"):
                names = [name.lower() for name in field.labels[each.span]]
                signs = tuple(-1.0 if "roll" in name or "yaw" in name else 1.0 for name in names)
                each = replace(each, unit="rad", mirror=signs)
            groups.append(replace(each, mode=each.mode or "absolute"))
        if any(each.mirror for each in groups):
            found.append(field.with_groups(groups))
    return found
