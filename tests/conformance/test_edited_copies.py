"""Edits and merges of data that was itself converted, and its way home."""

import json

import numpy as np
import pytest

import demoreel
from demoreel import DemoreelError, UsageError, edit
from support import hdf5_files, memory
from support.lerobot_files import TOP, write_lerobot

VIDEO = {"top": {"original_key": TOP}}


def write(dataset, path, format="lerobot", **options):
    demoreel.write(dataset, path, format, workers=1, **options)
    return demoreel.open(path)


@pytest.fixture
def robomimic(tmp_path):
    return demoreel.open(hdf5_files.write_robomimic(tmp_path / "in.hdf5", (4, 3), cameras=()))


@pytest.fixture
def groot_as_rlds(tmp_path):
    root = write_lerobot(tmp_path / "in", "v2.1", (3, 2))
    modality = {"state": {"arm": {"start": 0, "end": 3, "range": [0, 1]}}, "video": VIDEO}
    (root / "meta/modality.json").write_text(json.dumps(modality))
    return write(demoreel.open(root), tmp_path / "rlds", "rlds")


def home(dataset, tmp_path):
    """By way of a copy in the same format. Returns its features and its modality file."""
    write(write(dataset, tmp_path / "edited", "rlds"), tmp_path / "home", "lerobot-v2.1")
    info, modality = (tmp_path / f"home/meta/{name}.json" for name in ("info", "modality"))
    return json.loads(info.read_text())["features"], json.loads(modality.read_text())


def test_a_renamed_camera_comes_home_as_a_video_that_groot_finds(groot_as_rlds, tmp_path):
    features, modality = home(edit.rename(groot_as_rlds, {"top": "front"}), tmp_path)
    assert features["observation.images.front"]["dtype"] == "video"
    assert modality["video"] == {"top": {"original_key": "observation.images.front"}}


def test_the_modality_file_follows_edits_made_in_another_format(groot_as_rlds, tmp_path):
    edited = edit.affine(edit.drop(groot_as_rlds, "top"), "state", 2, 0)
    features, modality = home(edited, tmp_path)
    assert TOP not in features
    assert modality == {"state": {"arm": {"start": 0, "end": 3}}, "video": {}}


def test_two_fields_change_places_on_the_way_home(robomimic, tmp_path):
    names = {"robot0_eef_pos": "robot0_gripper_qpos", "robot0_gripper_qpos": "robot0_eef_pos"}
    swapped = edit.rename(write(robomimic, tmp_path / "copy"), names)
    write(swapped, tmp_path / "home.hdf5", "robomimic")
    found = hdf5_files.contents(tmp_path / "home.hdf5")["data/demo_1/obs/robot0_eef_pos"]
    np.testing.assert_array_equal(found, hdf5_files.numbers(1, 3, 2, 30))


def test_the_split_that_lerobot_needed_does_not_come_home_after_an_edit(robomimic, tmp_path):
    edited = write(edit.trim(write(robomimic, tmp_path / "copy"), 1), tmp_path / "edited")
    write(edited, tmp_path / "home.hdf5", "robomimic")
    assert not [name for name in hdf5_files.contents(tmp_path / "home.hdf5") if "mask" in name]


@pytest.mark.parametrize("format", ["lerobot", "rlds", "zarr", "aloha"])
@pytest.mark.parametrize("named", [0, 1], ids=["rounded", "exact"])
def test_an_edit_of_either_copy_changes_both(format, named, robomimic, tmp_path):
    copy = write(robomimic, tmp_path / "copy", format)
    names = ["action", *(n for n in copy.schema if n.endswith(("actions", "_exact")))]
    summed = edit.resample(edit.affine(copy, f"{names[named]}[1]", 2, 1), 10, delta=names[named])
    expected = hdf5_files.numbers(0, 4, 7)
    expected[:, 1] = 2 * expected[:, 1] + 1
    expected = expected[::2] + expected[1::2]
    assert len(names) == 2
    for name in names:
        np.testing.assert_allclose(summed[0][name][:], expected, rtol=1e-6)
    write(summed, tmp_path / "home.hdf5", "robomimic")
    found = hdf5_files.contents(tmp_path / "home.hdf5")["data/demo_0/actions"]
    np.testing.assert_allclose(found, expected, rtol=1e-6)


