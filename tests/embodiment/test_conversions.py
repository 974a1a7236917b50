"""Conversions give what SciPy and hand calculations give, and all of them invert."""

import json
import pickle

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import demoreel
from demoreel import UsageError, edit
from demoreel.embodiment.conversion import Conversion
from demoreel.geometry.rotations import ROTATION_FORMS
from support.embodiments import STATE, described, matrices, pose_groups, posed, saved, wandering
from support.memory import in_memory

SPACES = ["absolute", "offset,base", "offset,tool", "increment,base", "increment,tool"]


def arrays(data, names=(STATE, "action")):
    return {name: data[0][name][:] for name in names}


def assert_same_poses(first, second):
    np.testing.assert_allclose(matrices(first), matrices(second), rtol=0, atol=1e-9)
    np.testing.assert_allclose(first[:, 6], second[:, 6], rtol=0, atol=1e-9)


def way_back(data):
    saved_form = json.dumps(Conversion.from_recorded(data.schema).to_json())
    return Conversion.from_json(json.loads(saved_form))


@pytest.mark.parametrize("form", ROTATION_FORMS)
def test_every_rotation_form_inverts(tmp_path, form):
    data = posed(tmp_path)
    back = edit.to_rotation(edit.to_rotation(data, form), "euler_xyz")
    assert_same_poses(arrays(back)["action"], arrays(data)["action"])


@pytest.mark.parametrize(
    ("form", "expected"),
    [
        ("matrix", lambda r: r.as_matrix().reshape(-1, 9)),
        ("6d_rows", lambda r: r.as_matrix()[:, :2].reshape(-1, 6)),
        ("6d_interleaved", lambda r: r.as_matrix()[:, :, :2].reshape(-1, 6)),
    ],
)
def test_a_rotation_grows_in_place(tmp_path, form, expected):
    data = posed(tmp_path)
    before, after = arrays(data)[STATE], arrays(edit.to_rotation(data, form))[STATE]
    rotations = expected(Rotation.from_euler("xyz", before[:, 3:6]))
    np.testing.assert_allclose(
        after, np.hstack([before[:, :3], rotations, before[:, 6:]]), atol=1e-12
    )


def test_quaternions_keep_their_sign_through_an_episode(tmp_path):
    turning = Rotation.from_euler("z", np.linspace(0, 12, 40)[:, None]).as_quat()
    flipped = turning * np.where(np.arange(40) % 3 == 1, -1, 1)[:, None]
    group = {"field": STATE, "kind": "rotation", "rotation": "quat_xyzw"}
    data = described(tmp_path, [{STATE: flipped}], [group])
    assert np.array_equal(edit.to_rotation(data, "quat_xyzw")[0][STATE][25:], turning[25:])
    assert np.array_equal(edit.to_rotation(data, "quat_wxyz")[0][STATE][:], np.roll(turning, 1, 1))


@pytest.mark.parametrize("space", SPACES[1:])
def test_relative_poses_are_composed_on_se3(tmp_path, space):
    data = posed(tmp_path)
    state, targets = map(matrices, arrays(data).values())
    starts = state if "offset" in space else np.concatenate([state[:1], targets[:-1]])
    expected = np.linalg.inv(starts) @ targets
    if "base" in space:
        expected[:, :3, :3] = targets[:, :3, :3] @ starts[:, :3, :3].transpose(0, 2, 1)
        expected[:, :3, 3] = targets[:, :3, 3] - starts[:, :3, 3]
    action = arrays(edit.to_action_space(data, space))["action"]
    np.testing.assert_allclose(matrices(action), expected, rtol=0, atol=1e-9)
    assert np.array_equal(action[:, 6], arrays(data)["action"][:, 6])


