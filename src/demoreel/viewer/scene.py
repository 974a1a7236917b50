"""Compute the 3D panel: an arm's links, and the measured and commanded paths of its tool.

Everything is computed here, in the robot's base frame. The page only projects it.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from demoreel.edit.kinematics import paired_joints
from demoreel.embodiment.conversion import Conversion, canonical, convert_group, to_matrices
from demoreel.embodiment.evidence import may_be_radians
from demoreel.embodiment.names import side_in
from demoreel.embodiment.units import NORMALIZED
from demoreel.geometry.kinematics import KinematicChain
from demoreel.geometry.urdf import Joint, Robot
from demoreel.model.column import Array
from demoreel.model.embodiment import Group
from demoreel.model.episode import Episode
from demoreel.model.errors import UsageError
from demoreel.model.field import Field, Role
from demoreel.model.schema import Schema

_SAME_PLACE_METRES = 0.001
_TOOL_WORDS = ("tcp", "tool", "gripper_frame", "ee_", "flange")


@dataclass
class Path:
    label: str
    role: Role
    side: str | None
    points: Array
    """The points have the shape steps x 3."""
    rotations: Array | None = None
    unit: str | None = "m"


@dataclass
class Arm:
    side: str | None
    links: dict[str, Array]
    """Each link's poses have the shape steps x 4 x 4."""
    bones: list[tuple[str, str]]
    """Each bone joins a parent link to its child."""
    tools: list[Joint]
    """Each limb that is followed ends at one of these moving joints."""


@dataclass
class Scene:
    arms: list[Arm] = field(default_factory=list)
    paths: list[Path] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def outline(self) -> dict[str, Any]:
        arms = [
            {
                "links": list(arm.links),
                "bones": [[list(arm.links).index(link) for link in bone] for bone in arm.bones],
            }
            for arm in self.arms
        ]
        paths = [
            {
                "label": f"{p.label}, {p.side}" if p.side else p.label,
                "role": p.role.value,
                "unit": p.unit,
                "axes": p.rotations is not None,
            }
            for p in self.paths
        ]
        return {"arms": arms, "paths": paths, "notes": self.notes}

    def arrays(self) -> Iterator[Array]:
        """Yield each link's positions, and then each path's positions and rotations."""
        for arm in self.arms:
            yield from (poses[:, :3, 3] for poses in arm.links.values())
        for path in self.paths:
            yield path.points
            if path.rotations is not None:
                yield path.rotations


def has_scene(schema: Schema, robot: Robot | None) -> bool:
    fields = [*schema.state_fields(), *_action_fields(schema)]
    return robot is not None or any(not group.is_relative for _, group in _positions(fields))


def build_scene(schema: Schema, episode: Episode, robot: Robot | None) -> Scene:
    scene = Scene()
    for role, fields in (
        (Role.STATE, schema.state_fields()),
        (Role.ACTION, _action_fields(schema)),
    ):
        for one, group in _positions([each for each in fields if each.name in episode]):
            try:
                path = _recorded_path(schema, episode, one, group, role)
            except UsageError as error:
                scene.notes.append(f"{one.name} is not drawn. {error}")
                continue
            # A full-precision copy would draw the same line again.
            if not any(other.role is role and _coincide(path, other) for other in scene.paths):
                scene.paths.append(path)
    if robot:
        _add_robot(scene, schema, episode, robot)
    return scene


def _action_fields(schema: Schema) -> list[Field]:
    return list(dict.fromkeys([*schema.parts(Role.ACTION), *schema.with_role(Role.ACTION)]))


def _positions(fields: Sequence[Field]) -> list[tuple[Field, Group]]:
    groups = [(one, group) for one in fields for group in one.groups]
    return [
        (f, g) for f, g in groups if (g.kind, g.size) == ("position", 3) and g.mode != "velocity"
    ]


def _rows(episode: Episode, name: str) -> Array:
    return np.reshape(np.asarray(episode[name][:], np.float64), (episode.length, -1))


def _coincide(first: Path, second: Path) -> bool:
    return np.allclose(first.points, second.points, 0, _SAME_PLACE_METRES, equal_nan=True)


def _recorded_path(schema: Schema, episode: Episode, one: Field, group: Group, role: Role) -> Path:
    if role is Role.ACTION and group.mode is None:
        raise UsageError("Its mode is not known. Give it with --embodiment FILE.")
    values = _rows(episode, one.name)
    if group.is_relative:
        targets = [replace(g, mode="absolute") if g == group else g for g in one.groups]
        conversion = Conversion(schema, schema.with_fields([one.with_groups(targets)]))
        needed = {
            name: _rows(episode, name) for name in conversion.needs(one.name) if name in episode
        }
        values = conversion.forward({one.name: values, **needed})[one.name]
    points = convert_group(values[:, group.span], group, canonical(group))
    path = Path(one.name, role, group.side, points, unit=canonical(group).unit)
    for other in schema.state_fields() if role is Role.STATE else ():
        turns = [g for g in other.groups if g.rotation and g.side == group.side]
        turns = [g for g in turns if g.mode in (None, "absolute") and other.name in episode]
        if turns and (other is one or path.rotations is None):
            path.rotations = to_matrices(_rows(episode, other.name)[:, turns[0].span], turns[0])
    return path


