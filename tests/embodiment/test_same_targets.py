"""However actions are stored, cut or merged, they lead to the targets that were recorded."""

import json
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from demoreel import UsageError, Windows, edit
from demoreel.embodiment.conversion import Conversion
from demoreel.scoring.channels import Channels
from demoreel.train.relative import RelativeChunks
from demoreel.trainers import openpi
from support.embodiments import STATE, awkward_poses, described, matrices, posed, wandering
from support.memory import NOWHERE, in_memory

JOINTS = ["pan", "lift", "elbow"]


def joints(folder, state, action, state_names=JOINTS, mode="absolute", **more):
    group = {"kind": "joint", "unit": "rad"}
    groups = [
        group | {"field": STATE, "mode": "absolute", "names": state_names},
        group | {"field": "action", "mode": mode, "names": JOINTS} | more,
    ]
    return described(folder, [{STATE: state, "action": action}], groups)


@pytest.fixture(params=["", ".pos"])
def sorted_state(request, tmp_path):
    """The state has elbow, lift and pan at 30, 20 and 10, and the targets lie 1, 2 and 3 ahead."""
    names = [name + request.param for name in sorted(JOINTS)]
    return joints(tmp_path, [[30.0, 20, 10]] * 2, [[11.0, 22, 33]] * 2, names)


def test_joints_are_subtracted_by_name(sorted_state):
    offsets = edit.to_action_space(sorted_state, "offset")
    assert offsets[0]["action"][0].tolist() == [1, 2, 3]
    assert edit.to_delta(sorted_state, "action[:]")[0]["action"][0].tolist() == [1, 2, 3]
    increments = edit.to_action_space(sorted_state, "increment")
    assert increments[0]["action"][:].tolist() == [[1, 2, 3], [0, 0, 0]]
    assert Windows(sorted_state, ["action"], relative=True)[0]["action"].tolist() == [1, 2, 3]


def test_joints_are_found_by_name_around_a_gripper():
    names = ["shoulder_pan.pos", "wrist_roll.pos", "elbow_flex.pos", "gripper.pos"]
    data = in_memory([{STATE: [[30.0, 0, 10, 20]] * 2, "action": [[11.0, 22, 33, 1]] * 2}])
    named = [
        replace(data.schema[field], dimension_names=tuple(order))
        for field, order in ((STATE, sorted(names)), ("action", names))
    ]
    data = replace(data, schema=data.schema.with_fields(named))
    assert edit.to_delta(data, "action[0:3]")[0]["action"][0].tolist() == [1, 2, 3, 1]


def test_scoring_compares_each_command_with_its_own_joint(sorted_state):
    paths = [wandering(seed, 3, 100) for seed in range(3)]
    episodes = [{STATE: path[:-2, ::-1], "action": path[2:]} for path in paths]
    channels = Channels(replace(in_memory(episodes), schema=sorted_state.schema))
    assert (channels.commands.tolist(), channels.followers.tolist()) == ([3, 4, 5], [2, 1, 0])


def test_saved_conversions_add_joints_by_name(sorted_state):
    def reloaded(made):
        return type(made).from_json(json.loads(json.dumps(made.to_json())))

    schema, state = sorted_state.schema, {STATE: np.array([30.0, 20, 10])}
    back = reloaded(Conversion.from_recorded(edit.to_action_space(sorted_state, "offset").schema))
    assert back.inverse(state | {"action": [1, 2, 3]})["action"].tolist() == [11, 22, 33]
    chunks = reloaded(RelativeChunks.of(schema, "action", [schema["action"]]))
    assert chunks.apply(np.array([[1, 2, 3]]), state, inverse=True).tolist() == [[11, 22, 33]]


def test_a_trainer_subtracts_no_joint_from_another(sorted_state, tmp_path):
    assert openpi.delta_mask(sorted_state.schema) == [False] * 3
    assert openpi.delta_mask(joints(tmp_path, [[0.0] * 3], [[0.0] * 3]).schema) == [True] * 3


@pytest.mark.parametrize(
    ("change", "states", "targets"),
    [
        (lambda data: edit.trim(data, 10), slice(10, None), slice(10, None)),
        (lambda data: edit.trim(data, 0, 5), slice(5), slice(5)),
        (lambda data: edit.shift_actions(data, 2), slice(-2), slice(2, None)),
        (lambda data: edit.shift_actions(data, -1), slice(1, None), slice(-1)),
    ],
)
@pytest.mark.parametrize("frame", ["base", "tool"])
def test_cut_increments_lead_to_the_same_targets(tmp_path, frame, change, states, targets):
    cut = change(edit.to_action_space(posed(tmp_path), f"increment,{frame}"))[0]
    assert_allclose(cut[STATE][:], awkward_poses(0)[states])
    pose, wanted = matrices(cut[STATE][:1])[0], awkward_poses(100)[targets]
    for step, target in zip(matrices(cut["action"][:]), matrices(wanted), strict=True):
        if frame == "tool":
            pose = pose @ step
        else:
            pose[:3, :3], pose[:3, 3] = step[:3, :3] @ pose[:3, :3], pose[:3, 3] + step[:3, 3]
        assert_allclose(pose, target, atol=1e-6)
    assert cut["action"][:][:, 6].tolist() == wanted[:, 6].tolist()


