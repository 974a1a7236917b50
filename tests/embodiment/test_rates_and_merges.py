"""Resampling and merging follow the meaning of each value, or refuse."""

import json
from dataclasses import replace
from functools import reduce

import h5py
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import demoreel
from demoreel import UsageError, edit
from support.embodiments import STATE, described, matrices, posed, wandering
from support.memory import in_memory


@pytest.mark.parametrize("fps", [5, 3, 0.1])
@pytest.mark.parametrize("frame", ["base", "tool"])
def test_resampled_increments_end_at_the_same_pose(tmp_path, frame, fps):
    def end(action):
        steps = matrices(action)
        if frame == "tool":
            return reduce(np.matmul, steps)[:3]
        return np.c_[reduce(np.matmul, steps[::-1, :3, :3]), action[:, :3].sum(axis=0)]

    data = posed(tmp_path, mode="increment", frame=frame)
    column = edit.resample(data, fps)[0]["action"]
    np.testing.assert_allclose(end(column[:]), end(data[0]["action"][:]), rtol=0, atol=1e-9)
    assert np.array_equal(column[-1], column[:][-1])
    assert column[0][6] == data[0]["action"][0][6]


def test_offsets_that_were_written_are_not_summed(tmp_path):
    path = wandering(0, 2)
    data = edit.to_delta(in_memory([{STATE: path, "action": path + 0.25}], fps=30), "action[:]")
    demoreel.write(data, tmp_path / "out", workers=1)
    opened = demoreel.open(tmp_path / "out")
    np.testing.assert_allclose(edit.resample(opened, 10)[0]["action"][:], 0.25, atol=1e-6)


def test_an_actions_velocity_is_averaged_and_a_measured_one_is_kept(tmp_path):
    values = np.arange(5.0)[:, None]
    groups = [{"field": name, "kind": "joint", "mode": "velocity"} for name in (STATE, "action")]
    (episode,) = edit.resample(described(tmp_path, [{STATE: values, "action": values}], groups), 5)
    assert episode["action"][:].ravel().tolist() == [0.5, 2.5, 4]
    assert episode[STATE][:].ravel().tolist() == [0, 2, 4]


def test_the_data_shows_the_mode_or_resampling_is_refused():
    path = wandering(1, 3, 61)

    def resampled(action):
        return edit.resample(in_memory([{STATE: path[:-1], "action": action}]), 5)[0]["action"][:]

    assert np.array_equal(resampled(path[1:]), path[1::2])
    np.testing.assert_allclose(resampled(np.diff(path, axis=0)), np.diff(path[::2], axis=0))
    for unclear in (20 * np.diff(path, axis=0), np.random.default_rng(0).normal(size=(60, 3))):
        with pytest.raises(UsageError, match=r"data does not show.*delta"):
            resampled(unclear)


def test_scaled_increments_that_resemble_another_joint_do_not_pass_for_targets():
    action = np.sin(np.arange(80)[:, None] / 6 + np.arange(7))
    state = np.cumsum(0.02 * action, axis=0) - 0.02 * action
    with pytest.raises(UsageError, match="data does not show"):
        edit.resample(in_memory([{STATE: state, "action": action}]), 5)


def test_a_bare_delta_flag_is_not_taken_for_an_increment():
    path = wandering(0, 2)
    data = in_memory([{STATE: path, "action": path * 0 + 0.25, "action/base": path}])
    flagged = data.schema.with_fields([replace(data.schema["action"], delta=True)])
    for delta in (None, "base"):
        with pytest.raises(UsageError, match="data does not show"):
            edit.resample(replace(data, schema=flagged), 5, delta)


def demo_file(path, arrays, environment, **attributes):
    with h5py.File(path, "w") as file:
        file.attrs.update(attributes)
        demo = file.create_group("data/demo_0")
        file["data"].attrs["env_args"] = json.dumps(environment)
        for name, values in arrays.items():
            demo[name] = values
    return demoreel.open(path)