def test_an_edit_of_a_part_reaches_its_place_in_the_joined_vector(tmp_path):
    source = demoreel.open(hdf5_files.write_libero(tmp_path / "in.hdf5", (3,)))
    copy = write(edit.drop(source, "obs/*_rgb"), tmp_path / "copy")
    edited = edit.affine(copy, "gripper_states[1]", 0, 5)
    expected = [20, 20.001, 20.002, 20.003, 20.004, 20.005, 30, 5]
    np.testing.assert_allclose(edited[0]["observation.state"][0], expected, rtol=1e-6)


def test_twins_follow_deltas_and_the_mirror(tmp_path):
    arrays = {"action": hdf5_files.numbers(3, 2, 14), "observations/qpos": np.ones((2, 14))}
    source = demoreel.open(hdf5_files.write_file(tmp_path / "in/episode_0.hdf5", arrays))
    copy = write(source, tmp_path / "copy", "zarr")
    assert edit.to_delta(copy, "action[0]")[0]["action_exact"][0][:2].tolist() == [2, 3.001]
    assert edit.mirror(copy)[0]["action_exact"][0][:2].tolist() == [-3.007, 3.008]


@pytest.mark.parametrize("format", ["rlds", "zarr"])
@pytest.mark.parametrize("step", [1, -1], ids=["copy first", "original first"])
def test_a_copy_merges_with_data_that_has_its_twins_names(format, step, robomimic, tmp_path):
    merged = edit.merge([write(robomimic, tmp_path / "copy", format), robomimic][::step])
    written = write(merged, tmp_path / "merged", format, verify=True)
    for episode in (1, 3):
        np.testing.assert_allclose(written[episode]["action"][:], hdf5_files.numbers(1, 3, 7), 1e-6)


def test_a_reward_pairs_with_the_one_that_trainers_read(robomimic, tmp_path):
    merged = edit.merge([write(robomimic, tmp_path / "copy"), robomimic])
    written = write(merged, tmp_path / "merged", verify=True)
    info = json.loads((tmp_path / "merged/meta/info.json").read_text())
    assert {"next.reward", "next.done"} <= set(info["features"])
    assert np.ravel(written[3]["next.reward"][:]).tolist() == [0, 0.25, 0.5]


@pytest.mark.parametrize(
    ("format", "twin"),
    [("lerobot", "extra.action"), ("rlds", "action_exact"), ("zarr", "action_exact")],
)
def test_a_new_twin_does_not_take_the_name_of_a_field_kept_beside(format, twin, tmp_path):
    action, other = hdf5_files.numbers(0, 3, 2), hdf5_files.numbers(7, 3, 2)
    data = memory.in_memory([{"action": action, twin: other}, {"action": action}])
    written = write(data, tmp_path / "out", format, verify=True)
    np.testing.assert_array_equal(written[0][twin][:], other)
    assert twin not in written[1]
    np.testing.assert_array_equal(written[0][f"{twin}_2"][:], action)


def test_a_lower_rate_than_the_simulators_is_reported(robomimic, tmp_path):
    slower = edit.resample(robomimic, 10)
    report = demoreel.write(slower, tmp_path / "slow.hdf5", "robomimic", workers=1)
    assert "still runs the simulator at 20 Hz" in hdf5_files.said(report)
    report = demoreel.write(robomimic, tmp_path / "same.hdf5", "robomimic", workers=1)
    assert "simulator" not in hdf5_files.said(report)


def test_a_trim_that_leaves_nothing_is_not_blamed_on_the_data(robomimic, tmp_path):
    with pytest.raises(DemoreelError, match="Check that the edits"):
        write(edit.trim(robomimic, 50), tmp_path / "out")


def test_another_format_is_not_written_under_a_zarr_stores_name(robomimic, tmp_path):
    with pytest.raises(UsageError, match='Use format="zarr"'):
        write(robomimic, tmp_path / "out.zarr")


def test_a_merge_of_like_copies_keeps_its_twins_and_its_way_home(robomimic, tmp_path):
    copies = [write(robomimic[n : n + 1], tmp_path / f"copy{n}") for n in (1, 0)]
    merged = write(edit.affine(edit.merge(copies), "action", 2), tmp_path / "merged")
    np.testing.assert_array_equal(merged[0]["extra.actions"], 2 * hdf5_files.numbers(1, 3, 7))
    home = write(merged, tmp_path / "home.hdf5", "robomimic")
    np.testing.assert_array_equal(home[1]["actions"], 2 * hdf5_files.numbers(0, 4, 7))
