"""Windows against lerobot's and robomimic's, and all that needs PyTorch."""

import json
import os
import pickle
import re
import subprocess
from itertools import product
from pathlib import Path

import numpy as np
import pytest

import demoreel
from oracles.environments import OFFLINE, confined, python_with
from support import sources
from support.hdf5_files import write_robomimic
from support.training import CAMERAS, lerobot_folder

pytestmark = pytest.mark.oracle

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
DELTAS = {
    CAMERAS[0]: [-0.5, -0.1, 0.0],
    CAMERAS[1]: [0.0, 0.3],
    "observation.state": [-0.1, 0.0],
    "action": [step / 10 for step in range(-1, 7)],
}
CASES = {
    "av1": ("av1", None),
    "av1 with long intervals": ("av1-long", None),
    "b-frames": ("h264-b-frames", None),
    "one keyframe": ("h264-one-keyframe", None),
    "some episodes": ("h264-b-frames", [1, 3]),
}


@pytest.fixture(scope="module")
def lerobot_saw(run_script, tmp_path_factory):
    folder = tmp_path_factory.mktemp("windows")
    arguments = []
    for name, (encoding, episodes) in CASES.items():
        lerobot_folder(folder / name, (9, 3, 14, 6), encoding)
        arguments += [name, folder / name, json.dumps(episodes)]
    run_script("lerobot_windows.py", json.dumps(DELTAS), folder / "seen", *arguments)
    return folder, pickle.loads((folder / "seen").read_bytes())


@pytest.mark.parametrize("name", CASES)
def test_windows_equal_lerobots(lerobot_saw, name):
    folder, seen = lerobot_saw
    data = demoreel.edit.select(demoreel.open(folder / name), episodes=CASES[name][1])
    windows = demoreel.Windows(data, DELTAS, unit="seconds")
    assert len(windows) == len(seen[name]) > 0
    for index in np.random.default_rng(0).permutation(len(windows)):
        ours, theirs = windows[index], seen[name][index]
        said = (theirs["task"], theirs["episode_index"], theirs["frame_index"])
        assert (ours["instruction"], ours["episode"], ours["step"]) == said
        for key in DELTAS:
            np.testing.assert_array_equal(
                ours[f"{key}_is_pad"], theirs[f"{key}_is_pad"], strict=True
            )
            if key in CAMERAS:
                assert np.abs(ours[key].astype(int) - np.moveaxis(theirs[key], 1, 3)).max() <= 3
            else:
                np.testing.assert_array_equal(ours[key], theirs[key], strict=True)


def test_windows_equal_robomimics(run_script, tmp_path):
    path = write_robomimic(tmp_path / "demos.hdf5", (9, 6, 7), demos=(2, 10, 1))
    run_script("robomimic_windows.py", path, tmp_path / "seen")
    seen = pickle.loads((tmp_path / "seen").read_bytes())
    offsets = dict.fromkeys(["agentview_image", "robot0_eef_pos", "actions"], range(-2, 4))
    for pads in product([True, False], repeat=2):
        edges = tuple("repeat" if pad else "drop" for pad in pads)
        windows = demoreel.Windows(demoreel.open(path), offsets, edges=edges)
        assert len(windows) > 0
        for ours, theirs in zip(windows, seen[pads], strict=True):
            theirs = theirs | theirs["obs"]
            np.testing.assert_array_equal(~ours["actions_is_pad"], theirs["pad_mask"][:, 0])
            for key in offsets:
                np.testing.assert_array_equal(ours[key].astype(theirs[key].dtype), theirs[key])


@pytest.fixture(scope="module")
def with_torch(tmp_path_factory):
    home = tmp_path_factory.mktemp("torch")
    paths = os.pathsep.join(str(ROOT / name) for name in ("src", "tests", "examples"))
    environment = os.environ | OFFLINE | {"PYTHONPATH": paths}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)

    def with_torch(*arguments):
        command = [*confined(), python_with("torch", "demoreel"), *arguments]
        options = {"env": environment, "cwd": home, "timeout": 600, "check": False}
        result = subprocess.run(command, capture_output=True, text=True, **options)
        assert result.returncode == 0, result.stdout[-12000:] + result.stderr[-4000:]
        return result.stdout

    return with_torch


def test_the_checks_that_import_pytorch(with_torch, tmp_path):
    files = sorted((HERE / "with_torch").glob("check_*.py"))
    settings = ["-c", os.devnull, "--noconftest", "-p", "no:cacheprovider", "--tb=short"]
    with_torch("-m", "pytest", *settings, f"--basetemp={tmp_path / 'runs'}", *files)


def test_two_real_ranks_cover_an_epoch_once(with_torch, tmp_path):
    with_torch(HERE / "scripts/torch_ranks.py", sources.toy(tmp_path), tmp_path)
    steps = [[episode, step] for episode, n in enumerate((5, 3, 4, 6)) for step in range(n)]
    for rank in range(2):
        seen = json.loads((tmp_path / f"rank{rank}.json").read_text())
        assert seen != steps
        assert sorted(seen) == steps


def test_the_example_learns(with_torch, samples, tmp_path):
    arguments = [samples / "zarr/pusht_cchi_v7", tmp_path, "--steps", "120", "--fraction", "0.1"]
    output = with_torch(ROOT / "examples/train_pusht.py", *arguments)
    losses = [float(loss) for loss in re.findall(r"validation loss ([0-9.]+)", output)]
    assert losses[-1] < losses[0] / 2
