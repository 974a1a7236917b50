"""The trainers and loaders that a registry installs, on what `prepare` writes."""

import json
import pickle
import re
import shlex

import numpy as np
import pytest

import demoreel
from demoreel import edit
from support.painted import read_paint
from support.trainer_sources import LENGTHS, SPLITS, TRAINING, joints, motions, one_arm, two_arms

pytestmark = pytest.mark.oracle

ONE = ("cam_high",)
SMALL_ACT = (
    *("--policy.device=cpu", "--policy.pretrained_backbone_weights=null", "--policy.dim_model=32"),
    *("--policy.dim_feedforward=32", "--policy.chunk_size=4", "--policy.n_action_steps=4"),
    *("--steps=2", "--eval_steps=2", "--log_freq=1", "--batch_size=8", "--num_workers=0"),
    "--save_checkpoint=false",
)


def prepare(source, destination, trainer, **options):
    return demoreel.prepare(source, destination, trainer, workers=1, quiet=True, **options)


def paints(episodes):
    return [(episode, step, 0) for episode in episodes for step in range(LENGTHS[episode])]


def actions(episodes):
    return np.vstack([joints(episode, LENGTHS[episode])[1] for episode in episodes])


def test_lerobot_trains_and_validates_on_the_held_out_episode(run_tool, tmp_path):
    source = two_arms(task=lambda _: "fold", cameras=ONE)
    program, *arguments = shlex.split(prepare(source, tmp_path / "out", "lerobot").command)
    assert program == "lerobot-train"
    arguments += [*SMALL_ACT, f"--output_dir={tmp_path / 'run'}"]
    result = run_tool("lerobot", "-m", "lerobot.scripts.lerobot_train", *arguments)
    log = result.stdout + result.stderr
    assert "4 train, 1 eval" in log
    assert f"num_frames={sum(LENGTHS[episode] for episode in TRAINING)} " in log
    assert np.isfinite(float(re.search(r"eval_loss\W+([\w.]+)", log)[1]))


def test_lerobot_sees_each_steps_own_frame_action_and_prompt(run_script, tmp_path):
    prepare(two_arms(task=lambda _: "fold", cameras=ONE), tmp_path / "out", "lerobot")
    run_script("lerobot_prepared.py", tmp_path / "out", tmp_path / "seen")
    steps, statistics = pickle.loads((tmp_path / "seen").read_bytes())
    episodes = [*TRAINING, *SPLITS["val"]]
    assert [read_paint(step["frame"]) for step in steps] == paints(episodes)
    np.testing.assert_array_equal([step["action"] for step in steps], actions(episodes))
    assert {step["prompt"] for step in steps} == {"fold"}
    np.testing.assert_allclose(statistics["mean"], actions(TRAINING).mean(axis=0), atol=1e-5)


def test_robomimic_sees_each_steps_own_frame_and_action(run_script, tmp_path):
    out = tmp_path / "out"
    prepare(edit.affine(two_arms(cameras=ONE), "action[0:6,7:13]", 0.2), out, "robomimic")
    run_script("robomimic_prepared.py", out / "training/bc.json", out / "demo.hdf5", out / "seen")
    seen = pickle.loads((out / "seen").read_bytes())
    for steps, episodes in zip(seen, (TRAINING, SPLITS["val"]), strict=True):
        assert [read_paint(step["frame"]) for step in steps] == paints(episodes)
        wanted = actions(episodes) * 0.2
        wanted[:, [6, 13]] = 1 - 2 * actions(episodes)[:, [6, 13]]
        np.testing.assert_allclose([step["action"] for step in steps], wanted, atol=1e-6)


def test_robomimic_trains_on_the_training_demos(run_tool, tmp_path):
    source = edit.affine(two_arms(cameras=ONE), "action[0:6,7:13]", 0.2)
    _, *arguments = shlex.split(prepare(source, tmp_path / "out", "robomimic").command)
    # Its --debug would write outside the test's folder, so the run is shortened here.
    file = tmp_path / "out/training/bc.json"
    config = json.loads(file.read_text())
    config["experiment"] |= {"epoch_every_n_steps": 2, "validation_epoch_every_n_steps": 1}
    config["train"] |= {"num_epochs": 1, "output_dir": str(tmp_path / "run")}
    file.write_text(json.dumps(config))
    log = run_tool("robomimic", *arguments).stdout
    assert "finished run successfully!" in log, log[-3000:]
    assert re.findall(r"num_demos=(\d+)", log) == ["4", "1"]
    assert "Validation Epoch 1" in log


def test_decord_reads_gr00ts_videos_and_a_plain_copys(read_with, tmp_path):
    source = edit.resize(two_arms(cameras=ONE), (64, 64))
    demoreel.write(source, tmp_path / "av1", codec="av1", workers=1, quiet=True)
    prepare(tmp_path / "av1", tmp_path / "prepared", "gr00t-n1.5")
    demoreel.write(source, tmp_path / "plain", "lerobot-v2.1", workers=1, quiet=True)
    jpeg = demoreel.cache(source, tmp_path / "jpeg", store="jpeg", workers=1, quiet=True)
    demoreel.prepare(jpeg, tmp_path / "mjpeg", "gr00t-n1.5", codec="copy", workers=1, quiet=True)
    assert demoreel.check(tmp_path / "mjpeg", trainer="gr00t-n1.5", workers=1, quiet=True).ok
    expected = {"prepared": TRAINING, "plain": range(6), "mjpeg": TRAINING}
    load = read_with("decord", {name: tmp_path / name for name in expected})
    for name, episodes in expected.items():
        for video, episode in zip(load(name).values(), episodes, strict=True):
            steps = np.arange(LENGTHS[episode])
            assert list(map(read_paint, video["frames"])) == [(episode, s, 0) for s in steps]
            np.testing.assert_allclose(video["times"], steps / 10, atol=1e-4)


def test_tfds_gives_numbers_where_decoding_is_skipped(run_script, tmp_path):
    prepare(one_arm(), tmp_path / "towels", "openvla")
    run_script("tfds_undecoded.py", tmp_path / "towels", tmp_path / "seen")
    episodes = pickle.loads((tmp_path / "seen").read_bytes())
    for seen, episode in zip(episodes, TRAINING, strict=True):
        assert read_paint(seen["frame"]) == (episode, 3, 1)
        assert (seen["state"].dtype, seen["prompts"]) == (np.float32, {b"fold towel %d" % episode})
        np.testing.assert_allclose(seen["action"], motions(episode), atol=1e-4)


def test_datasets_3_6_reads_openpis_copy(run_script, tmp_path):
    prepare(two_arms(cameras=ONE), tmp_path / "out", "openpi")
    run_script("lerobot033_chunks.py", tmp_path / "out", tmp_path / "seen")
    episodes = pickle.loads((tmp_path / "seen").read_bytes())
    for seen, episode in zip(episodes, TRAINING, strict=True):
        assert read_paint(seen["frame"]) == (episode, LENGTHS[episode] - 2, 0)
        assert seen["prompt"] == f"fold towel {episode}"
        chunk = joints(episode, LENGTHS[episode])[1][[-2] + [-1] * 49]
        chunk[:, [6, 13]] = 1 - chunk[:, [6, 13]]
        np.testing.assert_allclose(seen["action"], chunk, atol=1e-6)
