"""Real processes, really killed, interrupted or short of disk."""

import io
import os
import random
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import rlds_by_hand as rlds
from support import sources
from support.commands import DEMOREEL, assert_no_dataset, only_error, run, succeeds
from support.outputs import digests

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="looks at processes in /proc")

PARTS = 9
OPTIONS = ["--fps", "10", "--workers", "2"]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """The padding makes the episodes heavy enough to be cut into `PARTS` parts."""

    def pad(_, record):
        record["steps/observation/image"][0] += bytes(2_200_000)

    return sources.toy(
        tmp_path_factory.mktemp("source"), {"train": [[60] * 4] * 3}, size=(160, 160), change=pad
    )


@pytest.fixture(scope="module")
def reference(source, tmp_path_factory):
    out = tmp_path_factory.mktemp("undisturbed") / "out"
    succeeds("convert", source, out, *OPTIONS)
    return out


@pytest.fixture(scope="module")
def undisturbed(reference):
    return digests(reference)


def start(source, out):
    command = [*DEMOREEL, "convert", source, out, *OPTIONS]
    pipe = subprocess.PIPE
    return subprocess.Popen(
        command,
        stdout=pipe,
        stderr=pipe,
        text=True,
        start_new_session=True,
        # A shell's background job ignores Ctrl-C, and its children would inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def receipts(out):
    """Finished parts, by the identity of their receipt file."""
    found = {}
    for path in out.parent.glob(f"out.demoreel-partial/parts/{'?' * 25}/receipt.json"):
        status = path.stat()
        found[path] = (status.st_ino, status.st_mtime_ns)
    return found


def wait_for_parts(process, out, count):
    deadline = time.monotonic() + 120
    while process.poll() is None and not out.exists():
        assert time.monotonic() < deadline
        try:
            if len(receipts(out)) >= count:
                return
        except FileNotFoundError:
            return
        time.sleep(0.002)


def finish(process):
    """Output pipes close only when the workers have gone too."""
    stdout, stderr = process.communicate(timeout=60)
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def workers_of(process):
    return list(
        map(int, Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split())
    )


@pytest.mark.parametrize("seed", range(3))
def test_kill_9_at_random_moments(source, undisturbed, tmp_path, seed):
    rng, out, finished = random.Random(seed), tmp_path / "out", {}
    for count in [*sorted(rng.sample(range(PARTS - 3), 3)), PARTS]:
        process = start(source, out)
        wait_for_parts(process, out, count)
        time.sleep(rng.uniform(0, 0.06))
        if process.poll() is None:
            rng.choice([os.kill, os.killpg])(process.pid, signal.SIGKILL)
        finish(process)
        if out.exists():
            break
        assert finished.items() <= receipts(out).items()
        finished = receipts(out)
    assert finished, "no kill came while there was work to resume"
    if not out.exists():
        assert (
            f"resumed with {len(finished)} of {PARTS} parts"
            in succeeds("convert", source, out, *OPTIONS).stdout
        )
    assert digests(out) == undisturbed


def test_ctrl_c(source, undisturbed, tmp_path):
    process = start(source, tmp_path / "out")
    wait_for_parts(process, tmp_path / "out", 1)
    os.killpg(process.pid, signal.SIGINT)
    assert "Run the same command" in only_error(finish(process), 130)
    assert_no_dataset(tmp_path / "out")
    assert "resumed with" in succeeds("convert", source, tmp_path / "out", *OPTIONS).stdout
    assert digests(tmp_path / "out") == undisturbed


def test_a_worker_that_dies(source, tmp_path):
    process = start(source, tmp_path / "out")
    wait_for_parts(process, tmp_path / "out", 1)
    os.kill(workers_of(process)[0], signal.SIGKILL)
    assert "killed by signal 9" in only_error(finish(process))
    assert_no_dataset(tmp_path / "out")


@pytest.mark.parametrize("while_finishing", [False, True])
def test_a_write_that_the_system_refuses(source, reference, undisturbed, tmp_path, while_finishing):
    largest = max(video.stat().st_size for video in reference.rglob("*.mp4"))
    limit = largest - 1 if while_finishing else 3_000

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    result = run("convert", source, tmp_path / "out", *OPTIONS, preexec_fn=limit_files)
    assert "no room on the disk" in only_error(result)
    assert_no_dataset(tmp_path / "out")
    report = succeeds("convert", source, tmp_path / "out", *OPTIONS).stdout
    assert (f"resumed with {PARTS} of" in report) == while_finishing
    assert digests(tmp_path / "out") == undisturbed


def test_a_disk_that_fills(source, undisturbed, tmp_path):
    (tmp_path / "disk").mkdir()
    in_namespace = ["unshare", "--mount", "sh", "-ec"]
    mount = "mount -t tmpfs -o size=300k none disk"
    if subprocess.run(
        [*in_namespace, mount], cwd=tmp_path, capture_output=True, check=False
    ).returncode:
        pytest.skip("mounting a small disk is not allowed here")
    script = f"""{mount}
        "$@" 2> first.txt && exit 9
        test ! -e disk/out
        mount -o remount,size=50m disk
        "$@"
        cp -r disk/out out"""
    command = [*in_namespace, script, "sh", *DEMOREEL, "convert", source, "disk/out", *OPTIONS]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    first = subprocess.CompletedProcess(command, 1, "", (tmp_path / "first.txt").read_text())
    assert "No space left on device" in only_error(first)
    assert "resumed with" in result.stdout
    assert digests(tmp_path / "out") == undisturbed


def test_a_script_needs_no_main_guard(source, undisturbed, tmp_path):
    script = tmp_path / "port.py"
    script.write_text(
        "import sys, demoreel\nprint('once')\n"
        "demoreel.write(demoreel.open(sys.argv[1], fps=10), 'out', workers=2)\n"
    )
    result = subprocess.run(
        [sys.executable, script, source], cwd=tmp_path, capture_output=True, check=True
    )
    assert result.stdout == b"once\n"
    assert digests(tmp_path / "out") == undisturbed


def test_a_record_is_never_held_whole(tmp_path):
    picture = io.BytesIO()
    Image.new("RGB", (64, 64)).save(picture, "JPEG")
    features = {
        "observation/image": rlds.image(64, 64, 3),
        "cloud": rlds.tensor("float32", 40_000, 3),
    }
    peaks = []
    for steps in (30, 170):
        cloud = np.random.default_rng(0).random((steps, 40_000, 3), np.float32)
        episode = {
            "observation/image": [picture.getvalue() + bytes(400_000)] * steps,
            "cloud": cloud,
        }
        folder = sources.custom(tmp_path / str(steps), features, episode)
        script = (
            "import sys, demoreel\n"
            "demoreel.write(demoreel.open(sys.argv[1], fps=10), sys.argv[2], workers=1)\n"
            "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
        )
        peak = subprocess.check_output(
            [sys.executable, "-c", script, folder, tmp_path / f"out{steps}"]
        )
        peaks.append(int(peak) / 1000)
    # The second record has 56 MB more of images, and 67 MB more of numbers.
    assert peaks[1] - peaks[0] < 40, peaks