def test_trimming_a_nan_away_leaves_the_other_increments(tmp_path):
    state = np.array([np.nan, 1, 2, 3])[:, None] * np.ones(3)
    targets = np.array([1, 3, 6, 10])[:, None] * np.ones(3)
    data = edit.to_action_space(joints(tmp_path, state, targets), "increment")
    assert edit.trim(data, 1)[0]["action"][:][:, 0].tolist() == [2, 3, 4]


def test_the_motion_of_removed_pauses_joins_the_next_increment(tmp_path):
    targets = np.array([1, 1.01, 1.02, 2, 3])[:, None] * np.ones(3)
    data = edit.to_action_space(joints(tmp_path, np.zeros((5, 3)), targets), "increment")
    assert_allclose(edit.remove_pauses(data, threshold=0.1)[0]["action"][:], np.ones((3, 3)))


@pytest.mark.parametrize("chained", [False, True])
@pytest.mark.parametrize("space", ["absolute", "offset", "increment"])
def test_a_merge_gives_increments_of_the_first_sources_kind(tmp_path, chained, space):
    state, targets = wandering(0, 3), wandering(1, 3)
    first = joints(tmp_path, state, wandering(2, 3), mode="increment", chained=chained)
    second = edit.to_action_space(joints(tmp_path, state, targets), space)
    merged = edit.merge([first, second])
    starts = np.vstack([state[:1], targets[:-1]]) if chained else state
    assert_allclose(merged[1]["action"][:], targets - starts, atol=1e-12)
    assert_allclose(edit.to_action_space(merged, "absolute")[1]["action"][:], targets, atol=1e-12)


def so101(*seeds, dtype=np.float64):
    runs = (np.c_[wandering(n, 5) * 60, np.linspace(0, 100, 60)].astype(dtype) for n in seeds)
    return in_memory([{STATE: values, "action": values[::-1]} for values in runs])


def test_degrees_beside_radians_are_refused_whatever_the_grippers_range():
    radians = edit.to_units(edit.set_embodiment(so101(0), "so101"), "rad")
    for sources in ([radians, so101(1)], [so101(1), radians]):
        with pytest.raises(UsageError, match="like degrees and radians"):
            edit.merge(sources)
    assert len(edit.merge([edit.set_embodiment(so101(0), "so101"), so101(1)])) == 2


def test_a_gripper_of_another_range_is_refused():
    unit = edit.to_gripper(edit.set_embodiment(so101(0), "so101"), 0, 1)
    with pytest.raises(UsageError, match=r"from 0 open to 1 closed in .* and reaches 100"):
        edit.merge([so101(1), unit])
    shares = edit.affine(edit.affine(so101(1), "action[5]", 0.01), "state[5]", 0.01)
    with pytest.raises(UsageError, match=r"from 100 open to 0 closed in .* and reaches 1 "):
        edit.merge([edit.set_embodiment(so101(0), "so101"), shares])
    steps = {name: np.array(shares[0][name]) for name in (STATE, "action")}
    steps[STATE][7, 5] = 2.2
    assert len(edit.merge([unit, in_memory([steps])])) == 2


@pytest.mark.parametrize("options", [{"units": "rad"}, {"gripper": "0,1"}])
def test_a_converted_copy_of_a_held_out_episode_is_held_out(options):
    both = edit.set_embodiment(so101(0, 1, dtype=np.float32), "so101")
    first = replace(both, splits={"train": (0,), "val": (1,)})
    merged = edit.merge([first, edit.apply(replace(both, path=NOWHERE / "copy"), **options)])
    assert {name: list(members) for name, members in merged.splits.items()} == {
        "train": [0, 2],
        "val": [1, 3],
    }


def test_one_days_inverted_gripper_is_corrected():
    data = edit.set_embodiment(so101(0, 1), "so101")
    fixed = edit.apply(data, only="1", affine="action[5]=-1,100")
    assert [episode["action"][0][5] for episode in fixed] == [100, 0]
    assert [episode["action"][0][5] for episode in edit.to_gripper(fixed, 1, 0)] == [1, 0]


@pytest.mark.parametrize("options", [{"units": "mm"}, {"gripper": "1,0"}, {"rotation": "rotvec"}])
def test_the_summary_names_the_fields_that_were_converted(tmp_path, options):
    summary = edit.apply(posed(tmp_path), **options).edits[-1]["summary"]
    assert STATE in summary
    assert "action" in summary