@pytest.mark.parametrize("seed", range(30))
def test_any_chain_of_conversions_inverts_from_its_result_alone(tmp_path, seed):
    random = np.random.default_rng(seed)
    mode, frame = (
        random.choice(["absolute", "offset", "increment"]),
        random.choice(["base", "tool"]),
    )
    data = converted = posed(tmp_path, seed, str(mode), frame=str(frame))
    edits = [
        lambda d: edit.to_rotation(d, random.choice(list(ROTATION_FORMS))),
        lambda d: edit.to_action_space(d, str(random.choice(SPACES))),
        lambda d: edit.to_units(d, random.choice(["deg,mm", "rad,cm"]).item()),
        lambda d: edit.to_gripper(d, *random.normal(size=2)),
        lambda d: edit.affine(d, "action[gripper]", 3, -1),
        lambda d: edit.select_dimensions(d, "action[gripper,rotation,position]"),
    ]
    for index in random.integers(len(edits), size=6):
        converted = edits[index](converted)
    conversion, now = way_back(converted), arrays(pickle.loads(pickle.dumps(converted)))
    # A half turn has two spellings, so results are compared as poses.
    for name, values in arrays(data).items():
        assert_same_poses(conversion.inverse(now)[name], values)
        assert_same_poses(conversion.inverse(conversion.forward(arrays(data)))[name], values)


@pytest.mark.parametrize("format", ["lerobot", "zarr", "rlds", "robomimic"])
def test_the_way_back_survives_writing(tmp_path, format):
    data = posed(tmp_path)
    converted = edit.to_gripper(edit.to_action_space(data, "offset,tool"), 1, -1)
    demoreel.write(converted, tmp_path / "out", format=format, workers=1)
    opened = demoreel.open(tmp_path / "out")
    names = [opened.schema.vectors[role].parts[0] for role in ("state", "action")]
    action = way_back(opened).inverse(arrays(opened, names))[names[1]]
    np.testing.assert_allclose(matrices(action), matrices(arrays(data)["action"]), atol=1e-3)
    np.testing.assert_allclose(action[:, 6], arrays(data)["action"][:, 6], atol=1e-6)


def test_one_state_serves_a_chunk_of_increments(tmp_path):
    data = posed(tmp_path)
    converted = edit.to_action_space(data, "increment,tool")
    chunk = {STATE: converted[0][STATE][0], "action": converted[0]["action"][:8]}
    assert_same_poses(way_back(converted).inverse(chunk)["action"], data[0]["action"][:8])


def test_a_roll_that_passes_pi_gives_a_small_delta(tmp_path):
    steps = {STATE: [[0, 0, 0, 3.14, 0, 0, 0.25]], "action": [[1, 0, 0, -3.13, 0, 0, 1.0]]}
    data = described(tmp_path, [steps], [*pose_groups(STATE), *pose_groups("action")])
    expected = [1, 0, 0, 2 * np.pi - 6.27, 0, 0, 1]
    np.testing.assert_allclose(edit.to_delta(data)[0]["action"][0], expected, atol=1e-12)
    with pytest.raises(UsageError, match="full turn"):
        edit.to_delta(in_memory([steps]), "action[:]")[0]["action"][:]
    with pytest.raises(UsageError, match="whole rotation"):
        edit.to_delta(data, "action[0:4]")


