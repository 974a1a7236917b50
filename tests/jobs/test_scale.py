"""Memory does not follow the frames. Each case runs in a process whose peak is its own."""

import subprocess
import sys

import pytest

from support import hdf5_files, sources

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")

PRELUDE = """
import re, sys
from pathlib import Path
import demoreel

def say_peak_mb():
    print(int(re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1]) // 1000)
"""

CONVERT = """
data = demoreel.open(sys.argv[1])
demoreel.write(data[:8], sys.argv[2] + "-few", workers=1)
say_peak_mb()
demoreel.write(data, sys.argv[2], workers=1, part="1/2")
report = demoreel.write(data, sys.argv[2], workers=1)
say_peak_mb()
print(report.steps, report.parts_reused, report.parts)
"""

SAMPLE = """
windows = demoreel.Windows(demoreel.open(sys.argv[1], fps=10), ["observation/image", "action"])
loader = demoreel.Loader(windows, batch_size=200, shuffle=True, seed=0, workers=1)
drawn = 0
while drawn < 100_000:
    for batch in loader:
        drawn += len(batch["action"])
        if drawn in (10_000, 100_000):
            say_peak_mb()
"""


def numbers_from(script, *arguments):
    command = [sys.executable, "-c", PRELUDE + script, *arguments]
    result = subprocess.run(command, capture_output=True, text=True, timeout=600, check=False)
    assert result.returncode == 0, result.stderr
    return list(map(int, result.stdout.split()))


def test_200_aloha_files_need_no_more_memory_than_8_and_resume(tmp_path):
    """Kept whole, their frames would take 147 MB."""
    folder = tmp_path / "aloha"
    hdf5_files.write_aloha(folder, [5], size=(128, 128), cameras=("high", "left", "right"))
    for number in range(1, 200):
        (folder / f"episode_{number}.hdf5").hardlink_to(folder / "episode_0.hdf5")
    few_mb, all_mb, steps, reused, parts = numbers_from(CONVERT, folder, tmp_path / "out")
    assert steps == 1000
    assert 0 < reused < parts
    assert all_mb < min(few_mb + 60, 400)


def test_100000_shuffled_rlds_samples_stay_under_the_ceiling(tmp_path):
    """Kept, the later 90,000 frames would take 432 MB."""
    folder = sources.toy(tmp_path, {"train": [[5] * 20] * 16})
    early_mb, late_mb = numbers_from(SAMPLE, folder)
    assert late_mb < min(early_mb + 20, 400)
