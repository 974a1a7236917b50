"""Save random joint values and every link's pose, as yourdfpy computes it. Usage: OUT URDF..."""

import pickle
import sys
from importlib.metadata import files
from pathlib import Path

import numpy as np
import yourdfpy

out, *names = sys.argv[1:]
found = {}
for name in names:
    path = next(file.locate() for file in files("example-robot-data") if file.match(name))
    robot = yourdfpy.URDF.load(str(path), load_meshes=False)
    values = np.random.default_rng(0).uniform(-3, 3, (20, len(robot.actuated_joint_names)))
    poses = {link: [] for link in robot.link_map}
    for row in values:
        robot.update_cfg(row)
        for link, seen in poses.items():
            seen.append(robot.get_transform(link).tolist())
    limits = {joint.name: (joint.limit.lower, joint.limit.upper) for joint in robot.actuated_joints}
    found[name] = (str(path), robot.actuated_joint_names, values.tolist(), poses, limits)
Path(out).write_bytes(pickle.dumps(found))
