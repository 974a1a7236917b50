"""lerobot reads the spans of marks and of label tables on the right painted frames."""

import pickle

import pytest

import demoreel
from demoreel import edit
from support.memory import numbered
from support.painted import read_paint

pytestmark = pytest.mark.oracle


def test_marked_spans_are_on_the_right_frames(run_script, tmp_path):
    (tmp_path / "labels.csv").write_text("episode,subtask,start,stop\n1,push,0,2\n1,lift,2,6\n")
    data = edit.labels_from(numbered((8, 6), cameras=["front"], fps=30.0), tmp_path / "labels.csv")
    labels = {0: {"subtasks": [(0, 4, "reach"), (4, 8, "grasp")]}}
    marked = edit.apply_marks(data, {"keep": {0: [(2, 7)]}, "labels": labels})
    demoreel.write(marked, tmp_path / "out", workers=1)
    run_script("lerobot_subtasks.py", tmp_path / "seen.pickle", tmp_path / "out")

    steps = pickle.loads((tmp_path / "seen.pickle").read_bytes())
    assert [(*read_paint(frame)[:2], subtask) for frame, subtask in steps] == [
        *((0, step, "reach" if step < 4 else "grasp") for step in range(2, 7)),
        *((1, step, "push" if step < 2 else "lift") for step in range(6)),
    ]
