"""Compute end-effector poses from joint values, by a URDF's forward kinematics."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from demoreel.edit.auxiliary_files import forget_layout
from demoreel.edit.converting import DESCRIBE_IT
from demoreel.edit.derived import Rule, derive
from demoreel.edit.mapped import edit_record, recorded, stamped
from demoreel.edit.naming import Names, holds_numbers, listed
from demoreel.embodiment.conversion import canonical, convert_group, from_matrices
from demoreel.embodiment.evidence import may_be_radians, sample
from demoreel.embodiment.names import side_in, urdf_joint
from demoreel.embodiment.templates import pose
from demoreel.embodiment.units import NORMALIZED
from demoreel.geometry.kinematics import KinematicChain
from demoreel.geometry.rotations import dimension_names
from demoreel.geometry.urdf import read_urdf
from demoreel.model.column import Array
from demoreel.model.dataset import Dataset
from demoreel.model.embodiment import Group, covering, restacked, with_unique_names
from demoreel.model.errors import UsageError
from demoreel.model.field import Field, Role
from demoreel.model.notes import Note
from demoreel.model.wording import some_of
from demoreel.storage.user_files import UserPath

_FORM = "quat_xyzw"


@dataclass(frozen=True)
class _Joint:
    """This record says which dimension holds one of a chain's joints."""

    field: Field
    group: Group
    position: int


@dataclass(frozen=True)
class _Arm:
    """An arm is a link, with the dimensions that hold the joints that move it."""

    link: str
    side: str | None
    chain: KinematicChain
    joints: Sequence[_Joint]

    @property
    def inputs(self) -> list[str]:
        return list(dict.fromkeys(joint.field.name for joint in self.joints))

    def groups(self) -> list[Group]:
        position, rotation = pose(_FORM, side=self.side, frame="base")
        placed = [position, rotation.at(position.stop)]
        return [replace(group, name=f"{self.link}_{group.name}") for group in placed]

    def names(self) -> list[str]:
        prefix = f"{self.side}_" if self.side else ""
        return [prefix + name for name in ("x", "y", "z", *dimension_names(_FORM))]

    def poses(self, values: dict[str, Array]) -> Array:
        angles = []
        for joint in self.joints:
            group = joint.group.take([joint.position - joint.group.start], 0)
            stored = values[joint.field.name][:, [joint.position]]
            angles.append(convert_group(stored, group, canonical(group)))
        poses = self.chain.poses(np.hstack(angles), list(self.chain.joint_names))
        return np.hstack([poses[:, :3, 3], from_matrices(poses[:, :3, :3], self.groups()[1])])


def add_pose(dataset: Dataset, link: Names, urdf: UserPath | None) -> Dataset:
    """Add a link's pose in the robot's base frame, by forward kinematics.

    The state's dimensions are paired with the URDF's joints by name.

    Args:
        dataset: The dataset to edit.
        link: A link of the URDF, or several. `left=tool0` uses the joints of the left side, and
            adds `observation.left_pose`. `torso:tool0` gives the pose in the frame of `torso`.
        urdf: The robot's URDF file.

    Returns:
        The dataset with the field `observation.pose`, which holds a position in metres and a
        quaternion, x y z w.

    Raises:
        UsageError: If the URDF is invalid, the state lacks one of the joints, or their unit is not
            known.

    Example:
        ```python
        import demoreel
        import numpy as np
        from demoreel import edit

        steps = {"observation.state": np.full((3, 6), 30.0), "action": np.full((3, 6), 90.0)}
        data = edit.set_embodiment(demoreel.from_episodes([steps], fps=30), "so101")
        with open("arm.urdf", "w") as file:
            file.write(
                '<robot><link name="base"/><link name="tip"/><joint name="shoulder_pan" '
                'type="continuous"><parent link="base"/><child link="tip"/></joint></robot>'
            )
        assert edit.add_pose(data, "tip", "arm.urdf").schema["observation.pose"].shape == (7,)
        ```
    """
    for arm in _arms(dataset, link, urdf, dataset.schema.state_fields(), "--add-pose"):
        dataset = _with_pose(dataset, arm)
    return dataset


