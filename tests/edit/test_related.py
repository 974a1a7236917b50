"""No split may hold a demonstration whose mirror image or other piece is in another."""

import json
from dataclasses import replace

import numpy as np
import pytest

import demoreel
from demoreel import edit
from demoreel.api.mirroring import mirror_files
from support import hdf5_files
from support.memory import in_memory, numbered, numbered_episode


@pytest.fixture
def folder(tmp_path):
    """Each episode is known by its length."""
    return hdf5_files.write_aloha(tmp_path / "aloha", range(2, 10), cameras=())


def written(dataset, path, format="lerobot"):
    demoreel.write(dataset, path, format=format, workers=1)
    return demoreel.open(path)


def assert_pairs_stay_together(dataset):
    for seed in range(4):
        split = edit.make_split(replace(dataset, splits={}), {"val": 0.5}, seed=seed).splits
        train, val = ({dataset[p].length for p in split[name]} for name in ("train", "val"))
        assert train.isdisjoint(val)
        assert len(train) == len(val) == 4


@pytest.mark.parametrize("format", ["aloha", "lerobot", "rlds", "zarr", "robomimic"])
def test_pairs_are_known_after_writing_and_converting(folder, tmp_path, format):
    both = written(edit.mirror(demoreel.open(folder), keep_original=True), tmp_path / "a", format)
    assert_pairs_stay_together(both)
    assert_pairs_stay_together(written(edit.delete(both, [0]), tmp_path / "b"))


def test_pairs_are_known_by_the_old_scripts_file_names(tmp_path):
    folder = hdf5_files.write_aloha(tmp_path / "aloha", range(2, 10))
    mirror_files(folder, workers=1)
    assert_pairs_stay_together(demoreel.open(folder))


def test_pairs_are_known_in_a_merge(folder, tmp_path):
    data = demoreel.open(folder)
    assert_pairs_stay_together(edit.merge([data, edit.mirror(data)]))
    halves = [
        written(edit.mirror(data[k::2], keep_original=True), tmp_path / str(k)) for k in (0, 1)
    ]
    assert_pairs_stay_together(edit.merge(halves))


def test_the_sidecar_lists_them_by_output_number_past_a_skipped_episode(folder, tmp_path):
    both = edit.mirror(demoreel.open(folder)[:3], keep_original=True)
    written(edit.trim(both, 2), tmp_path / "out")
    assert json.loads((tmp_path / "out/demoreel.json").read_text())["related"] == ["0,2", "1,3"]


def lengths_in(dataset, name):
    return sorted(dataset[position].length for position in dataset.splits[name])


def test_a_mirror_image_written_alone_joins_its_originals_split(folder, tmp_path):
    data = demoreel.open(folder)
    alone = written(edit.mirror(data), tmp_path / "mirror", "aloha")
    assert_pairs_stay_together(edit.merge([data, alone]))
    split = edit.make_split(data, {"val": 0.25})
    for other in (alone, edit.make_split(alone, {"val": 0.25}, seed=3)):
        merged = edit.merge([split, other])
        assert set(lengths_in(merged, "val")) >= set(lengths_in(split, "val"))
        assert set(lengths_in(merged, "val")).isdisjoint(lengths_in(merged, "train"))
        assert len(merged.splits["val"]) + len(merged.splits["train"]) == 16


def test_duplicates_stay_together_and_lookalikes_do_not():
    twice = in_memory([numbered_episode(e % 8, 2 + e % 8) for e in range(16)])
    assert_pairs_stay_together(twice)
    still = {"observation/state": np.zeros((3, 2)), "action": np.zeros((3, 3))}
    scenes = in_memory([numbered_episode(e, 3) | still for e in range(8)])
    assert len(edit.make_split(scenes, {"val": 0.5}).splits["val"]) == 4


def test_drawing_again_only_tops_up_what_is_held_out():
    first = edit.make_split(numbered([2] * 10, cameras=()), {"val": 0.2, "test": 0.1})
    added = [numbered_episode(e, 2, cameras=()) for e in range(10, 20)]
    more = in_memory(added, name="more", path=first.path.with_name("more"))
    merged = edit.merge([first, more])
    assert set(merged.splits["train"]) >= set(range(10, 20))
    for seed in range(5):
        again = edit.make_split(merged, {"val": 0.2}, seed=seed).splits
        assert set(again["val"]) > set(first.splits["val"])
        assert again["test"] == first.splits["test"]
        assert [len(again[name]) for name in ("train", "val")] == [15, 4]
    assert edit.make_split(merged, {"val": 0.01}).splits == merged.splits
