import json
import os
import pty
import subprocess
from contextlib import suppress

import numpy as np
import pytest

import rlds_by_hand as rlds
from support import sources
from support.commands import (
    DEMOREEL,
    assert_no_dataset,
    only_error,
    run,
    run_here,
    succeeds,
    succeeds_here,
)
from support.outputs import Output, expected_paint


@pytest.fixture
def bridge(tmp_path):
    return sources.toy(tmp_path, {"train": [[5, 3]], "val": [[4]]}, name="bridge_dataset")


def test_info(bridge):
    info = json.loads(succeeds_here("info", bridge, "--json").stdout)
    assert [info[key] for key in ("format", "episodes", "steps", "fps")] == ["rlds", 3, 12, 5]
    assert info["splits"] == {"train": 2, "val": 1}
    assert info["fields"]["observation/image"] == {
        "dtype": "uint8",
        "shape": [40, 40, 3],
        "role": "camera",
    }
    lines = [
        line.split() for line in succeeds_here("info", bridge, "--split", "val").stdout.splitlines()
    ]
    assert ["steps", "4"] in lines
    assert ["observation/image", "uint8", "40x40x3", "camera"] in lines


def test_info_describes_a_damaged_set_and_fails(bridge):
    sources.shards(bridge)[1].unlink()
    result = run_here("info", bridge, "--json")
    assert "bridge_dataset-val.tfrecord-00000-of-00001" in only_error(result)
    assert json.loads(result.stdout)["episodes"] == 3


def test_convert_reports_on_stdout(bridge, tmp_path):
    result = succeeds("convert", bridge, tmp_path / "out", "--episodes", "1-2", "--robot", "mine")
    assert "Wrote 2 episodes (7 steps" in result.stdout
    assert result.stderr.count("assumption: the rate is 5 Hz") == 1
    assert "ignores splits" in result.stderr
    assert "WidowX" not in result.stderr
    assert Output(tmp_path / "out").painted("observation.images.image") == expected_paint(
        {1: 3, 2: 4}
    )


def test_quiet_still_says_what_was_assumed_and_skipped(bridge, tmp_path):
    sources.flip_byte(sources.shards(bridge)[1], 900)
    result = succeeds_here("convert", bridge, tmp_path / "out", "--quiet", "--skip-bad")
    assert result.stdout == ""
    assert "assumption: the rate is 5 Hz" in result.stderr
    assert "left out episode 2 (bridge_dataset-val.tfrecord-00000-of-00001)" in result.stderr


def test_dry_run(bridge, tmp_path):
    result = succeeds_here("convert", bridge, tmp_path / "out", "--dry-run")
    shown = result.stderr + result.stdout
    for part in (
        "would write 3 episodes",
        "Estimated size",
        "observation.images.wrist_image",
        "5 Hz",
    ):
        assert part in shown
    assert [path.name for path in tmp_path.iterdir()] == ["bridge_dataset"]


def test_a_terminal_gets_a_bar_with_the_pace_and_each_note_once(bridge, tmp_path):
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "120"}
    command = [*DEMOREEL, "convert", bridge, tmp_path / "out"]
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=environment) as process:
        os.close(theirs)
        screen = b""
        # Linux signals the end of a terminal with an error.
        with suppress(OSError):
            while chunk := os.read(ours, 4096):
                screen += chunk
    os.close(ours)
    assert process.returncode == 0
    assert b"steps/s, 0:00:00 left" in screen
    assert screen.count(b"the rate is 5 Hz") == 1


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "--fps N"),
        (["--fps", "0"], "--fps cannot be 0"),
        (["--fps", "nan"], "--fps cannot be nan"),
        (["--fps=5", "--codec", "vp9"], "h264, av1, hevc"),
        (["--fps=5", "--to", "lance"], "one of: lerobot, lerobot-v2.1"),
        (["--fps=5", "--workers", "0"], "1 or more"),
        (["--fps=5", "--episodes", "9"], "no episode 9"),
        (["--fps=5", "--action", "nope"], "Choose from: action"),
        (["--fps=5", "--repo-id", "a/b"], "either SRC and DST"),
        (["--fps=5", "--push-to-hub", "1"], "does not push"),
    ],
)
def test_bad_usage_exits_with_2(tmp_path, flags, message):
    assert message in only_error(
        run_here("convert", sources.toy(tmp_path), tmp_path / "out", *flags), 2
    )
    assert [path.name for path in tmp_path.iterdir()] == ["toy"]


@pytest.mark.parametrize("codec", ["h264", "av1", "hevc"])
def test_bad_data_gives_one_line_and_a_traceback_only_on_request(tmp_path, codec):
    def spoil(number, record):
        record["steps/observation/image"][9] = b"junk"

    folder = sources.toy(tmp_path, {"train": [[12]]}, size=(64, 64), change=spoil)
    command = ["convert", folder, tmp_path / "out", "--fps=5", "--codec", codec]
    assert "episode 0, field observation/image, step 9" in only_error(run(*command))
    assert_no_dataset(tmp_path / "out")
    assert "Traceback" in run_here(*command, "--debug").stderr


def test_names_are_shown_as_text(tmp_path):
    name = "[bold]x\x1b[2J"
    folder = sources.custom(tmp_path, {name: rlds.tensor("float32")}, {name: np.array([np.nan])})
    for result in (
        succeeds("info", folder),
        succeeds("convert", folder, tmp_path / "out", "--fps=5"),
    ):
        assert "[bold]x\\x1b[2J" in result.stdout
        assert "\x1b" not in result.stdout + result.stderr


@pytest.mark.parametrize(
    ("variable", "below"), [("HF_LEROBOT_HOME", ""), ("LEROBOT_HOME", ""), ("HF_HOME", "lerobot")]
)
def test_the_porting_scripts_form(tmp_path, variable, below):
    environment = {key: None for key in os.environ if "LEROBOT" in key}
    environment[variable] = str(tmp_path / "home")
    flags = ["--raw-dir", sources.toy(tmp_path), "--repo-id", "lab/toy", "--push-to-hub", "0"]
    result = succeeds_here("convert", *flags, env=environment)
    assert "warning: the rate of toy is unknown, and 30 fps is written" in result.stderr
    info = Output(tmp_path / "home" / below / "lab/toy").info
    assert info["fps"] == 30
    assert {"observation.image.image", "observation.state.state"} < set(info["features"])


def test_the_porting_scripts_form_prefers_a_known_rate_and_stays_in_its_home(bridge, tmp_path):
    environment = {"HF_LEROBOT_HOME": str(tmp_path / "home")}
    succeeds_here("convert", "--raw-dir", bridge, "--repo-id", "lab/bridge", env=environment)
    assert Output(tmp_path / "home/lab/bridge").info["fps"] == 5
    result = run_here("convert", "--raw-dir", bridge, "--repo-id", "../out", env=environment)
    assert "USER/NAME" in only_error(result, 2)