def _with_pose(dataset: Dataset, arm: _Arm) -> Dataset:
    source = arm.joints[0].field.name
    level, separator = source.replace("/", ".").partition(".")[0], "/" if "/" in source else "."
    prefix = level + separator if level != source else ""
    wanted = [f"{arm.side}_pose" if arm.side else "pose", f"{arm.link}_pose"]
    name = next((prefix + name for name in wanted if prefix + name not in dataset.schema), None)
    if name is None:
        raise UsageError(f"--add-pose finds {prefix}{wanted[1]} taken. Use --drop or --rename.")
    fields = [joint.field for joint in arm.joints]
    field = Field(
        name,
        np.result_type(np.float32, *(field.dtype for field in fields)),
        (7,),
        Role.STATE,
        tuple(arm.names()),
        description=f"The pose of {arm.link} in the frame of {arm.chain.base}, from the URDF.",
        optional=any(field.optional for field in fields),
    ).with_groups(arm.groups())
    rule = Rule.by_episode(field, arm.inputs, partial(_joined, [arm], arm.inputs))
    summary = f"Added {name}, the pose of {arm.link}"
    edit = edit_record("add_pose", summary, fields=[name], link=arm.link)
    return recorded(
        stamped(derive(dataset, [rule]), repr(arm.chain.robot)), edit, _unit_notes(dataset, arm)
    )


def to_end_effector(dataset: Dataset, link: Names, urdf: UserPath | None) -> Dataset:
    """Replace the action's joint targets by the link's pose, and add the state's pose if needed."""
    option, schema = "--action-space ee", dataset.schema
    arms = _arms(dataset, link, urdf, schema.parts(Role.ACTION), option)
    notes = [note for arm in arms for note in _unit_notes(dataset, arm)]
    for item, arm in zip(listed(link), arms, strict=True):
        wanted = arm.groups()[0]
        measured = dataset.schema.reference(wanted)
        if schema.state_fields() and not (measured and measured[1].name == wanted.name):
            dataset = add_pose(dataset, [item], urdf)
    inputs = list(dict.fromkeys(name for arm in arms for name in arm.inputs))
    made = [_replaced(schema[name], arms, inputs) for name in inputs]
    emptied = [name for name, rule in zip(inputs, made, strict=True) if rule is None]
    result = derive(dataset, [rule for rule in made if rule], emptied)
    result = stamped(result, repr(arms[0].chain.robot))
    for name in inputs:
        result = forget_layout(result, name)
    links = " and ".join(arm.link for arm in arms)
    summary = f"Replaced the joint targets in {some_of(inputs)} by the pose of {links}"
    edit = edit_record("to_end_effector", summary, fields=inputs, links=listed(link))
    return recorded(replace(result, provenance=None), edit, notes)


def _replaced(field: Field, arms: Sequence[_Arm], inputs: Sequence[str]) -> Rule | None:
    """Put each arm's pose where its last joint was. Return None if nothing is left of the field."""
    used = {j.position for arm in arms for j in arm.joints if j.field.name == field.name}
    pieces: list[_Arm | list[int]] = []
    groups: list[Group] = []
    names: list[str] = []
    for group in covering(field.groups, field.size):
        for arm in arms:
            if (arm.joints[-1].field.name, arm.joints[-1].group) == (field.name, group):
                pieces.append(arm)
                groups += [each.at(len(names) + each.start) for each in arm.groups()]
                names += arm.names()
        if kept := [index for index in range(group.start, group.stop) if index not in used]:
            pieces.append(kept)
            groups.append(group.take([index - group.start for index in kept], len(names)))
            names += [field.labels[index] for index in kept]
    if not pieces:
        return None
    dtype = np.result_type(np.float32, field.dtype)
    new = replace(field, dtype=dtype, shape=(len(names),), dimension_names=tuple(names), unit=None)
    order = [field.name, *(name for name in inputs if name != field.name)]
    new = new.with_groups(restacked(with_unique_names(groups)))
    return Rule.by_episode(new, order, partial(_joined, pieces, order))


