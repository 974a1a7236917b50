"""Deleting, splitting and merging LeRobot episodes, against lerobot's dataset tools.

Every fourth episode is deleted, or split off into a second dataset. A merge joins the dataset
with itself. Imports are counted on neither side.
"""

import hashlib
import json
import os
import statistics
import sys
import tempfile

import av

import harness
import workloads
from measure import timed

JOBS = ("delete", "split", "merge")


def run_demoreel(*arguments):
    with tempfile.TemporaryDirectory() as index:
        command = [sys.executable, harness.HERE / "edit_job.py", *arguments]
        return timed(command, {"DEMOREEL_CACHE": index}, times_itself=True)


def run_lerobot(*arguments):
    return harness.run_peer(workloads.PEER_TOOLS, "lerobot_edit.py", *arguments)


def pictures(folder):
    """A digest of each decoded frame of the first camera, in order."""
    digests = []
    for path in sorted(min((folder / "videos").iterdir()).rglob("*.mp4")):
        with av.open(str(path)) as container:
            frames = container.decode(video=0)
            digests += [hashlib.sha1(frame.to_ndarray()).digest() for frame in frames]
    return digests


def identical_share(job, source_images, episodes, output):
    """Of the frames that the output should hold, those that are the source's to the bit."""
    length = len(source_images) // episodes
    kept, chosen = (
        [digest for step, digest in enumerate(source_images) if (step // length % 4 == 1) == side]
        for side in (False, True)
    )
    wanted = {"delete": kept, "split": kept + chosen, "merge": source_images * 2}[job]
    folders = [output / "train", output / "val"] if job == "split" else [output]
    found = [digest for folder in folders for digest in pictures(folder)]
    return sum(a == b for a, b in zip(wanted, found, strict=True)) / len(wanted)


def measure(name, source, scratch, arguments):
    episodes = json.loads((source / "meta/info.json").read_text())["total_episodes"]
    chosen = ",".join(map(str, range(1, episodes, 4)))
    source_images = pictures(source)
    for job in JOBS[: 1 if arguments.quick else None]:
        output, times = scratch / f"{name}-{job}", {run_lerobot: [], run_demoreel: []}
        for run in [*times] * arguments.rounds:
            harness.clear(output)
            os.sync()
            times[run].append(run(job, source, output, chosen).seconds)
        peer, ours = map(statistics.median, times.values())
        print(f"\n{job} {name}: lerobot {peer:.2f} s, demoreel {ours:.2f} s")
        harness.verdict(f"{job} {name}: times as fast as lerobot", peer / ours, least=2)
        share = identical_share(job, source_images, episodes, output)
        harness.verdict(f"{job} {name}: share of identical frames", share, least=1)


def main():
    arguments = harness.parse_arguments(__doc__, rounds=3)
    builders = {"aloha": workloads.aloha_by_lerobot, "oxe": workloads.oxe_by_lerobot}
    sources = {name: build(arguments.work, arguments.samples) for name, build in builders.items()}
    with harness.scratch_folder(arguments.work) as scratch:
        for name in ["oxe"] if arguments.quick else sources:
            measure(name, sources[name], scratch, arguments)


if __name__ == "__main__":
    main()
