"""A guessed mode or unit never overrules the data, and ordinary data is not refused."""

import json
from dataclasses import replace

import h5py
import numpy as np
import pytest

import demoreel
from demoreel import Mixture, Role, UsageError, Windows, edit
from demoreel.embodiment.guessing import guess_embodiment
from support.embodiments import STATE, described, wandering
from support.memory import in_memory

PATH = wandering(0, 14, 61)
MOTION = np.diff(PATH, axis=0)


def aloha_file(folder, state, action):
    with h5py.File(folder / "episode_0.hdf5", "w") as file:
        file.attrs["sim"] = False
        file["observations/qpos"], file["action"] = state, action
        file["observations/images/top"] = np.zeros((len(action), 16, 16, 3), np.uint8)
    return demoreel.open(folder, fps=10)


def halved(data):
    return edit.resample(data, 5)[0]["action"][:]


def test_increments_in_alohas_layout_are_summed_also_after_a_conversion(tmp_path):
    data = aloha_file(tmp_path, PATH[:-1], MOTION)
    demoreel.write(data, tmp_path.with_suffix(".zarr"), "zarr", workers=1)
    for each in (data, demoreel.open(tmp_path.with_suffix(".zarr"))):
        np.testing.assert_allclose(halved(each), np.diff(PATH[::2], axis=0), atol=1e-6)
        with pytest.raises(UsageError, match="deltas already"):
            edit.to_delta(each)


@pytest.mark.parametrize(("scale", "unit"), [(1, "rad"), (180 / np.pi, None)])
def test_alohas_layout_gives_radians_only_to_values_that_can_be(tmp_path, scale, unit):
    data = aloha_file(tmp_path, PATH[:-1] * scale, PATH[1:] * scale)
    arm = data.schema["action"].groups[0]
    assert (arm.mode, arm.unit) == ("absolute", unit)


def test_a_robots_name_does_not_turn_deltas_into_targets():
    def named(action, delta=None):
        data = in_memory([{STATE: PATH[:-1, :6] + 1, "action": action}], robot="so101_follower")
        flagged = data.schema.with_fields([replace(data.schema["action"], delta=delta)])
        return guess_embodiment(replace(data, schema=flagged))

    np.testing.assert_allclose(halved(named(MOTION[:, :6])), np.diff(PATH[::2, :6], axis=0))
    for offsets in (named(wandering(1, 6) / 50), named(wandering(1, 6), delta=True)):
        assert not any(group.mode for group in offsets.schema["action"].groups)


def test_one_of_droids_names_does_not_give_its_rotation_form():
    data = guess_embodiment(in_memory([{"observation/state/cartesian_position": PATH[:, :6]}]))
    assert not any(field.groups for field in data.schema.values())


@pytest.mark.parametrize("name", ["observation/qvel", "observation/last_action", None])
def test_increments_do_not_pass_for_targets_beside_a_measured_velocity(name):
    action, before = 20 * MOTION, 20 * np.vstack([MOTION[:1], MOTION[:-1]])
    state = {STATE: PATH[:-1], name: before} if name else {STATE: np.c_[PATH[:-1], before]}
    data = in_memory([{**state, "action": action}])
    with pytest.raises(UsageError, match="data does not show"):
        halved(data)
    with pytest.raises(UsageError, match="compose=False"):
        Windows(data, {"action": [0, 2]})


def test_an_open_gripper_is_not_the_increment_of_a_counter():
    action = np.c_[PATH[1:], np.ones(60)]
    data = in_memory([{STATE: np.c_[PATH[:-1], np.arange(60)], "action": action}])
    assert np.array_equal(halved(data), action[::2])


def test_a_keyboards_increments_are_not_taken_for_switches():
    keys = np.random.default_rng(0).integers(0, 2, (60, 2)) / 100
    with pytest.raises(UsageError, match="data does not show"):
        halved(in_memory([{"action": keys}]))


def test_a_gripper_that_never_moves_is_absolute(tmp_path):
    groups = [
        {"field": "action", "kind": "joint", "dims": "0:1", "mode": "velocity"},
        {"field": "action", "kind": "gripper", "dims": 1},
    ]
    data = described(tmp_path, [{"action": np.c_[np.arange(6.0), np.ones(6)]}], groups)
    assert halved(data).tolist() == [[0.5, 1], [2.5, 1], [4.5, 1]]


def test_a_mixture_takes_a_missing_mode_from_the_data(tmp_path):
    def source(action, **mode):
        groups = [{"field": STATE, "kind": "joint"}, {"field": "action", "kind": "joint", **mode}]
        data = described(tmp_path, [{STATE: PATH[:-1], "action": action}], groups)
        return Windows(data, {"action": 0})

    for action in (PATH[1:], MOTION):
        mixture = Mixture([source(PATH[1:], mode="absolute"), source(action)])
        for sample in map(mixture.__getitem__, range(len(mixture))):
            np.testing.assert_allclose(sample["action"], PATH[sample["step"] + 1])


def test_two_arms_whose_fields_end_alike_each_get_their_own_offsets():
    state = {"observation/left/qpos": PATH[:, :3], "observation/right/qpos": PATH[:, 3:6]}
    action = {"action/left": PATH[:, :3] + 0.01, "action/right": PATH[:, 3:6] + 0.02}
    data = edit.set_action(edit.set_state(in_memory([state | action]), list(state)), list(action))
    (episode,) = edit.to_delta(data, "action[:]")
    np.testing.assert_allclose(episode["action/left"][:], 0.01)
    np.testing.assert_allclose(episode["action/right"][:], 0.02)


def test_a_robosuite_arm_without_a_gripper_is_described(samples):
    data = demoreel.open(samples / "hdf5/robosuite_v1_demos/wipe/panda/demo.hdf5")
    assert [group.mode for group in data.schema.groups(Role.ACTION)] == ["increment"] * 2


@pytest.mark.parametrize("position", [0, -1])
def test_one_episode_of_a_humanoid_with_idle_joints_shows_its_targets(samples, position):
    data = demoreel.open(samples / "lerobot/groot_sim_picknplace")
    data = edit.select(data, positions=[position % len(data)])
    assert np.array_equal(edit.resample(data, 10)[0]["action"][:], data[0]["action"][:][::2])


def test_a_drive_mode_in_quotes_does_not_reverse_a_joint(tmp_path):
    data = edit.set_embodiment(in_memory([{STATE: PATH[:, :6]}]), "so101-normalized")
    motor = {"drive_mode": "0", "range_min": 0, "range_max": 4095}
    file = tmp_path / "arm.json"
    file.write_text(json.dumps(dict.fromkeys(data.schema[STATE].labels, motor)))
    with pytest.raises(UsageError, match="drive_mode '0'"):
        edit.calibrate(data, file)


def test_a_refused_mirror_names_the_groups_without_signs(samples):
    with pytest.raises(UsageError, match="no mirror signs for left_hand, right_hand"):
        edit.mirror(demoreel.open(samples / "lerobot/g1_humanoid"))