def _joined(pieces: Sequence[_Arm | list[int]], inputs: Sequence[str], *blocks: Array) -> Array:
    """Join the arms' poses and some dimensions of the first input."""
    values = dict(zip(inputs, blocks, strict=True))
    return np.hstack([p.poses(values) if isinstance(p, _Arm) else blocks[0][:, p] for p in pieces])


def _arms(
    dataset: Dataset, links: Names, urdf: UserPath | None, fields: Sequence[Field], option: str
) -> list[_Arm]:
    if urdf is None or not listed(links):
        raise UsageError(f"{option} needs a link and the robot's model. Give it with --urdf FILE.")
    robot, arms = read_urdf(urdf), []
    for item in listed(links):
        side, _, link = (part.strip() for part in item.rpartition("="))
        base, _, link = ("", "", link) if link in robot.links else link.rpartition(":")
        chain = KinematicChain(robot, link, base or None)
        held = paired_joints(fields, list(robot.joints), side or None)
        joints = [_only(held.get(name, []), name, urdf, fields) for name in chain.joint_names]
        if not joints:
            raise UsageError(f"No joint of {urdf} moves {link}. Name a link further along the arm.")
        arms.append(_Arm(link, side or joints[-1].group.side, chain, joints))
    return arms


def paired_joints(
    fields: Sequence[Field], joints: Sequence[str], side: str | None = None
) -> dict[str, list[_Joint]]:
    """Return the dimensions that hold each of a URDF's joints as a position."""
    found: dict[str, list[_Joint]] = {}
    for field in fields:
        if not (field.dimension_names and holds_numbers(field)):
            continue
        for group in covering(field.groups, field.size):
            is_position = group.mode in (None, "absolute") and not field.delta
            is_joint = group.kind == "joint" or not (field.groups and group.mode)
            for position in range(group.start, group.stop) if is_position and is_joint else ():
                name = field.labels[position]
                joint = urdf_joint(name, joints)
                if joint and (side is None or (group.side or side_in(name)) in (None, side)):
                    found.setdefault(joint, []).append(_Joint(field, group, position))
    return found


def _only(held: Sequence[_Joint], name: str, urdf: UserPath, fields: Sequence[Field]) -> _Joint:
    if not held:
        names = [name for field in fields for name in field.dimension_names or ()]
        raise UsageError(
            f"No absolute position of {', '.join(f.name for f in fields) or 'the dataset'} is "
            f"named after the joint {name} of {urdf}. The names are: {', '.join(names) or 'none'}. "
            "Give the URDF's names to the joints with --embodiment FILE, or start the chain after "
            "that joint with BASE:LINK."
        )
    first = held[0]
    others = [j for j in held[1:] if j.field is first.field or j.group.side != first.group.side]
    if others:
        labels = " and ".join(j.field.labels[j.position] for j in (first, others[0]))
        raise UsageError(f"{labels} both fit the joint {name}. Name a side, as in left=LINK.")
    if first.group.unit == NORMALIZED:
        raise UsageError(
            f"{first.field.name} holds shares of each joint's range, which are no angles. Give the "
            "robot's calibration file with --calibration FILE."
        )
    return first


def _unit_notes(dataset: Dataset, arm: _Arm) -> list[Note]:
    """Take joints of unknown unit as radians if their values allow it, and refuse otherwise."""
    unknown = [joint for joint in arm.joints if joint.group.unit is None]
    fields = list(dict.fromkeys(joint.field for joint in unknown))
    for values in sample(dataset, fields) if fields else ():
        for joint in unknown:
            if not may_be_radians(values[joint.field.name][:, joint.position]):
                raise UsageError(
                    f"Kinematics need the unit of {joint.field.name}, whose values are too large "
                    f"for radians. {DESCRIBE_IT}"
                )
    return [
        Note("assumption", f"{field.name} is in radians (override: --embodiment NAME|FILE)")
        for field in fields
    ]
