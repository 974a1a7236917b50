"""Relative chunks, strided increments, and the way back to the robot."""

import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

import demoreel
from demoreel import Loader, Normaliser, Processor, UsageError, Windows, edit
from support.memory import numbered
from support.robots import STATE, gripper, joints, pose, robot

QUARTER = np.pi / 2


def random_poses(steps, seed):
    generator = np.random.default_rng(seed)
    turns = Rotation.from_quat(generator.normal(size=(steps, 4)))
    return generator.normal(size=(steps, 3)), turns


def arm(steps=12, mode="absolute", **more):
    """Euler angles and a gripper, as DROID has them."""
    state, action = (
        np.hstack([position, turns.as_euler("xyz"), np.linspace(0, 1, steps)[:, None]])
        for position, turns in (random_poses(steps, 0), random_poses(steps, 1))
    )
    commanded = pose("euler_xyz", mode, **more) + gripper(0, 1)
    return robot(state, pose("euler_xyz") + gripper(0, 1), action, commanded)


def test_joints_lose_the_state_at_the_chunks_own_step_and_the_gripper_stays():
    state = np.array([[0, 90, 0.5], [90, 180, 0.25], [180, 0, 0]])
    action = [[1, 2, 1], [3, 4, 0], [5, 6, 1]]
    data = robot(state, joints(2, "deg") + gripper(), action, joints(2) + gripper())
    sample = Windows(data, {"state": [-1, 0], "action": range(3)}, relative=True)[1]
    expected = [
        [3 - QUARTER, 4 - np.pi, 0],
        [5 - QUARTER, 6 - np.pi, 1],
        [5 - QUARTER, 6 - np.pi, 1],
    ]
    assert_allclose(sample["action"], expected)
    assert_allclose(sample["state"], state[:2])
    history = Windows(data, {"state": [-1, 0]}, relative=["state"])[1]["state"]
    assert_allclose(history, [[-90, -90, 0.5], [0, 0, 0.25]])


def test_a_pose_is_measured_in_the_tools_own_frame():
    # The tool faces along y. The target is 1 m ahead of it, and rolled by a quarter turn.
    state, action = [[1, 0, 0, 0, 0, QUARTER]], [[1, 1, 0, QUARTER, 0, QUARTER]]
    data = robot(state, pose("euler_xyz"), action, pose("euler_xyz"))
    relative = Windows(data, ["action"], relative=True)[0]["action"]
    assert_allclose(relative, [1, 0, 0, QUARTER, 0, 0], atol=1e-12)


def test_a_roll_across_pi_is_a_small_turn():
    data = robot(
        [[0, 0, 0, 3.14, 0, 0]], pose("euler_xyz"), [[0, 0, 0, -3.13, 0, 0]], pose("euler_xyz")
    )
    assert Windows(data, ["action"], relative=True)[0]["action"][3] == pytest.approx(
        2 * np.pi - 6.27
    )


@pytest.mark.parametrize("form", ["euler_xyz", "quat_wxyz", "rotvec", "6d_rows"])
@pytest.mark.parametrize("space", ["absolute", "offset,tool", "increment"])
def test_relative_poses_agree_with_scipy_whatever_the_stored_mode(form, space):
    data = edit.to_action_space(edit.to_rotation(arm(), form), space)
    (batch,) = Loader(Windows(data, {"action": [0, 1, 4]}, relative=True), 12, workers=0)
    (origins, starts), (targets, turns) = random_poses(12, 0), random_poses(12, 1)
    for step, chunk in enumerate(batch["action"]):
        steps, back = np.minimum(step + np.array([0, 1, 4]), 11), starts[step].inv()
        turned = back * turns[steps]
        expected = {
            "euler_xyz": turned.as_euler("xyz"),
            "quat_wxyz": np.roll(turned.as_quat(canonical=True), 1, axis=1),
            "rotvec": turned.as_rotvec(),
            "6d_rows": turned.as_matrix()[:, :2].reshape(-1, 6),
        }[form]
        moved = back.apply(targets[steps] - origins[step])
        assert_allclose(chunk, np.hstack([moved, expected, steps[:, None] / 11]), atol=1e-9)


def test_a_base_velocity_beside_relative_joints_is_averaged_also_after_pickling():
    groups = joints(1) + joints(1, mode="velocity", side="base")
    data = robot([[1], [2], [3]], joints(1), [[5, 2], [6, 4], [9, 8]], groups)
    windows = pickle.loads(pickle.dumps(Windows(data, {"action": [0, 2]}, relative=True)))
    assert windows[0]["action"].tolist() == [[4, 3], [8, 4]]


