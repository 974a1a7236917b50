"""What the sidecar gives back, and that it is never believed over the data."""

import json
import shutil

import numpy as np
import pytest

import demoreel
from demoreel import UsageError, edit
from support import hdf5_files, memory
from support.outputs import notes_of


def write(dataset, path, format="lerobot", **options):
    demoreel.write(dataset, path, format, workers=1, **options)
    return demoreel.open(path)


@pytest.fixture
def converted(tmp_path):
    source = hdf5_files.write_robomimic(tmp_path / "in.hdf5", masks={"odd": [0, 2]})
    return write(demoreel.open(source), tmp_path / "out")


def test_attributes_of_every_kind_come_back_exactly(tmp_path):
    attrs = {
        "text": "caf\udce9",
        "bytes": b"\0\xff",
        "flag": np.True_,
        "half": np.float16(0.1),
        "wide": np.uint64(2**64 - 1),
        "names": np.array([b"a", b"bcd"]),
        "words": np.array(["a", "bcd"], object),
        "matrix": np.arange(3000.0).reshape(30, 100) / 7,
        "empty": np.zeros((0, 3), np.int8),
        "large": np.arange(2**20 + 2, dtype=np.int32).reshape(-1, 2),
        "nested": {"list": [1, None, np.float32(np.inf)]},
    }
    found = write(memory.numbered([2], attrs=[attrs]), tmp_path / "out")[0].attrs
    assert found.keys() == attrs.keys()
    assert found["nested"] == attrs.pop("nested")
    for name, value in attrs.items():
        np.testing.assert_array_equal(np.asarray(found[name]), value, strict=True)


def test_names_survive_an_edit_and_another_version_on_the_way(converted, tmp_path):
    kept = write(edit.select(converted, episodes="1-2"), tmp_path / "v2", "lerobot-v2.1")
    demoreel.write(kept, tmp_path / "back.hdf5", "robomimic", workers=1)
    found = hdf5_files.contents(tmp_path / "back.hdf5")
    np.testing.assert_array_equal(found["data/demo_1/actions"], hdf5_files.numbers(2, 4, 7))
    last = hdf5_files.numbers(2, 5, 3, 20)[1:]
    np.testing.assert_array_equal(found["data/demo_1/next_obs/robot0_eef_pos"], last)
    assert found["mask/odd"].tolist() == [b"demo_1"]
    assert json.loads(found["data@env_args"]) == hdf5_files.ENV_ARGS


@pytest.mark.parametrize("stored_between", [False, True])
def test_an_edit_wins_over_the_full_precision_copy(converted, tmp_path, stored_between):
    changed = edit.affine(converted, "action[6]", -1)
    changed = write(changed, tmp_path / "edited") if stored_between else changed
    found = write(changed, tmp_path / "back.hdf5", "robomimic")[1]["actions"][:]
    expected = hdf5_files.numbers(1, 3, 7)
    np.testing.assert_array_equal(found[:, :6], expected[:, :6])
    np.testing.assert_allclose(found[:, 6], -expected[:, 6], rtol=1e-6)


@pytest.mark.parametrize(
    ("spoil", "named"),
    [
        (lambda root: (root / "demoreel.json").write_text("{"), "not valid JSON"),
        (lambda root: (root / "demoreel.json").write_text('{"version": 1}'), "malformed"),
        (lambda root: (root / "demoreel.json").write_text('{"version": 3}'), "of version 3"),
        (lambda root: shutil.rmtree(root / "sidecar"), "missing"),
    ],
)
def test_a_corrupted_sidecar_is_ignored_with_a_warning(converted, spoil, named):
    assert "odd" in converted.splits
    spoil(converted.path)
    dataset = demoreel.open(converted.path)
    assert named in notes_of(dataset, "warning")
    assert dataset.fps == json.loads((converted.path / "meta/info.json").read_text())["fps"]
    assert (dict(dataset[0].attrs), dict(dataset.splits)) == ({}, {})
    assert dataset[2]["action"][0, 0] == 2


def test_a_single_file_has_its_sidecar_beside_it_and_is_replaced_with_it(tmp_path):
    path = tmp_path / "demos.hdf5"
    write(memory.numbered([2, 3], fps=7), path, "robomimic")
    dataset = write(memory.numbered([4], fps=8), path, "robomimic", overwrite=True)
    assert sorted(p.name for p in tmp_path.iterdir()) == ["demos.hdf5", "demos.hdf5.demoreel"]
    assert (len(dataset), dataset.fps, dataset.provenance.name) == (1, 8, "memory")
    for name in ("demos.hdf5", "demos.hdf5.demoreel"):
        (tmp_path / name).rename(tmp_path / name.replace("demos", "renamed"))
    assert demoreel.open(tmp_path / "renamed.hdf5").provenance.name == "memory"


def test_a_file_name_for_a_folder_format_is_refused(tmp_path):
    with pytest.raises(UsageError, match='format="robomimic"'):
        write(memory.numbered([2]), tmp_path / "demos.hdf5")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "format", ["lerobot", "lerobot-v2.1", "rlds", "aloha", "robomimic", "zarr"]
)
def test_field_names_cannot_steer_output_paths(tmp_path, format):
    episode = memory.numbered_episode(0, 2, cameras=("../../escaped", "a/../b", "A/../B"))
    episode |= {name: np.array([1.0, 2.0]) for name in ("/rooted", "..", ".zarray", "nul\0")}
    source = memory.in_memory([episode], splits={"../../split": [0]})
    report = demoreel.write(source, tmp_path / "a/b/out", format, workers=1, verify=True)
    assert all(p.is_relative_to(report.destination) for p in tmp_path.rglob("*") if p.is_file())
