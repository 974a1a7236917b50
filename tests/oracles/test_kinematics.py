"""Forward kinematics of real robots, against yourdfpy."""

import pickle

import numpy as np
import pytest

from demoreel.geometry.kinematics import KinematicChain
from demoreel.geometry.urdf import read_urdf

pytestmark = pytest.mark.oracle

# The Panda's fingers are prismatic, and one mimics the other.
ROBOTS = ["so101.urdf", "ur5_robot.urdf", "panda.urdf"]


@pytest.fixture(scope="module")
def expected(run_script, tmp_path_factory):
    out = tmp_path_factory.mktemp("poses") / "poses.pickle"
    run_script("yourdfpy_poses.py", out, *ROBOTS)
    return pickle.loads(out.read_bytes())


@pytest.mark.parametrize("name", ROBOTS)
def test_every_link_is_where_yourdfpy_puts_it(name, expected):
    path, joints, values, poses, limits = expected[name]
    robot = read_urdf(path)
    assert set(robot.links) == set(poses)
    assert {joint: robot.limits[joint] for joint in joints} == limits
    for link, theirs in poses.items():
        ours = KinematicChain(robot, link).poses(np.flip(values, 1), joints[::-1])
        np.testing.assert_allclose(ours, theirs, atol=1e-9, rtol=0, err_msg=link)
