"""What the benchmarks share: arguments, commands, taking turns, and verdicts."""

import argparse
import compileall
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).parent
PEERS = HERE / "peers"
sys.path += [str(HERE.parent / "tests"), str(HERE.parent / "examples")]

from measure import folder_bytes, timed  # noqa: E402
from oracles.environments import CACHE, OFFLINE, confined, python_with  # noqa: E402


class Result(NamedTuple):
    seconds: float
    spread: str
    peak_mb: float
    size_mb: float
    psnr: float


def parse_arguments(description, rounds=5):
    """`samples`, `work` (where workloads are kept), `rounds` and `quick`."""
    parser = argparse.ArgumentParser(description=description)
    samples = os.environ.get("DEMOREEL_SAMPLES")
    parser.add_argument("--samples", type=Path, default=samples, required=not samples)
    parser.add_argument("--work", type=Path, default=CACHE.with_name("demoreel-benchmarks"))
    parser.add_argument("--rounds", type=int, default=rounds, help="of the routes that are quick")
    parser.add_argument("--quick", action="store_true", help="try the script on a reduced input")
    arguments = parser.parse_args()
    arguments.work, arguments.samples = arguments.work.resolve(), arguments.samples.resolve()
    arguments.work.mkdir(parents=True, exist_ok=True)
    if arguments.quick:
        arguments.rounds = 1
        print("A reduced run: its figures say nothing about the targets.")
    return arguments


def peer_command(*tools):
    """The interpreter of the real tools' environment, cut off from the network."""
    return [*confined(), python_with(*tools)]


def run_peer(tools, script, *arguments):
    """A script in `peers`, whose last line of output is its time without imports."""
    return timed([*peer_command(*tools), PEERS / script, *arguments], OFFLINE, times_itself=True)


def ask_peer(tools, script, *arguments):
    """What a script in `peers` prints."""
    command = [*peer_command(*tools), PEERS / script, *map(str, arguments)]
    environment = os.environ | OFFLINE
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if result.returncode:
        sys.exit(f"{script} failed:\n{result.stderr[-4000:]}")
    return result.stdout


def run_demoreel(*arguments):
    """The whole command, with an empty index cache as on a first run."""
    with tempfile.TemporaryDirectory() as index:
        return timed([sys.executable, "-m", "demoreel", *arguments], {"DEMOREEL_CACHE": index})


@contextmanager
def scratch_folder(work):
    """For outputs. Enter it once the workloads are built, since it lets the machine settle."""
    # As installing does. A checkout may otherwise be compiled again at every start.
    compileall.compile_dir(HERE.parent / "src", quiet=1)
    os.sync()
    with tempfile.TemporaryDirectory(prefix="outputs-", dir=work) as folder:
        yield Path(folder)


def clear(output):
    """An output, and whatever lies beside it under a longer name."""
    for path in output.parent.glob(f"{output.name}*"):
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def compare(quick, slow, scratch, rounds, score):
    """Each route's result. A route is a function of its output; `score(label, output)` its PSNR.

    The quick routes take turns before and after the slow ones, since machines drift.
    """
    routes = quick | slow
    outputs = {label: scratch / f"{label.replace(' ', '-')}.out" for label in routes}
    runs = {label: [] for label in routes}
    for label in [*quick] * (rounds // 2) + [*slow] + [*quick] * (rounds - rounds // 2):
        clear(outputs[label])
        runs[label].append(routes[label](outputs[label]))
    results = {}
    for label, found in runs.items():
        times = [run.seconds for run in found]
        results[label] = Result(
            statistics.median(times),
            f"{min(times):.1f}-{max(times):.1f}" if times[1:] else "one run",
            max(run.peak_bytes for run in found) / 1e6,
            folder_bytes(outputs[label]) / 1e6,
            score(label, outputs[label]),
        )
    print(f"\n{'':16}{'median s':>9}{'range':>12}{'peak MB':>9}{'size MB':>9}{'PSNR dB':>9}")
    for label, (seconds, spread, peak, size, psnr) in results.items():
        print(f"{label:16}{seconds:9.1f}{spread:>12}{peak:9.0f}{size:9.1f}{psnr:9.2f}")
    print()
    return results


def verdict(label, value, least=None, most=None):
    met = value >= least if most is None else value <= most
    target = f"at least {least}" if most is None else f"at most {most}"
    print(f"{label:56}{value:8.2f}  {target:14}{'met' if met else 'MISSED'}", flush=True)
