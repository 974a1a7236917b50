"""Stored embodiment files, and version 2 of a normaliser's and a loader's state, still read."""

import json
from pathlib import Path

import numpy as np
import pytest

import demoreel
from demoreel import edit
from demoreel.model.embodiment import Group
from pins.write_stored import shuffled_loader, steps_of
from support.embodiments import STATE
from support.memory import in_memory

STORED = Path(__file__).parent / "stored"
CHECKPOINT = STORED / "checkpoint-v2" / "checkpoint.json"


def ramp():
    """Return an SO-101 whose joints gain a degree a step, and whose targets are a step ahead."""
    joints = np.arange(5.0)[:, None] * np.ones(6)
    return edit.set_embodiment(in_memory([{STATE: joints[:-1], "action": joints[1:]}]), "so101")


def test_a_stored_embodiment_file_keeps_the_meaning_of_every_key():
    data = in_memory([{STATE: np.zeros((1, 2)), "action": np.zeros((1, 6))}])
    schema = edit.set_embodiment(data, STORED / "embodiment-v1" / "robot.toml").schema
    assert schema[STATE].dimension_names == ("shoulder", "elbow")
    assert schema[STATE].groups == (
        Group("measured", "joint", 0, 2, "left", "deg", mode="absolute", mirror=(-1, 1)),
    )
    chain = {"mode": "increment", "chained": True, "reference": "measured"}
    assert schema["action"].groups == (
        Group("left_joint", "joint", 0, 2, "left", "deg", scale=(2, 4), shift=(1, 1), **chain),
        Group("rotation", "rotation", 2, 5, None, "rad", "tool", "offset", "rotvec"),
        Group("gripper", "gripper", 5, 6, mode="absolute", open=100, closed=0),
    )


def test_a_stored_normaliser_of_relative_chunks_fits_only_those():
    state = json.loads(CHECKPOINT.read_text())["normaliser"]
    normaliser, offsets = demoreel.Normaliser.from_state_dict(state), {"action": range(3)}
    windows = demoreel.Windows(ramp(), offsets, relative=True, normaliser=normaliser)
    assert state["version"] == 2
    assert windows[0]["action"][:, 0].tolist() == [-1, 0, 1]  # From 1, 2 and 3 degrees.
    with pytest.raises(demoreel.UsageError, match="relative"):
        demoreel.Windows(ramp(), offsets, normaliser=normaliser)


def test_a_stored_loader_state_of_version_2_gives_the_rest_of_its_epoch():
    checkpoint, loader = json.loads(CHECKPOINT.read_text()), shuffled_loader()
    loader.load_state_dict(checkpoint["loader"])
    every = [[episode, step] for episode, length in enumerate((5, 3, 4)) for step in range(length)]
    assert checkpoint["loader"]["version"] == 2
    assert sorted(checkpoint["seen"] + steps_of(loader)) == every
