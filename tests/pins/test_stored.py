"""What an earlier release wrote still reads, and what a later one writes is not misread."""

import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import demoreel
from demoreel import edit
from demoreel.sidecar.reader import Sidecar
from pins.write_stored import STORES, shuffled_loader, steps_of, write_stored
from support import memory
from support.painted import paint, read_paint

STORED = Path(__file__).parent / "stored" / "v1"
VERSION_2 = STORED.with_name("v2")
DATASETS = ["with-sidecar", *(f"cache-{store}" for store in STORES)]
CHECKPOINT = json.loads((STORED / "checkpoint.json").read_text())


def warnings_of(data):
    return [note.text for note in data.notes if note.kind == "warning"]


def assert_source_fields(data, exact_pixels=True):
    first, second = data
    assert first["action"][:].tolist() == [[1, 0.25], [1, 0.5]]
    assert second["action"][:].tolist() == [[2, 0.25]]
    assert first["observation/state"][:].tolist() == [[1.1, 1 / 3], [1.1, 2 / 3]]
    assert first["observation/contact"][:].tolist() == [False, True]
    assert first["observation/contact"][:].dtype == bool
    assert list(first["language_instruction"]) == ["étape 1", "étape 2"]
    frames = [*first["observation/image"], *second["observation/image"]]
    assert list(map(read_paint, frames)) == [(1, 1, 0), (1, 2, 0), (2, 1, 0)]
    assert np.array_equal(frames[2], paint(2, 1)) == exact_pixels


@pytest.mark.parametrize(
    "path", [*(STORED / name for name in DATASETS), VERSION_2 / "with-sidecar"]
)
def test_a_stored_sidecar_gives_back_what_the_format_cannot_hold(path):
    data = demoreel.open(path)
    assert not warnings_of(data)
    assert (data.fps, data.robot, list(data.splits["train"])) == (5, "arm", [0, 1])
    assert data.side_files["LICENSE"].read_text() == "terms"
    points = [[rows.tolist() for rows in episode["observation/points"]] for episode in data]
    assert points == [[[[1, 1]], [[1, 1], [1, 1]]], [[[2, 2]]]]
    for number, episode in enumerate(data, 1):
        assert episode.attrs["episode_metadata/operator"] == f"operator {number}"
        scores = episode.attrs["episode_metadata/scores"]
        np.testing.assert_array_equal(scores, np.float32([number / 2, np.nan]), strict=True)
        assert np.array_equal(episode.attrs["episode_metadata/trace"], np.arange(1025) % 7)
    assert demoreel.check(data, deep=True).ok


def test_a_stored_final_observation_reads():
    (episode,) = demoreel.open(STORED / "with-final")
    assert np.array_equal(episode.final["observation/top"], paint(0, 1))
    assert episode.final["observation/state"].tolist() == [1 / 3]


def test_stored_pieces_of_one_episode_stay_in_one_split():
    data = demoreel.open(STORED / "pieces")
    drawn = {tuple(edit.make_split(data, {"val": 0.5}, seed=n).splits["val"]) for n in range(12)}
    assert drawn == {(0, 1), (2, 3)}


@pytest.mark.parametrize("stored", [STORED, VERSION_2])
def test_a_stored_split_stays_with_its_episodes_when_one_is_deleted(stored, tmp_path):
    copy = shutil.copytree(stored / "with-splits", tmp_path / "copy")
    (copy / "episode_0.hdf5").unlink()
    data = demoreel.open(copy)
    assert [episode.attrs["operator"] for episode in data] == [1, 2]
    assert {name: list(split) for name, split in data.splits.items()} == {"train": [1], "val": [0]}


def test_a_private_file_in_a_stored_sidecar_is_named_and_does_not_travel(tmp_path):
    data = demoreel.open(STORED / "with-splits")
    assert any("sidecar/source/consent.csv" in note.text for note in data.notes)
    assert not [name for name in Sidecar(data.path).own_files() if "consent" in name]
    demoreel.write(data, tmp_path / "out", "zarr", workers=1)
    assert not list(tmp_path.rglob("consent.csv"))
    assert "consent.csv" in demoreel.open(data.path, keep_files="*.csv").side_files


def test_stored_labels_read():
    labels = demoreel.open(VERSION_2 / "with-labels")[0].labels
    assert (labels.success, labels.tags) == (False, ("slow",))
    assert [(span.start, span.stop, span.text) for span in labels.subtasks] == [(0, 2, "reach")]


@pytest.mark.parametrize("stored", [STORED, VERSION_2])
def test_a_stored_sidecar_restores_the_source(stored, tmp_path):
    demoreel.write(demoreel.open(stored / "with-sidecar"), tmp_path / "back", "rlds", workers=1)
    assert_source_fields(demoreel.open(tmp_path / "back"))


