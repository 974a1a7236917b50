import json
import pickle
import threading
from dataclasses import replace

import numpy as np
import pytest

import demoreel
from demoreel import DemoreelError, Role, UsageError, edit
from demoreel.model.schema import Schema
from support.memory import in_memory, numbered
from support.outputs import notes_of

MODALITY = {
    "state": {"arm": {"start": 0, "end": 2}},
    "action": {"arm": {"start": 0, "end": 2, "range": [0, 9]}, "hand": {"start": 2, "end": 3}},
    "video": {"top": {}, "hand": {"original_key": "observation.images.wrist"}},
}


def test_drop_takes_endings_and_patterns_and_fixes_the_vectors():
    data = edit.drop(numbered(), "observation/[tw]*,state")
    assert list(data.schema) == list(data[0]) == ["action", "reward", "language_instruction"]
    assert list(data.schema.vectors) == [Role.ACTION]


def test_an_ending_that_two_fields_have_is_not_guessed_at():
    data = in_memory([{"observation.state": [1.0], "extra.state": [1.0], "action": [1.0]}])
    with pytest.raises(UsageError, match="names several fields"):
        edit.drop(data, "state")
    with pytest.raises(UsageError, match=r"observation\.state, extra\.state, action"):
        edit.drop(data, "speed")


def test_rename_keeps_the_role_the_place_and_the_vector():
    data = edit.rename(numbered(), {"top": "front", "observation/state": "joints"})
    assert list(data.schema)[:3] == ["observation/front", "observation/wrist", "joints"]
    assert data.schema["observation/front"].role is Role.CAMERA
    assert data.schema.vectors[Role.STATE].parts == ("joints",)
    with pytest.raises(UsageError, match="two fields"):
        edit.rename(data, {"front": "wrist"})


def test_join_replaces_its_parts_in_the_given_order():
    episode = {"action/move": np.array([[1.5, 2.5]], np.float32), "action/grip": [True], "t": [0]}
    data = edit.join(edit.set_action(in_memory([episode]), "move,grip"), "action", "grip,move")
    assert list(data.schema) == ["action", "t"]
    assert data[0]["action"][:].tolist() == [[1, 1.5, 2.5]]
    assert data.schema.vectors[Role.ACTION].parts == ("action",)


def test_affine_inverts_a_gripper_by_its_name_and_touches_nothing_else():
    data = in_memory([{"action": np.array([[0.1, 0.25]], np.float32), "open": [True]}])
    named = replace(data.schema["action"], dimension_names=("x", "gripper"))
    data = replace(data, schema=Schema([named, data.schema["open"]]))
    (episode,) = edit.affine(data, "action[gripper],open", -1, 1)
    assert episode["action"][0].tolist() == [np.float32(0.1), 0.75]
    assert episode["open"][:].tolist() == [0]
    assert edit.affine(data, "open", 0.5)[0]["open"][:].tolist() == [0.5]


@pytest.mark.parametrize(("value", "scale"), [(2**63 + 5, 1), (2**62, 4), (2**62, -4)])
def test_affine_refuses_integers_that_would_wrap(value, scale):
    data = in_memory([{"count": np.array([value], np.uint64)}])
    with pytest.raises(UsageError, match="int64 cannot hold"):
        edit.affine(data, "count", scale, 1)[0]["count"][:]


@pytest.mark.parametrize(
    "names", ["action[3]", "action[0:9]", "action[]", "action[2:1]", "top", ""]
)
def test_dimensions_that_do_not_exist_are_refused(names):
    with pytest.raises(UsageError, match=r"edit\.affine"):
        edit.affine(numbered(), names, 2)


def test_a_state_that_is_not_declared_is_answered_with_every_field_of_numbers():
    data = in_memory([{"action": [[1.0]], "joints": [[2.0]], "task": ["wipe"]}])
    with pytest.raises(UsageError, match=r"declares no state\. Choose from: action, joints\.$"):
        edit.affine(data, "state[0]", 2)


def test_deltas_are_taken_from_the_state_and_are_not_summed_by_resampling():
    state = np.arange(4.0)[:, None] * [1, 2]
    data = edit.to_delta(
        in_memory([{"observation/state": state, "action": state + np.array([1, 2])}]), "action[:]"
    )
    assert data[0]["action"][:].tolist() == [[1, 2]] * 4
    assert edit.resample(data, 5)[0]["action"][:].tolist() == [[1, 2]] * 2
    with pytest.raises(UsageError, match="already"):
        edit.to_delta(data)


