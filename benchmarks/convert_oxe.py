"""RLDS to LeRobot v3: demoreel beside lerobot and the floor, in one run. See docs/benchmarks.md."""

import argparse
import compileall
import json
import os
import shutil
import statistics
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).parent
sys.path += [str(HERE.parent / "tests"), str(HERE.parent / "examples")]

import workloads  # noqa: E402
from demoreel.media.codecs import VideoSettings  # noqa: E402
from measure import folder_bytes, psnr, timed  # noqa: E402
from oracles.environments import CACHE, OFFLINE, python_with, without_network  # noqa: E402

FPS = 10


class Result(NamedTuple):
    seconds: float
    spread: str
    peak_mb: float
    size_mb: float
    psnr: float


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    samples = os.environ.get("DEMOREEL_SAMPLES")
    parser.add_argument("--samples", type=Path, default=samples, required=not samples)
    parser.add_argument("--work", type=Path, default=CACHE.with_name("demoreel-benchmarks"))
    parser.add_argument("--rounds", type=int, default=5, help="of demoreel and the floor")
    return parser.parse_args()


def ours(source, output, codec):
    flags = ["--fps", FPS, "--codec", codec]
    command = [sys.executable, "-m", "demoreel", "convert", source, output, *flags]
    # An empty index cache, as on a first run.
    return timed(command, {"DEMOREEL_CACHE": f"{output}.index"})


def floor(source, output, codec):
    settings = VideoSettings(codec, "normal", 256, 256, FPS)
    arguments = [source, output, settings.encoder, json.dumps(settings.options)]
    return timed([sys.executable, HERE / "floor.py", *arguments])


def clear(output):
    for folder in output.parent.glob(f"{output.name}*"):
        shutil.rmtree(folder)


def compare(source, scratch, peer_command, rounds):
    def peer(source, output, codec):
        script = workloads.PEERS / "lerobot_port.py"
        return timed([*peer_command, script, source, output, codec, FPS], OFFLINE, True)

    def score(route, output):
        # TFDS decodes JPEG coarsely, and that loss is not the fault of lerobot's encoder.
        if route != "lerobot":
            return psnr(source, output)
        command = [*peer_command, workloads.PEERS / "psnr_against_tfds.py", source, output]
        found = subprocess.run(command, env=os.environ | OFFLINE, capture_output=True, check=True)
        return float(found.stdout)

    routes = {"demoreel": ours, "floor": floor, "lerobot": peer}
    # The quick routes take turns before and after the slow ones, since machines drift.
    quick = [(route, codec) for codec in ("h264", "av1") for route in ("demoreel", "floor")]
    slow = [("lerobot", "h264"), ("lerobot", "av1")]
    runs = {key: [] for key in quick + slow}
    for route, codec in quick * (rounds // 2) + slow + quick * (rounds - rounds // 2):
        output = scratch / f"{route}-{codec}"
        clear(output)
        runs[route, codec].append(routes[route](source, output, codec))
    results = {}
    for (route, codec), found in runs.items():
        output, times = scratch / f"{route}-{codec}", [run.seconds for run in found]
        results[route, codec] = Result(
            statistics.median(times),
            f"{min(times):.1f}-{max(times):.1f}" if times[1:] else "one run",
            max(run.peak_bytes for run in found) / 1e6,
            folder_bytes(output) / 1e6,
            score(route, output),
        )
    return results


def print_results(results):
    print(f"\n{'':16}{'median s':>9}{'range':>12}{'peak MB':>9}{'size MB':>9}{'PSNR dB':>9}")
    for key, (seconds, spread, peak, size, score) in results.items():
        print(f"{' '.join(key):16}{seconds:9.1f}{spread:>12}{peak:9.0f}{size:9.1f}{score:9.2f}")
    h264, av1, default = (
        results["demoreel", "h264"],
        results["demoreel", "av1"],
        results["lerobot", "av1"],
    )
    print()
    verdict(
        "h264: speed against lerobot h264",
        results["lerobot", "h264"].seconds / h264.seconds,
        least=8,
    )
    verdict("h264: speed against lerobot av1", default.seconds / h264.seconds, least=12)
    verdict("av1: speed against lerobot av1", default.seconds / av1.seconds, least=5)
    for codec, result in (("h264", h264), ("av1", av1)):
        verdict(f"{codec}: dB above lerobot's default", result.psnr - default.psnr, least=0)
        verdict(
            f"{codec}: bytes against lerobot's default", result.size_mb / default.size_mb, most=1.25
        )
        verdict(
            f"{codec}: time against the floor",
            result.seconds / results["floor", codec].seconds,
            most=1.3,
        )
        verdict(f"{codec}: peak MB a process", result.peak_mb, most=300)


def verdict(label, value, least=None, most=None):
    met = value >= least if most is None else value <= most
    target = f"at least {least}" if most is None else f"at most {most}"
    print(f"{label:48}{value:8.2f}  {target:14}{'met' if met else 'MISSED'}", flush=True)


def main():
    arguments = parse_arguments()
    work = arguments.work.resolve()
    scratch = work / "outputs"
    scratch.mkdir(parents=True, exist_ok=True)
    peer_command = [*without_network(), python_with("lerobot", "tfds")]
    source = workloads.oxe(work, arguments.samples, peer_command, os.environ | OFFLINE)
    larger = {
        "ten times the episodes": workloads.ten_times(work, source),
        "one 500 MB record": workloads.one_large_record(work, source),
    }
    # As installing does. A checkout may otherwise be compiled again at every start.
    compileall.compile_dir(HERE.parent / "src", quiet=1)
    os.sync()
    print_results(compare(source, scratch, peer_command, arguments.rounds))
    for label, folder in larger.items():
        clear(scratch / "large")
        run = ours(folder, scratch / "large", "h264")
        verdict(f"peak MB on {label} ({run.seconds:.0f} s)", run.peak_bytes / 1e6, most=300)
    shutil.rmtree(scratch)


if __name__ == "__main__":
    main()
