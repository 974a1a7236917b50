"""Shuffled training windows a second: demoreel beside each peer and each floor.

Batches of 32 and two workers, in the steady state. Every route runs in a process of its own.
"""

import os
import statistics
import subprocess
import sys
from functools import partial

import harness
import workloads
from measure import folder_bytes

ROBOMIMIC, LEROBOT, TORCH = ("robomimic", "zarr2"), ("lerobot", "lance"), ("torch", "demoreel")
ROUTES = harness.HERE / "load_routes.py"


def ours(seconds, route, *arguments, tools=None):
    if tools:
        return peer(seconds, tools, ROUTES, route, *arguments)
    command = [sys.executable, ROUTES, route, str(seconds), *arguments]
    return float(subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout)


def peer(seconds, tools, script, route, *arguments):
    return float(harness.ask_peer(tools, script, route, seconds, *arguments).split()[-1])


def converted(work, name, tools, script, route, source):
    return workloads._once(work, name, partial(peer, 0, tools, script, route, source))


def measure(title, rounds, routes):
    """The routes take turns, since machines drift."""
    rates = {label: [] for label in routes}
    for label in list(routes) * rounds:
        rates[label].append(routes[label]())
    print(f"\n{title}")
    for label, found in rates.items():
        runs = ", ".join(f"{rate:,.0f}" for rate in found)
        print(f"  {label:34}{statistics.median(found):9,.0f} samples/s  ({runs})", flush=True)
    return {label: statistics.median(found) for label, found in rates.items()}


def share(label, rate, floor):
    print(f"{label:56}{rate / floor:8.0%}  of its floor", flush=True)


def robomimic_rows(path, zarr, scratch, seconds, rounds):
    run, other = partial(ours, seconds), partial(peer, seconds, ROBOMIMIC, "load_robomimic.py")
    rate = measure(
        "robomimic: 19 steps of two cameras, three vectors and the action",
        rounds,
        {
            "Loader": partial(run, "robomimic", path),
            "floor": partial(run, "robomimic_floor", path),
            "SequenceDataset": partial(other, "sequence_dataset", path),
            "drop-in": partial(run, "drop_in", path, scratch / "buffer", tools=TORCH),
            "Zarr buffer": partial(other, "zarr_buffer", zarr),
            "DataLoader floor": partial(run, "drop_in_floor", path, tools=TORCH),
        },
    )
    harness.verdict("Loader / SequenceDataset", rate["Loader"] / rate["SequenceDataset"], 12)
    harness.verdict("Loader / Zarr buffer", rate["Loader"] / rate["Zarr buffer"], 30)
    harness.verdict("drop-in / Zarr buffer", rate["drop-in"] / rate["Zarr buffer"], 3)
    share("Loader", rate["Loader"], rate["floor"])
    share("drop-in", rate["drop-in"], rate["DataLoader floor"])


def lerobot_rows(name, folders, seconds, rounds):
    run = partial(ours, seconds)
    other = partial(peer, seconds, LEROBOT, "load_lerobot.py", "lerobot", name)
    routes = {
        "AV1": partial(run, "lerobot", name, folders["AV1"]),
        "AV1 floor": partial(run, "video_floor", name, folders["AV1"]),
        "LeRobotDataset": partial(other, folders["AV1"]),
        "Lance": partial(other, folders["Lance"]),
        "H.264": partial(run, "lerobot", name, folders["H.264"]),
        "H.264 floor": partial(run, "video_floor", name, folders["H.264"]),
    }
    if "cache" in folders:
        routes["cache"] = partial(run, "lerobot", name, folders["cache"])
        routes["cache floor"] = partial(run, "cache_floor", folders["cache"])
    rate = measure(f"{name}: lerobot's own AV1 files, and demoreel's H.264", rounds, routes)
    harness.verdict(f"{name}: AV1 / Lance", rate["AV1"] / rate["Lance"], 1)
    for label, aim in {"AV1": 2, "H.264": 3, "cache": 25}.items():
        if label in rate:
            ratio = rate[label] / rate["LeRobotDataset"]
            harness.verdict(f"{name}: {label} / LeRobotDataset", ratio, aim)
            share(f"{name}: {label}", rate[label], rate[f"{label} floor"])


def encoded(source, folder, *options):
    harness.run_demoreel("convert", source, folder, "--quiet", *options)
    return folder


def cached(source, folder, *options):
    options = ["--resize", "224x224", "--store", "jpeg", "--quiet", *options]
    built = harness.run_demoreel("cache", source, folder, *options)
    print(
        f"\nThe JPEG cache at 224x224: {folder_bytes(folder) / 1e6:,.0f} MB, built in "
        f"{built.seconds:.1f} s with at most {built.peak_bytes / 1e6:.0f} MB a process"
    )
    return folder


def main():
    arguments = harness.parse_arguments(__doc__, rounds=3)
    # Otherwise each peer is compiled again at every start, which takes longer than its run.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    work, samples, rounds = arguments.work, arguments.samples, arguments.rounds
    seconds, cut = (0.1, ["--trim", "0:16"]) if arguments.quick else (5, [])
    demos = workloads.robomimic(work, samples)
    zarr = converted(
        work, "robomimic-zarr", ROBOMIMIC, "load_robomimic.py", "convert_to_zarr", demos
    )
    sources = {
        "oxe": (workloads.oxe, workloads.oxe_by_lerobot, ["--fps", "10"]),
        "aloha": (workloads.aloha, workloads.aloha_by_lerobot, []),
    }
    with harness.scratch_folder(work) as scratch:
        robomimic_rows(demos, zarr, scratch, seconds, rounds)
        for name, (original, by_lerobot, options) in sources.items():
            av1 = by_lerobot(work, samples)
            lance = f"{name}-lance", LEROBOT, "load_lerobot.py", "convert_to_lance", av1
            folders = {
                "AV1": av1,
                "Lance": converted(work, *lance),
                "H.264": encoded(original(work, samples), scratch / name, *options, *cut),
            }
            if name == "aloha":
                folders["cache"] = cached(av1, scratch / "cache", *cut)
            os.sync()
            lerobot_rows(name, folders, seconds, rounds)


if __name__ == "__main__":
    main()
