"""Roles, instructions and the Open X table."""

import numpy as np
import pytest

import demoreel
import rlds_by_hand as rlds
from demoreel import Role, UsageError, edit
from support import sources
from support.outputs import notes_of
from support.painted import encode, paint, read_paint

DICT_ACTION = {
    "action/world_vector": rlds.tensor("float32", 3),
    "action/rotation_delta": rlds.tensor("float32", 3),
    "action/gripper_closedness_action": rlds.tensor("float32", 1),
    "action/terminate_episode": rlds.tensor("int32", 3),
    "observation/base_pose_tool_reached": rlds.tensor("float32", 2),
    "observation/gripper_closed": rlds.tensor("float32", 1),
}
ONE_STEP = {
    "action/world_vector": np.array([1.0, 2, 3]),
    "action/rotation_delta": np.array([4.0, 5, 6]),
    "action/gripper_closedness_action": np.array([7.0]),
    "action/terminate_episode": np.array([0, 1, 0]),
    "observation/base_pose_tool_reached": np.array([8.0, 9]),
    "observation/gripper_closed": np.array([10.0]),
}


def test_a_known_set_gets_its_vectors_and_each_use_is_said(tmp_path, convert):
    data = demoreel.open(
        sources.custom(tmp_path, DICT_ACTION, ONE_STEP, name="fractal20220817_data")
    )
    output = convert(data)
    assert (output.info["fps"], output.info["robot_type"]) == (3, "Google Robot")
    assert output.values("action").tolist() == [[1, 2, 3, 4, 5, 6, 7]]
    assert output.values("observation.state").tolist() == [[8, 9, 10]]
    assert output.values("extra.action.terminate_episode").tolist() == [[0, 1, 0]]
    assert output.info["features"]["action"]["names"][2:4] == ["world_vector_2", "rotation_delta_0"]
    for option in ("--fps", "--robot", "--action", "--state"):
        assert option in notes_of(output.report, "assumption")


def test_an_override_replaces_the_assumption(tmp_path, convert):
    folder = sources.custom(tmp_path, DICT_ACTION, ONE_STEP, name="fractal20220817_data")
    data = edit.set_action(
        demoreel.open(folder, fps=7.5, robot="mine"), "rotation_delta,world_vector"
    )
    output = convert(edit.set_state(data, ["gripper_closed"]))
    assert (output.info["fps"], output.info["robot_type"]) == (7.5, "mine")
    assert output.values("action").tolist() == [[4, 5, 6, 1, 2, 3]]
    assert output.values("observation.state").tolist() == [10]
    assert output.values("extra.action.gripper_closedness_action").tolist() == [7]
    assumed = [note.topic for note in output.report.notes if note.kind == "assumption"]
    assert not {"fps", "robot", "action", "state"}.intersection(assumed)


@pytest.mark.parametrize("name", ["unheard_of", "toto"])
def test_ambiguous_parts_stay_columns_and_the_option_is_named(tmp_path, convert, name):
    output = convert(sources.custom(tmp_path, DICT_ACTION, ONE_STEP, name=name))
    assert not [key for key in output.info["features"] if key.startswith(("action", "observation"))]
    for key, values in ONE_STEP.items():
        assert output.values(f"extra.{key.replace('/', '.')}").ravel().tolist() == values.tolist()
    warnings = notes_of(output.report, "warning")
    assert "--action, choosing and ordering from action/gripper_closedness_action," in warnings
    assert "--state" in warnings


@pytest.mark.parametrize(
    "key",
    ["language_instruction", "observation/natural_language_instruction", "observation/instruction"],
)
def test_instructions_are_found_and_may_change_each_step(tmp_path, convert, key):
    texts = ["öffne 🤖", "öffne 🤖", "close"]
    output = convert(sources.custom(tmp_path, {key: rlds.text()}, {key: texts}))
    assert output.step_tasks() == texts
    assert output.episodes[0]["tasks"] == ["öffne 🤖", "close"]


@pytest.mark.parametrize("codes", [list("grün €".encode()), list(map(ord, "grün €"))])
def test_character_codes_are_text(tmp_path, codes):
    key = "observation/instruction"
    padded = np.array([codes + [0] * (16 - len(codes)), [0] * 16])
    data = demoreel.open(sources.custom(tmp_path, {key: rlds.tensor("int32", 16)}, {key: padded}))
    assert data.schema[key].role is Role.INSTRUCTION
    assert data[0][key][:].tolist() == ["grün €", ""]


def test_an_instruction_kept_once_an_episode(tmp_path, convert):
    key = "episode_metadata/language_instruction"
    episode = {"reward": np.zeros(2), key: ["stack"]}
    folder = sources.custom(
        tmp_path, {"reward": rlds.tensor("float32")}, episode, attributes={key: rlds.text()}
    )
    assert convert(folder).step_tasks() == ["stack", "stack"]


