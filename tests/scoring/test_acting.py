"""Choosing by expression, editing some episodes, pauses, label tables, and the commands."""

import csv
import json
import os
from dataclasses import replace

import numpy as np
import pyarrow.parquet as pq
import pytest

import demoreel
from demoreel import Span, UsageError, edit
from demoreel.scoring import run as scoring
from support import memory
from support.commands import succeeds as run
from support.demonstrations import dataset, demonstration, filmed

NASTY = '=HYPERLINK("x")<script>'


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """Ten episodes. Number 3 never moves, 4 has a misspelt task, and 5 a task that is markup."""
    episodes = [demonstration(n, 60 + n) | {"day": n // 5, "success": n != 1} for n in range(10)]
    episodes[3] |= {name: episodes[3][name][[0] * 63] for name in ("state", "action")}
    episodes[4]["task"], episodes[5]["task"] = "Pick up teh cube", NASTY
    folder = tmp_path_factory.mktemp("scoring") / "cubes"
    demoreel.write(dataset([filmed(e, n) for n, e in enumerate(episodes)]), folder, workers=1)
    return folder


def test_score_writes_marks_tasks_and_a_page(stored, tmp_path):
    marks, tasks, page = (tmp_path / name for name in ("marks.json", "tasks.json", "page.html"))
    saving = ("--save-marks", marks, "--save-tasks", tasks, "--report", page)
    result = json.loads(run("score", stored, stored, "--json", "--workers", 1, *saving).stdout)
    assert [e["episode"] for e in result["episodes"] if e["flags"]] == [3]
    edited = edit.apply(demoreel.open(stored), marks=marks, tasks_from=tasks)
    assert demoreel.info(edited)["tasks"] == {"pick up the cube": 8, NASTY: 1}
    text = page.read_text()
    assert "the robot hardly moves" in text
    assert "data:image/jpeg" in text
    assert "Difference, in deviations" in text
    assert "<script" not in text
    assert "&lt;script" in text


def test_scores_are_kept_until_the_files_change(stored, monkeypatch):
    first = demoreel.score(stored, workers=1)
    monkeypatch.setattr(scoring, "Measurer", None)
    assert demoreel.score(stored) == first
    chosen = edit.apply(
        demoreel.open(stored), episodes="0-7", where="success and not flags and day < 1"
    )
    assert list(chosen.numbers) == [0, 2, 4]
    os.utime(next(stored.glob("data/*/*.parquet")), (1, 1))
    with pytest.raises(TypeError, match="not callable"):
        demoreel.score(stored)


def test_the_scores_of_edited_and_merged_datasets_are_kept(stored, monkeypatch):
    def merged(scale):
        data = demoreel.open(stored)
        return edit.merge([data[:8], edit.affine(edit.trim_idle(data[8:]), "action", scale=scale)])

    def computed():
        return edit.merge([merged(1), edit.compute(merged(1), "action", np.abs, inputs="action")])

    options = {"images": False, "workers": 1}
    first = demoreel.score(merged(100), **options)
    assert [e.flags[0].code for e in first.episodes[8:]] == ["wrong-unit"] * 2
    demoreel.score(computed(), **options)
    monkeypatch.setattr(scoring, "Measurer", None)
    assert demoreel.score(merged(100), **options) == first
    # The last has the record of the first, and other values.
    for changed in (merged(2), computed(), replace(merged(3), edits=merged(100).edits)):
        with pytest.raises(TypeError, match="not callable"):
            demoreel.score(changed, **options)


def test_the_table_is_saved_without_formulas_and_gives_labels_back(stored, tmp_path):
    output = run("info", stored, "--episodes-table", tmp_path / "rows.csv", "--no-scores").stdout
    assert "60 to 69 steps" in output
    assert "8         pick up the cube" in output
    with (tmp_path / "rows.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["length"] for row in rows] == [str(60 + n) for n in range(10)]
    assert rows[5]["task"] == f"'{NASTY}"
    labelled = edit.labels_from(memory.numbered([2] * 10, cameras=()), tmp_path / "rows.csv")
    assert [episode.labels.success for episode in labelled] == [n != 1 for n in range(10)]
    table = demoreel.table(stored, save=tmp_path / "rows.parquet", workers=1)
    assert pq.read_table(tmp_path / "rows.parquet").to_pylist() == table.to_pylist()
    assert table["rank"][3].as_py() == 10


def test_labels_come_from_a_table_with_a_row_for_each_span(tmp_path):
    file = tmp_path / "labels.csv"
    file.write_text(
        "Episode;Success;Tags;Subtask;Start;End\n0;yes;slow, dark;reach;0;2\n0;;;grasp;2;5\n1-2;0\n"
    )
    labels = [episode.labels for episode in edit.apply(memory.numbered(), labels_from=file)]
    assert [each.success for each in labels] == [True, False, False, None]
    assert labels[0].tags == ("slow", "dark")
    assert labels[0].subtasks == (Span(0, 2, "reach"), Span(2, 5, "grasp"))
    file.write_text("episode,success\n0,maybe\n")
    with pytest.raises(UsageError, match="row 2: success cannot be 'maybe'"):
        edit.labels_from(memory.numbered(), file)


def test_only_keeps_order_and_splits_and_is_written(convert):
    data = memory.numbered(splits={"train": [0, 1, 2], "val": [3]})
    marks = {"keep": {1: [(0, 1), (1, 3)]}, "drop": [2]}
    edited = edit.only(data, "1-2", lambda part: edit.apply_marks(part, marks, by_source=True))
    assert [(e.origin.episode, e.length) for e in edited] == [(0, 5), (1, 1), (1, 2), (3, 6)]
    assert edited.splits == {"train": (0, 1, 2), "val": (3,)}
    output = convert(edit.apply(data, only="1", rename="top=wrist,wrist=top"))
    cameras = [camera for *_, camera in output.painted("observation.images.top")]
    assert cameras == [0] * 5 + [1] * 3 + [0] * 10


def test_only_may_name_episodes_that_a_choice_leaves_out():
    edited = edit.apply(memory.numbered(), delete="2", only="1-2", trim="1:")
    assert [(e.origin.episode, e.length) for e in edited] == [(0, 5), (1, 2), (3, 6)]
    with pytest.raises(UsageError, match="There is no episode 4"):
        edit.apply(memory.numbered(), delete="2", only="1-4", trim="1:")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"drop": "top"}, "only the others have"),
        ({"resize": "8x8"}, "another shape"),
        ({}, "needs an edit"),
        ({"delete": "1", "trim": "1:"}, "leave out every episode"),
    ],
)
def test_only_refuses_edits_after_which_episodes_would_not_fit(options, message):
    with pytest.raises(UsageError, match=message):
        edit.apply(memory.numbered(), only="1", **options)


