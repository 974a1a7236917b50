"""The folder that `prepare --no-copy` writes. lerobot's side is among the oracles."""

import json
import os
import shutil
from pathlib import Path

import h5py
import numpy as np
import pyarrow.parquet as pq
import pytest

import demoreel
from demoreel import DemoreelError, UsageError
from demoreel.api.no_copy import open_no_copy
from support import hdf5_files, lerobot_files, sources
from support.painted import encode, paint, read_paint
from support.services import files_of

SPLITS = {"val": [[4]], "train": [[5], [3]]}
PINNED = Path(__file__).parent / "pins/no_copy_v1.json"


def prepare(source, folder, **options):
    options = {"fps": 10, "task": "stack"} | options
    return demoreel.prepare(source, folder, "lerobot", no_copy=True, **options)


def first_frames(dataset):
    return [read_paint(episode["observation/image"][0])[:2] for episode in dataset]


def test_only_metadata_is_written_and_statistics_leave_out_held_out_episodes(tmp_path):
    source, folder = sources.toy(tmp_path, SPLITS), tmp_path / "out"
    before = files_of(source)
    prepare(source, folder, trim="1:")
    assert files_of(source) == before
    assert {Path(name).suffix for name in files_of(folder)} == {".json", ".parquet"}
    assert not {"data", "videos"} & {path.name for path in folder.iterdir()}

    opened = open_no_copy(folder)
    assert (first_frames(opened.dataset), opened.held_out) == ([(1, 1), (2, 1), (0, 1)], {2})
    table = pq.read_table(folder / "meta/episodes/chunk-000/file-000.parquet").to_pydict()
    assert (table["dataset_from_index"], table["dataset_to_index"]) == ([0, 4, 6], [4, 6, 9])
    stats = json.loads((folder / "meta/stats.json").read_text())["action"]
    training = np.concatenate([sources.action(1, 5)[1:], sources.action(2, 3)[1:]])
    assert stats["count"] == [6]
    np.testing.assert_allclose(stats["mean"], training.mean(0), rtol=1e-6)
    np.testing.assert_allclose(stats["q99"], np.quantile(training, 0.99, 0), rtol=1e-6)


def test_a_lerobot_set_with_other_names_gets_the_vectors_that_policies_need(tmp_path):
    data = demoreel.edit.rename(
        demoreel.open(lerobot_files.write_lerobot(tmp_path / "own", images=True)),
        {"action": "actions", "observation.state": "state"},
    )
    demoreel.write(data, tmp_path / "renamed", names="source", workers=1)
    (tmp_path / "renamed/demoreel.json").unlink()
    shutil.rmtree(tmp_path / "renamed/sidecar")
    assert "action" not in demoreel.open(tmp_path / "renamed").schema
    prepare(tmp_path / "renamed", tmp_path / "out")
    assert {"action", "observation.state"} <= {*open_no_copy(tmp_path / "out").features.declared()}


def test_relative_paths_hold_in_another_working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sources.toy(tmp_path)
    Path("marks.json").write_text('{"version": 1, "keep": {"0": [[2, 4]]}}')
    prepare("toy", "out", marks="marks.json", episodes="0,2")
    monkeypatch.chdir("/")
    assert first_frames(open_no_copy(tmp_path / "out").dataset) == [(0, 2), (2, 0)]


def change_in_place(source):
    hdf5_files.write_aloha_episode(source / "episode_1.hdf5", 7, 3)