def test_deltas_need_a_named_reference_where_widths_differ():
    with pytest.raises(UsageError, match="has 3 values and the state 2"):
        edit.to_delta(numbered(), "action[:]")
    data = edit.to_delta(numbered(), "action[2]", state="state[0]")
    assert data[3]["action"][0].tolist() == [3, 4, 2]


def test_a_lambda_computes_a_field_in_other_processes(convert, part_per_episode):
    data = edit.compute(numbered(), "progress", lambda e: np.arange(e.length) / (e.length - 1))
    data = edit.compute(data, "red", lambda frames: frames[:, 0, 0, 0], inputs="top")
    assert pickle.loads(pickle.dumps(data))[1]["progress"][:].tolist() == [0, 0.5, 1]
    output = convert(data, workers=2)
    assert output.values("progress").ravel()[5:8].tolist() == [0, 0.5, 1]
    assert set(output.values("red").ravel()) == {220}


def test_another_function_is_another_source_to_a_resumed_write():
    prints = {
        edit.compute(numbered(), "r", lambda r, k=k: r * k, inputs="reward").source.fingerprint([0])
        for k in (1, 2, 2)
    }
    assert len(prints) == 2


def test_a_function_with_the_wrong_rows_or_that_cannot_travel_is_refused():
    with pytest.raises(DemoreelError, match="returned 5 float64, where 3 float64"):
        edit.compute(numbered(), "x", lambda episode: np.zeros(5))[1]["x"]
    lock = threading.Lock()
    with pytest.raises(UsageError, match="other processes"):
        edit.compute(numbered(), "x", lambda reward: reward * bool(lock), inputs="reward")


@pytest.fixture
def groot(tmp_path):
    files = {
        "meta/modality.json": tmp_path / "modality.json",
        "meta/norm_stats.json": tmp_path / "s",
    }
    files["meta/modality.json"].write_text(json.dumps(MODALITY))
    files["meta/norm_stats.json"].write_text("{}")
    names = {f"observation/{name}": f"observation.images.{name}" for name in ("top", "wrist")}
    data = edit.rename(numbered(), names | {"observation/state": "observation.state"})
    return replace(data, side_files=files)


def modality(dataset):
    return json.loads(dataset.side_files["meta/modality.json"].read_bytes())


def test_the_modality_file_follows_names_and_values(groot, convert):
    data = edit.to_delta(
        edit.rename(edit.drop(groot, "top"), {"wrist": "w"}), "action[:2]", state="state"
    )
    assert modality(data) == {
        "state": MODALITY["state"],
        "action": MODALITY["action"] | {"arm": {"start": 0, "end": 2, "absolute": False}},
        "video": {"hand": {"original_key": "observation.images.w"}},
    }
    written = convert(data).root.rglob("modality.json")
    assert {file.read_bytes() for file in written} == {
        data.side_files["meta/modality.json"].read_bytes()
    }


@pytest.mark.parametrize(
    "change",
    [
        lambda data: edit.set_action(data, "state,action"),
        lambda data: edit.compute(data, "action", lambda action: action[:, 1:], inputs="action"),
        lambda data: edit.to_delta(data, "action[0]", state="state[0]"),
    ],
)
def test_a_modality_file_that_cannot_follow_is_set_aside(groot, change):
    data = change(groot)
    assert "meta/modality.json" not in data.side_files
    assert "before_edit/meta/modality.json" in notes_of(data, "warning")


def test_other_tools_statistics_are_set_aside_once_the_data_differs(groot):
    assert edit.select(groot, episodes="0-3").side_files == groot.side_files
    for data in (edit.trim(groot, 1), edit.delete(groot, [0])):
        assert set(data.side_files) == {"meta/modality.json", "before_edit/meta/norm_stats.json"}


def test_whole_numbers_that_outgrow_the_first_dtype_are_refused():
    def counts(episode):
        return np.full(episode.length, 300) if episode.origin.episode else np.zeros(5, np.int8)

    with pytest.raises(DemoreelError, match="past int8"):
        edit.compute(numbered(), "count", counts)[1]["count"]


def test_computing_a_field_names_the_twin_that_it_leaves_behind(tmp_path, convert):
    convert(in_memory([{"action": np.full((2, 3), 0.1), "task": ["wipe"] * 2}]))
    doubled = edit.compute(demoreel.open(tmp_path / "out"), "action", np.negative, inputs="action")
    assert "extra.action still holds the earlier values" in notes_of(doubled, "warning")
