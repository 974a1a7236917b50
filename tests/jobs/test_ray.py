"""A real two-node Ray cluster on loopback."""

import subprocess
import sys
import time
from types import SimpleNamespace

import cloudpickle
import pytest

import demoreel
from demoreel import DemoreelError, UsageError
from demoreel.jobs import ray_cluster as executor
from demoreel.jobs.tasks import Job
from support import memory, sources
from support.commands import assert_no_dataset, only_error, run, succeeds
from support.outputs import digests
from support.ray_cluster import ray_cluster
from support.services import free_port

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="looks at processes in /proc")

# The doomed node finishes one part and hangs in its second. The head holds back until then.
DRIVER = """
import os, sys, time
from pathlib import Path
import demoreel
from demoreel.edit.mapped import map_episodes
from demoreel.jobs import plan

plan._MOST_EPISODES = 1
source, out, address = sys.argv[1:]
first, hanging = Path(out).with_name("first"), Path(out).with_name("hanging")

def gate(episode):
    node = os.environ.get("NODE")
    if node == "doomed" and first.exists():
        hanging.write_text(str(episode.origin.episode))
        time.sleep(600)
    if node == "doomed":
        first.touch()
    while node == "head" and not hanging.exists():
        time.sleep(0.05)
    return episode

data = map_episodes(demoreel.open(source, fps=10), gate)
demoreel.write(data, out, executor="ray", ray_address=address)
"""


@pytest.fixture(scope="module")
def cluster():
    with ray_cluster() as started:
        started.add_node("head", cpus=1)
        yield started


@pytest.mark.oracle
def test_a_node_is_killed_midway(cluster, tmp_path, convert, part_per_episode):
    source = sources.toy(tmp_path, {"train": [[5, 3, 4, 6], [2, 7, 3, 4]]})
    cluster.add_node("doomed", cpus=1)
    command = [sys.executable, "-c", DRIVER, source, tmp_path / "ray", cluster.address]
    with subprocess.Popen(
        command, env=cluster.environment, stderr=subprocess.PIPE, text=True
    ) as driver:
        try:
            deadline = time.monotonic() + 180
            while not (tmp_path / "hanging").exists():
                assert driver.poll() is None, driver.stderr.read()
                assert time.monotonic() < deadline
                time.sleep(0.05)
            cluster.kill_node("doomed")
            errors = driver.communicate(timeout=180)[1]
        finally:
            driver.kill()
    assert driver.returncode == 0, errors
    convert(source, out="local")
    assert demoreel.diff(tmp_path / "ray", tmp_path / "local").same
    assert digests(tmp_path / "ray") == digests(tmp_path / "local")


@pytest.mark.oracle
def test_damage_on_a_node_is_one_error_and_the_command_carries_on(cluster, tmp_path):
    def spoil(number, record):
        record["episode_metadata/file_path"] = ["x" * 1_100_000]
        if number == 2:
            record["steps/observation/image"][1] = b"junk"

    source, out = sources.toy(tmp_path, change=spoil), tmp_path / "out"
    command = ["convert", source, out, "--fps=10", "--workers=1", "--executor", "ray"]
    command += ["--ray-address", cluster.address]
    error = only_error(run(*command, env=cluster.environment))
    assert "episode 2, field observation/image, step 1" in error
    assert_no_dataset(out)
    result = succeeds(*command, "--skip-bad", env=cluster.environment)
    assert "resumed with 2 of 4 parts" in result.stdout
    assert [episode.length for episode in demoreel.open(out)] == [5, 3, 6]


def test_an_address_where_nothing_listens_fails_at_once(tmp_path):
    options = {"executor": "ray", "ray_address": f"127.0.0.1:{free_port()}"}
    with pytest.raises(DemoreelError, match=r"cannot be joined.*Check ray_address"):
        demoreel.write(memory.numbered(), tmp_path / "out", **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "message"),
    [({"executor": "dask"}, "Use one of: local, ray"), ({"ray_address": "auto"}, 'executor="ray"')],
)
def test_bad_options(tmp_path, options, message):
    with pytest.raises(UsageError, match=message):
        demoreel.write(memory.numbered(), tmp_path / "out", **options)


def test_a_node_that_differs_from_the_driver_does_no_work(tmp_path):
    job = Job(memory.numbered(), SimpleNamespace(versions="x264 1"), skip_bad=True)
    ours = f"demoreel {demoreel.__version__} with x264 1"

    def failure(versions, shared):
        packed = cloudpickle.dumps((job, versions, [shared]))
        outcome = executor._run_task(packed, lambda job, tick: tick(1, 1))
        assert outcome.work == (outcome.failure is None)
        return outcome.failure and str(outcome.failure[0])

    assert failure(ours, tmp_path) is None
    assert "every node mounts" in failure(ours, tmp_path / "unmounted")
    assert "install the same versions" in failure(ours.replace("x264 1", "x264 2"), tmp_path)


@pytest.mark.oracle
def test_scores_are_the_same_on_a_cluster(cluster, tmp_path):
    demoreel.write(memory.numbered((9, 8, 7, 9)), tmp_path / "data", workers=1)
    words = ("score", tmp_path / "data", "--trim", "1:", "--json")
    on_ray = succeeds(
        *words,
        "--executor",
        "ray",
        "--ray-address",
        cluster.address,
        cwd=tmp_path,
        env=cluster.environment,
    )
    assert on_ray.stdout == succeeds(*words).stdout
    assert [path.name for path in tmp_path.iterdir()] == ["data"]
