"""Compose poses, which are 4 x 4 homogeneous matrices with any number of leading axes.

A motion from one pose to another is given in one of two frames:

| Frame | Position | Rotation | Used by |
|---|---|---|---|
| `tool` | R0ᵀ (p1 - p0) | R0ᵀ R1 | UMI and GR00T, as T0⁻¹ T1 |
| `base` | p1 - p0 | R1 R0ᵀ | Operational-space controllers, such as robosuite's |
"""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from demoreel.geometry.rotations import Floats
from demoreel.model.errors import UsageError

FRAMES = ("base", "tool")


def make_pose(position: ArrayLike, rotation: ArrayLike) -> Floats:
    """Return the poses with these positions and 3 x 3 rotations, which are broadcast together."""
    leading = np.broadcast_shapes(np.shape(position)[:-1], np.shape(rotation)[:-2])
    poses = np.zeros((*leading, 4, 4))
    poses[..., :3, :3] = rotation
    poses[..., :3, 3] = position
    poses[..., 3, 3] = 1
    return poses


def split_pose(poses: Floats) -> tuple[Floats, Floats]:
    """Return the positions and the 3 x 3 rotations of poses."""
    return poses[..., :3, 3], poses[..., :3, :3]


def invert_pose(poses: Floats) -> Floats:
    """Return the inverse of each pose."""
    position, rotation = split_pose(poses)
    back = rotation.swapaxes(-1, -2)
    return make_pose(-(back @ position[..., None])[..., 0], back)


def difference(start: Floats, end: Floats, frame: str) -> Floats:
    """Return the motion from `start` to `end`, in the `base` or the `tool` frame."""
    if _is_tool(frame):
        return invert_pose(start) @ end
    (origin, first), (target, second) = split_pose(start), split_pose(end)
    return make_pose(target - origin, second @ first.swapaxes(-1, -2))


def move(start: Floats, motion: Floats, frame: str) -> Floats:
    """Return the pose that `motion` reaches from `start`. This undoes `difference`.

    If `start` is itself a motion in that frame, the result is the two motions as one.
    """
    if _is_tool(frame):
        return start @ motion
    (origin, rotation), (shift, turn) = split_pose(start), split_pose(motion)
    return make_pose(origin + shift, turn @ rotation)


def accumulate(motions: Floats, frame: str) -> Floats:
    """Return the running total of motions along the first axis, as `np.cumsum` does of numbers."""
    totals = np.array(motions, np.float64)
    # Doubling the span takes log2(n) array operations, and rounding errors grow as slowly.
    span = 1
    while span < len(totals):
        totals[span:] = move(totals[:-span], totals[span:], frame)
        span *= 2
    return totals


def _is_tool(frame: str) -> bool:
    if frame not in FRAMES:
        raise UsageError(f"{frame!r} is not a frame. Use base or tool.")
    return frame == "tool"
