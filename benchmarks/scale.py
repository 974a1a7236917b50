"""10,000 and 100,000 short episodes: the time an episode costs, and the memory, at each stage."""

import json
import os
import sys
import time

import numpy as np

import harness
import measure
import rlds_by_hand as rlds
import workloads

STEPS, EPISODES_PER_SHARD = 4, 500
MOST_GROWTH, MOST_MB = 1.5, 400


def short_episodes(work, count):
    """RLDS with a state, an action and one of 1,000 instructions. No camera hides the overhead."""
    steps = {
        "observation/state": rlds.tensor("float32", 7),
        "action": rlds.tensor("float32", 7),
        "language_instruction": rlds.text(),
    }
    random = np.random.default_rng(0)

    def record(number):
        return {
            "steps/observation/state": random.random((STEPS, 7)),
            "steps/action": random.random((STEPS, 7)),
            "steps/language_instruction": [f"task {number % 1000}"] * STEPS,
        }

    def build(folder):
        starts = range(0, count, EPISODES_PER_SHARD)
        shards = [map(record, range(n, min(n + EPISODES_PER_SHARD, count))) for n in starts]
        rlds.write_dataset(folder, "short", rlds.episode_features(steps), {"train": shards})

    return workloads._once(work, f"short-episodes-{count}/1.0.0", build)


def run_stage(stage, source, output):
    """In a process of its own, so that the peak is this stage's. Imports are not counted."""
    from demoreel import Windows, open, write

    started = time.perf_counter()
    if stage == "open RLDS":
        open(source)[-1]["action"][:]
    elif stage == "plan":
        write(open(source, fps=10), output, dry_run=True)
    elif stage == "parts":
        write(open(source, fps=10), output, part="1/1", quiet=True)
    elif stage == "finish, commit":
        write(open(source, fps=10), output, quiet=True)
    elif stage == "open LeRobot":
        open(output)[-1]["action"][:]
    else:
        windows = Windows(open(output), {"observation.state": [-1, 0], "action": range(4)})
        windows[len(windows) - 1]
    print(time.perf_counter() - started)


def main():
    arguments = harness.parse_arguments(__doc__)
    counts = (200, 2_000) if arguments.quick else (10_000, 100_000)
    sources = {count: short_episodes(arguments.work, count) for count in counts}
    stages = ("open RLDS", "plan", "parts", "finish, commit", "open LeRobot", "windows")
    runs = {}
    with harness.scratch_folder(arguments.work) as scratch:
        for count, source in sources.items():
            settings = {"DEMOREEL_CACHE": str(scratch / "index"), "OPENBLAS_NUM_THREADS": "1"}
            for stage in stages:
                command = [sys.executable, __file__, "--stage", stage, source, scratch / str(count)]
                runs[stage, count] = measure.timed(command, settings, times_itself=True)
            written = json.loads((scratch / str(count) / "meta/info.json").read_text())
            assert (written["total_episodes"], written["total_frames"]) == (count, count * STEPS)

    few, many = counts
    print(f"\nEpisodes of {STEPS} steps, on {len(os.sched_getaffinity(0))} CPUs")
    print(f"{'':16}" + "".join(f"{f'{n:,}: s':>14}{'peak MB':>9}" for n in counts))
    for stage in stages:
        cells = [runs[stage, count] for count in counts]
        print(f"{stage:16}" + "".join(f"{c.seconds:14.2f}{c.peak_bytes / 1e6:9.0f}" for c in cells))
    print()
    for stage in stages:
        growth = (runs[stage, many].seconds / many) / (runs[stage, few].seconds / few)
        harness.verdict(
            f"{stage}: time an episode, {many:,} against {few:,}", growth, most=MOST_GROWTH
        )
    peak = max(run.peak_bytes for run in runs.values()) / 1e6
    harness.verdict("largest process, MB", peak, most=MOST_MB)


if __name__ == "__main__":
    run_stage(*sys.argv[2:]) if sys.argv[1:2] == ["--stage"] else main()
