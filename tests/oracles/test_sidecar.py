"""What only the sidecar holds outlives the changes that lerobot makes."""

import shutil

import pytest

import demoreel
from demoreel import edit
from support import memory

pytestmark = pytest.mark.oracle


def test_a_random_split_and_attributes_survive_lerobots_tools(run_script, tmp_path):
    attrs = [{"operator": number} for number in range(5)]
    splits = {"train": [0, 2, 4], "val": [1, 3]}
    source = memory.numbered([3] * 5, cameras=(), attrs=attrs, splits=splits)
    demoreel.write(edit.drop(source, "reward"), tmp_path / "out", workers=1)
    kept = {"stats": [0, 1, 2, 3, 4], "more": [0, 1, 2, 3, 4, 7], "fewer": [1, 2, 4]}
    run_script(
        "lerobot_change.py", *(shutil.copytree(tmp_path / "out", tmp_path / n) for n in kept)
    )
    for name, numbers in kept.items():
        data = demoreel.open(tmp_path / name)
        assert [int(episode["action"][0][0]) for episode in data] == numbers
        assert [e.attrs.get("operator") for e in data] == [n if n < 5 else None for n in numbers]
        assert [numbers[p] for p in data.splits["val"]] == [n for n in numbers if n in (1, 3)]
        assert [numbers[p] for p in data.splits["train"]] == [n for n in numbers if n not in (1, 3)]
