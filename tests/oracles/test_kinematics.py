"""Forward kinematics of real robots, against yourdfpy."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import demoreel
from demoreel.geometry.kinematics import KinematicChain
from demoreel.geometry.urdf import read_urdf
from manual.pages import ROOT, blocks

pytestmark = pytest.mark.oracle

# The Panda's fingers are prismatic, and one mimics the other.
ROBOTS = ["so101.urdf", "ur5_robot.urdf", "panda.urdf", "g1_29dof_rev_1_0.urdf"]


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


def test_the_manuals_mixture_runs_on_real_data(expected, samples, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("bridge").symlink_to(samples / "rlds/octo_bridge_debug")
    Path("droid").symlink_to(samples / "folders/droid_json_mp4")
    Path("g1").symlink_to(samples / "lerobot/g1_humanoid")
    Path("g1.urdf").symlink_to(expected["g1_29dof_rev_1_0.urdf"][0])
    Path("droid.toml").write_text(demoreel.draft_map("droid"))
    (example,) = blocks(ROOT / "docs/training.md", "py")
    found = {}
    exec(example, found)
    batch = found["batch"]
    assert len(example.splitlines()) < 20
    assert batch["action"].shape == (32, 4, 7)
    assert set(batch["source"]) == {0, 1, 2}
    assert np.array_equal(batch["action_dim_is_pad"][:, 6], batch["source"] == 2)
    # In 0.6 s no arm moves half a metre or turns by π, as a wrong unit or a wrapped angle would.
    assert np.abs(batch["action"][..., :3]).max() < 0.5
    assert np.abs(batch["action"][..., 3:6]).max() < 1.5
