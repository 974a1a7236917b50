from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import demoreel
from demoreel import Role, UsageError, edit
from demoreel.model.schema import Schema
from support import hdf5_files, sources
from support.embodiments import described
from support.memory import in_memory, numbered
from support.outputs import notes_of


def with_field(data, name, **changes):
    fields = {**data.schema, name: replace(data.schema[name], **changes)}
    return replace(data, schema=Schema(fields.values(), data.schema.vectors))


def test_tasks_are_numbered_by_text_and_their_statistics_follow(convert):
    both = [edit.set_task(numbered((2,)), "open"), edit.set_task(numbered((6,)), "close")]
    output = convert(edit.merge(both))
    assert output.step_tasks() == ["open"] * 2 + ["close"] * 6
    assert output.stats["task_index"]["max"] == [1]
    assert output.stats["task_index"]["mean"] == [0.75]
    assert output.stats["episode_index"]["max"] == [1]


def test_a_list_of_paths_is_a_merge_that_knows_each_episodes_source(tmp_path):
    folders = [sources.toy(tmp_path / side, {"train": [[2]], "val": [[3]]}) for side in "ab"]
    data = demoreel.open(folders)
    assert (data.format, data.inputs) == ("rlds", tuple(folders))
    assert data.splits == {"train": (0, 2), "val": (1, 3)}
    origin = data[3].origin
    assert (origin.dataset, origin.episode) == ("b/toy/1.0.0", 1)
    assert (data.folder / origin.file).is_file()


def test_sources_that_share_only_the_root_leave_no_path_behind():
    merged = edit.merge([numbered((1,), path=Path(path)) for path in ("/data/a", "/home/me/a")])
    assert (merged[1].origin.dataset, merged[1].origin.file) == ("memory_2", "memory")
    assert "home" not in repr(merged.edits)


def test_formats_pair_by_role_and_short_name(tmp_path, convert):
    aloha = demoreel.open(hdf5_files.write_aloha(tmp_path / "aloha", (3, 2)))
    convert(edit.set_task(aloha, "fold"), out="copy")
    merged = edit.merge([aloha, demoreel.open(tmp_path / "copy")])
    assert merged.format == "mixed"
    assert not any(merged.schema[name].optional for name in aloha.schema)
    for name in ("observations/qpos", "observations/effort", "action"):
        assert np.array_equal(merged[3][name], aloha[1][name])
    painted = convert(merged).painted("observation.images.cam_left_wrist")
    assert painted == [(0, 0, 1), (0, 1, 1), (0, 2, 1), (1, 0, 1), (1, 1, 1)] * 2


def test_an_action_in_parts_meets_a_whole_one():
    parts = in_memory([{"action/move": [[1.0, 2.0]], "action/grip": [3.0]}])
    whole = in_memory([{"action": np.array([[4, 5, 6]], np.float32)}])
    merged = edit.merge([edit.set_action(parts, "move,grip"), whole])
    assert [episode["action"][0].tolist() for episode in merged] == [[1, 2, 3], [4, 5, 6]]
    assert merged[1]["action"][:].dtype == np.float64


def test_dimensions_with_the_same_names_in_another_order_are_put_right():
    first = with_field(numbered((1,)), "action", dimension_names=("x", "y", "z"))
    merged = edit.merge([first, with_field(first, "action", dimension_names=("z", "x", "y"))])
    assert [episode["action"][0].tolist() for episode in merged] == [[0, 1, 2], [1, 2, 0]]


def test_lesser_fields_may_vary_or_be_absent():
    first = in_memory([{"action": [[0.0]], "states": np.ones((1, 2)), "reward": [1]}])
    second = in_memory(
        [{"action": [[0.0]], "states": np.ones((1, 3)), "reward": [[0.5]], "x": [1]}]
    )
    merged = edit.merge([first, second])
    assert [len(episode["states"][0]) for episode in merged] == [2, 3]
    assert [episode["reward"][:].tolist() for episode in merged] == [[1], [0.5]]
    assert (merged.schema["x"].optional, "x" in merged[0]) == (True, False)
    assert "only some of the sources have x" in notes_of(merged, "warning")


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (numbered(fps=30.0), "fps is 10 in memory, 30 in memory_2. .*resample.* 10"),
        (numbered(fps=None), "fps="),
        (numbered(size=(20, 20)), "40x40x3 in memory, 20x20x3 in memory_2. .*resize"),
        (numbered(width=4), "shape of action"),
        (numbered(cameras=("top", "side")), "observation/wrist is not in .*rename"),
    ],
)
def test_sources_that_do_not_fit_are_refused(other, message):
    with pytest.raises(UsageError, match=message):
        edit.merge([numbered(), other])


def test_absolute_and_delta_actions_are_not_mixed():
    with pytest.raises(UsageError, match="delta"):
        edit.merge([with_field(numbered(), "action", delta=delta) for delta in (True, False)])


def test_a_missing_camera_is_accepted_on_request():
    merged = edit.merge([numbered(cameras=["top"]), numbered()], allow_missing=True)
    assert [field.optional for field in merged.schema.with_role(Role.CAMERA)] == [False, True]


def test_only_side_files_that_all_share_keep_their_names(tmp_path):
    for name, text in {"same_a": "1", "same_b": "1", "own_a": "2", "own_b": "3"}.items():
        (tmp_path / name).write_text(text)
    datasets = [
        numbered(name=side, side_files={n: tmp_path / f"{n}_{side}" for n in ("same", "own")})
        for side in "ab"
    ]
    files = edit.merge(datasets).side_files
    texts = {name: path.read_text() for name, path in files.items()}
    assert texts == {"same": "1", "merged/a/own": "2", "merged/b/own": "3"}


def test_a_dimension_is_not_paired_with_another_when_its_own_lies_elsewhere():
    first = with_field(numbered((1,)), "action", dimension_names=("x", "y", "grip"))
    second = with_field(first, "action", dimension_names=("gripper", "x", "y"))
    with pytest.raises(UsageError, match="x, y lies at another place of action"):
        edit.merge([first, second])
    merged = edit.apply([first, second], dims="action[x,y]")
    assert [episode["action"][0].tolist() for episode in merged] == [[0, 1], [1, 2]]


def test_only_metadata_that_the_output_cannot_follow_is_noted():
    def notes(**second):
        info = {"total_frames": 5, "splits": {"train": "0:1"}, "licence": "MIT"}
        both = [replace(numbered((2,)), attrs={"info": i}) for i in (info, info | second)]
        return [note.text for note in edit.merge(both).notes if "metadata" in note.text]

    assert notes(total_frames=9, splits={"train": "0:2"}) == []
    assert "differs in info/licence;" in notes(licence="CC0")[0]


def test_a_mode_that_cannot_be_converted_names_both_sources(tmp_path):
    both = [
        described(
            tmp_path,
            [{"action": np.zeros((3, 2))}],
            [{"field": "action", "kind": "joint", "mode": mode}],
            path=Path(f"/data/{name}"),
        )
        for name, mode in (("a", "velocity"), ("b", "absolute"))
    ]
    with pytest.raises(UsageError, match=r"/data/b .* of /data/a\. .* is absolute, .* to velocity"):
        edit.merge(both)
