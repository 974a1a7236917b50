"""`edit --in-place` and `append` on the command line."""

import pytest
from click.testing import CliRunner

import demoreel
from demoreel.cli.main import commands
from support.memory import numbered
from support.outputs import digests
from support.painted import read_paint


def run(*arguments, code=0):
    result = CliRunner().invoke(commands, [*map(str, arguments), "--workers=1"])
    assert result.exit_code == code, result.output
    return result.output


@pytest.fixture
def data(tmp_path):
    demoreel.write(numbered([3, 4, 5], cameras=["top"]), tmp_path / "data", workers=1)
    return tmp_path / "data"


def first_frames(folder):
    return [read_paint(e["observation.images.top"][0])[:2] for e in demoreel.open(folder)]


def test_a_dataset_is_edited_in_place(data):
    before = digests(data)
    run("edit", data, "--in-place", "--delete", 1, "--dry-run")
    assert digests(data) == before
    run("edit", data, "--in-place", "--delete", 1, "--trim", "1:", "--verify")
    assert first_frames(data) == [(0, 1), (2, 1)]


def test_edits_apply_to_what_is_appended(data, tmp_path):
    more = tmp_path / "more"
    demoreel.write(numbered([4, 6], cameras=["top"]), more, "rlds", workers=1)
    run("append", data, more, "--episodes", 1, "--trim", "2:")
    assert first_frames(data) == [(0, 0), (1, 0), (2, 0), (1, 2)]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--task", "a"], "Give either DST"),
        (["out", "--in-place"], "Give either DST"),
        (["--in-place", "--to", "rlds"], "--to does not go with --in-place"),
    ],
)
def test_in_place_is_never_assumed(data, words, message):
    assert message in run("edit", data, *words, code=2)
