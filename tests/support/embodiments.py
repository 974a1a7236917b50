"""Small described datasets and URDFs, with SciPy as the reference for rotations."""

import json

import numpy as np
from scipy.spatial.transform import Rotation

from demoreel import edit
from support.memory import in_memory

STATE = "observation/state"

# Franka's published modified Denavit-Hartenberg table: a, d and the twist in quarter turns.
FRANKA = [
    (0, 0.333, 0),
    (0, 0, -1),
    (0, 0.316, 1),
    (0.0825, 0, 1),
    (-0.0825, 0.384, -1),
    (0, 0, 1),
    (0.088, 0, 1),
    (0, 0.107, 0),
]

PLANAR = """<robot name="planar">
  <link name="base"/><link name="upper"/><link name="lower"/><link name="tip"/>
  <joint name="elbow_joint" type="revolute"><parent link="upper"/><child link="lower"/>
    <origin xyz="0.3 0 0"/><axis xyz="0 0 1"/><limit lower="-2" upper="2"/></joint>
  <joint name="shoulder_joint" type="revolute"><parent link="base"/><child link="upper"/>
    <axis xyz="0 0 1"/><limit lower="-2" upper="2"/></joint>
  <joint name="end" type="fixed"><parent link="lower"/><child link="tip"/>
    <origin xyz="0.2 0 0"/></joint>
</robot>"""


def saved(path, text):
    path.write_text(text)
    return path


def franka_urdf(path):
    parts = [f'<link name="link{number}"/>' for number in range(9)]
    for number, (a, d, quarters) in enumerate(FRANKA, 1):
        twist = quarters * np.pi / 2
        parts.append(
            f'<joint name="panda_joint{number}" type="{"continuous" if number < 8 else "fixed"}">'
            f'<parent link="link{number - 1}"/><child link="link{number}"/><axis xyz="0 0 1"/>'
            f'<origin xyz="{a} {-d * quarters} {0 if quarters else d}" rpy="{twist} 0 0"/></joint>'
        )
    return saved(path, f'<robot name="panda">{"".join(parts)}</robot>')


def embodiment_file(path, groups):
    tables = (
        "[[group]]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in group.items())
        for group in groups
    )
    return saved(path, "version = 1\n" + "".join(tables))


def described(folder, episodes, groups, **attributes):
    file = embodiment_file(folder / "robot.toml", groups)
    return edit.set_embodiment(in_memory(episodes, **attributes), file)


def pose_groups(field, mode="absolute", **more):
    """A position, fixed-axis Euler angles, and a gripper that is 0 when open."""
    moving = {"field": field, "mode": mode, **more}
    return [
        moving | {"kind": "position", "dims": "0:3", "unit": "m"},
        moving | {"kind": "rotation", "dims": "3:6", "unit": "rad", "rotation": "euler_xyz"},
        {"field": field, "kind": "gripper", "dims": 6, "mode": "absolute", "open": 0, "closed": 1},
    ]


def awkward_poses(seed, steps=24):
    """Random poses, among them half turns and gimbal lock."""
    random = np.random.default_rng(seed)
    angles = Rotation.random(steps, random_state=seed).as_euler("xyz")
    angles[:4] = [[np.pi, 0, 0], [-np.pi, 0.2, np.pi], [0.3, np.pi / 2, 0], [0, -np.pi / 2, 1]]
    angles[4:6] = [[0, 0, 0], [0, 0, -np.pi]]
    random.shuffle(angles)
    return np.hstack([random.normal(size=(steps, 3)), angles, random.random((steps, 1))])


def posed(folder, seed=0, mode="absolute", **more):
    episode = {STATE: awkward_poses(seed), "action": awkward_poses(seed + 100)}
    groups = [*pose_groups(STATE), *pose_groups("action", mode, **more)]
    return described(folder, [episode], groups)


def matrices(values):
    """Return 4x4 poses for rows of a position and Euler angles."""
    poses = np.tile(np.eye(4), (len(values), 1, 1))
    poses[:, :3, 3] = values[:, :3]
    poses[:, :3, :3] = Rotation.from_euler("xyz", values[:, 3:6]).as_matrix()
    return poses


def wandering(seed, size, steps=60):
    """A smooth random path within about one radian."""
    random = np.random.default_rng(seed)
    time = np.arange(steps)[:, None]
    waves = (
        np.sin(time * random.uniform(0.1, 0.5, size) + random.uniform(0, 6, size)) for _ in "ab"
    )
    return sum(waves) / 3 + random.uniform(-0.3, 0.3, size)
