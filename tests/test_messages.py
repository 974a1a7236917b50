"""Each thing is said once, with the right counts, and through `logging`."""

import logging
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner

import demoreel
from demoreel import edit
from demoreel.cli.main import commands
from demoreel.edit.mapped import map_episodes
from demoreel.model.notes import COUNTS, Note
from support import hdf5_files, sources
from support.memory import numbered


def run(*arguments):
    result = CliRunner().invoke(commands, [*map(str, arguments), "--workers=1"])
    assert result.exit_code == 0, result.output
    return result.output


def noting(count, note_for, name="episodes"):
    episodes = [{"action": np.full((2, 1), n, np.float32), "task": "a"} for n in range(count)]
    return map_episodes(
        demoreel.from_episodes(episodes, fps=5, name=name),
        lambda episode: episode.changed(notes=note_for(episode.origin.episode)),
    )


def episode_notes(data, path):
    report = demoreel.write(data, path, "zarr", workers=1)
    return [note.text for note in report.notes if "(in " in note.text]


def test_a_note_after_a_merge_names_each_source(tmp_path):
    def odd(number):
        return [Note("warning", "it is odd")] * (number % 2)

    merged = edit.merge([noting(4, odd, "monday"), noting(2, odd, "tuesday")])
    expected = "it is odd (in 3 episodes: 1,3 of monday, 1 of tuesday)"
    assert episode_notes(merged, tmp_path / "out") == [expected]


def test_counts_add_up_over_episodes_that_give_the_same_text(tmp_path):
    data = noting(3, lambda n: [Note("note", f"cut {1 + n // 2} of 600 steps of arm_2", COUNTS)])
    expected = "cut 4 of 1,800 steps of arm_2 (in 3 episodes of the source: 0-2)"
    assert episode_notes(data, tmp_path / "out") == [expected]


def test_many_notes_that_differ_in_a_number_are_grouped(tmp_path):
    data = noting(30, lambda n: [Note("warning", f"camera_1 lags by {n}.5 ms")])
    *first, rest = episode_notes(data, tmp_path / "out")
    assert first == [
        f"camera_1 lags by {n}.5 ms (in 1 episode of the source: {n})" for n in range(5)
    ]
    assert rest == "with other numbers, camera_1 lags by N ms (in 25 episodes of the source: 5-29)"


@pytest.mark.parametrize(
    "words",
    [
        "convert SRC DST",
        "convert SRC DST --dry-run",
        "merge SRC SRC -o DST",
        "prepare SRC DST --for lerobot",
        "cache SRC DST",
    ],
)
def test_a_command_says_each_thing_once(tmp_path, words):
    source = sources.toy(tmp_path, {"train": [[5, 3]], "val": [[4]]}, name="bridge_dataset")
    paths = {"SRC": source, "DST": tmp_path / "out"}
    lines = run(*(paths.get(word, word) for word in words.split())).splitlines()
    notes = [line for line in lines if line.startswith(("assumption:", "note:", "warning:"))]
    assert any("the rate is 5 Hz" in note for note in notes)
    assert len(notes) == len(set(notes))


def test_a_field_in_the_sidecar_is_not_warned_of_again(tmp_path):
    points = [np.zeros((n + 1, 3), np.float32) for n in range(3)]
    schema = {"action": {"dtype": "float32", "shape": [1]}}
    schema["points"] = {"dtype": "float32", "shape": [None, 3]}
    with demoreel.create(tmp_path / "a", fps=5, schema=schema, workers=1) as recorder:
        recorder.add_episode({"action": np.zeros((3, 1)), "points": points})
    assert any("points" in note.text for note in recorder.report.notes)
    said = run("edit", tmp_path / "a", tmp_path / "b", "--trim", "1:")
    assert not [
        line for line in said.splitlines() if line.startswith("warning") and "points" in line
    ]


@pytest.mark.parametrize("target", [["out"], ["--in-place"]])
def test_the_report_lists_the_edits_in_order(tmp_path, monkeypatch, target):
    monkeypatch.chdir(tmp_path)
    hdf5_files.write_aloha(tmp_path / "aloha", (3, 4, 5))
    said = run("edit", "aloha", *target, "--drop", "qvel", "--delete", "1")
    deleted, dropped = said.partition("Edits, in order:\n")[2].partition("\n\n")[0].splitlines()
    assert "1 of 3 episodes" in deleted
    assert "observations/qvel" in dropped
    assert "Edits" not in run("convert", "out" if target == ["out"] else "aloha", "again")


def test_a_program_captures_notes_in_its_own_words(tmp_path, caplog, capfd):
    notes = (Note("assumption", "it is 5 Hz (override: --fps N)"), Note("note", "100% \x1b[2J"))
    data = replace(noting(1, lambda _: []), notes=notes)
    report = demoreel.write(data[:1], tmp_path / "out", "zarr", workers=1)
    assert caplog.record_tuples[:2] == [
        ("demoreel", logging.WARNING, "assumption: it is 5 Hz (override: fps=N)"),
        ("demoreel", logging.INFO, "note: 100% \\x1b[2J"),
    ]
    assert capfd.readouterr() == ("", "")
    assert report.edits == ["Kept 1 of 1 episode, by a slice."]


@pytest.mark.parametrize(
    ("setup", "expected"),
    [
        ("", "warning: no episode was saved, so {} is not written\n"),
        ("logging.basicConfig(format='%(name)s %(levelname)s')", "demoreel WARNING\n"),
        ("logging.getLogger('demoreel').setLevel(logging.ERROR)", ""),
    ],
    ids=["by default", "with a handler", "silenced"],
)
def test_what_a_program_prints(tmp_path, setup, expected):
    script = f"import logging, demoreel\n{setup}\ndemoreel.create('out', 'zarr').close()"
    result = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert (result.stdout, result.stderr) == ("", expected.format(tmp_path / "out"))


@pytest.mark.parametrize(
    ("lengths", "expected"),
    [
        ([7, 7], "7 steps"),
        ([3, 9, 5], "3 to 9 steps, with a median of 5"),
        (range(1, 10), "1 to 9 steps, with a median of 5, and half from 3 to 7"),
    ],
)
def test_info_says_no_more_of_the_lengths_than_there_is_to_say(tmp_path, lengths, expected):
    assert f"\nlengths   {expected}\n" in run(
        "info", hdf5_files.write_aloha(tmp_path / "a", lengths)
    )


@pytest.mark.parametrize(
    "use",
    [
        lambda folder, url: demoreel.open(folder, map=url),
        lambda _, url: edit.set_embodiment(numbered(), url),
        lambda _, url: edit.mirror(numbered(), spec=url),
        lambda _, url: edit.apply_marks(numbered(), url),
    ],
    ids=["map", "embodiment", "spec", "marks"],
)
def test_a_url_in_place_of_a_file_is_refused_without_its_credentials(use, tmp_path):
    with pytest.raises(demoreel.UsageError, match=r"^arm\.toml is given as a URL") as refusal:
        use(tmp_path, "s3://user:secret@lab/maps/arm.toml?key=a/secret")
    assert "secret" not in str(refusal.value)
