"""Labels lie in each format's own files, so they survive without the sidecar."""

import json
import shutil
from dataclasses import replace

import h5py
import pytest

import demoreel
from demoreel.edit.mapped import map_episodes
from demoreel.model.labels import Event, Labels, Span
from support import memory

LABELS = [
    Labels(True, ("clean",), "first", spans=(Span(0, 2, "reach"), Span(2, 5, "grasp"))),
    Labels(False),
    Labels(True, events=(Event(3, "slipped"),)),
]


def labelled(labels):
    def label(episode):
        return episode.changed(labels=lambda: labels[episode.origin.episode])

    return map_episodes(memory.numbered((5, 3, 4), cameras=(), fps=10), label)


def without_sidecar(dataset, path, format):
    demoreel.write(dataset, path, format, workers=1, verify=True)
    for record in path.rglob("demoreel.json"):
        record.unlink()
        shutil.rmtree(record.with_name("sidecar"))
    return demoreel.open(path)


@pytest.mark.parametrize("format", ["rlds", "aloha", "robomimic"])
def test_labels_are_in_the_formats_own_files_and_follow_a_trim(format, tmp_path):
    first = without_sidecar(labelled(LABELS), tmp_path / "a", format)
    assert [episode.labels for episode in first] == LABELS
    second = without_sidecar(demoreel.edit.trim(first, 1), tmp_path / "b", format)
    assert second[0].labels.spans == (Span(0, 1, "reach"), Span(1, 4, "grasp"))
    assert second[2].labels == Labels(True, events=(Event(2, "slipped"),))


def test_h5py_finds_them_as_attributes(tmp_path):
    demoreel.write(labelled(LABELS), tmp_path / "a.hdf5", "robomimic", workers=1)
    with h5py.File(tmp_path / "a.hdf5") as file:
        assert [demo.attrs["success"] for demo in file["data"].values()] == [True, False, True]
        stored = json.loads(file["data/demo_2"].attrs["demoreel_labels"])
    assert stored == {"version": 1, "events": [{"step": 3, "text": "slipped"}]}


@pytest.mark.parametrize("format", ["rlds", "zarr"])
def test_a_column_of_outcomes_is_written_only_if_every_episode_has_one(format, tmp_path):
    whole = without_sidecar(labelled(LABELS), tmp_path / "a", format)
    assert [episode.labels.success for episode in whole] == [True, False, True]
    some = [*LABELS[:2], replace(LABELS[2], success=None)]
    partial = without_sidecar(labelled(some), tmp_path / "b", format)
    assert [episode.labels.success for episode in partial] == [None] * 3


@pytest.mark.parametrize("format", ["rlds", "aloha", "robomimic"])
def test_an_event_names_its_camera_as_the_output_does(format, tmp_path):
    labels = Labels(events=(Event(1, "seen", camera="observation/top"),))
    dataset = memory.numbered((3,), cameras=("top",), fps=10)
    dataset = map_episodes(dataset, lambda episode: episode.changed(labels=lambda: labels))
    output = without_sidecar(dataset, tmp_path / "a", format)
    (camera,) = output.schema.with_role(demoreel.Role.CAMERA)
    assert output[0].labels.events[0].camera == camera.name
