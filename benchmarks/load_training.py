"""Time the loader on a trainer's whole job: crops with colour jitter, and video with few keyframes.

Batches of 32 and two workers, in the steady state. Every route runs in a process of its own.
"""

import os
import shutil
import statistics
import sys
import time
from functools import partial

import av
import numpy as np

import harness
import workloads
from demoreel.media.mp4 import read_samples
from demoreel.storage.source_file import SourceFile
from demoreel.train.order import Permutation
from demoreel.train.pool import PoolOrder, PoolShape
from load import LEROBOT, ROUTES, encoded
from measure import timed

PEER = "LeRobotDataset"


def with_sparse_keyframes(source, folder):
    """Copy a dataset in x264's default settings: a keyframe every 250 frames, and B-frames."""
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


def tenfold(source, folder):
    """Return a folder of ten copies, which the route loads as one dataset."""
    for number in range(10):
        shutil.copytree(source, folder / "copies" / str(number), copy_function=os.link)
    return folder / "copies"


def ours(seconds, route, *arguments):
    return timed([sys.executable, ROUTES, route, seconds, *arguments], times_itself=True)


def peer(seconds, route, folder):
    return harness.run_peer(LEROBOT, "load_lerobot.py", route, seconds, "aloha", folder)


def table(title, routes, turns):
    """Print each route beside the peer and its floor, and return its ratio to the peer.

    `routes` maps a label to the route and the label of its floor. `turns` lists the labels that
    run again, since machines drift.
    """
    runs = {label: [] for label in routes}
    for label in [*routes, *turns]:
        runs[label].append(routes[label][0]())
    rate = {label: statistics.median(rate for rate, _ in found) for label, found in runs.items()}
    print(f"\n{title}\n{'':30}{'samples/s':>10}{'x peer':>8}{'of floor':>10}{'peak MB':>9}  runs")
    for label, (_, floor) in routes.items():
        share = f"{rate[label] / rate[floor]:.0%}" if floor else ""
        peak = max(run.peak_bytes for run in runs[label]) / 1e6
        print(
            f"  {label:28}{rate[label]:10,.1f}{rate[label] / rate[PEER]:8.1f}{share:>10}"
            f"{peak:9,.0f}  {', '.join(f'{each:,.0f}' for each, _ in runs[label])}",
            flush=True,
        )
    return {label: value / rate[PEER] for label, value in rate.items()}


def augmented_rows(folders, scratch, seconds, rounds):
    def run(route, *arguments):
        return partial(ours, seconds, route, *arguments, "augmented")

    routes = {PEER: (partial(peer, seconds, "lerobot_augmented", folders["AV1"]), None)}
    for codec, folder in folders.items():
        large, floor = tenfold(folder, scratch / f"{codec}-tenfold"), f"{codec}, floor"
        routes[codec] = run("lerobot", "aloha", folder, "exact"), floor
        routes[f"{codec}, 10x the data"] = run("lerobot", "aloha", large, "exact"), floor
        routes[floor] = run("video_floor", "aloha", folder), None
        floor = f"{codec}, floor in order"
        routes[f"{codec}, pool"] = run("lerobot", "aloha", folder, "pool"), floor
        if codec == "H.264":
            routes["H.264, pool, 10x the data"] = run("lerobot", "aloha", large, "pool"), floor
        routes[floor] = run("in_order_floor", folder), None
    targets = {"AV1": 1.8, "H.264": 2.7, "H.264, pool": 4.5}
    title = "aloha to 224x224 crops with colour jitter, which the floors leave out"
    ratio = table(title, routes, [PEER, *targets] * (rounds - 1))
    for label, least in targets.items():
        for row in (label, f"{label}, 10x the data"):
            harness.verdict(f"crops: {row} / {PEER}", ratio[row], least)


