import os
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import settings

import demoreel
from demoreel.jobs import plan
from support.outputs import Output

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_sessionstart():
    """In CI, what would make tests skip must fail the run instead."""
    if not os.environ.get("DEMOREEL_NO_SKIPS"):
        return
    folder = os.environ.get("DEMOREEL_SAMPLES")
    if not (folder and Path(folder).is_dir()):
        raise pytest.UsageError("DEMOREEL_SAMPLES must name the folder of real datasets.")
    for package in ("turbojpeg", "imagecodecs"):
        if find_spec(package) is None:
            raise pytest.UsageError(f"{package} is not installed, so its tests would be skipped.")


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DEMOREEL_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def _scheduling_is_kept():
    """Real tools would inherit an encoder's real-time priority, and lock up the machine."""
    yield
    if sys.platform == "linux" and os.sched_getscheduler(0) == os.SCHED_FIFO:
        os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
        pytest.fail("The test or its fixtures left the process at real-time priority.")


@pytest.fixture(scope="session")
def samples():
    folder = os.environ.get("DEMOREEL_SAMPLES")
    if not folder:
        pytest.skip("DEMOREEL_SAMPLES does not name a folder of real datasets")
    return Path(folder)


@pytest.fixture
def convert(tmp_path):
    """Convert a folder or a dataset in this process. The output carries its report."""

    def convert(source, fps=10, out="out", **options):
        dataset = source if isinstance(source, demoreel.Dataset) else demoreel.open(source, fps=fps)
        report = demoreel.write(dataset, tmp_path / out, **({"workers": 1} | options))
        output = Output(tmp_path / out)
        output.report = report
        return output

    return convert


@pytest.fixture
def part_per_episode(monkeypatch):
    monkeypatch.setattr(plan, "_MOST_EPISODES", 1)
