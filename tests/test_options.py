"""Options mean the same everywhere, and none is passed over in silence."""

import inspect
import json
import subprocess
import sys

import click
import pytest
from click.testing import CliRunner

import demoreel
from demoreel.cli.main import COMMANDS, commands
from demoreel.formats.registry import TARGETS
from demoreel.model.flag_wording import naming_flags
from demoreel.options import CLUSTER, OPTIONS, OUTPUT, READING, RUNNING
from support import hdf5_files
from support.memory import numbered


def run(*arguments, code=0):
    result = CliRunner().invoke(commands, list(map(str, arguments)), prog_name="demoreel")
    assert result.exit_code == code, result.output
    return result.output


@pytest.fixture
def aloha(tmp_path):
    return hdf5_files.write_aloha(tmp_path / "aloha", (3, 4, 5))


@pytest.mark.parametrize(
    ("format", "options", "expected"),
    [
        ("lerobot", {"jpeg_quality": 50}, "--jpeg-quality has no effect on lerobot output"),
        ("lerobot", {"images": True, "codec": "av1"}, "--codec has no effect with --images"),
        ("lerobot-v2.1", {"images": True, "quality": "low"}, "--quality has no effect with --im"),
        ("rlds", {"images": True}, "--images has no effect on rlds output"),
        ("rlds", {"codec": "av1"}, "--codec has no effect on rlds output"),
        ("rlds", {"names": "openx"}, "--names openx has no effect on rlds output"),
        ("rlds", {"quality": "low", "jpeg_quality": 9}, "--quality has no effect with --jpeg"),
        ("aloha", {"names": "source"}, "--names source has no effect on aloha output"),
        ("robomimic", {"quality": "low"}, "--quality has no effect on robomimic output"),
        ("zarr", {"images": True}, "--images has no effect on zarr output"),
        ("zarr", {"quality": "lossless", "names": "source"}, None),
        ("lerobot", {"codec": "hevc", "quality": "low", "names": "openx"}, None),
        ("aloha", {"jpeg_quality": 50}, None),
    ],
)
def test_an_option_that_a_target_does_not_use_is_warned_of(tmp_path, format, options, expected):
    data = numbered([3], cameras=["top"])
    report = demoreel.write(data, tmp_path / "out", format, dry_run=True, **options)
    warned = [n.text for n in report.notes if n.kind == "warning" and "has no effect" in n.text]
    assert [text[: len(expected or "")] for text in warned] == ([expected] if expected else [])


def test_image_options_need_a_camera(tmp_path):
    report = demoreel.write(numbered([3], cameras=[]), tmp_path / "out", codec="av1", dry_run=True)
    assert "--codec has no effect without a camera" in [note.text for note in report.notes]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("convert SRC DST --to rlds --quality lossless --jpeg-quality 9", "Leave out --jpeg-q"),
        ("convert SRC DST --topics map.toml", "--topics is for ROS logs"),
        ("merge SRC SRC -o DST --topics map.toml", "--topics is for ROS logs"),
        ("info SRC --write-topics DST --stats", "--stats does not go with --write-topics"),
        ("convert SRC DST --split a --split b", "--split takes one value"),
        ("info SRC --affine qpos[0]", "Give it as qpos[0]=A,B to turn x into A*x+B"),
        ("info SRC --affine qpos=1,2,3", "as in qpos=-1,1"),
        ("info SRC --affine 2,1", "as in action[6]=-1,1"),
        ("convert SRC DST --to OpenVLA", "For that trainer, use --to rlds"),
        ("repair SRC DST --to act", "For that trainer, use --to aloha"),
        ("convert SRC", "DST is missing"),
        ("mirror", "SRC and DST are missing"),
        ("info episode_0.hdf5 episode_1.hdf5", "from episode_1.hdf5 on. If the shell expanded"),
        ("info SRC --episode 3", "--episodes"),
    ],
)
def test_bad_usage_gives_one_line(aloha, tmp_path, words, message):
    paths = {"SRC": aloha, "DST": tmp_path / "out"}
    (line,) = run(*(paths.get(word, word) for word in words.split()), code=2).splitlines()
    assert line.startswith("error: ")
    assert message in line
    assert not paths["DST"].exists()


def test_a_name_on_the_hub_is_told_from_a_mistyped_path(aloha, monkeypatch):
    monkeypatch.chdir(aloha.parent)
    assert "as hf://datasets/lerobot/pusht." in run("info", "lerobot/pusht", code=1)
    assert "hf://" not in run("info", "aloha/episode_9.hdf5", code=1)


def test_a_list_given_twice_is_one_list(aloha, tmp_path):
    info = json.loads(run("info", aloha, "--json", "--episodes", 0, "--episodes", 2))
    assert (info["episodes"], info["steps"]) == (2, 3 + 5)
    run("repair", aloha, tmp_path / "out", "--drop=qvel", "--drop=cam_high", "--workers=1")
    gone = demoreel.open(aloha).schema.keys() - demoreel.open(tmp_path / "out").schema.keys()
    assert gone == {"observations/qvel", "observations/images/cam_high"}