def test_robomimics_controller_says_how_to_compose(tmp_path):
    controller = {"type": "OSC_POSE", "input_max": 1, "output_max": [0.05] * 3 + [0.5] * 3}
    settings = {"control_freq": 20, "controller_configs": controller}
    actions = np.random.default_rng(0).uniform(-1, 1, (4, 7))
    arrays = {"actions": actions, "obs/robot0_eef_pos": np.zeros((4, 3))}
    data = demo_file(tmp_path / "a.hdf5", arrays, {"type": 1, "env_kwargs": settings})
    first, second, third, fourth = (Rotation.from_rotvec(a[3:6] * 0.5) for a in actions)
    turn = (fourth * third * second * first).as_rotvec() / 0.5
    expected = [*actions[:, :3].sum(axis=0), *turn, actions[0, 6]]
    np.testing.assert_allclose(edit.resample(data, 5)[0]["actions"][0], expected)


def test_isaac_labs_quaternion_orders_are_converted_or_refused(tmp_path):
    def both(more):
        environment = {"env_name": "Reach", "type": 2, "sim_args": {"dt": 0.01, "decimation": 5}}
        return [
            demo_file(
                tmp_path / f"{version}{len(*more)}.hdf5",
                {"actions": np.ones((3, 2)), "obs/eef_quat": np.tile(quat, (3, 1)), **more},
                environment,
                **({"format_version": version} if version else {}),
            )
            for version, quat in enumerate(([1.0, 0, 0, 0], [0.0, 0, 0, 1]))
        ]

    merged = edit.merge(both({"initial_state/articulation/robot/joint_position": np.ones((1, 2))}))
    assert [episode["obs/eef_quat"][0].tolist() for episode in merged] == [[1, 0, 0, 0]] * 2
    with pytest.raises(UsageError, match=r"quat_wxyz.*quat_xyzw.*root_pose"):
        edit.merge(both({"initial_state/articulation/robot/root_pose": np.ones((1, 7))}))


def test_degrees_are_converted_if_declared_and_refused_if_not(tmp_path):
    radians, other = wandering(0, 4), wandering(1, 4)
    episodes = [[{STATE: radians}], [{STATE: np.degrees(other)}]]
    with pytest.raises(UsageError, match="degrees and radians"):
        edit.merge(map(in_memory, episodes))
    merged = edit.merge(
        described(tmp_path, steps, [{"field": STATE, "kind": "joint", "unit": unit}])
        for steps, unit in zip(episodes, ("rad", "deg"), strict=True)
    )
    np.testing.assert_allclose(merged[1][STATE][:], other)
    assert merged.schema[STATE].groups[0].unit == "rad"


def test_a_merge_converts_modes_and_claims_only_what_all_sources_declare(tmp_path):
    data = posed(tmp_path)
    merged = edit.merge([data, edit.to_rotation(edit.to_action_space(data, "offset"), "6d_rows")])
    np.testing.assert_allclose(*(matrices(e["action"][:]) for e in merged), atol=1e-9)
    plain = in_memory([{name: data[0][name][:] for name in data.schema}])
    assert not edit.merge([data, plain]).schema["action"].groups
    path = wandering(0, 3)
    plain = in_memory([{STATE: path[:-1], "action": path[1:]}])
    with pytest.raises(UsageError, match="mode of action is offset"):
        edit.merge([plain, edit.to_delta(plain, "action[:]")])


def test_targets_do_not_speak_for_a_moving_value_that_shows_nothing():
    path, base = wandering(1, 3, 61), np.random.default_rng(0).normal(size=(60, 1))
    data = in_memory([{STATE: path[:-1], "action": np.hstack([path[1:], base])}])
    with pytest.raises(UsageError, match=r"whether action\[3\] holds"):
        edit.resample(data, 5)
    summed = edit.resample(data, 5, delta="action[3]")[0]["action"][:]
    np.testing.assert_allclose(summed, np.hstack([path[1::2], base[::2] + base[1::2]]))


def test_increments_beside_the_action_are_not_dropped():
    path = wandering(1, 3, 61)
    steps = {STATE: path[:-1], "action": path[1:], "action/delta": np.diff(path, axis=0)}
    with pytest.raises(UsageError, match="whether action/delta holds increments"):
        edit.resample(in_memory([steps]), 5)
