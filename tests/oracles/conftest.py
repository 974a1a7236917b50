import os
import pickle
import subprocess
from pathlib import Path

import pytest

from oracles.environments import OFFLINE, confined, python_with

SCRIPTS = Path(__file__).parent / "scripts"


@pytest.fixture(scope="session")
def run_tool(tmp_path_factory):
    """Run Python in a real tool's environment, cut off from the network."""
    home = tmp_path_factory.mktemp("tool-home")
    environment = (
        os.environ | OFFLINE | {"HF_HOME": str(home), "PYTHONPATH": str(SCRIPTS.parents[1])}
    )
    environment["PYTHONFAULTHANDLER"] = "1"
    environment.pop("LEROBOT_HOME", None)
    # The tools are not compiled when installed, since few of their modules are ever imported.
    environment.pop("PYTHONDONTWRITEBYTECODE", None)

    def run_tool(tool, *arguments):
        command = [*confined(), python_with(tool), *map(str, arguments)]
        result = subprocess.run(
            command,
            env=environment,
            cwd=home,
            capture_output=True,
            text=True,
            timeout=900,
            check=False,
        )
        assert result.returncode == 0, result.stderr[-6000:]
        return result

    return run_tool


@pytest.fixture(scope="session")
def run_script(run_tool):
    """A script's name starts with its tool."""
    return lambda name, *arguments: run_tool(name.partition("_")[0], SCRIPTS / name, *arguments)


@pytest.fixture(scope="session")
def read_with(run_script, tmp_path_factory):
    """Have a tool read datasets, in one process. Returns a loader of what it saw, by name."""

    def read_with(tool, folders):
        dumps = tmp_path_factory.mktemp(f"{tool}-saw")
        paths = {name: dumps / f"{index}.pickle" for index, name in enumerate(folders)}
        pairs = [item for name, folder in folders.items() for item in (folder, paths[name])]
        run_script(f"{tool}_read.py", *pairs)

        def load(name):
            seen = pickle.loads(paths[name].read_bytes())
            assert not isinstance(seen, str), f"{tool} could not read {name}:\n{seen}"
            return seen

        return load

    return read_with
