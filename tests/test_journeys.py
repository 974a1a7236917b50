"""Four jobs from start to end, with the commands that a new user types or is told to."""

import json
import shlex
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager
from urllib.parse import urlencode
from urllib.request import ProxyHandler, Request, build_opener

import h5py
import numpy as np
import pyarrow.parquet as pq
import pytest

import demoreel
from support import hdf5_files, ros_logs
from support.commands import DEMOREEL, only_error, run_here, succeeds_here
from support.memory import numbered
from support.outputs import decode, digests
from support.painted import paint, read_paint
from support.trainer_sources import motions, one_arm


@pytest.fixture(autouse=True)
def _own_folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "user-data"))


def follow_advice(source, trainer):
    """Run what `check --for` prints. Gives the copy's name, and what `check` then says of it."""
    refusal = run_here("check", source, "--for", trainer)
    assert refusal.returncode == 1, refusal.stderr
    advice = refusal.stdout.splitlines()[-1].removeprefix("For a copy that it takes: ")
    for command in advice.split(" && "):
        _, *words = shlex.split(command)
        succeeds_here(*words)
    verdict = succeeds_here("check", words[2], "--for", trainer, "--deep").stdout
    assert f"{trainer} takes it as it is." in verdict
    return words[2], verdict


def v2_column(root, name):
    """By episode, read without demoreel."""
    files = sorted(root.glob("data/*/*.parquet"))
    return [np.array(pq.ParquetFile(file).read([name])[name].to_pylist()) for file in files]


