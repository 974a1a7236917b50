"""No split may hold a demonstration whose mirror image or other piece is in another."""

import json
from dataclasses import replace

import pytest

import demoreel
from demoreel import edit
from demoreel.api.mirroring import mirror_files
from support import hdf5_files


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
