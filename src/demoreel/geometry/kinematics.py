"""Compute the pose of a link from joint values, for many steps at once."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from demoreel.geometry.rotations import Floats, to_matrix
from demoreel.geometry.urdf import Joint, Mimic, Robot
from demoreel.model.errors import UsageError
from demoreel.model.wording import some_of

# The working arrays of this many steps stay in the CPU's cache.
_BLOCK_STEPS = 2048


class KinematicChain:
    """Prepare the joints between two links of a robot for forward kinematics.

    Args:
        robot: The result of `read_urdf`.
        link: The link whose pose is wanted.
        base: The link in whose frame the pose is given. The default is the robot's root.

    Raises:
        UsageError: A link is unknown, or a floating or planar joint lies between the two.

    Example:
        chain = KinematicChain(read_urdf("ur5.urdf"), "tool0")
        poses = chain.poses(joint_angles, joint_names)  # steps x 4 x 4
    """

    def __init__(self, robot: Robot, link: str, base: str | None = None) -> None:
        self.robot, self.link, self.base = robot, link, base or robot.root
        up, down = _joints_to_root(robot, self.base), _joints_to_root(robot, link)
        while up and down and up[-1] is down[-1]:
            del up[-1], down[-1]

        # Each joint's frame is turned so that it moves along or about z. The chain is then fixed
        # transforms, with one such motion between each two.
        self._joints: list[tuple[Joint, int]] = []
        self._fixed: list[Floats] = [np.eye(4)]
        for joint in up:
            self._add_motion(joint, -1)
            self._fixed[-1] = self._fixed[-1] @ _invert_pose(_origin(joint))
        for joint in reversed(down):
            self._fixed[-1] = self._fixed[-1] @ _origin(joint)
            self._add_motion(joint, 1)

    def _add_motion(self, joint: Joint, direction: int) -> None:
        if joint.kind in ("floating", "planar"):
            raise UsageError(
                f"The {joint.kind} joint {joint.name!r} lies between {self.base!r} and "
                f"{self.link!r}, and one number cannot place it. Make it a fixed joint in the URDF."
            )
        if joint.kind != "fixed":
            onto_axis = _turn_z_onto(joint.axis)
            self._fixed[-1] = self._fixed[-1] @ onto_axis
            self._fixed.append(onto_axis.T)
            self._joints.append((joint, direction))

    @property
    def joint_names(self) -> list[str]:
        """Return the joints that the pose depends on. A mimic joint is replaced by its leader."""
        return list(dict.fromkeys(self._leader(joint, ()).joint for joint, _ in self._joints))

    def _leader(self, joint: Joint, given: Sequence[str]) -> Mimic:
        """Follow mimic joints until one has a value in `given` or mimics no other."""
        multiplier, offset = 1.0, 0.0
        while joint.mimic and joint.name not in given:
            offset += multiplier * joint.mimic.offset
            multiplier *= joint.mimic.multiplier
            joint = self.robot.joints[joint.mimic.joint]
        return Mimic(joint.name, multiplier, offset)

    def poses(self, values: ArrayLike, names: Sequence[str] | None = None) -> Floats:
        """Return the link's 4 x 4 pose for each row of joint values, in radians and metres.

        Args:
            values: An array whose last axis is the joints.
            names: The joint of each column, in any order. The default is `joint_names`. Columns
                that the chain does not need are ignored.

        Raises:
            UsageError: A joint of the chain has no column, or more than one.
        """
        array = np.asarray(values)
        names = self.joint_names if names is None else list(names)
        if array.shape[-1:] != (len(names),):
            raise UsageError(
                f"{len(names)} joints are named, and the values have the shape {array.shape}. "
                "Give one name for each column."
            )
        leaders = [self._leader(joint, names) for joint, _ in self._joints]
        if unpaired := [each.joint for each in leaders if names.count(each.joint) != 1]:
            raise UsageError(
                f"The pose of {self.link!r} needs one value each for the joints "
                f"{some_of(unpaired, 12)}, and the data has {some_of(names, 20) or 'no joints'}. "
                "Name the data's joints as the URDF does."
            )
        columns = [names.index(each.joint) for each in leaders]
        directions = np.array([[direction] for _, direction in self._joints]).reshape(-1, 1)
        multipliers = directions * np.array([each.multiplier for each in leaders])[:, None]
        offsets = directions * np.array([each.offset for each in leaders])[:, None]

        rows = array.reshape(int(np.prod(array.shape[:-1])), len(names))
        poses = np.empty((len(rows), 4, 4))
        poses[:, 3] = (0, 0, 0, 1)
        with np.errstate(invalid="ignore"):
            for start in range(0, len(rows), _BLOCK_STEPS):
                block = slice(start, start + _BLOCK_STEPS)
                poses[block, :3] = self._block(rows[block].T[columns] * multipliers + offsets).T
        return poses.reshape(*array.shape[:-1], 4, 4)

    def _block(self, values: Floats) -> Floats:
        """Return poses as column x row x step, from values as joint x step."""
        columns = np.repeat(self._fixed[0][:3].T[:, :, None], values.shape[1], axis=2)
        for (joint, _), value, fixed in zip(self._joints, values, self._fixed[1:], strict=True):
            x, y, z, position = columns
            if joint.kind == "prismatic":
                position += z * value
            else:
                cosine, sine = np.cos(value), np.sin(value)
                x[:], y[:] = x * cosine + y * sine, y * cosine - x * sine
            columns = (fixed.T @ columns.reshape(4, -1)).reshape(columns.shape)
        return columns


def _joints_to_root(robot: Robot, link: str) -> list[Joint]:
    if link not in robot.links:
        raise UsageError(
            f"The URDF has no link named {link!r}. Choose from {some_of(robot.links, 60)}."
        )
    above = {joint.child: joint for joint in robot.joints.values()}
    joints = []
    while link in above:
        joints.append(above[link])
        link = above[link].parent
    return joints


def _origin(joint: Joint) -> Floats:
    return _make_pose(joint.xyz, to_matrix(joint.rpy, "euler_xyz"))


def _turn_z_onto(axis: Sequence[float]) -> Floats:
    z = np.array(axis) / np.linalg.norm(axis)
    x = np.cross(np.eye(3)[np.argmin(np.abs(z))], z)
    x /= np.linalg.norm(x)
    return _make_pose(np.zeros(3), np.stack([x, np.cross(z, x), z], axis=1))


def _make_pose(position: ArrayLike, rotation: ArrayLike) -> Floats:
    """Return the poses with these positions and 3 x 3 rotations, which are broadcast together."""
    leading = np.broadcast_shapes(np.shape(position)[:-1], np.shape(rotation)[:-2])
    poses = np.zeros((*leading, 4, 4))
    poses[..., :3, :3] = rotation
    poses[..., :3, 3] = position
    poses[..., 3, 3] = 1
    return poses


def _invert_pose(poses: Floats) -> Floats:
    """Return the inverse of each pose."""
    position, back = poses[..., :3, 3], poses[..., :3, :3].swapaxes(-1, -2)
    return _make_pose(-(back @ position[..., None])[..., 0], back)
