"""`prepare` for every trainer: the episodes, the split, and the files as one transaction."""

import ast
import json
import shlex
import shutil
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner

import demoreel
from demoreel import edit
from demoreel.cli.main import commands
from demoreel.options import OPTIONS
from demoreel.trainers import writer
from demoreel.trainers.registry import TRAINERS
from demoreel.trainers.statistics import summarise_columns
from support import hdf5_files
from support.memory import in_memory, numbered
from support.outputs import digests
from support.painted import read_paint
from support.trainer_sources import TRAINING, source_for, two_arms

SHORT = (4, 3, 5, 3, 4, 3)
EVERY = [name for name in TRAINERS if name not in ("gr00t-n1.6", "gr00t-n1.7")]
KEEPS_ALL = ("openvla", "openvla-oft", "octo", "robomimic")


def prepare(source, destination, trainer, **options):
    return demoreel.prepare(source, destination, trainer, workers=1, quiet=True, **options)


def check(path, trainer, **options):
    return demoreel.check(path, trainer=trainer, workers=1, quiet=True, **options)


def painted(path, split=None):
    """The painted number of each episode."""
    data = demoreel.open(path)
    camera = next(field.name for field in data.schema.values() if field.role == "camera")
    positions = data.splits[split] if split else range(len(data))
    return [read_paint(data[position][camera][0])[0] for position in positions]


def test_the_option_lists_every_trainer():
    assert list(OPTIONS["for"].choices) == list(TRAINERS)
    assert [trainer.name for trainer in TRAINERS.values()] == list(TRAINERS)


@pytest.mark.parametrize("trainer", EVERY)
def test_the_trainer_gets_the_training_episodes_and_nothing_is_lost(trainer, tmp_path):
    source = source_for(trainer, lengths=SHORT)
    assert not check(source, trainer).ok
    report = prepare(source, tmp_path / "out", trainer, verify=True)
    path = report.written.destination
    verdict = check(path, trainer, deep=True)
    assert verdict.ok, str(verdict)
    assert report.command in str(verdict)
    assert painted(path, "train") == TRAINING
    if trainer in KEEPS_ALL:
        assert report.held_out is None
        assert painted(path, "valid" if trainer == "robomimic" else "val") == [1]
        assert painted(path, "test") == [4]
    elif trainer == "diffusion-policy":
        assert (painted(path), painted(report.held_out)) == ([*TRAINING, 1], [4])
    else:
        assert (painted(path), painted(report.held_out)) == (TRAINING, [1, 4])
        assert not report.held_out.is_relative_to(tmp_path / "out")
    named = [word.rpartition("=")[2] for word in shlex.split(report.command)]
    assert all((tmp_path / word).exists() for word in named if word.startswith(str(tmp_path)))


@pytest.mark.parametrize("trainer", [name for name in EVERY if name != "lerobot"])
def test_a_users_text_stays_text(trainer, tmp_path):
    name = "cam $name '\"; import os #${eval:'1+1'}"
    source = source_for(trainer, lengths=SHORT[:2], splits={})
    camera = next(field.name for field in source.schema.values() if field.role == "camera")
    folder = tmp_path / "it's ${eval:1} $(x)"
    report = prepare(edit.rename(source, {camera: f"observation/{name}"}), folder / "out", trainer)
    assert any(
        word.rpartition("=")[2].startswith(str(folder)) for word in shlex.split(report.command)
    )
    for file in folder.rglob("training/*.py"):
        tree = ast.parse(file.read_text())
        imported = [node for node in ast.walk(tree) if isinstance(node, ast.Import)]
        is_launcher = file.name == "train.py" or trainer == "gr00t-n1.5"
        assert is_launcher or "os" not in [alias.name for node in imported for alias in node.names]
    assert not any("1+1" in file.read_text() for file in folder.rglob("*.yaml"))


def test_a_second_prepare_replaces_the_first_and_leaves_the_users_files(tmp_path):
    source, out = two_arms(SHORT), tmp_path / "out"
    prepare(source, out, "openpi")
    (out / "training/notes.txt").write_text("mine")
    before = digests(tmp_path)
    with pytest.raises(demoreel.DemoreelError, match="already exists"):
        prepare(source, out, "gr00t")
    assert digests(tmp_path) == before

    prepare(source, out, "gr00t", overwrite=True)
    kept = {file.name for file in out.glob("training/*")}
    assert kept == {"notes.txt", "prepared.json", "prepared_config.py"}
    assert not (out / "norm_stats.json").exists()

    with pytest.raises(demoreel.UsageError, match="held-out episodes of an earlier run"):
        prepare(replace(source, splits={}), out, "gr00t", overwrite=True)
    demoreel.write(source, out, workers=1, overwrite=True)
    assert [file.name for file in out.glob("training/*")] == ["notes.txt"]


