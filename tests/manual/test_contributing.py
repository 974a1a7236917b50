"""The worked examples in CONTRIBUTING.md work, when they are applied to a copy of the source."""

import json
import re
import shutil
import sys

import numpy as np

import demoreel
from manual.following import Reader
from manual.pages import ROOT, blocks

PAGE = ROOT / "CONTRIBUTING.md"


def apply_diff(diff, folder):
    """Apply hunks that have no line numbers, and whose first and last lines may be partial."""
    for name, hunks in re.findall(r"^--- (.*)\n((?:(?!--- ).*\n)+)", diff, re.MULTILINE):
        text = (folder / name).read_text()
        for hunk in hunks.split("@@\n"):
            old, new = (
                "\n".join(line[1:] for line in hunk.splitlines() if line[0] in signs)
                for signs in (" -", " +")
            )
            assert text.count(old) == 1, f"{name} should hold this once: {old}"
            text = text.replace(old, new)
        (folder / name).write_text(text)


def test_the_format_the_edit_and_the_trainer_work_together(tmp_path):
    shutil.copytree(ROOT / "src", tmp_path / "src")
    for block in blocks(PAGE, "py"):
        file = tmp_path / block.splitlines()[0].removeprefix("# ")
        file.parent.mkdir(exist_ok=True)
        (file.parent / "__init__.py").touch()
        file.write_text(block)
    for diff in blocks(PAGE, "diff"):
        apply_diff(diff, tmp_path)

    rollouts = tmp_path / "my_rollouts"
    rollouts.mkdir()
    (rollouts / "rollouts.json").write_text('{"fps": 15}')
    action = np.float32([[-4, 0], [1, 2], [3, -1]])
    np.savez(rollouts / "0.npz", state=action / 2, action=action)
    (rollouts / "1.npz").write_bytes(b"PK\3\4 and no more")

    Reader(tmp_path, sys.executable, PYTHONPATH=str(tmp_path / "src")).follow(PAGE)

    converted = demoreel.open(tmp_path / "converted")
    assert (len(converted), converted.fps) == (1, 15)
    assert converted[0]["action"][:].tolist() == action.tolist()
    (prepared,) = demoreel.open(tmp_path / "for_tiny_bc")
    assert prepared["action"][:].tolist() == [[-2.5, 0], [1, 2], [2.5, -1]]
    assert json.loads((tmp_path / "for_tiny_bc/training/config.json").read_text()) == {"scale": 2.5}
