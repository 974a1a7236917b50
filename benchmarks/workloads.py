"""The benchmarks' inputs, built once and kept outside the checkout."""

import json
import shutil
import subprocess
from itertools import cycle, islice
from pathlib import Path

import numpy as np

import rlds_by_hand as rlds
from floor import CAMERAS, jpegs

PEERS = Path(__file__).parent / "peers"


def _once(folder, build):
    if not (folder / "dataset_info.json").exists():
        shutil.rmtree(folder, ignore_errors=True)
        print(f"Building {folder}", flush=True)
        build(folder)
    return folder


def oxe(work, samples, peer_command, environment):
    """80 episodes of 50 steps, two 256x256 JPEG cameras, 8 shards, written by TFDS."""

    def build(_):
        command = [*peer_command, PEERS / "write_oxe.py", samples, work]
        subprocess.run(command, env=environment, check=True, capture_output=True)

    return _once(work / "oxe/1.0.0", build)


def ten_times(work, source):
    """The same shards, ten times over."""

    def build(folder):
        folder.mkdir()
        shards = sorted(source.glob("*.tfrecord-*")) * 10
        for index, shard in enumerate(shards):
            (folder / f"oxe-train.tfrecord-{index:05}-of-{len(shards):05}").hardlink_to(shard)
        shutil.copy(source / "features.json", folder)
        info = json.loads((source / "dataset_info.json").read_text())
        (split,) = info["splits"]
        split.update(shardLengths=split["shardLengths"] * 10, numBytes=int(split["numBytes"]) * 10)
        (folder / "dataset_info.json").write_text(json.dumps(info))

    return _once(work / "oxe-ten-times", build)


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

    return _once(work / "oxe-one-record", build)
