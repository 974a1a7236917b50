"""lerobot reads, and trains on, sources that were never converted."""

import os
import pickle
import re
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pytest

import demoreel
from conformance.sources import awkward_rlds
from oracles.environments import OFFLINE, confined, python_with
from support import hdf5_files, lerobot_files, sources, zarr_buffers
from support.commands import succeeds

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
        command = [*confined(), python_with("lerobot", "demoreel"), *map(str, arguments)]
        options = {"env": environment, "cwd": home, "timeout": 900, "check": False}
        result = subprocess.run(command, capture_output=True, text=True, **options)
        assert bool(result.returncode) == fails, result.stderr[-6000:]
        return result.stdout + result.stderr

    return in_lerobot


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
        folder = home / f"{name}-no-copy"
        demoreel.prepare(paths, folder, "lerobot", no_copy=True, **reading, **edits)
        if name in COPIED:
            dataset = demoreel.edit.apply([demoreel.open(p, **reading) for p in paths], **edits)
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


def train(in_lerobot, flags, fails=False):
    return in_lerobot("-m", "lerobot.scripts.lerobot_train", *flags, fails=fails)


def printed_flags(source, folder, *options, others=()):
    """The flags of the command that prepare prints, and those of a very small run."""
    printed = succeeds(
        "prepare", source, *others, folder, "--for", "lerobot", "--no-copy", *options
    ).stdout
    flags = shlex.split(re.search(r"lerobot-train (.*)", printed)[1])
    sizes = {"dim_model": 16, "dim_feedforward": 16, "n_heads": 2, "n_encoder_layers": 1}
    policy = sizes | {"chunk_size": 4, "n_action_steps": 4, "use_vae": "false", "device": "cpu"}
    run = {"steps": 2, "eval_steps": 2, "log_freq": 1, "batch_size": 2, "num_workers": 0}
    run |= {"output_dir": folder.with_name("run"), "trackio.enable": "false"}
    run |= {f"policy.{name}": value for name, value in policy.items()}
    run["policy.pretrained_backbone_weights"] = "null"
    return [*flags, *(f"--{name}={value}" for name, value in run.items())]


def assert_trained(log, step, training_frames):
    """Each test's episodes have lengths of which only the training ones give that sum."""
    assert f"dataset.num_frames={training_frames} " in log
    for loss in (rf"step:{step} .*?loss:(\S+)", rf"step {step}: eval_loss=(\S+)"):
        assert 0 < float(re.search(loss, log)[1]) < np.inf


def test_lerobot_trains_on_rlds_and_never_on_its_validation_split(in_lerobot, tmp_path):
    source = sources.toy(tmp_path, {"val": [[3]], "train": [[5], [9]]})
    flags = printed_flags(
        source, tmp_path / "out", "--fps", "10", "--task", "stack", "--trim", "1:"
    )
    log = train(in_lerobot, [flag for flag in flags if "eval_" not in flag], fails=True)
    assert "this run would train on 1 held-out episode" in log
    log = train(in_lerobot, [*flags, "--num_workers=1", "--save_checkpoint=false"])
    assert_trained(log, 2, 4 + 8)


def test_lerobot_trains_on_aloha_and_resumes(in_lerobot, tmp_path):
    lengths = (2, 4, 8, 16)
    source = hdf5_files.write_aloha(tmp_path / "raw", lengths)
    splits = demoreel.edit.make_split(demoreel.open(source), {"val": 0.25}, seed=0).splits
    frames = sum(lengths[episode] for episode in splits["train"])
    flags = printed_flags(source, tmp_path / "out", "--make-split", "val=0.25")
    assert_trained(train(in_lerobot, flags), 2, frames)
    saved = tmp_path / "run/checkpoints/last/pretrained_model/train_config.json"
    plugin = next(flag for flag in flags if "discover_packages_path" in flag)
    log = train(in_lerobot, [f"--config_path={saved}", "--resume=true", "--steps=4", plugin])
    assert "step:1 " not in log
    assert_trained(log, 4, frames)


def test_lerobot_trains_on_weighted_sources(in_lerobot, tmp_path):
    first, second = (
        hdf5_files.write_aloha(tmp_path / name, lengths)
        for name, lengths in (("first", (6, 6)), ("second", (4,)))
    )
    flags = printed_flags(first, tmp_path / "out", "--weights", "1,2", others=[second])
    log = train(in_lerobot, [*(f for f in flags if "eval_" not in f), "--save_checkpoint=false"])
    assert "dataset.num_frames=36 " in log
    assert 0 < float(re.search(r"step:2 .*?loss:(\S+)", log)[1]) < np.inf