def test_droids_alternative_and_empty_instructions(tmp_path, convert):
    keys = ["language_instruction", "language_instruction_2", "language_instruction_3"]
    episodes = [[[""], [""], [""]], [["a"], ["b"], ["c"]]]
    records = [dict(zip(keys, episode, strict=True)) for episode in episodes]
    output = convert(sources.custom(tmp_path, dict.fromkeys(keys, rlds.text()), *records))
    assert output.step_tasks() == ["", "a"]
    assert output.values("language_instruction_3").tolist() == ["", "c"]
    assert "instruction is empty, and so is the task (in 1 episode" in notes_of(output.report)


def mutex(folder, side, encoding):
    frame = encode(paint(0, 0, 0, side, side)[..., ::-1].copy(), encoding.upper())
    camera = {"observation/image": rlds.image(side, side, 3, encoding=encoding)}
    return sources.custom(folder, camera, {"observation/image": [frame]}, name="utaustin_mutex")


@pytest.mark.parametrize("images", [False, True])
@pytest.mark.parametrize("encoding", ["png", "jpeg"])
def test_bgr_cameras_are_put_right(tmp_path, convert, encoding, images):
    data = demoreel.open(mutex(tmp_path, 128, encoding))
    assert read_paint(data[0]["observation/image"][0]) == (0, 0, 0)
    assert "--bgr none" in notes_of(data, "assumption")
    output = convert(data, images=images)
    frames = (output.images if images else output.frames)("observation.images.image")
    assert read_paint(frames[0]) == (0, 0, 0)


def test_bgr_can_be_overridden_and_a_preprocessed_copy_is_left_alone(tmp_path):
    def corner_is_red(data):
        return data[0]["observation/image"][0][5, 5].argmax() == 0

    original, copy = mutex(tmp_path / "a", 128, "png"), mutex(tmp_path / "b", 256, "jpeg")
    assert not corner_is_red(demoreel.open(original, bgr="none"))
    assert "BGR" not in notes_of(demoreel.open(original, bgr="none"))
    assert not corner_is_red(demoreel.open(copy))
    assert "--bgr observation/image" in notes_of(demoreel.open(copy), "assumption")
    assert corner_is_red(demoreel.open(copy, bgr="image"))
    assert corner_is_red(demoreel.open(copy, bgr="all"))
    with pytest.raises(UsageError, match="observation/image"):
        demoreel.open(copy, bgr="wrist")


@pytest.mark.parametrize(
    ("name", "feature", "role"),
    [
        ("observation/rgb", rlds.tensor("uint8", 64, 64, 3), Role.CAMERA),
        ("observation/grid", rlds.tensor("uint8", 4, 5, 3), Role.STATE),
        ("observation/range", rlds.image(64, 64, 1, dtype="uint16"), Role.DEPTH),
        ("observation/depth", rlds.tensor("float32", 64, 64), Role.DEPTH),
        ("observation/depth_extrinsics", rlds.tensor("float32", 4, 4), Role.STATE),
        ("observation/depth", rlds.image(64, 64, 3), Role.OTHER),
        ("observation/segmentation", rlds.image(64, 64, 3), Role.OTHER),
        ("observation/natural_language_embedding", rlds.tensor("float32", 512), Role.OTHER),
        ("action_dict/gripper", rlds.tensor("float64", 1), Role.ACTION),
    ],
)
def test_roles(tmp_path, name, feature, role):
    assert demoreel.open(sources.custom(tmp_path, {name: feature})).schema[name].role is role


@pytest.mark.parametrize(
    ("name", "folder", "fps"),
    [
        ("r2d2_faceblur", "mine", 15),
        ("liber_o10", "mine", 20),
        ("odd", "viola", 20),
        ("kuka", "toto", 10),
        ("unnamed", "bridge_data_v2", 5),
        ("spoc_robot", "download", None),
        ("utokyo_saytap_converted_externally_to_rlds", "download", 50),
        ("vima_converted_externally_to_rlds", "download", None),
    ],
)
def test_a_set_is_known_by_its_own_name_an_alias_or_its_folder(tmp_path, name, folder, fps):
    sources.toy(tmp_path, name=name).parent.rename(tmp_path / folder)
    assert demoreel.open(tmp_path / folder).fps == fps


def test_an_only_candidate_is_taken_aloud_and_never_from_among_others(tmp_path):
    features = {
        "observation/joints": rlds.tensor("float32", 7),
        "action/gripper": rlds.tensor("float32"),
        "action/pose": rlds.tensor("float32", 6, optional=True),
    }
    data = demoreel.open(sources.custom(tmp_path, features))
    described = demoreel.info(data)
    assert (described["state"], described["action"]) == (["observation/joints"], None)
    assert "observation/joints, the only candidate (override: --state" in notes_of(data)


def test_episodes_marked_invalid_are_pointed_out(tmp_path, convert):
    episodes = [{"reward": np.ones(1), "invalid": np.array(flag)} for flag in (False, True)]
    folder = sources.custom(
        tmp_path,
        {"reward": rlds.tensor("float32")},
        *episodes,
        attributes={"invalid": rlds.tensor("bool")},
    )
    warnings = notes_of(convert(folder).report, "warning")
    assert "`invalid` is kept like any other (in 1 episode of the source: 1)" in warnings