def test_an_interrupted_run_leaves_no_dataset_and_resumes(tmp_path, monkeypatch):
    source = two_arms(SHORT)
    prepare(source, tmp_path / "a/out", "openpi")

    def interrupt(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(writer._Numbering, "commit", interrupt)
        with pytest.raises(KeyboardInterrupt):
            prepare(source, tmp_path / "b/out", "openpi")
    assert not (tmp_path / "b/out").exists()
    report = prepare(source, tmp_path / "b/out", "openpi")
    assert report.written.parts_reused == report.written.parts
    for name in ("norm_stats.json", "training/prepared_config.py", "meta/episodes.jsonl"):
        assert (tmp_path / "b/out" / name).read_text() == (tmp_path / "a/out" / name).read_text()


def test_a_users_dataset_in_the_held_out_place_is_not_replaced(tmp_path):
    demoreel.write(numbered(), tmp_path / "out_held_out", "zarr", workers=1)
    before = digests(tmp_path)
    with pytest.raises(demoreel.DemoreelError, match="out_held_out already exists"):
        prepare(two_arms(SHORT), tmp_path / "out", "openpi")
    assert digests(tmp_path) == before


def test_a_dry_run_writes_nothing(tmp_path):
    report = prepare(two_arms(SHORT), tmp_path / "out", "openpi", dry_run=True)
    assert (report.command, report.written.episodes) == (None, 4)
    assert not list(tmp_path.iterdir())


def test_an_edit_in_place_leaves_no_stale_statistics_or_configuration(tmp_path):
    out = tmp_path / "out"
    prepare(two_arms(SHORT), out, "openpi")
    result = CliRunner().invoke(commands, ["edit", str(out), "--in-place", "--delete", "0"])
    assert result.exit_code == 0, result.output
    assert not [*out.glob("training/*"), *out.glob("norm_stats.json")]


def test_an_episode_in_train_and_in_a_held_out_split_is_held_out(tmp_path):
    splits = {"train": range(5), "test_hard": [1], "interval_a": [0, 2]}
    report = prepare(two_arms(SHORT, splits), tmp_path / "out", "act++")
    assert (painted(tmp_path / "out"), painted(report.held_out)) == ([0, 2, 3, 4], [1, 5])
    with pytest.raises(demoreel.UsageError, match="every episode is held out"):
        prepare(two_arms(SHORT, {"val": range(6)}), tmp_path / "none", "lerobot")


@pytest.mark.parametrize("trainer", ["openpi", "gr00t", "openvla"])
def test_an_episode_without_an_instruction_is_refused_or_listed(trainer, tmp_path):
    source = source_for(trainer, lengths=SHORT, splits={}, task=lambda e: " " if e == 2 else "go")
    assert "there is none (in 1 episode: 2)" in str(check(source, trainer))
    with pytest.raises(demoreel.DemoreelError, match=r"episode 2: .* needs an instruction"):
        prepare(source, tmp_path / "out", trainer)
    report = prepare(source, tmp_path / "out", trainer, skip_bad=True)
    assert [episode.episode for episode in report.written.skipped] == [2]
    assert painted(tmp_path / "out") == [0, 1, 3, 4, 5]


def test_a_nan_is_refused(tmp_path):
    data = in_memory([{"action": [[0.0], [np.nan]], "observation/state": [[0.0], [1.0]]}])
    with pytest.raises(demoreel.DemoreelError, match="field action, step 1: a value is NaN"):
        prepare(data, tmp_path / "out", "diffusion-policy")


def test_the_command_line_edits_prepares_and_prints_the_command(tmp_path):
    source = hdf5_files.write_aloha(tmp_path / "aloha")
    words = ["prepare", str(source), str(tmp_path / "out"), "--workers=1"]
    assert "--for is missing" in CliRunner().invoke(commands, words).output
    words += ["--for", "openpi", "--embodiment", "aloha"]
    refused = CliRunner().invoke(commands, words)
    assert (refused.exit_code, "--task TEXT" in refused.output) == (2, True)
    result = CliRunner().invoke(commands, [*words, "--task", "fold", "--make-split", "val=0.3"])
    assert result.exit_code == 0, result.output
    assert result.stdout.splitlines()[-2:] == [
        "To start training, run this, in the repository of openpi:",
        f"uv run python {tmp_path}/out/training/train.py",
    ]
    assert (
        len(demoreel.open(tmp_path / "out")),
        len(demoreel.open(f"{tmp_path}/out_held_out")),
    ) == (2, 1)


def test_several_sources_are_merged(tmp_path):
    sources = [str(hdf5_files.write_aloha(tmp_path / name, (3, 3))) for name in "ab"]
    words = ["prepare", *sources, str(tmp_path / "out"), "--for=act", "--workers=1", "--quiet"]
    result = CliRunner().invoke(commands, words)
    assert result.stdout == f"python {tmp_path}/out/training/train.py\n"
    assert painted(tmp_path / "out") == [0, 1, 0, 1]


def test_without_a_copy_the_command_validates_on_the_held_out_episodes(tmp_path):
    source = hdf5_files.write_aloha(tmp_path / "aloha", (3, 4, 5, 3))
    report = prepare(source, tmp_path / "out", "lerobot", no_copy=True, make_split="val=0.25")
    assert "--dataset.eval_split=0.2 " in report.command
    assert report.command.endswith("--dataset.discover_packages_path=demoreel.lerobot")
    assert {path.name for path in (tmp_path / "out").iterdir()} == {"meta", "training"}
    with pytest.raises(demoreel.UsageError, match="works only with"):
        prepare(source, tmp_path / "other", "openpi", no_copy=True)
    with pytest.raises(demoreel.UsageError, match="has no use with"):
        prepare(source, tmp_path / "other", "lerobot", no_copy=True, codec="av1")


def test_a_stored_record_of_version_1_is_read(tmp_path):
    prepare(two_arms(SHORT), tmp_path / "out", "act")
    stored = {"version": 1, "trainer": "act", "command": "python train.py", "episodes": 4}
    record = tmp_path / "out/training/prepared.json"
    record.write_text(json.dumps(stored | {"settings": {"pads": True}}))
    assert "prepared for this command: python train.py" in str(check(tmp_path / "out", "act"))
    shutil.rmtree(record.parent)
    assert "needs episodes of one length" in str(check(tmp_path / "out", "act"))


@pytest.mark.parametrize("count", [1, 2, 101, 1234, 300_000])
def test_statistics_from_the_tails_are_numpys(count):
    values = np.random.default_rng(count).normal(1e4, [[1], [1e-2], [0]], (3, count))
    values = np.sort(values.astype(np.float32))[:, :: -1 if count % 2 else 1]
    found = summarise_columns(np.array_split(values, min(count, 37), axis=1), count)
    values = values.astype(float)
    wanted = {name: getattr(values, name)(axis=1) for name in ("mean", "std", "min", "max")}
    wanted["q01"], wanted["q99"] = np.quantile(values, [0.01, 0.99], axis=1)
    for name, expected in wanted.items():
        np.testing.assert_allclose(found[name], expected, rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize("trainer", ["octo", "openvla"])
def test_the_pieces_of_the_last_episode_are_held_out_together(tmp_path, trainer):
    (tmp_path / "marks.json").write_text('{"version": 2, "keep": {"9": [[0, 4], [4, 8], [8, 12]]}}')
    source = source_for(trainer, lengths=[4] * 9 + [12], splits={})
    prepare(edit.apply_marks(source, tmp_path / "marks.json"), tmp_path / "out", trainer)
    assert painted(tmp_path / "out", "train") == list(range(9))
    assert painted(tmp_path / "out", "val") == [9, 9, 9]


def test_a_duplicate_of_a_held_out_episode_is_not_trained_on(tmp_path):
    source = two_arms(SHORT[:3], splits={})
    twice = edit.merge([source, replace(source, path=tmp_path / "copy")])
    prepare(replace(twice, splits={"train": range(5), "val": [5]}), tmp_path / "out", "openpi")
    assert painted(tmp_path / "out") == [0, 1, 0, 1]
    assert painted(tmp_path / "out_held_out") == [2, 2]

    copied = replace(twice, splits={"train": range(3), "val": range(3, 6)})
    report = prepare(copied, tmp_path / "copied", "openpi")
    assert painted(tmp_path / "copied") == [0, 1, 2]
    assert any("validation shows nothing" in note.text for note in report.written.notes)
