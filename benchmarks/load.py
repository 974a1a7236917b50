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


def measure(title, rounds, ours_and_floors, peers):
    """The quick routes run before and after the peers, since machines drift."""
    routes = ours_and_floors | peers
    rates = {label: [] for label in routes}
    quick = list(ours_and_floors)
    for label in quick * (rounds // 2) + list(peers) + quick * (rounds - rounds // 2):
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
        {"Loader": partial(run, "robomimic", path), "floor": partial(run, "robomimic_floor", path)},
        {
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


def lerobot_rows(name, folder, lance, seconds, rounds):
    """Returns LeRobotDataset's rate."""
    other = partial(peer, seconds + 1, LEROBOT, "load_lerobot.py", "lerobot", name)
    rate = measure(
        f"{name} as lerobot's own AV1 files, in place",
        rounds,
        {"Loader": partial(ours, seconds, "lerobot", name, folder)},
        {
            "LeRobotDataset": partial(other, folder),
            "floor": partial(ours, seconds, "av1_floor", name, folder),
            "Lance": partial(other, lance),
        },
    )
    harness.verdict(f"{name}: Loader / LeRobotDataset", rate["Loader"] / rate["LeRobotDataset"], 2)
    harness.verdict(f"{name}: Loader / Lance", rate["Loader"] / rate["Lance"], 1)
    share(f"{name}: Loader", rate["Loader"], rate["floor"])
    return rate["LeRobotDataset"]


def cache_rows(source, peer_rate, scratch, seconds, choice):
    folder = scratch / "cache"
    options = ["--resize", "224x224", "--store", "jpeg", "--quiet", *choice]
    built = harness.run_demoreel("cache", source, folder, *options)
    os.sync()
    rate = measure(
        f"aloha from a JPEG cache at 224x224: {folder_bytes(folder) / 1e6:,.0f} MB, built in "
        f"{built.seconds:.1f} s with at most {built.peak_bytes / 1e6:.0f} MB a process",
        1,
        {"Loader": partial(ours, seconds, "lerobot", "aloha", folder)},
        {"floor": partial(ours, seconds, "cache_floor", folder)},
    )
    harness.verdict("cache / LeRobotDataset", rate["Loader"] / peer_rate, 25)
    share("cache", rate["Loader"], rate["floor"])


def main():
    arguments = harness.parse_arguments(__doc__, rounds=2)
    # Otherwise each peer is compiled again at every start, which takes longer than its run.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    work, samples, rounds = arguments.work, arguments.samples, arguments.rounds
    seconds = 0.1 if arguments.quick else 3
    demos = workloads.robomimic(work, samples)
    zarr = converted(
        work, "robomimic-zarr", ROBOMIMIC, "load_robomimic.py", "convert_to_zarr", demos
    )
    videos = {
        "oxe": workloads.oxe_by_lerobot(work, samples),
        "aloha": workloads.aloha_by_lerobot(work, samples),
    }
    lance = {
        name: converted(work, f"{name}-lance", LEROBOT, "load_lerobot.py", "convert_to_lance", path)
        for name, path in videos.items()
    }
    with harness.scratch_folder(work) as scratch:
        robomimic_rows(demos, zarr, scratch, seconds, rounds)
        rates = {n: lerobot_rows(n, videos[n], lance[n], seconds, rounds) for n in videos}
        choice = ["--trim", "0:16"] if arguments.quick else []
        cache_rows(videos["aloha"], rates["aloha"], scratch, seconds, choice)


if __name__ == "__main__":
    main()
