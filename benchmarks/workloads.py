"""The benchmarks' inputs, built once and kept outside the checkout."""

import fcntl
import json
import shutil
from itertools import cycle, islice

import numpy as np

import harness
import hdf5_workloads
import rlds_by_hand as rlds
from floor import CAMERAS, jpegs

OXE_FPS, ALOHA_FPS = 10, 50
PEER_TOOLS = ("lerobot", "tfds")


def _once(work, name, build):
    """`work / name`. A second caller waits for the first."""
    folder, marks = work / name, work / "built"
    marks.mkdir(parents=True, exist_ok=True)
    mark = marks / name.replace("/", "-")
    with mark.with_name(f"{mark.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (mark.exists() and folder.exists()):
            mark.unlink(missing_ok=True)
            shutil.rmtree(folder, ignore_errors=True)
            print(f"Building {folder}", flush=True)
            build(folder)
            mark.touch()
    return folder


def oxe(work, samples):
    """80 episodes of 50 steps, two 256x256 JPEG cameras, 8 shards, written by TFDS."""
    return _once(
        work, "oxe/1.0.0", lambda _: harness.ask_peer(PEER_TOOLS, "write_oxe.py", samples, work)
    )


def aloha(work, samples):
    """A folder of 4 episodes of 400 steps, three 640x480 cameras as padded JPEG of quality 50."""
    return _once(work, "aloha", lambda folder: hdf5_workloads.write_aloha(folder, samples))


def robomimic(work, samples):
    """A file of 200 demos of 100 steps, with two raw 84x84 cameras."""
    folder = _once(work, "robomimic", lambda new: hdf5_workloads.write_robomimic(new, samples))
    return folder / "image.hdf5"


def aloha_by_lerobot(work, samples):
    """`aloha` as LeRobot v3.0, written by lerobot's streaming AV1 encoder."""
    source = aloha(work, samples)

    def build(folder):
        harness.ask_peer(PEER_TOOLS, "lerobot_port_aloha.py", source, folder, "av1", ALOHA_FPS)

    return _once(work, "aloha-by-lerobot", build)


def oxe_by_lerobot(work, samples):
    """`oxe` as LeRobot v3.0, written by lerobot's streaming AV1 encoder."""
    source = oxe(work, samples)

    def build(folder):
        harness.ask_peer(PEER_TOOLS, "lerobot_port.py", source, folder, "av1", OXE_FPS)

    return _once(work, "oxe-by-lerobot", build)


def aloha_recut(work, source, episodes, steps, cameras=3):
    """The first episodes of `aloha`, each cut short or repeated to this many steps."""

    def build(folder):
        hdf5_workloads.recut_aloha(source, folder, episodes, steps, cameras)

    return _once(work, f"aloha-{episodes}x{steps}x{cameras}", build)


def some_shards(work, source, count):
    """The shards of `oxe`, cut short or repeated to this many."""

    def build(folder):
        folder.mkdir()
        shards = list(islice(cycle(sorted(source.glob("*.tfrecord-*"))), count))
        for index, shard in enumerate(shards):
            (folder / f"oxe-train.tfrecord-{index:05}-of-{count:05}").hardlink_to(shard)
        shutil.copy(source / "features.json", folder)
        info = json.loads((source / "dataset_info.json").read_text())
        (split,) = info["splits"]
        split["shardLengths"] = list(islice(cycle(split["shardLengths"]), count))
        split["numBytes"] = sum(shard.stat().st_size for shard in shards)
        (folder / "dataset_info.json").write_text(json.dumps(info))

    return _once(work, f"oxe-{count}-shards", build)


def one_large_record(work, source, size=500e6):
    """The same frames, repeated as one episode of at least `size` bytes."""

    def build(folder):
        shards = sorted(source.glob("*.tfrecord-*"))
        files = {c: [bytes(data) for shard in shards for data in jpegs(shard, c)] for c in CAMERAS}
        step_bytes = sum(np.mean([len(data) for data in camera]) for camera in files.values())
        steps = np.arange(int(size * 1.01 / step_bytes))
        rng = np.random.default_rng(0)
        record = {
            **{key.decode(): islice(cycle(camera), len(steps)) for key, camera in files.items()},
            "steps/observation/state": rng.random((len(steps), 7)),
            "steps/action": rng.random((len(steps), 7)),
            "steps/reward": np.zeros(len(steps)),
            "steps/discount": np.ones(len(steps)),
            "steps/is_first": steps == 0,
            "steps/is_last": steps == steps[-1],
            "steps/is_terminal": steps == steps[-1],
            "steps/language_instruction": ["tidy up"] * len(steps),
            "episode_metadata/file_path": ["one long episode"],
        }
        features = json.loads((source / "features.json").read_text())
        rlds.write_dataset(folder, "oxe", features, {"train": [[record]]})
        assert next(folder.glob("*.tfrecord-*")).stat().st_size >= size

    return _once(work, "oxe-one-record", build)


if __name__ == "__main__":
    arguments = harness.parse_arguments("Build the workloads that the benchmarks share.")
    for workload in (aloha, robomimic, oxe, aloha_by_lerobot, oxe_by_lerobot):
        print(workload(arguments.work, arguments.samples))
