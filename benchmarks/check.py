"""The quick check of 10,000 episodes, and the deep check against decoding the video alone."""

import os
import statistics
import sys

import numpy as np

import demoreel
import harness
import workloads
from measure import timed
from support.memory import in_memory
from support.painted import paint

STEPS, WIDTH = 50, 14

DECODE = """
import sys
from multiprocessing import Pool
from pathlib import Path
import av

def decode(share):
    path, part, parts = share
    with av.open(str(path)) as container:
        stream = container.streams.video[0]
        stream.codec_context.thread_count = 1
        packets = [packet for packet in container.demux(stream) if packet.size]
        keys = [at for at, packet in enumerate(packets) if packet.is_keyframe] + [len(packets)]
        first, stop = (keys[(len(keys) - 1) * n // parts] for n in (part, part + 1))
        return sum(len(stream.decode(packet)) for packet in [*packets[first:stop], None])

cpus = int(sys.argv[2])
shares = [(path, n, cpus) for path in Path(sys.argv[1]).rglob("*.mp4") for n in range(cpus)]
with Pool(cpus) as pool:
    print(sum(pool.map(decode, shares, 1)))
"""


def many_episodes(work, count):
    """LeRobot v3.0: 50 steps each, 14 values of state and of action, and a small camera."""
    folder = work / f"check-{count}"
    if not folder.exists():
        random = np.random.default_rng(0)
        frames = np.array([paint(0, step, 0, 32, 32) for step in range(STEPS)])
        walks = random.normal(size=(count, STEPS + 1, WIDTH)).cumsum(axis=1).astype(np.float32)
        episodes = [
            {
                "observation/top": frames,
                "observation/state": walk[:-1],
                "action": walk[1:],
                "language_instruction": ["fold the towel"] * STEPS,
            }
            for walk in walks
        ]
        demoreel.write(in_memory(episodes), folder, quiet=True)
    return folder


def main():
    arguments = harness.parse_arguments(__doc__, rounds=3)
    count = 1000 if arguments.quick else 10_000
    many = many_episodes(arguments.work, count)
    videos = workloads.aloha_by_lerobot(arguments.work, arguments.samples)
    cpus = len(os.sched_getaffinity(0))
    routes = {
        f"quick, {count:,} episodes": lambda: harness.run_demoreel("check", many),
        "deep, ALOHA in AV1": lambda: harness.run_demoreel("check", "--deep", videos),
        "decoding alone": lambda: timed([sys.executable, "-c", DECODE, videos, cpus]),
    }
    with harness.scratch_folder(arguments.work):
        rounds = [[route() for route in routes.values()] for _ in range(arguments.rounds)]
    seconds = []
    for label, runs in zip(routes, zip(*rounds, strict=True), strict=True):
        seconds.append(statistics.median(run.seconds for run in runs))
        print(f"{label:28}{seconds[-1]:8.2f} s{max(r.peak_bytes for r in runs) / 1e6:8.0f} MB")
    quick, deep, decoding = seconds
    harness.verdict("quick check, seconds per 10,000 episodes", quick * 10_000 / count, most=10)
    harness.verdict("deep check / decoding the video alone", deep / decoding, most=1.3)


if __name__ == "__main__":
    main()
