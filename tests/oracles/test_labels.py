"""lerobot finds the right subtask on each painted frame, after edits and conversions."""

import pickle

import pytest

import demoreel
from demoreel import edit
from support.lerobot_files import add_labels, write_lerobot
from support.memory import in_memory, numbered_episode
from support.painted import read_paint

pytestmark = pytest.mark.oracle

LENGTHS = (10, 9, 12)


def test_labels_are_on_the_right_frames(run_script, tmp_path):
    def written(data, name, format="lerobot"):
        demoreel.write(data, tmp_path / name, format, workers=1)
        return demoreel.open(tmp_path / name)

    def edited(data):
        data = edit.resample(edit.trim(data, 1), 15, "none")
        return edit.rename(data, {"top": "front"})

    source = demoreel.open(
        add_labels(write_lerobot(tmp_path / "in", lengths=LENGTHS, fps=30), LENGTHS, 30)
    )
    more = in_memory([numbered_episode(e, 8, cameras=["top"]) for e in (3, 4)], fps=30.0)
    more = edit.set_labels(more, {1: {"subtasks": [(0, 3, "reach"), (5, 8, "grasp")]}})
    merged = edit.merge([source, more])
    written(edited(merged), "direct")
    written(edited(written(merged, "whole", "rlds")), "edited as rlds")
    written(written(edited(merged), "short", "rlds"), "round trip")
    outputs = [tmp_path / name for name in ("direct", "edited as rlds", "round trip")]
    run_script("lerobot_labels.py", tmp_path / "seen.pickle", *outputs)

    kept = [(e, step) for e, length in enumerate((*LENGTHS, 8, 8)) for step in range(1, length, 2)]
    for steps in pickle.loads((tmp_path / "seen.pickle").read_bytes()):
        assert [read_paint(seen["frame"])[:2] for seen in steps] == kept
        for (episode, step), seen in zip(kept, steps, strict=True):
            if episode < 3:
                assert seen["subtask"] == ("reach" if step < 2 + episode else "grasp")
                assert seen["cameras"] == ["observation.images.front"] * (step == 3)
                assert seen["progress"] == episode + step / 8
                assert seen["stages"] == ["reach", "grasp"]
            else:
                subtasks = {1: "reach", 3: "", 5: "grasp", 7: "grasp"} if episode == 4 else {}
                assert seen["subtask"] == subtasks.get(step)
                assert seen["progress"] is None