CHANGES = {
    "rewritten": (change_in_place, "raw has changed"),
    "added": (lambda s: hdf5_files.write_aloha_episode(s / "episode_3.hdf5", 3, 4), "has changed"),
    "deleted": (lambda source: (source / "episode_2.hdf5").unlink(), "raw has changed"),
    "moved": (shutil.rmtree, "holds no data, and reads its source.*raw does not exist"),
    "marks": (lambda s: (s.parent / "marks.json").write_text('{"version": 1}'), "marks.json has"),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_source_that_has_changed_is_refused(tmp_path, name):
    source, marks = hdf5_files.write_aloha(tmp_path / "raw"), tmp_path / "marks.json"
    marks.write_text('{"version": 1, "keep": {"0": [[2, 4]]}}')
    prepare(source, tmp_path / "out", marks=marks)
    assert len(open_no_copy(tmp_path / "out").dataset) == 3
    change, message = CHANGES[name]
    change(source)
    with pytest.raises(DemoreelError, match=message):
        open_no_copy(tmp_path / "out")


def test_overwriting_keeps_the_users_files_and_a_copy_replaces_the_recipe(tmp_path):
    source, folder = sources.toy(tmp_path), tmp_path / "out"
    prepare(source, folder)
    (folder / "notes.txt").write_text("mine")
    with pytest.raises(DemoreelError, match="already exists"):
        prepare(source, folder, episodes="1")
    prepare(source, folder, episodes="1", overwrite=True)
    assert first_frames(open_no_copy(folder).dataset) == [(1, 0)]
    with pytest.raises(DemoreelError, match=r"holds no episodes.*demoreel_source.json"):
        demoreel.open(folder)
    demoreel.write(demoreel.open(source, fps=10), folder, overwrite=True, workers=1)
    assert not (folder / "meta/demoreel_source.json").exists()
    assert (folder / "notes.txt").read_text() == "mine"


def test_check_reads_the_source_and_says_who_can_train_on_the_folder(tmp_path):
    def spoil(episode, record):
        record["steps/observation/image"][2] = b"no image" if episode == 3 else encode(paint(0, 0))

    folder = tmp_path / "out"
    command = prepare(sources.toy(tmp_path, change=spoil), folder, episodes="0,1").command
    report = demoreel.check(folder, trainer="lerobot", deep=True, workers=1)
    assert (report.ok, report.episodes) == (True, 2)
    assert command in str(report.findings)
    assert not demoreel.check(folder, trainer="openpi", workers=1).ok
    prepare(tmp_path / "toy", folder, overwrite=True)
    assert not demoreel.check(folder, deep=True, workers=1).ok


def test_nothing_is_written_by_a_dry_run_or_a_refusal(tmp_path):
    source = sources.toy(tmp_path)
    before = sorted(tmp_path.rglob("*"))
    prepare(source, tmp_path / "out", dry_run=True)
    with pytest.raises(UsageError, match="overlaps the source"):
        prepare(source, source / "out")
    with pytest.raises(UsageError, match="needs the path"):
        prepare(demoreel.open(source), tmp_path / "out")
    with pytest.raises(UsageError, match="min_length=1"):
        prepare(sources.toy(tmp_path / "x", {"train": [[3, 0]]}), tmp_path / "out")
    shutil.rmtree(tmp_path / "x")
    assert sorted(tmp_path.rglob("*")) == before


def test_version_1_opens_and_a_later_one_is_refused(tmp_path):
    source, folder = hdf5_files.write_aloha(tmp_path / "raw"), tmp_path / "out"
    for file in source.iterdir():
        os.truncate(file, 1 << 20)
        os.utime(file, ns=(10**18, 10**18))
    prepare(source, folder, trim="1:", episodes="0,2")
    file = folder / "meta/demoreel_source.json"
    text = PINNED.read_text().replace("SOURCE", str(source))
    file.write_text(text)
    assert [episode.length for episode in open_no_copy(folder).dataset] == [4, 3]
    file.write_text(text.replace('"version": 1', '"version": 2'))
    with pytest.raises(DemoreelError, match="Upgrade demoreel"):
        open_no_copy(folder)


@pytest.fixture
def with_nan(tmp_path):
    source = hdf5_files.write_aloha(tmp_path / "aloha")
    with h5py.File(source / "episode_0.hdf5", "r+") as file:
        file["action"][2, 1] = np.nan
    return source


def test_a_nan_is_refused_as_it_is_for_a_copy(with_nan, tmp_path):
    with pytest.raises(DemoreelError, match=r"episode_0\.hdf5.*step 2: a value is NaN"):
        prepare(with_nan, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_skip_bad_leaves_out_an_episode_with_a_nan(with_nan, tmp_path):
    report = prepare(with_nan, tmp_path / "out", skip_bad=True)
    files = [episode.origin.file for episode in open_no_copy(tmp_path / "out").dataset]
    assert files == sorted(path.name for path in with_nan.glob("*.hdf5"))[1:]
    assert any("left out" in note.text and "episode_0" in note.text for note in report.notes)


def test_weights_repeat_training_episodes_and_never_held_out_ones(tmp_path):
    first = sources.toy(tmp_path / "first", {"train": [[6], [6]], "val": [[3]]})
    second = sources.toy(tmp_path / "second", {"train": [[4]]})
    folder = tmp_path / "out"
    report = prepare([first, second], folder, weights=[1, 1])
    opened = open_no_copy(folder)
    assert ([e.length for e in opened.dataset], opened.held_out) == ([6, 6, 4, 4, 4, 3], {5})
    assert "--dataset.eval_split=0.1 " in report.command
    assert json.loads((folder / "meta/stats.json").read_text())["action"]["count"] == [24]
    checked = demoreel.check(folder, trainer="lerobot", workers=1, quiet=True)
    assert checked.ok, str(checked)
