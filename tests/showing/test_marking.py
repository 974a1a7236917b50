"""What the viewer's requests do to the marks, and what the exported commands then write."""

import json

import h5py
import numpy as np
import pytest

import demoreel
from demoreel import UsageError, edit
from support import hdf5_files, sources
from support.memory import numbered
from support.outputs import digests
from support.viewing import get, listed, mark, outline, pieces, put, run_exported


def marks_of(viewer, episode):
    return get(viewer, f"episodes/{episode}/marks")


def keep(viewer, episode, first, last):
    mark(viewer, episode, "keep from", step=first)
    mark(viewer, episode, "keep to", step=last)


def exported(viewer, out, kind="copy"):
    return run_exported(put(viewer, "export", dryRun=kind == "inPlace")[1][kind], out)


def test_marks_survive_a_restart_and_both_commands_apply_them(tmp_path, view):
    source = sources.toy(tmp_path, {"train": [[5, 3, 6]]})
    before = digests(source)
    first = view(source)
    mark(first, [0, 1], "drop", value=True)
    mark(first, 0, "drop", value=False)
    keep(first, 2, 0, 1)
    keep(first, 2, 4, 5)
    first.close()

    second = view(source)
    assert (marks_of(second, 1)["dropped"], marks_of(second, 2)["keep"]) == (True, [[0, 2], [4, 6]])
    expected = [(0, 0, 5), (2, 0, 2), (2, 4, 6)]
    assert pieces(exported(second, tmp_path / "out")) == expected
    assert get(second, "status")["counts"]["written"] == 3
    assert digests(source) == before
    assert get(view(sources.toy(tmp_path / "other")), "marks")["drop"] == []

    assert pieces(exported(second, None, "inPlace")) == expected
    # The marks are spent, and would now hit other episodes.
    third = view(source)
    assert get(third, "marks")["drop"] == []
    assert ".old1.json" in get(third, "status")["findings"][-1]["text"]


def test_marks_made_on_an_edited_view_are_in_the_sources_numbers(view):
    dataset = edit.set_labels(numbered([4, 30], cameras=[]), {1: {"subtasks": [(0, 12, "reach")]}})
    whole = view(dataset)
    keep(whole, 1, 0, 2)
    keep(whole, 1, 8, 12)
    # This view's steps are the source's 10, 12, 14 and so on.
    viewer = view(edit.resample(edit.trim(edit.select(dataset, episodes="1"), 10), 5, delta="none"))
    assert marks_of(viewer, 1)["keep"] == [[0, 2]]
    keep(viewer, 1, 4, 6)
    mark(viewer, 1, "add subtask", step=3, text="lift")
    assert marks_of(viewer, 1)["subtasks"] == [[0, 1, "reach"], [1, 4, "lift"]]
    saved = get(viewer, "marks")
    assert saved["keep"] == {"1": [[0, 3], [8, 13], [18, 23]]}
    assert saved["labels"]["1"]["subtasks"] == [[0, 12, "reach"], [12, 18, "lift"]]


def test_a_selection_is_exported_as_it_is_listed(tmp_path, view, view_command):
    source = sources.toy(tmp_path, {"train": [[2] * 6]})
    viewer = view_command(source, "--episodes", "2-4")
    assert len(exported(viewer, tmp_path / "unmarked")) == 3
    mark(viewer, 3, "drop", value=True)
    assert listed(viewer, show="kept") == [2, 4]
    in_python = view(edit.select(demoreel.open(source), source_episodes="2-4"))
    for name, each in {"a": viewer, "b": in_python}.items():
        assert [piece[0] for piece in pieces(exported(each, tmp_path / name))] == [2, 4]
    assert [piece[0] for piece in pieces(exported(viewer, None, "inPlace"))] == [0, 1, 2, 4, 5]


@pytest.mark.parametrize("same_file", [False, True])
def test_dropping_one_piece_keeps_the_other(tmp_path, view_command, same_file):
    source, file = sources.toy(tmp_path, {"train": [[9, 4, 2]]}), tmp_path / "marks.json"
    file.write_text('{"version": 1, "drop": [2], "keep": {"0": [[0, 3], [5, 9]], "1": [[1, 4]]}}')
    viewer = view_command(source, "--marks", file, *["--save-marks", file] * same_file)
    first, second, _ = listed(viewer)
    mark(viewer, second, "drop", value=True)
    assert listed(viewer, show="dropped") == [second]
    assert pieces(exported(viewer, tmp_path / "one")) == [(0, 0, 3), (1, 1, 4)]
    mark(viewer, first, "drop", value=True)
    mark(viewer, second, "drop", value=False)
    mark(viewer, second, "keep from", step=1)
    assert pieces(exported(viewer, tmp_path / "other")) == [(0, 6, 9), (1, 1, 4)]


