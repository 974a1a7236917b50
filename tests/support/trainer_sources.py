"""Painted sources for `prepare`, with splits that are interleaved, and their known values."""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from demoreel import edit
from demoreel.model.embodiment import Group
from support.memory import in_memory
from support.painted import paint

LENGTHS = (30, 27, 32, 26, 29, 28)
SPLITS = {"train": [0, 2, 3, 5], "val": [1], "test": [4]}
TRAINING = SPLITS["train"]
STATE = "observation/state"


def joints(episode, length):
    """The state and the action of two arms. Held-out episodes stand far from the others."""
    steps = np.arange(length + 1)[:, None]
    values = np.sin(steps / 5 + np.arange(14) + episode) + 3 * (episode not in TRAINING)
    values[:, [6, 13]] = (steps + episode) % 5 / 4
    return values[:-1].astype(np.float32), (values[1:] * 0.99).astype(np.float32)


def poses(episode, length):
    """The state and the action of one arm: millimetres, a quaternion, and -1 open to 1 closed."""
    steps = np.arange(length + 1)[:, None]
    speed = 1 + episode + 20 * (episode not in TRAINING)
    position = 300 + speed * steps * [1, -2, 0.5] + 3 * np.sin(steps)
    rotation = Rotation.from_rotvec(0.3 + steps * [0.004, 0.008, -0.004] * (1 + episode)).as_quat()
    values = np.hstack([position, rotation, np.where(steps % 8 < 4, -1.0, 1.0)])
    return values[:-1], values[1:]


def _episodes(numbers, cameras, lengths, task):
    for episode, length in enumerate(lengths):
        state, action = numbers(episode, length)
        frames = {
            f"observation/{name}": np.array([paint(episode, s, camera) for s in range(length)])
            for camera, name in enumerate(cameras)
        }
        texts = {"language_instruction": [task(episode)] * length} if task else {}
        yield frames | texts | {STATE: state, "action": action}


def numbered_task(episode):
    return f"fold towel {episode}"


def two_arms(lengths=LENGTHS, splits=SPLITS, task=numbered_task, cameras=None):
    cameras = cameras or ("cam_right_wrist", "cam_high", "cam_left_wrist")
    data = in_memory(_episodes(joints, cameras, lengths, task), splits=splits)
    return edit.set_embodiment(data, "aloha")


def one_arm(lengths=LENGTHS, splits=SPLITS, task=numbered_task):
    data = in_memory(_episodes(poses, ("wrist", "front"), lengths, task), splits=splits)
    known = {"mode": "absolute", "frame": "base"}
    groups = [
        Group("position", "position", 0, 3, unit="mm", **known),
        Group("rotation", "rotation", 3, 7, rotation="quat_xyzw", **known),
        Group("gripper", "gripper", 7, 8, mode="absolute", open=-1, closed=1),
    ]
    fields = [data.schema[name].with_groups(groups) for name in (STATE, "action")]
    return replace(data, schema=data.schema.with_fields(fields))


def motions(episode):
    """What OpenVLA should get of `one_arm`, by SciPy."""
    state, action = poses(episode, LENGTHS[episode])
    turn = Rotation.from_quat(action[:, 3:7]) * Rotation.from_quat(state[:, 3:7]).inv()
    return np.hstack([action[:, :3] - state[:, :3], turn.as_euler("xyz"), action[:, 7:] < 0])


def source_for(trainer, **options):
    takes_poses = trainer in ("openvla", "octo", "umi")
    return (one_arm if takes_poses else two_arms)(**options)
