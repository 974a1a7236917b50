"""Shards of one write, run side by side as a scheduler would."""

import signal
import subprocess
import sys

import pytest
from click.testing import CliRunner

import demoreel
from demoreel import DamagedDataError, DemoreelError, UsageError
from demoreel.cli.main import commands
from demoreel.jobs.tasks import WritePart
from support import sources
from support.commands import assert_no_dataset
from support.outputs import digests

pytestmark = pytest.mark.usefixtures("part_per_episode")

# The command, stopping in the middle of episode 4 until it is killed.
HANGING = """
import sys, time
from demoreel.cli.main import main
from demoreel.jobs import plan, tasks

plan._MOST_EPISODES = 1
add = tasks.WritePart._add

def hanging(self, job, position, *others):
    outcome = add(self, job, position, *others)
    if position == 4:
        print("hanging", flush=True)
        time.sleep(600)
    return outcome

tasks.WritePart._add = hanging
main()
"""


@pytest.fixture
def source(tmp_path):
    return sources.toy(tmp_path, {"train": [[5, 3, 4, 6]], "val": [[2, 7, 3]]})


def shard(source, out, part, **options):
    return demoreel.write(demoreel.open(source, fps=10), out, part=part, workers=1, **options)


def test_one_shard_is_killed_and_run_again(source, tmp_path, convert):
    out = tmp_path / "out"
    arguments = ["convert", str(source), str(out), "--fps=10", "--workers=1"]
    command = [sys.executable, "-c", HANGING, *arguments, "--part", "1/3"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == "hanging\n"
            assert shard(source, out, "2/3").episodes == 2
            assert shard(source, out, "3/3").parts_left == 1
            with pytest.raises(DemoreelError, match="Another demoreel process is writing"):
                convert(source)
            with pytest.raises(DemoreelError, match="Another demoreel process is writing"):
                shard(source, out, "2/3", images=True, overwrite=True)
        finally:
            process.kill()
    assert process.returncode == -signal.SIGKILL
    again = CliRunner().invoke(commands, [*arguments, "--part=1/3"])
    assert again.stdout.startswith(
        "Shard 1/3 is written: 2 episodes in 2 parts, 1 of them already finished. All parts are"
    )
    assert_no_dataset(out)
    assert convert(source).report.parts_reused == 7
    convert(source, out="local")
    assert demoreel.diff(out, tmp_path / "local").same
    assert digests(out) == digests(tmp_path / "local")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["local", "out", "toy"]


@pytest.mark.parametrize(("first", "count"), [(0, 2), (1, 2), (1, 9)])
def test_arrays_may_count_from_0_or_1_and_outnumber_the_parts(source, tmp_path, first, count):
    parts = [f"{index}/{count}" for index in range(first, first + count)]
    reports = [shard(source, tmp_path / "out", part, images=True) for part in parts]
    assert sum(report.steps for report in reports) == 30
    assert not any(report.parts_reused for report in reports)
    assert reports[-1].parts_left == 0


def test_the_plain_command_does_what_is_left(source, tmp_path, convert):
    shard(source, tmp_path / "out", "1/2")
    with pytest.raises(DemoreelError, match="other options"):
        shard(source, tmp_path / "out", "2/2", images=True)
    report = convert(source).report
    assert (report.parts_reused, report.episodes, report.parts_left) == (3, 7, None)
    with pytest.raises(DemoreelError, match="already exists"):
        shard(source, tmp_path / "out", "2/2")
    assert not (tmp_path / "out.demoreel-partial").exists()


def test_two_runs_of_one_shard_cooperate(source, tmp_path, convert, monkeypatch):
    add = WritePart._add

    def overtaken(self, *arguments):
        monkeypatch.setattr(WritePart, "_add", add)
        assert shard(source, tmp_path / "out", "0/3").episodes == 3
        return add(self, *arguments)

    monkeypatch.setattr(WritePart, "_add", overtaken)
    assert shard(source, tmp_path / "out", "3/3").episodes == 3
    convert(source)
    assert [episode.length for episode in demoreel.open(tmp_path / "out")] == [5, 3, 4, 6, 2, 7, 3]


def test_damage_stops_only_the_shards_that_meet_it(source, tmp_path, convert):
    sources.shards(source)[1].unlink()
    assert shard(source, tmp_path / "out", "1/7").episodes == 1
    with pytest.raises(DamagedDataError, match="the shard is missing"):
        shard(source, tmp_path / "out", "5/7")
    report = convert(source, skip_bad=True).report
    assert (report.parts_reused, report.episodes, len(report.skipped)) == (1, 4, 3)


@pytest.mark.parametrize("part", ["", "3", "4/3", "0/0", "-1/3", "/64", "1/2/3", "a/b"])
def test_a_bad_shard(source, tmp_path, part):
    with pytest.raises(UsageError, match=r"part.* cannot be"):
        shard(source, tmp_path / "out", part)
