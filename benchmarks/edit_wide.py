"""Opening, editing and converting a LeRobot dataset of 100, 1,000 and 10,000 fields.

Each job runs in a process of its own, and its CPU time counts, without imports. The work is
linear if a field costs no more in a wider dataset.
"""

import sys
import time
from itertools import pairwise

import numpy as np

import harness
from measure import timed

EPISODES, STEPS = 3, 5
JOBS = ("write", "open", "edit", "edit in place")
MOST_GROWTH = 1.5


def run_job(job, folder, fields):
    import demoreel
    from demoreel import edit

    rng, options = np.random.default_rng(0), {"workers": 1, "quiet": True}

    def run(root, count):
        started = time.process_time()
        if job == "write":
            names = ["action", *(f"sensor_{number}" for number in range(1, count))]
            episodes = [
                {name: rng.random((STEPS, 3), np.float32) for name in names}
                for _ in range(EPISODES)
            ]
            demoreel.write(demoreel.from_episodes(episodes, fps=10), root, **options)
        elif job == "open":
            assert len([column[:] for column in demoreel.open(root)[-1].values()]) >= count
        elif job == "edit":
            report = demoreel.write(edit.trim(demoreel.open(root), 1), f"{root}-cut", **options)
            assert report.steps == EPISODES * (STEPS - 1)
        else:
            demoreel.update(edit.trim(demoreel.open(root), 1), **options)
        return time.process_time() - started

    run(f"{folder}-warm", 2)
    print(run(folder, int(fields)))


def main():
    arguments = harness.parse_arguments(__doc__)
    widths = (100, 1_000) if arguments.quick else (100, 1_000, 10_000)
    runs = {}
    with harness.scratch_folder(arguments.work) as scratch:
        for width in widths:
            for job in JOBS:
                command = [sys.executable, __file__, "--job", job, scratch / str(width), width]
                settings = {"DEMOREEL_CACHE": str(scratch / "index")}
                runs[job, width] = timed(command, settings, times_itself=True)
    print(f"\n{'':16}" + "".join(f"{f'{n:,}: s':>12}{'peak MB':>9}" for n in widths))
    for job in JOBS:
        cells = [runs[job, width] for width in widths]
        print(f"{job:16}" + "".join(f"{c.seconds:12.2f}{c.peak_bytes / 1e6:9.0f}" for c in cells))
    print()
    for job in JOBS:
        for few, many in pairwise(widths):
            growth = (runs[job, many].seconds / many) / (runs[job, few].seconds / few)
            label = f"{job}: time a field, {many:,} against {few:,}"
            harness.verdict(label, growth, most=MOST_GROWTH)


if __name__ == "__main__":
    run_job(*sys.argv[2:]) if sys.argv[1:2] == ["--job"] else main()