def test_another_datasets_marks_are_refused_and_stray_marks_can_be_removed(tmp_path, view):
    file = tmp_path / "marks.json"
    mark(view(numbered(name="towels"), save_marks=file), 1, "drop", value=True)
    for other in (numbered(name="cups"), numbered((5, 3, 4, 7), name="towels")):
        with pytest.raises(UsageError, match="these marks are for"):
            view(other, save_marks=file)
        with pytest.raises(UsageError, match="these marks are for"):
            edit.apply_marks(other, file)

    file.write_text('{"version": 1, "drop": [1, 70], "keep": {"80": [[0, 2]]}}')
    viewer = view(numbered(), save_marks=file)
    status = get(viewer, "status")
    assert (status["unnamedMarks"], status["counts"]["others"]) == (True, 2)
    put(viewer, "marks", do="remove others")
    assert len(edit.apply_marks(numbered(), file)) == 3


def test_everything_is_undone_and_redone_but_not_over_anothers_work(view):
    viewer, elsewhere = view(numbered()), view(numbered())
    files = [get(viewer, "marks")]
    for episodes, do, request in [
        ([0, 1, 2], "drop", {"value": True}),
        (1, "keep to", {"step": 1}),
        ([1, 3], "tags", {"add": ["a"], "remove": []}),
        (3, "add subtask", {"step": 2, "text": "reach"}),
    ]:
        mark(viewer, episodes, do, **request)
        files.append(get(viewer, "marks"))
    for do, expected in [("undo", files[-2::-1]), ("redo", files[1:])]:
        assert [put(viewer, "marks", do=do) and get(viewer, "marks") for _ in expected] == expected

    mark(elsewhere, 3, "note", text="mine")
    assert "changed elsewhere" in put(viewer, "marks", do="undo")[1]["error"]
    assert marks_of(viewer, 3)["note"] == "mine"


def test_subtask_ends_move_with_their_neighbours(view):
    viewer = view(numbered([30], cameras=[]))
    for step, text in [(9, "a"), (24, "c"), (14, "b")]:
        mark(viewer, 0, "add subtask", step=step, text=text)
    for request, expected in [
        ({"step": 0, "stop": 8}, [[0, 8, "a"], [8, 15, "b"], [15, 25, "c"]]),
        ({"step": 20, "stop": 30}, [[0, 8, "a"], [8, 15, "b"], [15, 30, "c"]]),
        ({"step": 20, "start": 5}, [[0, 5, "a"], [5, 30, "c"]]),
    ]:
        mark(viewer, 0, "move subtask", **request)
        assert marks_of(viewer, 0)["subtasks"] == expected
    assert get(viewer, "texts")["subtasks"] == ["a", "c"]


def test_unreviewed_proposals_can_be_removed_at_once(tmp_path, view):
    file = tmp_path / "marks.json"
    proposed = {"0": {"drop": "idle"}, "1": {"drop": "idle"}}
    file.write_text(json.dumps({"version": 2, "drop": [0, 1, 2], "proposed": proposed}))
    viewer = view(numbered(), save_marks=file)
    mark(viewer, 0, "accept")
    put(viewer, "marks", do="remove proposals")
    assert (listed(viewer, show="dropped"), listed(viewer, show="reviewed")) == ([0, 2], [0])


def test_marks_that_make_no_sense_or_cannot_be_saved_are_refused(tmp_path, view):
    viewer = view(numbered([5]))
    for step in (5, -1, 0.5, "all", None, True):
        assert put(viewer, "marks", do="keep from", episodes=[0], step=step)[0] == 400
    assert put(viewer, "marks", do="drop", episodes=[0], value="yes")[0] == 400
    assert put(viewer, "marks", do="drop", episodes=[0, 9], value=True)[0] == 404
    assert not viewer.marks_file.exists()

    (tmp_path / "file").touch()
    stuck = view(numbered([5]), save_marks=tmp_path / "file/marks.json")
    assert put(stuck, "marks", do="drop", episodes=[0], value=True)[0] == 400
    assert not outline(stuck, 0)["marks"]["dropped"]


