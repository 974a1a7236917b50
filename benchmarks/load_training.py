"""The loader on a trainer's whole job: crops with colour jitter, and video with few keyframes.

Batches of 32 and two workers, in the steady state. Every route runs in a process of its own.
"""

import os
import shutil
import sys
from functools import partial

import av
import numpy as np

import harness
import workloads
from demoreel.train.order import Permutation
from demoreel.train.pool import PoolOrder, PoolShape
from load import LEROBOT, ROUTES, encoded, measure, ours, peer
from measure import timed


def with_sparse_keyframes(source, folder):
    """A copy in x264's default settings: a keyframe every 250 frames, and B-frames."""
    shutil.copytree(source, folder, ignore=shutil.ignore_patterns("sidecar", "demoreel.json"))
    for path in folder.rglob("*.mp4"):
        with av.open(str(source / path.relative_to(folder))) as old, av.open(str(path), "w") as new:
            video = old.streams.video[0]
            stream = new.add_stream("libx264", video.average_rate)
            stream.height, stream.width, stream.pix_fmt = video.height, video.width, "yuv420p"
            for frame in old.decode(video):
                frame.pict_type = av.video.frame.PictureType.NONE
                new.mux(stream.encode(frame))
            new.mux(stream.encode(None))
    return folder


def augmented_rows(av1, h264, seconds, rounds):
    def run(folder, order):
        return partial(ours, seconds, "lerobot", "aloha", folder, order, "augmented")

    theirs = partial(peer, seconds, LEROBOT, "load_lerobot.py", "lerobot_augmented", "aloha", av1)
    routes = {"LeRobotDataset": theirs}
    for label, folder in (("AV1", av1), ("H.264", h264)):
        routes[label] = run(folder, "exact")
        routes[f"{label}, pool"] = run(folder, "pool")
        routes[f"{label}, in order (the pool's floor)"] = run(folder, "stored")
    rate = measure("aloha: 224x224 crops with colour jitter", rounds, routes)
    for label, least in {"AV1": 1.8, "H.264": 2.7, "H.264, pool": 4.5}.items():
        harness.verdict(
            f"crops: {label} / LeRobotDataset", rate[label] / rate["LeRobotDataset"], least
        )


def sparse_rows(folder, seconds, rounds):
    run = partial(ours, seconds, "lerobot", "aloha", folder)
    routes = {
        "LeRobotDataset": partial(
            peer, seconds, LEROBOT, "load_lerobot.py", "lerobot", "aloha", folder
        ),
        "exact": partial(run, "exact"),
        "pool": partial(run, "pool"),
        "in order (the pool's floor)": partial(run, "stored"),
    }
    rate = measure("aloha: a keyframe every 250 frames, at full size", rounds, routes)
    harness.verdict(
        "sparse keyframes: pool / LeRobotDataset", rate["pool"] / rate["LeRobotDataset"], 20
    )
    peak = timed([sys.executable, ROUTES, "lerobot", seconds, "aloha", folder, "pool"]).peak_bytes
    print(f"The pool's process took at most {peak / 1e6:,.0f} MB.")


def mixing_rows(episodes=200, steps=400, batch=32):
    """The order alone, so no frame is decoded."""
    count = episodes * steps
    orders = {"exact shuffle": Permutation(count, 0)}
    for size, sample_bytes in (("640x480", 3 * 640 * 480 * 3), ("224x224", 3 * 224 * 224 * 3)):
        for interval in (2, 250):
            shape = PoolShape.fitting(count, (2 << 30) // sample_bytes, interval / 2, 1)
            orders[f"pool, {size}, keyframe every {interval}"] = PoolOrder(count, shape, 0, 0)
    print(f"\nDistinct episodes, of {episodes} with {steps} steps and three cameras each")
    print(f"  {'':38}{'in a batch of 32':>18}{'in 10 batches':>18}")
    for label, order in orders.items():
        shown = order(np.arange(count)) // steps
        means = [
            np.mean([len(set(row)) for row in shown.reshape(-1, n)]) for n in (batch, 10 * batch)
        ]
        print(f"  {label:38}{means[0]:18.1f}{means[1]:18.1f}")


def main():
    arguments = harness.parse_arguments(__doc__, rounds=3)
    # Otherwise each peer is compiled again at every start, which takes longer than its run.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    work, samples, rounds = arguments.work, arguments.samples, arguments.rounds
    # The pool works in bursts and fills anew in each epoch, so a run must span a few epochs.
    seconds, cut = (0.1, ["--trim", "0:16"]) if arguments.quick else (20, [])
    source, av1 = workloads.aloha(work, samples), workloads.aloha_by_lerobot(work, samples)
    mixing_rows()
    with harness.scratch_folder(work) as scratch:
        h264 = encoded(source, scratch / "h264", *cut)
        sparse = with_sparse_keyframes(h264, scratch / "sparse")
        os.sync()
        augmented_rows(av1, h264, seconds, rounds)
        sparse_rows(sparse, seconds, rounds)


if __name__ == "__main__":
    main()
