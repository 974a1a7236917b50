"""lerobot reads, and trains on, sources that were never converted."""

import os
import pickle
import subprocess
from pathlib import Path

import numpy as np
import pytest

import demoreel
from conformance.sources import awkward_rlds
from demoreel.api.no_copy import write_no_copy
from demoreel.api.recipe import Recipe
from oracles.environments import OFFLINE, python_with, without_network
from support import hdf5_files, lerobot_files, sources, zarr_buffers

pytestmark = pytest.mark.oracle

SCRIPTS = Path(__file__).parent / "scripts"
ROOT = Path(__file__).parents[2]
COPIED = ("rlds", "awkward", "aloha", "robomimic", "zarr", "mixture", "marked", "labelled")


@pytest.fixture(scope="module")
def in_lerobot(tmp_path_factory):
    """Run Python where both lerobot and demoreel are installed."""
    home = tmp_path_factory.mktemp("lerobot-home")
    paths = os.pathsep.join(str(ROOT / name) for name in ("src", "tests"))
    environment = os.environ | OFFLINE | {"HF_HOME": str(home), "PYTHONPATH": paths}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)

    def in_lerobot(*arguments, fails=False):
        command = [*without_network(), python_with("lerobot", "demoreel"), *map(str, arguments)]
        options = {"env": environment, "cwd": home, "timeout": 900, "check": False}
        result = subprocess.run(command, capture_output=True, text=True, **options)
        assert bool(result.returncode) == fails, result.stderr[-6000:]
        return result.stdout + result.stderr

    return in_lerobot


def no_copy(paths, folder, reading=None, edits=None, held_out=()):
    recipe = Recipe.of(paths, reading or {}, edits or {})
    write_no_copy(recipe, recipe.dataset, folder, held_out=held_out)
    return recipe.dataset


def labelled(folder, lengths=(6, 5, 8)):
    lerobot_files.add_labels(lerobot_files.write_lerobot(folder, lengths=lengths), lengths)
    call = {"role": "assistant", "content": None, "style": None, "camera": None}
    call["tool_calls"] = ['{"type": "function", "function": {"name": "say"}}']
    calls = lerobot_files.with_column("language_events", lambda table: [[call]] * len(table))
    lerobot_files.change_table(folder / "data/chunk-000/file-001.parquet", calls)
    return folder


@pytest.fixture(scope="module")
def seen(in_lerobot, tmp_path_factory):
    """What lerobot reads through demoreel, and with its own reader from LeRobot files."""
    home = tmp_path_factory.mktemp("no-copy")
    in_lerobot(SCRIPTS / "lerobot_record.py", home / "recorded")
    toy, other = sources.toy(home / "toy"), sources.toy(home / "other", size=(80, 80))
    labels = {0: {"subtasks": [(0, 2, "reach"), (2, 4, "grasp")]}}
    marked = demoreel.edit.set_labels(demoreel.open(toy, fps=10), labels)
    demoreel.write(marked, home / "e", "rlds", workers=1, quiet=True)
    cases = {
        "rlds": ([toy], {"fps": 10}, {"trim": "1:", "flip_vertical": "image", "delete": "1"}),
        "awkward": ([awkward_rlds(home / "a")], {"fps": 10}, {}),
        "aloha": ([hdf5_files.write_aloha(home / "b")], {}, {"task": "fold"}),
        "robomimic": (
            [hdf5_files.write_robomimic(home / "c.hdf5")],
            {},
            {"state": "robot0_eef_pos"},
        ),
        "zarr": ([zarr_buffers.write_diffusion_policy(home / "d")], {"fps": 10}, {}),
        "mixture": ([toy, other], {"fps": 10}, {"resize": ("40x40",)}),
        "marked": ([home / "e"], {}, {}),
        "labelled": ([labelled(home / "f")], {}, {}),
        "recorded": ([home / "recorded"], {}, {}),
    }
    for name, (paths, reading, edits) in cases.items():
        dataset = no_copy(paths, home / f"{name}-no-copy", reading, edits)
        if name in COPIED:
            demoreel.write(dataset, home / name, quality="lossless", workers=1, quiet=True)
    folders = [home / f"{name}{ending}" for name in cases for ending in ("", "-no-copy")]
    in_lerobot(SCRIPTS / "lerobot_no_copy.py", home / "seen", *folders)
    return {path.name: ways for path, ways in pickle.loads((home / "seen").read_bytes()).items()}


@pytest.mark.parametrize("name", [*COPIED, "recorded"])
def test_items_equal_lerobots(seen, name):
    assert not isinstance(seen[name], str), seen[name]
    assert not isinstance(seen[f"{name}-no-copy"], str), seen[f"{name}-no-copy"]
    for way, theirs in seen[name].items():
        ours = seen[f"{name}-no-copy"][way]
        assert ours["sizes"] == theirs["sizes"]
        for item, expected in zip(ours["items"], theirs["items"], strict=True):
            assert item.keys() == expected.keys()
            for key, value in expected.items():
                if key == "observation.images.far":
                    # lerobot decodes depth video in float32, and so rounds some pixels otherwise.
                    millimetre = 1.001e-3 if way == "transformed" else 1
                    np.testing.assert_allclose(item[key], value, 0, millimetre, strict=True)
                elif isinstance(value, np.ndarray):
                    np.testing.assert_array_equal(item[key], value, f"{way} {key}", strict=True)
                else:
                    assert item[key] == value, (way, key)
