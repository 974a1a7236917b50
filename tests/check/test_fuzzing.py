import re
import subprocess
import sys
from pathlib import Path


def test_changed_files_raise_only_our_own_errors():
    command = [sys.executable, "-m", "support.fuzzing", "20"]
    result = subprocess.run(
        command, cwd=Path(__file__).parents[1], capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stdout[-6000:] + result.stderr[-2000:]
    refused = dict(re.findall(r"(\w+): 20 inputs, (\d+) refused", result.stdout))
    assert len(refused) == 21
    assert all(int(refused[name]) for name in ("tfrecord", "features", "info", "spec", "topics"))