@contextmanager
def viewer(*arguments):
    """Gives a function that asks the viewer as its page does."""
    command = [*DEMOREEL, "view", *map(str, arguments), "--port=0", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        url, opener = process.stdout.readline().strip(), build_opener(ProxyHandler({}))

        def ask(path, put=None, **query):
            body = None if put is None else json.dumps(put).encode()
            method = "GET" if put is None else "PUT"
            address = f"{url}api/{path}?{urlencode(query)}".removesuffix("?")
            request = Request(address, body, method=method)
            with opener.open(request, timeout=60) as response:
                return json.load(response)

        try:
            yield ask
        finally:
            process.send_signal(signal.SIGTERM)


def test_porting_bridge_for_openpi(samples, tmp_path):
    bridge = samples / "rlds/octo_bridge_debug/bridge_dataset"
    assert "train 25, val 25" in succeeds_here("info", bridge).stdout
    guess = only_error(run_here("convert", bridge, "out", "--to", "openpi"), code=2)
    assert "--to lerobot-v2.1" in guess

    port = ["prepare", bridge, "train", "--for=openpi"]
    assert "Verified" in succeeds_here(*port, "--verify").stdout
    succeeds_here("check", "train", "--for=openpi")
    assert len(demoreel.open("train_held_out")) == 25
    info = json.loads((tmp_path / "train/meta/info.json").read_text())
    assert (info["codebase_version"], info["fps"], info["total_frames"]) == ("v2.1", 5, 250)
    assert np.shape(v2_column(tmp_path / "train", "action")) == (25, 10, 7)


def test_mirroring_aloha_and_training_from_it(tmp_path):
    lengths = (5, 3, 4)
    hdf5_files.write_aloha(tmp_path / "aloha_episodes", lengths)
    succeeds_here("mirror", "aloha_episodes", "doubled", "--keep-original", "--verify")
    assert "act++ takes it as it is." in succeeds_here("check", "doubled", "--for", "act++").stdout
    assert sum("mirror" in file.name for file in tmp_path.glob("doubled/*.hdf5")) == 3

    recorded = []
    for episode in range(3):
        with h5py.File(f"aloha_episodes/episode_{episode}.hdf5") as file:
            recorded.append(file["action"][:])
    signs = [-1, 1, 1, -1, 1, -1, 1] * 2
    wanted = np.concatenate([*recorded, *(np.roll(rows, 7, axis=1) * signs for rows in recorded)])
    camera = "observations/images/cam_high"
    windows = demoreel.Windows(demoreel.open("doubled"), {camera: [0], "action": range(2)})
    seen = []
    for batch in demoreel.Loader(windows, batch_size=5, shuffle=True):
        for frames, actions in zip(batch[camera], batch["action"], strict=True):
            (row,) = np.flatnonzero((wanted == actions[0]).all(axis=1))
            picture = frames[0][:, ::-1] if row >= sum(lengths) else frames[0]
            seen.append((row, read_paint(picture)[:2]))
    steps = [(episode, step) for episode, length in enumerate(lengths) for step in range(length)]
    assert sorted(seen) == list(enumerate(steps * 2))


def test_mirroring_a_robot_that_only_looks_like_aloha(samples, tmp_path):
    source = samples / "hdf5/aloha_like_curi1"
    refusal = only_error(run_here("mirror", source, "out", "--to=zarr"), code=2)
    assert "--keep qpos,qvel,L_tgt,R_tgt" in refusal
    succeeds_here(
        "mirror", source, "out", "--to=zarr", "--keep=qpos,qvel,L_tgt,R_tgt", "--episodes=0"
    )
    (name,) = (name for name in demoreel.open("out").schema if "left_wrist" in name)
    right = demoreel.open(source)[0]["images/cam_right_wrist"][7]
    assert np.abs(demoreel.open("out")[0][name][7] - right[:, ::-1].astype(int)).mean() < 1


@pytest.fixture(params=["painted", "real"])
def five_episodes(request, tmp_path):
    """A LeRobot v2 set that may be changed."""
    root = tmp_path / "recorded"
    if request.param == "painted":
        demoreel.write(numbered((8, 6, 9, 7, 10), cameras=["top"]), root, "lerobot-v2.1", workers=1)
        (root / "demoreel.json").unlink()
        shutil.rmtree(root / "sidecar")
        return root
    real = request.getfixturevalue("samples") / "lerobot/groot_sim_picknplace"
    for file in filter(lambda path: path.is_file(), real.rglob("*")):
        (copy := root / file.relative_to(real)).parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(file.read_bytes())
    return root


def test_checking_viewing_repairing_and_editing(five_episodes, tmp_path):
    root, actions = five_episodes, v2_column(five_episodes, "action")
    videos = sorted(root.glob("videos/*/*/*.mp4"))
    videos[1].write_bytes(videos[1].read_bytes()[:500])
    (root / "data/chunk-000/episode_000003.parquet").unlink()
    before = digests(root)

    complaint = only_error(run_here("info", root))
    assert "`demoreel check`" in complaint
    assert "--skip-bad" not in complaint
    checked = run_here("check", root, "--json")
    errors = [f for f in json.loads(checked.stdout)["findings"] if f["severity"] == "error"]
    assert checked.returncode == 1
    assert {(f["episode"], f["code"]) for f in errors if f["episode"] is not None} == {
        (1, "truncated-file"),
        (3, "missing-file"),
    }
    with viewer(root, "--check") as ask:
        rows = ask("episodes", show="findings")["rows"]
        with_findings = {f["episode"] for f in json.loads(checked.stdout)["findings"]} - {None}
        assert [row["number"] for row in rows] == sorted(with_findings)

    assert "In the source they are 0,2,4." in succeeds_here("repair", root, "fixed").stdout
    succeeds_here("check", "fixed", "--deep")
    with viewer("fixed", "--save-marks=marks.json") as ask:
        first_word = ask("episodes")["rows"][0]["values"]["task"].split()[0]
        while (found := ask("episodes", search=first_word))["unread"]:
            time.sleep(0.01)
        assert found["rows"][0]["number"] == 0
        ask("marks", put={"do": "drop", "episodes": [0], "value": True})
        ask("marks", put={"do": "keep from", "episodes": [2], "step": 2})
        ask("marks", put={"do": "keep to", "episodes": [2], "step": 6})
    succeeds_here("edit", "fixed", "clean", "--marks=marks.json", "--verify")

    kept = v2_column(tmp_path / "clean", "action")
    assert [rows.tolist() for rows in kept] == [actions[2].tolist(), actions[4][2:7].tolist()]
    (video,) = tmp_path.glob("clean/videos/*/*/episode_000001.mp4")
    gaps = np.array(decode(video)[1], int) - decode(videos[4])[1][2:7]
    assert np.abs(gaps).mean() < 3
    assert digests(root) == before


def test_the_viewers_command_cuts_the_steps_that_were_marked(tmp_path):
    messages = [ros_logs.jpeg("/top", 100 * k, paint(0, k)) for k in range(20)]
    ros_logs.write_log(tmp_path / "log.mcap", messages)
    with viewer("log.mcap", "--resample=5", "--robot=my arm", "--flip-vertical=all") as ask:
        ask("marks", put={"do": "keep from", "episodes": [0], "step": 2})
        ask("marks", put={"do": "keep to", "episodes": [0], "step": 4})
        _, *words = shlex.split(ask("export", put={})["copy"])
    succeeds_here(*words)
    cut = demoreel.open("OUT")
    (camera,) = (name for name, field in cut.schema.items() if field.role.value == "camera")
    # At half the camera's rate, step n shows frame 2n.
    assert [read_paint(frame)[1] for frame in cut[0][camera]] == [4, 6, 8]
    assert cut.robot == "my arm"


def test_exporting_for_openvla(tmp_path):
    source = tmp_path / "My Demos-2"
    demoreel.write(one_arm(), source, "lerobot-v2.1", workers=1)
    copy, verdict = follow_advice(source, "openvla")
    assert f"{tmp_path}/{copy}/training/train.py" in verdict

    # TFDS looks below the data root for the name.
    info = json.loads((tmp_path / copy / "1.0.0/dataset_info.json").read_text())
    assert info["name"] == copy
    sizes = {split["name"]: sum(map(int, split["shardLengths"])) for split in info["splits"]}
    assert sizes == {"train": 4, "val": 1, "test": 1}
    np.testing.assert_allclose(demoreel.open(copy)[0]["action"][:], motions(0), atol=1e-3)


def test_real_joints_do_not_pass_for_an_end_effector(samples):
    """The CR5 arm has six joints and a gripper, which are seven values too."""
    refusal = run_here("check", samples / "lerobot/cr5", "--for", "openvla")
    assert (refusal.returncode, "--action-space ee=LINK" in refusal.stdout) == (1, True)
