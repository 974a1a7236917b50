"""Motion scores of 10,000 episodes, and scores with images against decoding all of them."""

import os
import statistics
import sys

import numpy as np

import demoreel
import harness
import workloads
from measure import timed

STEPS, WIDTH, FPS = 300, 14, 30

DECODE = """
import sys
from multiprocessing import Pool
import demoreel

data = demoreel.open(sys.argv[1])

def decode(share):
    return sum(len(block) for block in data[share[0]][share[1]].blocks())

cameras = [field.name for field in data.schema.with_role(demoreel.Role.CAMERA)]
with Pool(int(sys.argv[2])) as pool:
    print(sum(pool.map(decode, [(n, name) for n in range(len(data)) for name in cameras], 1)))
"""


class Reaches:
    """Smooth motions through random waypoints, which the state follows two steps late."""

    def __init__(self, count):
        self.count = count

    def __len__(self):
        return self.count

    def __getitem__(self, number):
        random = np.random.default_rng(number)
        waypoints, time = random.normal(size=(8, WIDTH)), np.linspace(0, 6.999, STEPS + 2)
        leg, blend = time.astype(int), (1 - np.cos(np.pi * (time % 1)))[:, None] / 2
        path = (waypoints[leg] * (1 - blend) + waypoints[leg + 1] * blend).astype(np.float32)
        noise = random.normal(0, 0.001, (STEPS, WIDTH)).astype(np.float32)
        return {"state": path[:-2] + noise, "action": path[2:], "task": f"task {number % 10}"}


def many_episodes(work, count):
    folder = work / f"score-{count}"
    if not folder.exists():
        demoreel.write(
            demoreel.from_episodes(Reaches(count), fps=FPS, version="1"), folder, quiet=True
        )
    return folder


def repeated(work, source, times):
    """Return a folder with each episode of `source` linked several times. Each link is read."""
    folder, files = work / f"score-aloha-x{times}", sorted(source.glob("*.hdf5"))
    folder.mkdir(exist_ok=True)
    for number, file in enumerate(files * times):
        (link := folder / f"episode_{number}.hdf5").unlink(missing_ok=True)
        link.hardlink_to(file)
    return folder


def main():
    arguments = harness.parse_arguments(__doc__, rounds=3)
    count = 1000 if arguments.quick else 10_000
    few, many = (many_episodes(arguments.work, n) for n in (count // 4, count))
    aloha = workloads.aloha(arguments.work, arguments.samples)
    tenfold = repeated(arguments.work, aloha, 2 if arguments.quick else 10)
    cpus = len(os.sched_getaffinity(0))
    routes = {
        f"motion, {count // 4:,} episodes": lambda: harness.run_demoreel("score", few),
        f"motion, {count:,} episodes": lambda: harness.run_demoreel("score", many),
        "aloha, with images": lambda: harness.run_demoreel("score", aloha),
        "aloha, motion alone": lambda: harness.run_demoreel("score", aloha, "--no-images"),
        "aloha, decoding it all": lambda: timed([sys.executable, "-c", DECODE, aloha, cpus]),
        "more aloha, with images": lambda: harness.run_demoreel("score", tenfold),
        "more aloha, decoding it all": lambda: timed([sys.executable, "-c", DECODE, tenfold, cpus]),
    }
    with harness.scratch_folder(arguments.work):
        rounds = [[route() for route in routes.values()] for _ in range(arguments.rounds)]
    seconds, peaks = [], []
    for label, runs in zip(routes, zip(*rounds, strict=True), strict=True):
        seconds.append(statistics.median(run.seconds for run in runs))
        peaks.append(max(run.peak_bytes for run in runs) / 1e6)
        print(f"{label:28}{seconds[-1]:8.2f} s{peaks[-1]:8.0f} MB")
    quarter, whole, with_images, without, decoding, more, decoding_more = seconds
    harness.verdict("motion, seconds per 10,000 episodes", whole * 10_000 / count, most=60)
    harness.verdict("motion, peak MB", peaks[1], most=500)
    harness.verdict("four times the episodes / the time", whole / quarter, most=4.4)
    harness.verdict("aloha with images / decoding it all", with_images / decoding, most=0.2)
    times = "twice" if arguments.quick else "ten times"
    harness.verdict(f"{times} aloha with images / decoding it all", more / decoding_more, most=0.2)
    harness.verdict(
        "what the images add / decoding it all", (with_images - without) / decoding, most=0.2
    )


if __name__ == "__main__":
    main()