def test_what_cannot_be_made_relative_is_refused():
    with pytest.raises(
        UsageError, match=r"none of it is known to be a joint or a pose.*embodiment"
    ):
        Windows(numbered(cameras=()), ["action"], relative=True)
    with pytest.raises(UsageError, match="no group of the state measures the same rotation"):
        Windows(robot([[0] * 6], joints(6), [[0] * 6], pose("rotvec")), ["action"], relative=True)
    with pytest.raises(UsageError, match="relative applies to 'action', which has no offsets"):
        Windows(arm(), ["state"], relative=True)


def counting(mode):
    action = [[2.0**step, step] for step in range(5)]
    return robot(np.zeros((5, 2)), joints(1) + gripper(), action, joints(1, mode=mode) + gripper())


@pytest.mark.parametrize(
    ("mode", "offsets", "step", "expected"),
    [
        ("increment", [0, 2, 4], 0, [1 + 2, 4 + 8, 16]),
        ("increment", [0, 2, 4], 2, [4 + 8, 16, 0]),
        ("increment", [3, -2, 0], 1, [16, 1, 2 + 4 + 8]),
        ("increment", [10, 12], 0, [0, 0]),
        ("increment", [-1, 0, 1], 4, [8, 16, 0]),
        ("velocity", [0, 2, 4], 2, [6, 8, 0]),
        ("offset", [0, 2, 4], 2, [4, 16, 16]),
        ("absolute", [0, 2, 4], 2, [4, 16, 16]),
    ],
)
def test_a_stride_keeps_all_the_motion_and_adds_none(mode, offsets, step, expected):
    (batch,) = Loader(Windows(counting(mode), {"action": offsets}), 5, workers=0)
    kept = np.clip(step + np.array(offsets), 0, 4)
    assert batch["action"][step].T.tolist() == [expected, kept.tolist()]
    stored = Windows(counting(mode), {"action": offsets}, compose=False)[step]
    assert stored["action"][:, 0].tolist() == (2.0**kept).tolist()


@pytest.mark.parametrize("frame", ["base", "tool"])
def test_strided_pose_increments_end_at_the_same_pose(frame):
    data = edit.to_rotation(arm(7, "increment", frame=frame), "quat_xyzw")

    def end(increments):
        position, turn = np.zeros(3), Rotation.identity()
        for step in increments:
            by = Rotation.from_quat(step[3:7])
            position = position + (turn.apply(step[:3]) if frame == "tool" else step[:3])
            turn = turn * by if frame == "tool" else by * turn
        return [position, *turn.as_matrix()]

    chunk = Windows(data, {"action": range(0, 12, 3)})[0]["action"]
    assert_allclose(end(chunk), end(data[0]["action"][:]), atol=1e-9)
    assert_allclose(chunk[-1, :7], [0, 0, 0, 0, 0, 0, 1])


def test_statistics_and_normalisers_are_taken_over_the_chunks():
    data = robot([[0], [10], [30]], joints(1), [[1], [12], [34]], joints(1))
    options = {"offsets": {"action": [0, 1]}, "relative": True, "rename": {"action": "a"}}
    windows = Windows(data, **options)
    found = demoreel.statistics(windows)["a"]
    assert (found["count"], found["mean"], found["q50"]) == (5, (1 + 12 + 2 + 24 + 4) / 5, 4)
    by_offset = demoreel.statistics(windows, "action", per_offset=True)["action"]
    assert by_offset["max"].tolist() == [[4], [24]]

    fitted = Normaliser.fit(windows, "action", "min_max", per_offset=True)
    fitted = Normaliser.from_state_dict(json.loads(json.dumps(fitted.state_dict())))
    normalised = Windows(data, normaliser=fitted, **options)
    assert_allclose(normalised[1]["a"], [[-1 / 3], [1]], atol=1e-6)
    assert demoreel.statistics(normalised)["a"]["max"] == 24
    with pytest.raises(UsageError, match=r"Normaliser\.fit\(windows"):
        Windows(data, normaliser=Normaliser.fit(data, "action"), **options)


def trained_on(data, **options):
    offsets = {"state": [-1, 0], "action": range(4)}
    options["rename"] = {"state": "proprio"}
    fitted = Normaliser.fit(Windows(data, offsets, **options), ["state", "action"], "quantile")
    return Windows(data, offsets, normaliser=fitted, **options)