def test_a_file_that_is_not_marks_or_is_in_the_source_is_never_written(tmp_path, view):
    source = sources.toy(tmp_path)
    with pytest.raises(UsageError, match="never modified"):
        view(source, save_marks=source / "marks.json")
    (tmp_path / "other.json").write_text('{"precious": 1}')
    with pytest.raises(UsageError, match=r"other\.json"):
        view(source, save_marks=tmp_path / "other.json")


def test_a_format_that_is_only_read_is_exported_to_another(tmp_path, view_command):
    (source := tmp_path / "tables").mkdir()
    for number in range(2):
        np.savez(
            source / f"{number}.npz", state=np.full((3, 2), number, float), action=np.ones((3, 2))
        )
    demoreel.draft_map(source, tmp_path / "map.toml", fps=10)
    viewer = view_command(source, "--map", tmp_path / "map.toml")
    mark(viewer, 0, "drop", value=True)
    mark(viewer, 1, "instruction", text="stay")
    assert "does not write" in put(viewer, "export")[1]["notInPlace"]
    (episode,) = exported(viewer, tmp_path / "out")
    assert episode["observation.state"][:].tolist() == [[1, 1]] * 3


def test_a_dataset_from_python_is_exported_with_its_reading_options(tmp_path, view, monkeypatch):
    (source := tmp_path / "tables").mkdir()
    np.savez(source / "0.npz", state=np.arange(12.0).reshape(6, 2), action=np.ones((6, 2)))
    demoreel.draft_map(source, tmp_path / "map.toml", fps=10)
    monkeypatch.chdir(tmp_path)
    data = demoreel.open("tables", map="map.toml", robot="my arm")
    monkeypatch.chdir(source)
    viewer = view(data[:1])
    keep(viewer, 0, 2, 3)
    mark(viewer, 0, "instruction", text="stay")
    copy = exported(viewer, tmp_path / "out")
    assert (copy.robot, copy[0]["observation.state"][:].tolist()) == ("my arm", [[4, 5], [6, 7]])


def test_no_command_is_offered_that_would_refuse(tmp_path, view):
    source = hdf5_files.write_aloha(tmp_path / "aloha", (5, 4))
    (source / "episode_1.hdf5").rename(source / "second.hdf5")
    viewer = view(source)
    commands = put(viewer, "export", dryRun=True)[1]
    assert (commands["inPlace"], commands["copyFails"]) == (None, None)
    assert "cannot change in place" in commands["notInPlace"]
    for episode in range(2):
        mark(viewer, episode, "drop", value=True)
    assert "episode" in put(viewer, "export", dryRun=True)[1]["copyFails"]


def test_unreviewed_proposals_are_not_offered_in_place(tmp_path, view):
    marks = {"version": 2, "drop": [0], "proposed": {"0": {"drop": "it is idle"}}}
    (file := tmp_path / "marks.json").write_text(json.dumps(marks))
    viewer = view(sources.toy(tmp_path, {"train": [[5, 3]]}), save_marks=file)
    assert "review or remove the proposals" in put(viewer, "export")[1]["notInPlace"]
    assert get(viewer, "status")["counts"]["dropped"] == 0
    assert mark(viewer, 0, "accept")["status"]["counts"]["dropped"] == 1
    assert put(viewer, "export")[1]["notInPlace"] is None


def test_no_command_is_offered_for_a_dataset_that_none_can_open(tmp_path, view):
    data = demoreel.open(sources.toy(tmp_path, {"train": [[5, 3]]}))
    commands = put(view(edit.merge([data[1:], data[:1]])), "export")[1]
    assert (commands["copy"], commands["inPlace"]) == (None, None)
    assert "apply_marks" in commands["notInPlace"]


def test_marks_do_not_pass_to_other_episodes_of_the_same_length(tmp_path, view):
    def record(values):
        (source := tmp_path / "aloha").mkdir(exist_ok=True)
        for number, value in enumerate(values):
            with h5py.File(source / f"episode_{number}.hdf5", "w") as file:
                file["action"] = file["observations/qpos"] = np.full((4, 14), value, np.float32)
        return source

    first = view(record([0, 1, 2]))
    mark(first, 1, "drop", value=True)
    assert len(edit.apply_marks(demoreel.open(record([0, 1, 2, 3])), first.marks_file)) == 3
    # The episode has been deleted, and another has been recorded.
    source = record([0, 2, 3, 4])
    with pytest.raises(UsageError, match="episode 2 has other actions"):
        edit.apply_marks(demoreel.open(source), first.marks_file)
    assert not marks_of(view(source), 1)["dropped"]
