"""Where the simulated ALOHA's grippers are, for each row of 14 joint values.

Usage: mujoco_grippers.py JOINTS.npy POINTS.npy
Saves rows x arms (left, right) x points x 3: the wrist, and a point along each of its axes.
"""

import importlib.util
import os
import sys
from pathlib import Path

import numpy as np

os.environ["MUJOCO_GL"] = "disable"
import mujoco

JOINTS = ("waist", "shoulder", "elbow", "forearm_roll", "wrist_angle", "wrist_rotate")
ARMS = ("vx300s_left", "vx300s_right")
# The gripper is symmetric about its own xz plane, so points in that plane have mirror images.
POINTS = np.array([[0, 0, 0], [0.1, 0, 0], [0, 0, 0.1]])


def gripper_points(model, data, row):
    for arm, values in zip(ARMS, row.reshape(2, 7), strict=True):
        for joint, value in zip(JOINTS, values[:6], strict=True):
            data.joint(f"{arm}/{joint}").qpos = value
    mujoco.mj_kinematics(model, data)
    bodies = [data.body(f"{arm}/gripper_link") for arm in ARMS]
    return [body.xpos + POINTS @ body.xmat.reshape(3, 3).T for body in bodies]


if __name__ == "__main__":
    assets = Path(importlib.util.find_spec("gym_aloha").origin).parent / "assets"
    model = mujoco.MjModel.from_xml_path(str(assets / "bimanual_viperx_transfer_cube.xml"))
    data = mujoco.MjData(model)
    np.save(sys.argv[2], [gripper_points(model, data, row) for row in np.load(sys.argv[1])])