def test_undescribed_deltas_are_not_subtracted_again_and_a_switch_stays():
    path = wandering(0, 3)
    grip = (np.arange(59) // 7 % 2)[:, None]
    state = np.hstack([path[:-1], np.zeros((59, 1)) + 0.5])
    with pytest.raises(UsageError, match="already"):
        edit.to_delta(
            in_memory([{STATE: state, "action": np.hstack([20 * np.diff(path, axis=0), grip])}])
        )
    data = edit.to_delta(in_memory([{STATE: state, "action": np.hstack([path[1:], grip])}]))
    assert np.array_equal(data[0]["action"][:], np.hstack([np.diff(path, axis=0), grip]))


@pytest.mark.parametrize("unused_joint", [1, 0])
def test_a_continuous_gripper_that_nothing_describes_does_not_become_a_delta(unused_joint):
    path = wandering(0, 4) * [unused_joint, 1, 1, 1]
    data = in_memory([{STATE: path[:-1], "action": path[1:]}])
    with pytest.raises(UsageError, match=r"holds a gripper.*'action\[0:3\]'"):
        edit.to_delta(data)
    expected = np.hstack([np.diff(path[:, :3], axis=0), path[1:, 3:]])
    np.testing.assert_allclose(edit.to_delta(data, "action[0:3]")[0]["action"][:], expected)


def test_units_and_grippers(tmp_path):
    steps = {STATE: [[0.1, 0, 0, np.pi / 2, 0, 0, 0.25]]}
    data = described(tmp_path, [steps], pose_groups(STATE))
    data = edit.to_gripper(edit.to_units(data, "deg,mm"), open=1, closed=-1)
    np.testing.assert_allclose(data[0][STATE][0], [100, 0, 0, 90, 0, 0, 0.5])
    assert edit.to_float32(data)[0][STATE][:].dtype == np.float32
    for convert in (lambda d: edit.to_units(d, "rad"), lambda d: edit.to_gripper(d, 1, 0)):
        with pytest.raises(UsageError, match="embodiment"):
            convert(in_memory([steps]))


def test_a_correction_by_affine_is_taken_as_it_is_and_undone_for_the_robot():
    path = wandering(0, 2)
    data = in_memory([{STATE: path[:-1], "action": np.degrees(path[1:])}])
    fixed = edit.to_delta(edit.affine(data, "action", np.pi / 180), "action[:]")
    np.testing.assert_allclose(fixed[0]["action"][:], np.diff(path, axis=0), atol=1e-12)
    back = way_back(fixed).inverse(arrays(fixed))
    np.testing.assert_allclose(back["action"], np.degrees(path[1:]), atol=1e-9)


def test_the_calibration_file_gives_lerobots_degrees(tmp_path):
    names = ["shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper"]
    motors = {n: {"range_min": 1000, "range_max": 3000, "drive_mode": 0} for n in names}
    motors["elbow_flex"]["drive_mode"] = 1
    values = [[100.0, -50, 50, 0, 10, 30]]
    data = edit.set_embodiment(in_memory([{STATE: values, "action": values}]), "so101-normalized")
    with pytest.raises(UsageError, match="calibration"):
        edit.to_units(data, "rad")
    angles = edit.calibrate(data, saved(tmp_path / "arm.json", json.dumps(motors)))
    # 100 is the motor's step 3000, which is 1000 steps of 4095 from the middle.
    expected = [*np.array([1000, -500, -500, 0, 100]) * 360 / 4095, 30]
    np.testing.assert_allclose(angles[0]["action"][0], expected)
    np.testing.assert_allclose(way_back(angles).inverse(arrays(angles))["action"], values)
    with pytest.raises(UsageError, match="shoulder_pan"):
        edit.calibrate(data, saved(tmp_path / "arm.json", "[1]"))


def test_dimensions_are_chosen_by_name_and_by_group():
    data = edit.set_embodiment(in_memory([{"action": [np.arange(14.0)]}]), "aloha")
    chosen = edit.select_dimensions(data, "action[right_arm,left_elbow,left_waist]")
    assert chosen[0]["action"][0].tolist() == [7, 8, 9, 10, 11, 12, 2, 0]
    assert chosen.schema["action"].dimension_names[-2:] == ("left_elbow", "left_waist")
    back = way_back(chosen).inverse({"action": chosen[0]["action"][0]})["action"]
    np.testing.assert_array_equal(back[:4], [0, np.nan, 2, np.nan])


def test_the_next_state_becomes_the_action():
    data = edit.to_action_space(in_memory([{STATE: [[1.0], [2], [4]]}]), "next-state")
    assert (data[0][STATE][:].tolist(), data[0]["action"][:].tolist()) == ([[1], [2]], [[2], [4]])
