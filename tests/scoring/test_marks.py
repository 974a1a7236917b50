"""Marks version 2: labels, lags, proposals, and the dataset that they belong to."""

from pathlib import Path

import pytest

from demoreel import Span, UsageError, edit
from demoreel.edit.marks_file import Marks, read_marks, write_marks
from support import memory

STORED = Path(__file__).parents[1] / "pins/stored/marks-v2/marks.json"


def three(**described):
    return memory.numbered((5, 3, 4), cameras=(), **described)


def steps_of(data):
    return [episode["observation/state"][:].tolist() for episode in data]


def test_stored_marks_of_version_2_apply():
    data = edit.apply_marks(three(), STORED)
    assert steps_of(data) == [[[1, 0], [1, 1]], [[2, 0]], [[2, 2], [2, 3]]]
    labels = data[0].labels
    assert (labels.success, labels.tags, labels.note) == (True, ("slow",), "ok")
    assert labels.subtasks == (Span(0, 2, "reach", proposed=True),)
    assert data[0]["action"][:, 0].tolist() == [1.125, 1.25]
    assert [e["language_instruction"][0] for e in data] == ["fold", "task 2", "task 2"]
    assert "episodes 0-1 were proposed" in data.notes[-1].text


def test_marks_survive_their_file(tmp_path):
    write_marks(read_marks(STORED), tmp_path / "copy.json")
    assert read_marks(tmp_path / "copy.json") == read_marks(STORED)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (three(name="cups"), "for the dataset 'memory'.* is 'cups'"),
        (memory.numbered((5, 3, 9), cameras=()), "episode 2 has 4 steps, and .* has 9"),
        (memory.numbered((5, 3), cameras=()), "has no such episode"),
    ],
)
def test_another_datasets_marks_are_refused(other, message):
    with pytest.raises(UsageError, match=message):
        edit.apply_marks(other, Marks(drop=[0]).named_for(three()))


def test_marks_hold_after_episodes_are_appended_or_edited():
    marks = Marks(drop=[0]).named_for(edit.trim(three(), 1)[1:])
    assert len(edit.apply_marks(memory.numbered((5, 3, 4, 6), cameras=()), marks)) == 3


def test_spans_count_the_sources_steps_and_follow_a_cut():
    marks = {"keep": {0: [(2, 5)]}, "labels": {0: {"subtasks": [(0, 3, "a"), (3, 5, "b")]}}}
    assert edit.apply_marks(three(), marks)[0].labels.subtasks == (Span(0, 1, "a"), Span(1, 3, "b"))


def test_dropping_one_piece_keeps_the_other():
    marks = Marks(keep={2: [(0, 1), (2, 4)]}).keeping(2, [(2, 4)])
    assert steps_of(edit.apply_marks(three(), marks))[2:] == [[[2, 2], [2, 3]]]
    assert len(edit.apply_marks(three(), marks.keeping(2, []))) == 2


def test_a_proposal_is_accepted_or_rejected():
    marks = read_marks(STORED)
    assert len(edit.apply_marks(three(), marks.rejected(0))) == 4
    assert not edit.apply_marks(three(), marks.rejected(1))[0].labels.subtasks
    assert edit.apply_marks(three(), marks.accepted(1))[0].labels.subtasks == (Span(0, 2, "reach"),)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ({"success": "yes"}, "success, of episode 0, is not true or false"),
        ({"subtasks": [[0, 3, "a"], [2, 4, "b"]]}, "overlap at step 2"),
        ({"subtasks": [[0, 9, "a"]]}, "has 5 steps"),
    ],
)
def test_bad_labels_are_refused(labels, message):
    with pytest.raises(UsageError, match=message):
        edit.apply_marks(three(), {"labels": {0: labels}})