def test_no_op_steps_are_removed_as_openvla_does(convert):
    action = np.zeros((8, 7), np.float32)
    action[[1, 5], 0], action[3:, 6] = 0.01, 1
    state = np.arange(8, dtype=np.float32)[:, None].repeat(7, 1)
    data = edit.set_embodiment(
        memory.in_memory([{"action": action, "observation/state": state}] * 2), "bridge"
    )
    shortened = edit.remove_pauses(edit.set_labels(data, {0: {"subtasks": [(3, 8, "lift")]}}))
    assert shortened[0]["observation/state"][:, 0].tolist() == [1, 3, 5]
    assert shortened[0].labels.subtasks == (Span(1, 3, "lift"),)
    assert "removed 10 of 16 steps" in str(convert(shortened).report.notes)


def test_a_pause_between_targets_is_removed():
    target = np.array([0, 1, 2, 2, 2, 2, 3, 4], np.float32)[:, None]
    data = memory.in_memory([{"action": target, "observation/state": target}])
    assert edit.remove_pauses(data)[0]["action"][:, 0].tolist() == [0, 1, 2, 3, 4]


def test_trim_idle_keeps_the_motion_of_short_real_episodes(samples):
    data = demoreel.open(samples / "rlds/octo_bridge_debug")

    def path(episode):
        return np.linalg.norm(np.diff(episode["observation/state"][:, :3], axis=0), axis=1).sum()

    assert min(path(b) / path(a) for a, b in zip(data, edit.trim_idle(data), strict=True)) > 0.97


def test_a_tiny_move_of_a_resting_finger_is_no_jump():
    random, episodes = np.random.default_rng(0), []
    for number in range(8):
        state = np.sin(np.linspace(0, 3, 100)[:, None] + number + np.arange(3))
        state[:, 2] = (
            random.uniform(0, 1.4e-5, 100) + (number == 1) * (np.arange(100) > 42) * 2.4e-4
        )
        episodes.append({"observation/state": state, "action": state[:, :2]})
    report = demoreel.check(memory.in_memory(episodes), workers=1)
    assert "sudden-jump" not in {finding.code for finding in report.findings}
    assert repr(report) == str(report)


def test_notebooks_show_users_text_as_text(stored):
    data = demoreel.open(stored)
    assert "<td>observation.images.top</td>" in data._repr_html_()
    assert "&lt;script&gt;" in data[5]._repr_html_()


def test_windows_start_in_no_pause():
    action = np.r_[0:30, [29] * 20, 30:40, [39] * 3, 40:50].astype(np.float32)[:, None]
    data = memory.in_memory([{"action": action[30:50]}, {"action": action}])
    windows = demoreel.Windows(data, {"action": range(4)}, skip=(2, 0), skip_idle=True)
    starts = [(int(sample["episode"]), int(sample["step"])) for sample in windows]
    assert starts == [(1, step) for step in (*range(2, 20), *range(50, 63))]


def test_real_droid_episodes_have_the_known_number_of_starts(samples):
    files = sorted((samples / "folders/droid_json_mp4/annotation").glob("*/*.json"))
    episodes = [
        {"action": np.array(json.loads(f.read_text())["action.joint_velocity"])} for f in files
    ]
    assert len(demoreel.Windows(memory.in_memory(episodes), "action", skip_idle=True)) == 2247