def _add_robot(scene: Scene, schema: Schema, episode: Episode, robot: Robot) -> None:
    state = [one for one in schema.state_fields() if one.name in episode]
    action = [one for one in _action_fields(schema) if one.name in episode]
    # Two arms that share one URDF hold the same joint twice, on different sides.
    sides: set[str | None] = set()
    for held in paired_joints(state, list(robot.joints)).values():
        found = {joint.group.side or side_in(joint.field.labels[joint.position]) for joint in held}
        sides |= found if len(found) > 1 else set()
    if sides:
        scene.notes.append("Each arm is drawn in its own base frame.")
    for side in sorted(sides, key=str) or [None]:
        try:
            angles = _angles(episode, state, robot, side)
            arm = _arm(robot, angles, side)
        except UsageError as error:
            scene.notes.append(f"The arm is not drawn. {error}")
            return
        scene.arms.append(arm)
        for joint in arm.tools:
            measured = _tool_path(scene, arm, joint)
            link = measured.label
            if not any(
                p.role is Role.ACTION and p.side in (None, measured.side) for p in scene.paths
            ):
                _add_commanded(
                    scene, robot, arm, link, _angles(episode, action, robot, side), measured.side
                )


def _angles(
    episode: Episode, fields: Sequence[Field], robot: Robot, side: str | None
) -> dict[str, Array]:
    """Return the values of the URDF's joints that these fields hold, in radians or metres."""
    found = {}
    for name, (joint, *_) in paired_joints(fields, list(robot.joints), side).items():
        group = joint.group.take([joint.position - joint.group.start], 0)
        values = _rows(episode, joint.field.name)[:, [joint.position]]
        if group.unit != NORMALIZED and (group.unit or may_be_radians(values)):
            found[name] = convert_group(values, group, canonical(group))[:, 0]
    return found


def _poses(robot: Robot, link: str, base: str, angles: Mapping[str, Array]) -> Array:
    values = np.stack(list(angles.values()), axis=1)
    return KinematicChain(robot, link, base).poses(values, list(angles))


def _arm(robot: Robot, angles: Mapping[str, Array], side: str | None) -> Arm:
    """Place the largest part of the robot whose joints are all known."""
    if not angles:
        raise UsageError(
            "No dimension of the state is named after a joint of the URDF and holds an angle. Give "
            "the joints' names and unit with --embodiment FILE, or use --calibration FILE."
        )

    def below(link: str) -> list[Joint]:
        known = (
            joint
            for joint in robot.joints.values()
            if joint.parent == link
            and (
                joint.kind == "fixed"
                or angles.keys() & {joint.name, joint.mimic and joint.mimic.joint}
            )
        )
        return [each for joint in known for each in (joint, *below(joint.child))]

    def moving(joints: Sequence[Joint]) -> list[Joint]:
        return [joint for joint in joints if joint.name in angles]

    base = max([robot.root, *robot.links], key=lambda link: len(moving(below(link))))
    # Sensors and covers that are fixed to the base would only hide the limbs.
    limbs = ([j, *below(j.child)] for j in below(base) if j.parent == base)
    joints = [joint for limb in limbs if moving(limb) for joint in limb]
    tips: dict[str | None, Joint] = {}
    by_reach = sorted(
        moving(joints), key=lambda j: len(KinematicChain(robot, j.child, base).joint_names)
    )
    for joint in by_reach:
        tips[side_in(joint.name)] = joint
    if len(tips) > 1:
        tips.pop(None, None)
    links = {link: _poses(robot, link, base, angles) for link in (base, *(j.child for j in joints))}
    return Arm(side, links, [(j.parent, j.child) for j in joints], list(tips.values()))


def _tool_path(scene: Scene, arm: Arm, tip: Joint) -> Path:
    """Add the path of a limb's tool: the link whose pose is recorded, or else its last."""
    side = arm.side or side_in(tip.name)
    paths = {
        link: Path(link, Role.STATE, side, poses[:, :3, 3], poses[:, :3, :3])
        for link, poses in arm.links.items()
    }
    ends = [tip.child]
    for link in ends:
        ends += [child for parent, child in arm.bones if parent == link]
    for index, recorded in enumerate(scene.paths):
        same = [paths[link] for link in ends if _coincide(paths[link], recorded)]
        if same and recorded.role is Role.STATE and (not side or recorded.side in (None, side)):
            scene.paths[index] = same[0]
            return same[0]
    named = [link for link in ends if any(word in link.lower() for word in _TOOL_WORDS)]
    scene.paths.append(paths[(named or ends)[-1]])
    return scene.paths[-1]


def _add_commanded(
    scene: Scene, robot: Robot, arm: Arm, link: str, targets: Mapping[str, Array], side: str | None
) -> None:
    base = next(iter(arm.links))
    if targets and targets.keys() >= set(KinematicChain(robot, link, base).joint_names):
        scene.paths.append(
            Path(link, Role.ACTION, side, _poses(robot, link, base, targets)[:, :3, 3])
        )