def test_only_a_verified_write_says_so(aloha, tmp_path):
    command = ["edit", aloha, tmp_path / "out", "--workers=1", "--overwrite"]
    assert "Verified" in run(*command, "--verify")
    assert "Verified" not in run(*command) + run(*command, "--verify", "--dry-run")


def test_a_flag_takes_the_same_kind_of_value_on_every_command():
    kinds = {}
    for command in commands.commands.values():
        for option in command.params:
            if isinstance(option, click.Option):
                kind = (option.type.name, option.metavar, option.multiple, str(option.default))
                assert kinds.setdefault(option.name, kind) == kind, (command.name, option.name)


def test_a_keyword_has_the_same_default_in_every_function():
    defaults = {}
    for name in ("open", "write", "check", "repair", "diff", "render", "view", "cache", "push"):
        for keyword in inspect.signature(getattr(demoreel, name)).parameters.values():
            if keyword.kind is keyword.KEYWORD_ONLY:
                assert defaults.setdefault(keyword.name, keyword.default) == keyword.default


def test_help_cuts_no_summary_short_and_loads_no_library():
    script = """
import sys
from demoreel.cli.main import COMMANDS, commands
for words in ([], *([name] for name in COMMANDS)):
    commands([*words, "--help"], standalone_mode=False)
loaded = {"numpy", "av", "pyarrow", "PIL", "h5py", "numcodecs", "rich"} & set(sys.modules)
assert not loaded, loaded
"""
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
    listed = run("--help").partition("Commands:")[2]
    assert [line.split()[0] for line in listed.strip().splitlines()] == list(COMMANDS)
    assert "..." not in listed


def test_functions_take_a_dataset_a_path_or_a_list(aloha, tmp_path):
    files = [aloha / "episode_0.hdf5", aloha / "episode_2.hdf5"]
    assert demoreel.write(files, tmp_path / "out", "zarr", workers=1).steps == 3 + 5
    assert demoreel.check(files, workers=1).steps == demoreel.info(files)["steps"] == 3 + 5


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda data, out: demoreel.open(data), "A path is needed"),
        (lambda data, out: demoreel.repair(data, out), "A path is needed"),
        (lambda data, out: demoreel.write(data, None), "A path is needed"),
        (lambda data, out: demoreel.check(data, fps=5), "fps= is for a path"),
        (lambda data, out: demoreel.open(data.path, log_rate=5), "log_rate is for ROS logs"),
        (lambda data, out: demoreel.cache(data, out, fit="crop"), "without edit.resize"),
    ],
)
def test_an_argument_that_cannot_apply_is_refused(aloha, tmp_path, call, message):
    with pytest.raises(demoreel.UsageError, match=message):
        call(demoreel.open(aloha), tmp_path / "out")


@pytest.mark.parametrize(
    ("message", "in_python"),
    [
        ("State it with --fps N.", "State it with fps=N."),
        ("Restore it, or add --skip-bad to go on.", "Restore it, or add skip_bad=True to go on."),
        ("Use --to zarr, or --codec h264.", 'Use format="zarr", or codec="h264".'),
        ("--workers cannot be 0.", "workers= cannot be 0."),
        ("Lower them with --resample 10.", "Lower them with edit.resample(..., 10)."),
        ("--trim cannot read 'a'.", "edit.trim cannot read 'a'."),
        ("Give --images --overwrite.", "Give images=True overwrite=True."),
        ("Run `demoreel check SRC --deep`.", "Run `demoreel check SRC --deep`."),
        ("runs/a--fps and --fps/b take --policy", "runs/a--fps and --fps/b take --policy"),
    ],
)
def test_an_error_names_the_argument_to_a_python_caller(message, in_python):
    assert str(demoreel.UsageError(message)) == in_python
    with naming_flags():
        assert str(demoreel.UsageError(message)) == message


def test_one_mistake_is_named_in_each_caller_s_words(aloha, tmp_path):
    assert "--workers cannot be 0" in run("convert", aloha, tmp_path / "a", "--workers", 0, code=2)
    with pytest.raises(demoreel.UsageError, match=r"^workers= cannot be 0"):
        demoreel.write(aloha, tmp_path / "b", workers=0)


def test_the_table_agrees_with_the_library():
    assert OPTIONS["to"].choices == tuple(target.name for target in TARGETS if target.public)
    assert set(READING) <= set(inspect.signature(demoreel.open).parameters)
    written = set(inspect.signature(demoreel.write).parameters) | {"to"}
    assert {*OUTPUT, *RUNNING, *CLUSTER} <= written
