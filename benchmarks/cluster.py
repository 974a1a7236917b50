"""`oxe` from S3 against disk, ten times `oxe` on Ray against processes, and DROID estimated."""

import compileall
import json
import os
import statistics
import sys
import tempfile
import time
from importlib.util import find_spec
from unittest import mock

import harness
import measure
import workloads
from support.outputs import digests
from support.ray_cluster import ray_cluster
from support.services import bucket_environment, files_of, s3_server

MOST_S3_RATIO, MOST_RAY_RATIO = 1.3, 1.2
OXE_FRAME_PIXELS, OXE_CAMERAS = 256 * 256, 2
# DROID 1.0.1, from the info.json of its LeRobot port: three cameras of 320x180.
DROID_STEPS, DROID_CAMERAS, DROID_FRAME_PIXELS = 27_612_581, 3, 320 * 180
DROID_EPISODES, DROID_BYTES = 95_600, 1.7e12
CPUS = len(os.sched_getaffinity(0))


def repeated(source, folder, shards):
    """A dataset of this many of the source's shards, going round them. They are hard links."""
    info = json.loads((source / "dataset_info.json").read_text())
    [split], files = info["splits"], sorted(source.glob("*.tfrecord-*"))
    chosen = [index % len(files) for index in range(shards)]
    folder.mkdir(parents=True)
    for index, original in enumerate(chosen):
        name = f"oxe-train.tfrecord-{index:05}-of-{shards:05}"
        (folder / name).hardlink_to(files[original])
    lengths = split["shardLengths"] = [split["shardLengths"][original] for original in chosen]
    stored = sum(files[original].stat().st_size for original in chosen)
    split["numBytes"] = str(stored - 16 * sum(map(int, lengths)))
    (folder / "dataset_info.json").write_text(json.dumps(info))
    (folder / "features.json").write_bytes((source / "features.json").read_bytes())
    return folder


def data_digests(output):
    return {
        name: sums for name, sums in digests(output).items() if name.startswith(("data", "videos"))
    }


def s3_against_disk(source, scratch, rounds):
    """Whole commands. The server is moto's, and takes its share of the same CPUs."""
    with s3_server() as server:
        routes = {"disk": source, "S3": server.put("s3://benchmark/oxe/1.0.0", files_of(source))}
        seconds = {label: [] for label in routes}
        for label in [*routes] * rounds:
            with tempfile.TemporaryDirectory() as home:
                settings = bucket_environment(server.url, home) | {"DEMOREEL_CACHE": home}
                command = [
                    sys.executable,
                    "-m",
                    "demoreel",
                    "convert",
                    routes[label],
                    scratch / label,
                ]
                harness.clear(scratch / label)
                run = measure.timed([*command, "--fps", workloads.OXE_FPS], settings)
            seconds[label].append(run.seconds)
    assert data_digests(scratch / "disk") == data_digests(scratch / "S3")
    medians = {label: statistics.median(found) for label, found in seconds.items()}
    for label, found in seconds.items():
        print(f"oxe from {label}: {medians[label]:.2f} s ({min(found):.2f}-{max(found):.2f})")
    return medians["S3"] / medians["disk"]


def timed_write(source, output, address):
    """In a process of its own. A small first write pays for imports, and starts Ray's workers."""
    import demoreel

    options = {"quiet": True}
    if address:
        import ray

        ray.init(address, log_to_driver=False)
        options["executor"] = "ray"
    data = demoreel.open(source, fps=workloads.OXE_FPS)
    demoreel.write(data[: 4 * CPUS], f"{output}-warm", **options)
    started = time.perf_counter()
    demoreel.write(data, output, **options)
    print(time.perf_counter() - started)


def ray_against_processes(source, scratch):
    """Two nodes on loopback, which divide this machine's CPUs."""

    def run(label, address, settings):
        command = [sys.executable, __file__, "--write", source, scratch / label, address]
        settings = settings | {"DEMOREEL_CACHE": str(scratch / f"{label}-index")}
        return measure.timed(command, settings, times_itself=True).seconds

    local = run("local", "", {})
    with ray_cluster() as cluster:
        cluster.add_node("head", CPUS // 2)
        cluster.add_node("other", CPUS - CPUS // 2)
        on_ray = run("ray", cluster.address, cluster.settings)
    assert data_digests(scratch / "local") == data_digests(scratch / "ray")
    print(f"ten times oxe: {local:.1f} s in local processes, {on_ray:.1f} s on Ray")
    return on_ray / local


def estimate_droid(source, output, codec):
    """Parts and data files multiply with the data. All other work is taken to be serial."""
    import demoreel
    from demoreel.jobs.local import LocalExecutor

    data = demoreel.open(source, fps=workloads.OXE_FPS)
    options = {"codec": codec, "workers": 1, "quiet": True}
    demoreel.write(data[:1], f"{output}-warm", **options)
    shared, run = 0.0, LocalExecutor.run

    def timing(executor, tasks, tick):
        nonlocal shared
        for task in tasks:
            started = time.process_time()
            [done] = run(executor, [task], tick)
            if hasattr(task, "part") or task.task.name.startswith(("data/", "videos/")):
                shared += time.process_time() - started
            yield done

    with mock.patch.object(LocalExecutor, "run", timing):
        started = time.process_time()
        steps = demoreel.write(data, output, **options).steps
        serial = time.process_time() - started - shared
    frame_seconds = shared / (steps * OXE_CAMERAS)
    print(f"\nWith {codec}, a 256x256 frame costs {frame_seconds * 1e3:.2f} ms of one core.")
    print(f"The serial share is {serial / (serial + shared):.2%}.")
    # Encoding costs by the pixel, and copying by the byte.
    if codec == "copy":
        work = shared * DROID_BYTES / measure.folder_bytes(source)
    else:
        work = frame_seconds * DROID_STEPS * DROID_CAMERAS * DROID_FRAME_PIXELS / OXE_FRAME_PIXELS
    alone = serial / len(data) * DROID_EPISODES
    for cores in (64, 1000):
        print(
            f"Estimate, not a measurement: DROID on {cores:,} cores in "
            f"{(work / cores + alone) / 60:.0f} minutes ({alone / 60:.0f} of them serial), "
            f"if storage delivers {DROID_BYTES / (work / cores) / 1e9:.1f} GB/s."
        )


def main():
    arguments = harness.parse_arguments(__doc__, rounds=3)
    oxe = workloads.oxe(arguments.work, arguments.samples)
    # As installing with pip does.
    for package in ("fsspec", "botocore", "urllib3"):
        compileall.compile_dir(find_spec(package).submodule_search_locations[0], quiet=1)
    with harness.scratch_folder(arguments.work) as scratch:
        os.environ["DEMOREEL_CACHE"] = str(scratch / "index")
        if arguments.quick:
            oxe = repeated(oxe, scratch / "reduced/1.0.0", 1)
        tenfold = repeated(oxe, scratch / "tenfold/1.0.0", 2 if arguments.quick else 80)
        s3_ratio = s3_against_disk(oxe, scratch, arguments.rounds)
        ray_ratio = ray_against_processes(tenfold, scratch)
        for codec in ("h264", "copy"):
            estimate_droid(oxe, scratch / f"estimate-{codec}", codec)
    print()
    harness.verdict("oxe from local S3, against disk", s3_ratio, most=MOST_S3_RATIO)
    harness.verdict("ten times oxe on Ray, against local processes", ray_ratio, most=MOST_RAY_RATIO)


if __name__ == "__main__":
    timed_write(*sys.argv[2:]) if sys.argv[1:2] == ["--write"] else main()
