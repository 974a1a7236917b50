"""Poses and end-effector actions from a URDF."""

import json

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from demoreel import UsageError, edit
from support.embodiments import PLANAR, STATE, described, franka_urdf, saved
from support.memory import in_memory

QUARTER = [0, 0, 0.5**0.5, 0.5**0.5]


def planar(folder, **meaning):
    names = ["shoulder.pos", "elbow.pos"]
    joints = {"kind": "joint", "dims": "0:2", "mode": "absolute", "names": names} | meaning
    groups = [joints, {"kind": "gripper", "dims": 2, "mode": "absolute"}]
    steps = {STATE: [[0.0, 90, 5]], "action": [[90.0, 0, 7]]}
    return described(folder, [steps], [g | {"field": name} for name in steps for g in groups])


def test_a_pose_is_added_and_joint_targets_become_poses(tmp_path):
    data, urdf = planar(tmp_path, unit="deg"), saved(tmp_path / "arm.urdf", PLANAR)
    pose = edit.add_pose(data, "tip", urdf)[0]["observation/pose"][0]
    np.testing.assert_allclose(pose, [0.3, 0.2, 0, *QUARTER], atol=1e-12)
    turned = edit.add_pose(edit.select_dimensions(data, "state[elbow.pos]"), "upper:tip", urdf)
    np.testing.assert_allclose(turned[0]["observation/pose"][0], pose, atol=1e-12)
    targets = edit.to_action_space(data, "ee=tip", urdf=urdf)
    np.testing.assert_allclose(targets[0]["action"][0], [0, 0.5, 0, *QUARTER, 7], atol=1e-12)
    offsets = edit.to_action_space(data, "ee,offset,tool", urdf=urdf, link="tip")
    np.testing.assert_allclose(offsets[0]["action"][0], [0.3, 0.3, 0, 0, 0, 0, 1, 7], atol=1e-12)


def test_each_side_gets_its_own_pose(tmp_path):
    groups = [
        {"field": field, "kind": "joint", "side": side, "dims": dims, "unit": "deg"}
        | {"mode": "absolute", "names": [f"{side}_shoulder", f"{side}_elbow"]}
        for field in (STATE, "action")
        for side, dims in (("left", "0:2"), ("right", "2:4"))
    ]
    data = described(tmp_path, [{STATE: [[0.0, 0, 0, 90]], "action": [[90.0, 0, 0, 0]]}], groups)
    urdf = saved(tmp_path / "arm.urdf", PLANAR)
    with pytest.raises(UsageError, match="left=LINK"):
        edit.add_pose(data, "tip", urdf)
    (episode,) = edit.to_action_space(data, "ee=left=tip,ee=right=tip,offset", urdf=urdf)
    np.testing.assert_allclose(episode["observation/right_pose"][0][:2], [0.3, 0.2])
    np.testing.assert_allclose(episode["action"][0][[0, 1, 7, 8]], [-0.5, 0.5, 0.2, -0.2])


def test_an_unknown_unit_or_name_is_refused(tmp_path):
    urdf = saved(tmp_path / "arm.urdf", PLANAR)
    with pytest.raises(UsageError, match="too large for radians"):
        edit.add_pose(planar(tmp_path), "tip", urdf)
    with pytest.raises(UsageError, match="shoulder_joint"):
        edit.add_pose(planar(tmp_path, unit="deg", names=["a", "elbow"]), "tip", urdf)


def test_droids_recorded_poses_follow_from_its_joints_and_its_deltas_do_not_jump(samples, tmp_path):
    episodes = [
        {
            key: np.array(values)
            for key, values in json.loads(file.read_text()).items()
            if key.startswith(("observation.", "action."))
        }
        for file in sorted((samples / "folders/droid_json_mp4/annotation").glob("*/*.json"))
    ]
    data = edit.set_embodiment(in_memory(episodes), "droid")
    data = edit.set_action(data, "action.cartesian_position,action.gripper_position")
    data = edit.to_delta(edit.add_pose(data, "link8", franka_urdf(tmp_path / "panda.urdf")))
    measured, commanded = (
        np.concatenate([episode[f"{kind}.cartesian_position"] for episode in episodes])
        for kind in ("observation.state", "action")
    )
    poses, deltas = (
        np.concatenate([episode[name][:] for episode in data])
        for name in ("observation.pose", "action.cartesian_position")
    )
    error = Rotation.from_quat(poses[:, 3:]) * Rotation.from_euler("xyz", measured[:, 3:]).inv()
    assert len(poses) == 2547
    assert max(np.abs(poses[:, :3] - measured[:, :3]).max(), error.magnitude().max()) < 1e-6
    assert (np.abs(commanded - measured) > 5).any(axis=1).sum() == 122
    assert np.abs(deltas).max() < 1


def test_another_urdf_gives_another_fingerprint(tmp_path):
    group = {"field": STATE, "kind": "joint", "unit": "rad", "names": ["shoulder", "elbow"]}
    data = described(tmp_path, [{STATE: np.zeros((2, 2))}], [group])

    def fingerprint(text):
        return edit.add_pose(data, "tip", saved(tmp_path / "arm.urdf", text)).source.fingerprint(
            [0]
        )

    assert fingerprint(PLANAR) == fingerprint(PLANAR) != fingerprint(PLANAR.replace("0.3", "0.4"))
