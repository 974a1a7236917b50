"""lerobot trains as the tutorial says, and the manual's site works in a browser."""

import re
import shlex
import sys

import numpy as np
import pytest

from manual.following import SHOWN_FOLDER, Reader
from manual.pages import TUTORIAL, blocks, command_lines

pytestmark = pytest.mark.oracle


def training_command(*languages):
    lines = command_lines("".join(blocks(TUTORIAL, *languages)))
    (line,) = [line for line in lines if line.startswith("lerobot-train ")]
    return line


def test_lerobot_takes_the_first_steps_of_the_tutorial(run_tool, tmp_path):
    Reader(tmp_path, sys.executable).follow(TUTORIAL)
    typed = training_command("sh").replace("root=ready", f"root={tmp_path}/ready")
    printed = training_command("text").replace(SHOWN_FOLDER, str(tmp_path))
    assert set(shlex.split(printed)) < set(shlex.split(typed))

    result = run_tool("lerobot", "-m", "lerobot.scripts.lerobot_train", *shlex.split(typed)[1:])
    log = result.stdout + result.stderr
    assert "12 train, 4 eval" in log
    losses = [float(loss) for loss in re.findall(r"step:\d+ .* loss:(\S+)", log)]
    assert len(losses) == 2, log
    assert np.isfinite(losses).all()