def sparse_rows(folder, scratch, seconds, rounds):
    run, floor = partial(partial, ours, seconds), "floor in order"
    large = tenfold(folder, scratch / "sparse-tenfold")
    routes = {
        PEER: (partial(peer, seconds, "lerobot", folder), None),
        "exact": (run("lerobot", "aloha", folder, "exact"), None),
        "pool": (run("lerobot", "aloha", folder, "pool"), floor),
        "pool, 10x the data": (run("lerobot", "aloha", large, "pool"), floor),
        floor: (run("in_order_floor", folder), None),
    }
    title = "aloha with a keyframe every 250 frames, at full size"
    ratio = table(title, routes, ["pool"] * (rounds - 1))
    for row in ("pool", "pool, 10x the data"):
        harness.verdict(f"sparse keyframes: {row} / {PEER}", ratio[row], 20)


def mixing_rows(episodes=200, steps=400, batch=32):
    """Count the episodes that meet in a batch. The order alone says, so no frame is decoded."""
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


def index_rows(source, path, frames):
    """Compare our reader of an mp4's index with PyAV's two ways to list the packets."""
    with av.open(str(source)) as old, av.open(str(path), "w") as new:
        video = old.streams.video[0]
        stream = new.add_stream_from_template(video, opaque=True)
        packets = [(bytes(p), p.is_keyframe) for p in old.demux(video) if p.size]
        for number in range(frames):
            data, is_keyframe = packets[number % len(packets)]
            packet = av.Packet(data)
            packet.stream, packet.time_base = stream, 1 / video.average_rate
            packet.pts, packet.dts, packet.is_keyframe = number, number, is_keyframe
            new.mux(packet)

    def by_pyav(rows):
        with av.open(str(path)) as file:
            return np.array(list(rows(file)), np.int64)[:, 0]

    def entries(file):
        return ((e.pos, e.size, e.is_keyframe, e.timestamp) for e in file.streams[0].index_entries)

    def demuxed(file):
        return ((p.pos, p.size, p.is_keyframe, p.pts) for p in file.demux() if p.size)

    routes = {
        "demoreel's reader": lambda: read_samples(SourceFile.find(path)).offsets,
        "PyAV's index, without display times": partial(by_pyav, entries),
        "PyAV's demuxer, reading every byte": partial(by_pyav, demuxed),
    }
    print(f"\nIndexing an mp4 of {frames:,} frames and {path.stat().st_size / 1e6:,.0f} MB")
    best, expected = {}, by_pyav(demuxed)
    for label in [*routes] * 3:
        started = time.process_time()
        offsets = routes[label]()
        best[label] = min(best.get(label, np.inf), time.process_time() - started)
        assert np.array_equal(offsets, expected), label
    for label, seconds in best.items():
        ratio = seconds / best["demoreel's reader"]
        print(f"  {label:38}{seconds * 1e3:8.1f} ms of CPU{ratio:8.1f}x")


def main():
    arguments = harness.parse_arguments(__doc__, rounds=2)
    # Otherwise each peer is compiled again at every start, which takes longer than its run.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    work, samples, rounds = arguments.work, arguments.samples, arguments.rounds
    seconds, cut = (0, ["--trim", "0:16"]) if arguments.quick else (4, [])
    source, av1 = workloads.aloha(work, samples), workloads.aloha_by_lerobot(work, samples)
    mixing_rows()
    with harness.scratch_folder(work) as scratch:
        h264 = encoded(source, scratch / "h264", *cut)
        av1 = encoded(av1, scratch / "av1", *cut) if cut else av1
        build = partial(with_sparse_keyframes, h264)
        sparse = build(scratch / "sparse") if cut else workloads._once(work, "aloha-sparse", build)
        index_rows(min(h264.rglob("*.mp4")), scratch / "long.mp4", 2_000 if cut else 20_000)
        os.sync()
        augmented_rows({"AV1": av1, "H.264": h264}, scratch, seconds, rounds)
        sparse_rows(sparse, scratch, seconds, rounds)


if __name__ == "__main__":
    main()
