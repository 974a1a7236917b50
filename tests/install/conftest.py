"""The package as users get it: a git repository, an sdist and a wheel, and empty environments."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from packaging.utils import canonicalize_name

from manual.following import Reader
from oracles.environments import OFFLINE, UV, confined, create_environment

ROOT = Path(__file__).parents[2]


def call(*command, **options):
    result = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, timeout=900, check=False, **options
    )
    assert result.returncode == 0, (result.stdout + result.stderr)[-6000:]
    return result.stdout


class Environment:
    """An empty virtual environment, and a folder outside the checkout to work in."""

    def __init__(self, folder, python_version):
        self.folder = folder
        self.prefix = folder / "venv"
        self.python = create_environment(self.prefix, python_version)

    def install(self, *arguments, installer="uv"):
        wheels_only = ["--only-binary", ":all:"]
        if installer == "uv":
            command = [*UV, "pip", "install", "--python", self.python]
        else:
            command = [sys.executable, "-m", "pip", "--python", self.python, "install"]
        variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        call(*command, *wheels_only, *arguments, cwd=self.folder, env=variables)

    def versions(self):
        listed = call(
            self.python,
            "-Ic",
            "from importlib.metadata import distributions\n"
            "for d in distributions(): print(d.name, d.version)",
        )
        pairs = map(str.split, listed.splitlines())
        return {canonicalize_name(name): version for name, version in pairs}

    def run(self, program, *arguments, code=0, **settings):
        """With no network. The tests' helpers can be imported, and the checkout's source cannot."""
        variables = os.environ | OFFLINE | {"PYTHONPATH": str(ROOT / "tests")} | settings
        variables.pop("PYTHONDONTWRITEBYTECODE", None)
        result = subprocess.run(
            [*confined(), self.prefix / "bin" / program, *map(str, arguments)],
            cwd=self.folder,
            env=variables,
            capture_output=True,
            text=True,
            timeout=600,
            check=False,
        )
        assert result.returncode == code, result.stdout[-6000:] + result.stderr[-6000:]
        return result

    def follow(self, page, **settings):
        """Do what a page of the manual says, in an empty folder and with no network."""
        variables = {"PYTHONPATH": "", "PYTHONDONTWRITEBYTECODE": ""} | settings
        Reader(self.folder / page.stem, self.python, confined(), **variables).follow(page)

    def run_tests(self, *paths, options=()):
        """Some of the project's own tests, on the installed package."""
        self.install("pytest", "hypothesis", "mcap", "uv")
        tests = [ROOT / "tests" / path for path in paths]
        settings = [
            "-q",
            "--tb=short",
            "-p",
            "no:cacheprovider",
            "--basetemp",
            self.folder / "runs",
        ]
        print(self.run("python", "-m", "pytest", *settings, *options, *tests).stdout[-200:])


@pytest.fixture
def empty_environment(tmp_path):
    yield lambda python_version: Environment(tmp_path, python_version)
    shutil.rmtree(tmp_path / "venv", ignore_errors=True)


@pytest.fixture(scope="session")
def repository(tmp_path_factory):
    """The working tree as one commit, so that uncommitted changes are tested too."""
    folder = tmp_path_factory.mktemp("repository")
    listed = call("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in listed.split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    call(*git, "init")
    call(*git, "add", "--all")
    call(*git, "commit", "--no-gpg-sign", "--message", "The working tree")
    return folder


@pytest.fixture(scope="session")
def built(repository, tmp_path_factory):
    """The sdist, and the wheel that is built from it."""
    folder = tmp_path_factory.mktemp("dist")
    (repository / "stray-recording.hdf5").write_bytes(b"not for the sdist")
    call(*UV, "build", "--python", sys.executable, "--out-dir", folder, repository)
    return {"sdist": next(folder.glob("*.tar.gz")), "wheel": next(folder.glob("*.whl"))}
