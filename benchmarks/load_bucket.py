"""Shuffled training windows a second from a bucket, beside local disk and lerobot's two routes.

The bucket is on loopback, adds 30 ms to each request, and shares the cores with the loader. Every
route starts with empty caches. A workload itself is soon cached whole, so it is also run at ten
times its size, and at a hundred times with a disk cache of 0.1 GB, where few reads are cached.
The seconds that are timed come soon after the start, when most reads miss. Further rows time a
longer stretch, and the pool.
"""

import os
import subprocess
import sys
import tempfile
from functools import partial

import demoreel
import harness
import workloads
from oracles.environments import OFFLINE, confined, python_with

LATENCY_SECONDS = 0.03
LEROBOT = ("lerobot", "lance")
OURS = (sys.executable, harness.PEERS / "bucket_demoreel.py", "loader")
POOL = (*OURS[:-1], "pool")
LONGER_SECONDS = 40
SMALL_CACHE = {"DEMOREEL_REMOTE_CACHE_GB": "0.1"}


def run(work, seconds, label, route, *arguments, settings=None):
    """Print a route's row, and return its samples a second and its peak memory in MB."""
    server = [sys.executable, harness.HERE / "bucket_server.py", work, LATENCY_SECONDS]
    command = [*confined(), *server, *route, seconds, *arguments]
    with tempfile.TemporaryDirectory(dir=work) as cache:
        caches = dict.fromkeys(["DEMOREEL_CACHE", "HF_HOME", "HF_LEROBOT_HOME"], cache)
        environment = os.environ | OFFLINE | caches | (settings or {})
        result = subprocess.run(
            list(map(str, command)), env=environment, capture_output=True, text=True, check=False
        )
    if result.returncode:
        sys.exit(f"{label} failed:\n{result.stderr[-4000:]}")
    rate, requests, sent, service_seconds, peak = map(float, result.stdout.split()[-5:])
    # The peers' workers are not children of their process, so their peak is not seen.
    memory = f"{peak / 1e6:9,.0f}" if route in (OURS, POOL) else f"{'':9}"
    print(
        f"  {label:30}{rate:10,.0f}{memory}{requests:10,.0f}{sent / 1e6:9,.0f}"
        f"{service_seconds:15.1f}",
        flush=True,
    )
    return rate, peak / 1e6


def against_disk(measure, work, title, workload, folder, copies=1, settings=None, longer=False):
    """Return the rate from the bucket. Each copy is another bucket, so none shares its pages."""
    print(f"\n{title:32} samples/s  peak MB  requests  MB sent  service CPU s")
    urls = [f"s3://copy-{n}/{folder.relative_to(work)}" for n in range(copies)]
    local, _ = measure("local", OURS, workload, *[folder] * copies)
    rate, peak = measure("bucket", OURS, workload, *urls, settings=settings)
    if longer:
        run(work, LONGER_SECONDS, f"bucket, for {LONGER_SECONDS} s", OURS, workload, *urls)
    if copies > 1:
        measure("local, pool", POOL, workload, *[folder] * copies)
        measure("bucket, pool", POOL, workload, *urls, settings=settings)
    harness.verdict(f"{title}: bucket / local", rate / local, 0.8)
    harness.verdict(f"{title}: peak MB", peak, most=1000)
    return rate


def against_peers(measure, work, workload, folder, rate):
    def convert(tables):
        harness.ask_peer(LEROBOT, "load_lerobot.py", "convert_to_lance", 0, folder, tables)

    tables = workloads._once(work, f"{folder.name}-lance", convert)
    for route, source in (("streaming", folder), ("lance", tables)):
        script = python_with(*LEROBOT), harness.PEERS / "bucket_lerobot.py", route
        theirs, _ = measure(f"lerobot's {route}", script, workload, folder, f"s3://b/{source.name}")
        harness.verdict(f"{folder.name}: bucket / lerobot's {route}", rate / theirs, 1)


def repeated(work, folder, times):
    """A LeRobot dataset's episodes again and again, with the same packets."""

    def build(output):
        merged = demoreel.edit.merge([demoreel.open(folder) for _ in range(times)])
        demoreel.write(merged, output, quiet=True)

    return workloads._once(work, f"{folder.name}-x{times}", build)


def main():
    arguments = harness.parse_arguments(__doc__, rounds=1)
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    work, samples = arguments.work, arguments.samples
    measure = partial(run, work, 0.1 if arguments.quick else 4)
    compare = partial(against_disk, measure, work)
    sources = {"oxe": workloads.oxe_by_lerobot, "aloha": workloads.aloha_by_lerobot}
    for name, build in list(sources.items())[: 1 if arguments.quick else None]:
        folder = build(work, samples)
        rate = compare(name, name, folder)
        if not arguments.quick:
            folder = repeated(work, folder, 10)
            rate = compare(f"{name} x10", name, folder, longer=True)
        against_peers(measure, work, name, folder, rate)
        compare(f"{name} x100, small cache", name, folder, 10, SMALL_CACHE)
    rlds = workloads.oxe(work, samples)
    compare("oxe as RLDS", "oxe", rlds)
    if not arguments.quick:
        compare("oxe as RLDS x10", "oxe", workloads.some_shards(work, rlds, 80), longer=True)
        print("\noxe as RLDS, 12,000 episodes")
        measure("local", OURS, "oxe", workloads.some_shards(work, rlds, 1200))


if __name__ == "__main__":
    main()