def converted(data):
    return edit.to_gripper(edit.to_units(edit.to_rotation(data, "6d_rows"), "mm"), 1, -1)


@pytest.mark.parametrize("relative", [False, True, ["action", "state"]])
def test_a_processor_gives_the_model_its_samples_and_the_robot_its_commands(relative, tmp_path):
    raw = arm()
    windows = trained_on(converted(raw), relative=relative)
    windows.processor().save(tmp_path / "processor.json")
    processor = Processor.load(tmp_path / "processor.json")
    (batch,) = Loader(windows, 12, workers=0)
    (recorded,) = Loader(Windows(raw, {"state": [-1, 0], "action": range(4)}), 12, workers=0)
    for rows in (slice(None), 5):
        observation = {STATE: recorded["state"][rows], "image": "passes through"}
        inputs = processor.to_model(observation | {"action": recorded["action"][rows]})
        assert inputs.keys() == {"proprio", "action", "image"}
        assert_allclose(inputs["proprio"], batch["proprio"][rows], atol=1e-5)
        assert_allclose(inputs["action"], batch["action"][rows], atol=1e-5)
        commands = processor.to_robot({"action": inputs["action"]}, observation)["action"]
        assert_allclose(commands, recorded["action"][rows], atol=1e-9)


def test_a_robot_that_takes_offsets_gets_each_from_its_state_at_that_step():
    raw = arm(mode="offset", scale=(0.05,) * 3)
    windows = trained_on(raw, relative=True)
    processor, states = windows.processor(), raw[0][STATE][:]
    outputs, observation = {"action": windows[2]["action"]}, {"state": states[2]}
    with pytest.raises(UsageError, match="with the present observation as states="):
        processor.to_robot(outputs, observation)
    for step in range(4):
        commands = processor.to_robot(outputs, observation, states={"state": states[2 + step]})
        assert_allclose(commands["action"][step], raw[0]["action"][2 + step], atol=1e-4)


def test_a_processor_explains_what_it_lacks():
    processor = trained_on(arm(), relative=True).processor()
    with pytest.raises(UsageError, match="starts from observation/state"):
        processor.to_robot({"action": np.zeros((4, 7))})
    with pytest.raises(UsageError, match="state has the shape 6, and one step of it is 7"):
        processor.to_model({"state": np.zeros(6)})
    with pytest.raises(UsageError, match="takes state, and the values have only qpos"):
        processor.to_model({"qpos": np.zeros(7)})
    with pytest.raises(UsageError, match="upgrade demoreel"):
        Processor.from_state_dict(processor.state_dict() | {"version": 2})


def test_a_stored_processor_of_version_1_still_works():
    # It was trained on millimetres and 6D rotations, from a robot with metres and Euler angles.
    processor = Processor.load(
        Path(__file__).parents[1] / "pins/stored/processor-v1/processor.json"
    )
    observation = {"state": [1, 0, 0, 0, 0, QUARTER, 0]}
    outputs = {"action": [[100, 0, 0, 1, 0, 0, 0, 0, -1, -1]]}
    commands = processor.to_robot(outputs, observation)["action"]
    assert_allclose(commands, [[1, 0.1, 0, QUARTER, 0, QUARTER, 1]], atol=1e-12)


DEPLOYED = """
import json, sys
before = set(sys.modules)
from demoreel import Processor
outputs, observation = json.loads(sys.argv[2])
commands = Processor.load(sys.argv[1]).to_robot(outputs, observation)["action"]
packages = {name.partition(".")[0] for name in set(sys.modules) - before}
print(json.dumps([commands.tolist(), sorted(packages - sys.stdlib_module_names)]))
"""


def test_deployment_imports_only_numpy(tmp_path):
    raw = arm()
    windows = trained_on(converted(raw), relative=True)
    windows.processor().save(tmp_path / "p.json")
    given = [{"action": windows[3]["action"].tolist()}, {"state": raw[0][STATE][3].tolist()}]
    command = [sys.executable, "-c", DEPLOYED, tmp_path / "p.json", json.dumps(given)]
    commands, packages = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert_allclose(commands, raw[0]["action"][3:7], atol=1e-4)
    assert {name for name in packages if "cython" not in name} == {
        "demoreel",
        "lazy_loader",
        "numpy",
    }
