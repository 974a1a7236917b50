"""Virtual environments for the real tools, built on first use and kept outside the checkout."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

REQUIREMENTS = Path(__file__).parent / "requirements"
PYTHON_VERSION = "3.12"
UV = [sys.executable, "-m", "uv", "--quiet"]
CACHE = Path(
    os.environ.get("DEMOREEL_ORACLES")
    or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "demoreel-oracles"
)

FOR_TESTS = (
    *("moto", "tfds", "lerobot", "lerobot033", "robomimic", "torchrl", "torch demoreel"),
    *("decord", "lance", "mujoco", "yourdfpy", "zarr2", "zarr3"),
)

# The tools probe cloud services unless told not to.
OFFLINE = {
    "HF_HUB_OFFLINE": "1",
    "HF_DATASETS_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "NO_GCE_CHECK": "true",
    "AWS_EC2_METADATA_DISABLED": "true",
    "TF_CPP_MIN_LOG_LEVEL": "2",
    "CUDA_VISIBLE_DEVICES": "",
}


def python_with(*tools):
    """The interpreter of an environment that holds the named requirement files."""
    files = [REQUIREMENTS / f"{tool}.txt" for tool in tools]
    digest = hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:12]
    folder = CACHE / f"{'-'.join(tools)}-{digest}"
    python = folder / "bin" / "python"
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / f"{folder.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not ((folder / "complete").exists() and python.exists()):
            print(f"Building {folder}", file=sys.stderr)
            shutil.rmtree(folder, ignore_errors=True)
            create_environment(folder, PYTHON_VERSION)
            wanted = [f"--requirement={file}" for file in files]
            subprocess.run([*UV, "pip", "install", "--python", python, *wanted], check=True)
            (folder / "complete").touch()
    return python


def create_environment(folder, python_version):
    """The interpreter of a new, empty environment."""
    subprocess.run([*UV, "venv", "--python", _base_python(python_version), folder], check=True)
    return folder / "bin" / "python"


def _base_python(version):
    """A pyenv interpreter if there is one (uv cannot see through its shims), else uv's choice."""
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    installed = sorted(pyenv.glob(f"versions/{version}.*/bin/python"))
    return installed[-1] if installed else version


def confined():
    """A command prefix that leaves only loopback and no real-time priority, as far as allowed."""
    loopback = ["unshare", "--net", "sh", "-c", 'ip link set lo up 2>/dev/null; exec "$@"', "sh"]
    return [*_if_allowed(loopback), *without_real_time()]


def without_real_time():
    """A command prefix that denies SVT-AV1 the real-time priority that it takes as root."""
    return _if_allowed(["setpriv", "--bounding-set=-sys_nice", "--inh-caps=-sys_nice"])


def _if_allowed(prefix):
    allowed = shutil.which(prefix[0]) and not (
        subprocess.run([*prefix, "true"], capture_output=True, check=False).returncode
    )
    return prefix if allowed else []


if __name__ == "__main__":
    for tools in FOR_TESTS:
        print(python_with(*tools.split()))
