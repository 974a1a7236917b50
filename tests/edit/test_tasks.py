import h5py
import pytest

import demoreel
from demoreel import UsageError, edit
from support import hdf5_files
from support.memory import in_memory, numbered
from support.outputs import notes_of

WANTED = ["task 0", "pick, then plié", "task 2", "wipe"]


def tasks(dataset):
    return [episode["language_instruction"][0] for episode in dataset]


def from_file(tmp_path, content, name="tasks.csv"):
    path = tmp_path / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return edit.set_tasks(numbered(), path)


@pytest.mark.parametrize(
    "content",
    [
        'episode,task\n1,"pick, then plié"\n3,wipe\n',
        '1,"pick, then plié"\n3,wipe',
        "\ufeffEpisode Index;Instruction\r\n1;pick, then plié\r\n;\r\n3;wipe\r\n",
        "episode\ttask\r\n1\tpick, then plié\r\n3\twipe\r\n".encode("utf-16"),
        'My labels,\n,\nepisode , task\r1.0, "pick, then plié"\r2.0,\r3.0, wipe \r',
        'sep=,\n,task,notes,episode_id\n0,"pick, then plié",x,1\n1,wipe,,3\n',
        '# by hand\nepisode_1.hdf5,"pick, then plié"\ndemo_3,wipe\n',
        'My labels\n1,"pick, then plié"\n3,wipe\n',
        "1;pick, then plié\n3;wipe\n",
        "1,0;pick, then plié\n3,0;wipe\n",
        "Labels, March\nepisode|task|notes, if any\n1|pick, then plié|\n3|wipe|a, b\n",
        ',task\n0,\n1,"pick, then plié"\n2,\n3,wipe\n',
    ],
)
def test_tables_as_people_save_them(tmp_path, content):
    assert tasks(from_file(tmp_path, content)) == WANTED


@pytest.mark.parametrize(
    "content",
    [
        '{"1": "pick, then plié", "3": "wipe"}',
        '\ufeff[null, "pick, then plié", "", "wipe"]',
        '[{"episode": 1, "task": "pick, then plié"},\n{"episode": "3", "task": "wipe"}]',
        '{"episode_index": 1, "tasks": ["pick, then plié"], "length": 3}\n'
        '{"episode_index": 3, "tasks": ["wipe"], "length": 6}\n',
        '[{"episode": 1, "task": "pick, then plié", "score": NaN}, {"ep": 3, "task": "wipe"}]',
        '{"1": "pick,\xa0then plié", "3": "wipe\\u0000"}',
        '{"tasks": {"task 1": "pick, then plié", "3": "wipe"}}',
    ],
)
def test_json_as_people_write_it(tmp_path, content):
    assert tasks(from_file(tmp_path, content, "tasks.json")) == WANTED


def test_ranges_and_replacements(tmp_path):
    assert tasks(from_file(tmp_path, "episodes,task\n0-2,a\n")) == ["a", "a", "a", "task 0"]
    assert tasks(from_file(tmp_path, "old,new\ntask 0,b\n")) == ["b", "task 1", "task 2", "b"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("episode,task\n1,pick, then place\n", "line 2 has more than 2 cells"),
        ("episode,task\n1,a\n1,b\n", "line 3: 1 has another instruction"),
        ("episode,task\nfirst,a\n", "line 2: 'first' is not an episode"),
        ("episode,task\n4,a\n", "no episode 4"),
        ('episode,task\n1,"a\n2,b\n', "line 2: a quote is not closed"),
        ("episode,task\n1,plié\n".encode("cp1252"), "Save it as UTF-8"),
        ("episode,task\n#N/A,a\n", "'#N/A' is not an episode"),
        ("old,new\ntsak 0,a\n", "no episode has the instruction 'tsak 0'"),
        ("task_index,task\n0,a\n1,b\n", "line 1: 'task_index' is not an episode"),
        ("#DIV/0!,a\n1,b\n", "line 1: '#DIV/0!' is not an episode"),
        (",a\n1,b\n", "line 1: '' is not an episode"),
        ("a,b\nc,d\n", "no heading"),
        ("", "no instruction"),
        ('{"1": 5}', "not an instruction"),
        ('[{"task_index": 0, "task": "a"}]', "has the keys task_index, task"),
    ],
)
def test_files_that_could_be_misread_are_refused(tmp_path, content, message):
    with pytest.raises(UsageError, match=message):
        from_file(tmp_path, content)


def test_a_text_that_replaces_nothing_gets_a_warning():
    data = edit.set_tasks(numbered(), {"task 2": "a", "tsak 1": "b"})
    assert notes_of(data) == "no episode has the instruction 'tsak 1'"


def test_groots_copy_of_the_task_changes_with_it_and_other_wordings_get_a_warning():
    copy = "annotation.human.action.task_description"
    episode = {"instruction": ["left"], copy: ["left"], "instruction_2": ["left"]}
    data = in_memory([episode | {"action": [[0.0] * 14]}])
    changed = edit.set_task(data, "wipe")
    assert [changed[0][name][0] for name in episode] == ["wipe", "wipe", "left"]
    assert "instruction_2 still goes with the old" in notes_of(changed, "warning")
    assert [edit.mirror(data, "aloha")[0][name][0] for name in episode] == ["right"] * 3


def test_an_instruction_that_is_also_an_attribute_changes_in_both():
    episode = {"task": ["left"], "action": [[0.0] * 14]}
    data = in_memory([episode], attrs=[{"task": "left", "operator": "left"}])
    assert edit.set_task(data, "wipe")[0].attrs == {"task": "wipe", "operator": "left"}
    assert edit.mirror(data, "aloha")[0].attrs == {"task": "right", "operator": "left"}
    assert edit.drop(data, "task")[0].attrs == {"operator": "left"}


def test_a_dataset_without_instructions_gets_the_field(convert):
    bare = edit.drop(numbered((2, 1)), "language_instruction")
    assert convert(edit.set_task(bare, "fold")).step_tasks() == ["fold"] * 3
    partly = edit.set_tasks(bare, {1: "fold"})
    assert tasks(partly) == ["", "fold"]
    assert "episodes 0 is not listed" in notes_of(partly, "warning")


def test_attributes_that_repeat_the_instruction_under_other_names_follow_it(tmp_path):
    folder = hdf5_files.write_aloha(tmp_path / "aloha", (2,))
    with h5py.File(folder / "episode_0.hdf5", "a") as file:
        file.attrs["instruction"] = "use the left arm"
        file.attrs["instructions"] = ["use the left arm", "left, please"]
        file.attrs["task_folder"] = "left_cups"
    data = demoreel.open(folder)
    edits = {"mirrored": edit.mirror(data), "set": edit.set_task(data, "wipe")}
    expected = {"mirrored": ["use the right arm", "right, please"], "set": ["wipe", "wipe"]}
    for name, edited in edits.items():
        demoreel.write(edited, tmp_path / name, format="aloha", workers=1)
        with h5py.File(next((tmp_path / name).glob("*.hdf5"))) as file:
            assert file.attrs["instruction"] == expected[name][0]
            assert list(file.attrs["instructions"].astype(str)) == expected[name]
            assert file.attrs["task_folder"] == "left_cups"


def test_blank_cells_of_a_data_frame_change_nothing():
    listed = {0: None, 1: "pick, then plié", 2: float("nan"), 3: "wipe"}
    assert tasks(edit.set_tasks(numbered(), listed)) == WANTED
    with pytest.raises(UsageError, match="5 is not an instruction"):
        edit.set_tasks(numbered(), {1: 5})
