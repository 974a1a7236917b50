"""Time and memory of each job on its workload, and on ten times as many episodes.

The larger workloads repeat the files as hard links, so they take no more page cache.
"""

import sys
from itertools import cycle

import harness
import workloads
from measure import timed

LOADING_SECONDS = 8
LOADED_SAMPLES = 10_000


def repeated(files, folder, times):
    folder.mkdir()
    for number, path in zip(range(len(files) * times), cycle(files)):
        (folder / f"episode_{number}.hdf5").hardlink_to(path)
    return folder


def loading(seconds, *route):
    """With the time that a fixed number of samples takes, which should not grow."""
    command = [sys.executable, harness.HERE / "load_routes.py", route[0], seconds, *route[1:]]
    run = timed(command, times_itself=True)
    return run._replace(seconds=LOADED_SAMPLES / run.seconds)


def jobs(arguments, folder, times):
    work, samples, run = arguments.work, arguments.samples, harness.run_demoreel
    episodes, seconds = workloads.aloha(work, samples), LOADING_SECONDS
    shards = 8
    if arguments.quick:
        episodes, seconds, shards = workloads.aloha_recut(work, episodes, 2, 20), 0.1, 1
    oxe = workloads.some_shards(work, workloads.oxe(work, samples), shards * times)
    aloha = repeated(sorted(episodes.glob("*.hdf5")), folder / "aloha", times)
    demos = repeated([workloads.robomimic(work, samples)], folder / "robomimic", times)
    from_oxe, from_aloha = folder / "from-oxe", folder / "from-aloha"
    yield "convert oxe", run("convert", oxe, from_oxe, "--fps", workloads.OXE_FPS)
    copying = ["--fps", workloads.OXE_FPS, "--codec", "copy"]
    yield "convert oxe, copied", run("convert", oxe, folder / "copied", *copying)
    harness.clear(folder / "copied")
    yield "convert aloha", run("convert", aloha, from_aloha)
    yield "merge oxe with itself", run("merge", from_oxe, from_oxe, "-o", folder / "merged")
    yield "check oxe, deep", run("check", from_oxe, "--deep")
    yield "render aloha", run("render", aloha, folder / "videos")
    yield "mirror aloha", run("mirror", "--dataset_dir", aloha)
    yield "load oxe", loading(seconds, "lerobot", "oxe", from_oxe)
    yield "load aloha", loading(seconds, "lerobot", "aloha", from_aloha)
    yield "load robomimic", loading(seconds, "robomimic", demos)


def main():
    arguments = harness.parse_arguments(__doc__)
    results = []
    for times in (1, 10):
        with harness.scratch_folder(arguments.work) as scratch:
            results.append(dict(jobs(arguments, scratch, times)))
    print(f"\n{'':24}{'seconds':>9}{'at 10x':>9}{'ratio':>7}{'peak MB':>9}{'at 10x':>9}")
    for label, small in results[0].items():
        large = results[1][label]
        times = f"{small.seconds:9.1f}{large.seconds:9.1f}{large.seconds / small.seconds:7.1f}"
        print(f"{label:24}{times}{small.peak_bytes / 1e6:9.0f}{large.peak_bytes / 1e6:9.0f}")
    print()
    for label, small in results[0].items():
        if not label.startswith("load"):
            large = results[1][label]
            harness.verdict(f"{label}: time at 10x", large.seconds / small.seconds, most=11)
            harness.verdict(f"{label}: peak MB at 10x", large.peak_bytes / 1e6, most=300)


if __name__ == "__main__":
    main()
