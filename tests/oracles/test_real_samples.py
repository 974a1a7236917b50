"""Datasets written by other people's tools, through the command line and into lerobot."""

import re

import numpy as np
import pytest

import demoreel
from oracles.comparing import BACKENDS, assert_reads_as_tfds
from support.commands import succeeds
from support.painted import psnr

pytestmark = pytest.mark.oracle

SAMPLES = {"octo_bridge_debug": "bridge_dataset/1.0.0", "tfds_dummy_bridge": "bridge/1.0.0"}


@pytest.fixture(scope="module")
def tfds_saw(samples, read_with):
    return read_with("tfds", {name: samples / "rlds" / name / at for name, at in SAMPLES.items()})


@pytest.fixture(scope="module")
def outputs(samples, tmp_path_factory):
    folder = tmp_path_factory.mktemp("converted")
    for name in SAMPLES:
        succeeds("convert", samples / "rlds" / name, folder / name)
    succeeds(
        "convert", samples / "rlds/octo_bridge_debug", folder / "lossless", "--quality=lossless"
    )
    return {name: folder / name for name in [*SAMPLES, "lossless"]}


@pytest.fixture(scope="module")
def lerobot_saw(outputs, read_with):
    return read_with("lerobot", outputs)


def steps_of(episodes):
    return [step for episode in episodes for step in episode["steps"]]


def mean_squared_errors(first, second):
    """Between every frame of one list and every frame of the other."""
    a, b = (np.reshape(frames, (len(frames), -1)).astype(float) for frames in (first, second))
    return ((a**2).sum(1)[:, None] + (b**2).sum(1) - 2 * a @ b.T) / a.shape[1]


def assert_each_frame_is_its_own(frames, sources, exact=False):
    """Each is close to its source, and no closer to another step's.

    Bridge's first two frames differ by less than the codec loses, so only a lossless output can
    tell such pairs apart.
    """
    errors = mean_squared_errors(frames, sources)
    own = errors.diagonal()[:, None]
    told_apart = mean_squared_errors(sources, sources) > (1e-6 if exact else own)
    assert not (told_apart & (errors < own)).any()
    assert min(map(psnr, frames, sources)) > (38 if exact else 30)


@pytest.mark.parametrize("name", SAMPLES)
def test_reads_what_tfds_reads(name, samples, tfds_saw):
    assert_reads_as_tfds(demoreel.open(samples / "rlds" / name), tfds_saw(name))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("output", ["octo_bridge_debug", "lossless"])
def test_octo_bridge(output, backend, tfds_saw, lerobot_saw):
    seen, steps = lerobot_saw(output), steps_of(tfds_saw("octo_bridge_debug"))
    assert (seen["meta"]["episodes"], seen["meta"]["fps"], len(steps)) == (50, 5, 500)
    renamed = {
        "observation.state": "observation/state",
        "next.reward": "reward",
        "next.done": "is_last",
    }
    kept = ["action", "discount", "is_first", "is_terminal", "language_embedding"]
    for row, step in zip(seen[backend], steps, strict=True):
        assert row["task"] == step["language_instruction"].decode()
        for key in [*renamed, *kept]:
            np.testing.assert_array_equal(row[key], step[renamed.get(key, key)], strict=True)
    for camera in range(4):
        assert_each_frame_is_its_own(
            [row[f"observation.images.image_{camera}"] for row in seen[backend]],
            [step[f"observation/image_{camera}"] for step in steps],
            exact=output == "lossless",
        )
    actions = np.array([step["action"] for step in steps], np.float64)
    stats = seen["meta"]["stats"]["action"]
    np.testing.assert_allclose(stats["q99"], np.quantile(actions, 0.99, axis=0), rtol=1e-12)


@pytest.mark.parametrize("backend", BACKENDS)
def test_dummy_bridge_with_its_dict_action(backend, tfds_saw, lerobot_saw):
    seen, steps = lerobot_saw("tfds_dummy_bridge"), steps_of(tfds_saw("tfds_dummy_bridge"))
    assert len(steps) == 3
    same = {
        "observation.state": "observation/state",
        "extra.action.terminate_episode": "action/terminate_episode",
        "extra.observation.natural_language_embedding": "observation/natural_language_embedding",
        "next.reward": "reward",
        "next.done": "is_last",
    }
    for row, step in zip(seen[backend], steps, strict=True):
        assert row["task"] == step["observation/natural_language_instruction"].decode()
        parts = [
            step[f"action/{part}"] for part in ("world_vector", "rotation_delta", "open_gripper")
        ]
        np.testing.assert_array_equal(row["action"], np.hstack(parts), strict=True)
        for key, name in same.items():
            np.testing.assert_array_equal(row[key], step[name], strict=True)
    assert_each_frame_is_its_own(
        [row["observation.images.image"] for row in seen[backend]],
        [step["observation/image"] for step in steps],
    )


@pytest.mark.parametrize("name", SAMPLES)
def test_act_takes_a_training_step(name, outputs, run_tool, tmp_path):
    settings = {
        "dataset.repo_id": "test/output",
        "dataset.root": outputs[name],
        "policy.type": "act",
        "policy.device": "cpu",
        "policy.push_to_hub": "false",
        "policy.pretrained_backbone_weights": "null",
        "output_dir": tmp_path / "run",
        "steps": 1,
        "log_freq": 1,
        "batch_size": 2,
        "num_workers": 0,
        "save_checkpoint": "false",
        "trackio.enable": "false",
    }
    flags = [f"--{key}={value}" for key, value in settings.items()]
    result = run_tool("lerobot", "-m", "lerobot.scripts.lerobot_train", *flags)
    log = result.stdout + result.stderr
    assert 0 < float(re.search(r"step:1 .*?loss:(\S+)", log)[1]) < np.inf