@pytest.mark.parametrize(
    ("store", "coding"), [("lossless", "lz4"), ("raw", "raw"), ("jpeg", "jpeg")]
)
def test_a_stored_cache_reads(store, coding):
    folder = STORED / f"cache-{store}"
    manifest = json.loads((folder / "cache.json").read_text())
    assert manifest["fields"]["observation/image"]["coding"] == coding
    assert_source_fields(demoreel.open(folder), exact_pixels=store != "jpeg")


def layout(folder):
    """The keys of our JSON files, and the columns of our tables."""
    found = {
        (file.name, key)
        for file in (folder / "demoreel.json", *folder.glob("cache.json"))
        for key in json.loads(file.read_text())
    }
    tables = {file.name: pq.read_schema(file) for file in folder.glob("sidecar/**/*.parquet")}
    for file in folder.glob("steps/*.arrow"):
        tables["steps"] = pa.ipc.open_file(file.read_bytes()).schema
    return found | {(name, f.name, f.type) for name, schema in tables.items() for f in schema}


def test_version_2_is_written_with_all_that_the_stored_versions_have(tmp_path):
    write_stored(tmp_path)
    for name in (*DATASETS, "with-final", "pieces"):
        assert json.loads((tmp_path / name / "demoreel.json").read_text())["version"] == 2
        assert not layout(STORED / name) - layout(tmp_path / name)
    for folder in VERSION_2.iterdir():
        assert not layout(folder) - layout(tmp_path / folder.name)


def test_stored_marks_apply():
    marked = edit.apply_marks(memory.numbered((5, 3, 4), cameras=()), STORED / "marks.json")
    kept = [episode["observation/state"][:].tolist() for episode in marked]
    assert kept == [[[1, 1]], [[2, 0]], [[2, 2], [2, 3]]]


def test_a_stored_normaliser_maps_the_extremes_to_minus_one_and_one():
    normaliser = demoreel.Normaliser.from_state_dict(CHECKPOINT["normaliser"])
    extremes, scaled = [[1, 0.5], [2, 0.25]], [[-1, 1], [1, -1]]
    assert normaliser.apply({"action": np.float32(extremes)})["action"].tolist() == scaled
    assert normaliser.invert({"action": np.float32(scaled)})["action"].tolist() == extremes


def test_a_stored_loader_state_gives_the_rest_of_its_epoch():
    loader = shuffled_loader()
    loader.load_state_dict(CHECKPOINT["loader"])
    every = [[episode, step] for episode, length in enumerate((5, 3, 4)) for step in range(length)]
    assert sorted(CHECKPOINT["seen"] + steps_of(loader)) == every


@pytest.fixture
def newer(tmp_path):
    """Copies what is stored, with that one file of a version that is yet to come."""

    def newer(name):
        file = shutil.copytree(STORED, tmp_path / "stored") / name
        file.write_text(json.dumps(json.loads(file.read_text()) | {"version": 99}))
        return file

    return newer


def test_a_newer_sidecar_is_ignored(newer):
    data = demoreel.open(newer("with-sidecar/demoreel.json").parent)
    (warning,) = warnings_of(data)
    assert "version 99" in warning
    assert "observation/points" not in data.schema
    assert data[1]["action"][:].tolist() == [[2, 0.25]]


def test_a_newer_cache_is_refused(newer):
    with pytest.raises(demoreel.DemoreelError, match="cache-raw is a cache of version 99"):
        demoreel.open(newer("cache-raw/cache.json").parent)


def test_newer_marks_are_refused(newer):
    with pytest.raises(demoreel.UsageError, match=r"marks\.json has version 99"):
        edit.apply_marks(memory.numbered(cameras=()), newer("marks.json"))


def test_a_newer_checkpoint_is_refused():
    with pytest.raises(demoreel.UsageError, match="version"):
        demoreel.Normaliser.from_state_dict(CHECKPOINT["normaliser"] | {"version": 99})
    with pytest.raises(demoreel.UsageError, match="version"):
        shuffled_loader().load_state_dict(CHECKPOINT["loader"] | {"version": 99})


def test_a_replaced_episode_is_not_written_with_the_stored_entry_of_the_old_one(tmp_path):
    copy = shutil.copytree(STORED / "with-splits", tmp_path / "copy")
    with h5py.File(copy / "episode_1.hdf5", "a") as file:
        file["action"][...] = 7
        file.attrs["recorded"] = "again, " * 500
    with pytest.raises(demoreel.DemoreelError, match=r"episode_1.hdf5 .* same episode.*files"):
        demoreel.write(demoreel.open(copy), tmp_path / "out", "aloha", workers=1, quiet=True)
    (copy / "sidecar/files.parquet").unlink()
    demoreel.write(demoreel.open(copy), tmp_path / "out", "aloha", workers=1, quiet=True)
    assert [episode.attrs["operator"] for episode in demoreel.open(tmp_path / "out")] == [0, 1, 2]
