"""Time, peak memory, size and PSNR of one conversion."""

import io
import os
import subprocess
import sys
from typing import NamedTuple

import av
import numpy as np
from PIL import Image

from floor import CAMERAS, jpegs

# A process inherits its parent's peak, so a small one stands between us and the command.
# The peak of a tree of waited-for processes is that of its largest member.
_LAUNCHER = """
import os, sys, time
started = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print(time.perf_counter() - started, usage.ru_maxrss * 1024)
sys.exit(os.waitstatus_to_exitcode(status))
"""


class Run(NamedTuple):
    seconds: float
    peak_bytes: int


def timed(command, environment=None, times_itself=False):
    """With `times_itself`, the command's last line of output gives the seconds."""
    result = subprocess.run(
        [sys.executable, "-S", "-c", _LAUNCHER, *map(str, command)],
        env=os.environ | (environment or {}),
        capture_output=True,
        text=True,
        check=False,
    )
    if result.returncode:
        sys.exit(f"{command} failed:\n{result.stderr[-4000:]}")
    *output, last = result.stdout.splitlines()
    seconds, peak = last.split()
    return Run(float(output[-1] if times_itself else seconds), int(peak))


def folder_bytes(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def psnr(source, output, decode=lambda data: Image.open(io.BytesIO(data))):
    """Over every frame, in RGB, against the source's JPEG files, by default libjpeg's pixels."""
    shards = sorted(source.glob("*.tfrecord-*"))
    files = (data for camera in CAMERAS for shard in shards for data in jpegs(shard, camera))
    errors = [
        np.mean((np.asarray(decode(data), np.float32) - frame.to_ndarray(format="rgb24")) ** 2)
        for data, frame in zip(files, video_frames(output), strict=True)
    ]
    return float(10 * np.log10(255**2 / np.mean(errors)))


def video_frames(output):
    for path in sorted(output.rglob("*.mp4")):
        with av.open(str(path)) as container:
            yield from container.decode(video=0)
