"""What the writers make, as plain h5py and Pillow read it."""

import errno
import io
import json
import os
from dataclasses import replace

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import demoreel
from demoreel import edit
from demoreel.contract.options import WriteOptions
from demoreel.formats.hdf5 import output_file
from demoreel.formats.hdf5.aloha_writer import AlohaWriter
from support import hdf5_files as files
from support.hdf5_files import contents, frames, numbers, said, write_file
from support.memory import in_memory, numbered
from support.painted import read_paint

HIGH = "observations/images/cam_high"


def as_act_sees(row):
    """OpenCV gives the channels in the reverse of Pillow's order."""
    return read_paint(np.asarray(Image.open(io.BytesIO(row.tobytes())))[..., ::-1])


def assert_same_contents(ours, theirs):
    assert ours.keys() == theirs.keys()
    for name, value in theirs.items():
        assert_array_equal(ours[name], value, err_msg=name, strict=True)


def test_raw_aloha_comes_back_as_it_was(tmp_path, write):
    source = files.write_aloha(tmp_path / "in", compress=False, base=True, sim=True)
    output = write(source, "aloha").destination
    for name in (f"episode_{number}.hdf5" for number in range(3)):
        assert_same_contents(contents(output / name), contents(source / name))


@pytest.mark.parametrize("options", [{}, {"jpeg_quality": 20}])
def test_swapped_jpegs_are_copied(tmp_path, write, options):
    source = files.write_aloha(tmp_path / "in", cameras=("cam_low", "cam_high"))
    report = write(source, "aloha", **options)
    ours, theirs = (contents(folder / "episode_1.hdf5") for folder in (report.destination, source))
    assert ours["@compress"]
    assert "lossy" not in said(report)
    for sizes, name in zip(ours["compress_len"], ("cam_high", "cam_low"), strict=True):
        rows = (found[f"observations/images/{name}"] for found in (ours, theirs))
        for size, our_row, their_row in zip(sizes, *rows, strict=True):
            assert our_row[: int(size)].tobytes() == their_row.tobytes().rstrip(b"\0")
            assert not our_row[int(size) :].any()


def test_true_colour_jpegs_are_put_in_acts_order(tmp_path, write):
    data = demoreel.open(files.write_aloha(tmp_path / "in", swapped=False), bgr="none")
    report = write(data, "aloha")
    assert as_act_sees(contents(report.destination / "episode_2.hdf5")[HIGH][3]) == (2, 3, 0)
    assert "quality 90, which is lossy" in said(report)


def test_video_becomes_jpeg_and_lossless_is_raw(tmp_path, write):
    video = write(numbered(), "lerobot", "video").destination
    packed = contents(write(video, "aloha", "packed").destination / "episode_3.hdf5")
    assert as_act_sees(packed["observations/images/wrist"][5]) == (3, 5, 1)
    raw = contents(write(video, "aloha", "raw", quality="lossless").destination / "episode_3.hdf5")
    assert read_paint(raw["observations/images/wrist"][5]) == (3, 5, 1)
    assert (packed["@compress"], raw["@compress"], "compress_len" in raw) == (True, False, False)


def test_lossless_mobile_aloha_keeps_its_rate(tmp_path, write):
    source = files.write_aloha(tmp_path / "in", [2], base=True)
    alone = demoreel.open(write(source, "aloha", quality="lossless").destination / "episode_0.hdf5")
    assert (alone.format, alone.fps) == ("aloha", 50)


def test_a_jpeg_quality_compresses_raw_frames(write):
    found = contents(write(numbered(), "aloha", jpeg_quality=60).destination / "episode_1.hdf5")
    assert as_act_sees(found["observations/images/top"][2]) == (1, 2, 0)
    with pytest.raises(demoreel.DemoreelError, match="jpeg_quality="):
        write(numbered(), "aloha", "other", jpeg_quality=60, quality="lossless")


def test_aloha_from_another_format(write):
    episode = {
        "action": numbers(0, 4, 7),
        "observation/state": numbers(0, 4, 6, 1, np.float32),
        "observation/velocity": numbers(0, 4, 6, 2, np.float32),
        "observation/depth": np.arange(4 * 64, dtype=np.uint16).reshape(4, 8, 8),
        "observation/top": frames(0, 4),
        "language_instruction": ["a", "größer", "a\0b", ""],
        "../up": np.arange(4),
    }
    report = write(in_memory([episode], fps=12.5), "aloha")
    found = contents(report.destination / "episode_0.hdf5")
    assert found.pop("language_instruction").tolist() == [b"a", "größer".encode(), b"a\0b", b""]
    expected = {
        "@sim": np.False_,
        "@compress": np.False_,
        "@fps": np.float64(12.5),
        "action": episode["action"].astype(np.float32),
        "extra/action": episode["action"],
        "extra/___up": episode["../up"],
        "observations/qpos": episode["observation/state"],
        "observations/qvel": episode["observation/velocity"],
        "observations/images/top": episode["observation/top"],
        "observations/images_depth/depth": episode["observation/depth"],
    }
    assert_same_contents(found, expected)
    assert not said(report, "warning")
    assert {p.target for p in report.fields} == set(demoreel.open(report.destination).schema)


def test_aloha_warns_of_what_act_cannot_take(write):
    report = write(numbered([40, 55, 70, 5], size=(16, 16)), "aloha")
    assert "5 to 70 steps, and stock ACT expects equal lengths" in said(report, "warning")
    assert "no observations/qvel" in said(report, "warning")
    assert "observations/qvel" not in contents(report.destination / "episode_0.hdf5")


@pytest.mark.parametrize("target", ["aloha", "robomimic"])
def test_no_action_is_made_up(write, target):
    with pytest.raises(demoreel.DemoreelError, match="set_action"):
        write(in_memory([{"observation/state": numbers(0, 2, 3)}]), target)


def test_a_chosen_action_replaces_the_native_one(tmp_path, write):
    data = demoreel.open(files.write_aloha(tmp_path / "in", [3], base=True))
    chosen = edit.set_action(data, ["action", "base_action"])
    found = contents(write(chosen, "aloha").destination / "episode_0.hdf5")
    parts = numbers(0, 3, 14, 30, np.float32), numbers(0, 3, 2, 40, np.float32)
    assert_array_equal(found["action"], np.hstack(parts))


@pytest.mark.parametrize(
    ("given", "written"),
    [
        (["episode_4", "mirror_episode_4"], ["episode_0", "mirror_episode_0"]),
        (["mirror_episode_4", "episode_4"], ["episode_0_mirror", "episode_1"]),
    ],
)
def test_mirrored_episodes_say_so_in_their_names(tmp_path, write, given, written):
    paths = [tmp_path / "in" / f"{name}.hdf5" for name in given]
    for number, path in enumerate(paths):
        files.write_aloha_episode(path, number, 2)
    output = demoreel.open(write(paths, "aloha").destination)
    assert [episode.origin.file for episode in output] == [f"{name}.hdf5" for name in written]
    assert [read_paint(episode[HIGH][0])[0] for episode in output] == [0, 1]


def test_one_file_by_itself(tmp_path):
    data = demoreel.open(files.write_aloha(tmp_path / "in", compress=False))
    writer = AlohaWriter(data, WriteOptions(native=True, jpeg_quality=50))
    writer.write_file(data[2], tmp_path / "one.hdf5")
    assert as_act_sees(contents(tmp_path / "one.hdf5")[HIGH][1]) == (2, 1, 0)


@pytest.mark.usefixtures("part_per_episode")
@pytest.mark.parametrize("through", [None, "aloha", "lerobot"])
def test_robomimic_comes_back_as_it_was(tmp_path, write, through):
    masks = {"train": range(11), "valid": [11], "best": [0, 11]}
    cameras = () if through == "lerobot" else files.ROBOMIMIC_CAMERAS
    source = files.write_robomimic(tmp_path / "in.hdf5", [2, 3] * 6, masks=masks, cameras=cameras)
    middle = write(source, through, "middle").destination if through else source
    write(middle, "robomimic", "out.hdf5")
    assert_same_contents(contents(tmp_path / "out.hdf5"), contents(source))


def test_demos_are_renumbered_with_their_masks(tmp_path, write):
    masks = {"train": [0, 10], "valid": [2]}
    data = demoreel.open(files.write_robomimic(tmp_path / "m.hdf5", demos=[0, 2, 10], masks=masks))
    found = contents(write(edit.trim(data[::2], 1, 3), "robomimic").destination / "demo.hdf5")
    assert found["mask/train"].tolist() == [b"demo_0", b"demo_1"]
    assert "mask/valid" not in found
    assert (found["data@total"], found["data/demo_1@num_samples"]) == (4, 2)
    following = found["data/demo_1/next_obs/agentview_image"]
    assert [read_paint(frame) for frame in following] == [(10, 2, 0), (10, 3, 0)]


def test_robomimic_from_another_format(write):
    source = numbered([3, 2], splits={"a/b": (1,)}, name="kitchen")
    report = write(source, "robomimic")
    found = contents(report.destination / "demo.hdf5")
    assert json.loads(found["data@env_args"]) == {
        "env_name": "kitchen",
        "type": 2,
        "env_kwargs": {"control_freq": 10},
    }
    assert found["mask/a_b"].tolist() == [b"demo_1"]
    assert {name for name in found if name.startswith("data/demo_1/")} == {
        f"data/demo_1/{name}"
        for name in (
            "actions",
            "rewards",
            "language_instruction",
            "obs/top",
            "obs/wrist",
            "obs/state",
        )
    }
    assert found["data/demo_1/rewards"].tolist() == [0, 0.25]
    for words in ("placeholder", "no dones", "hdf5_load_next_obs", "outside -1 to 1"):
        assert words in said(report)


def test_native_arrays_and_attributes_keep_their_places(tmp_path, write):
    found = {
        "actions": numbers(0, 3, 7),
        "states": numbers(0, 4, 2),
        "datagen_info/eef_pose": np.ones((3, 4, 4), np.float32),
        "src_demo_inds": np.array([4, 7], np.int32),
        "initial_state/cube": numbers(0, 1, 7),
    }
    arrays = {f"data/demo_0/{name}": values for name, values in found.items()}
    attrs = {
        "/": {"format_version": 1},
        "data": {"env_args": json.dumps(files.ENV_ARGS), "total": 3},
        "data/demo_0": {"num_samples": 3, "seed": np.int32(5), "start": np.ones(2, np.float32)},
        "data/demo_0/actions": {"unit": "m"},
    }
    source = write_file(tmp_path / "in.hdf5", arrays | {"notes/gain": [1.5, 2.5]}, attrs)
    write(source, "robomimic", "out.h5")
    assert_same_contents(contents(tmp_path / "out.h5"), contents(source))


def test_shapes_that_vary_stay_in_a_native_file(tmp_path, write):
    with h5py.File(tmp_path / "in.hdf5", "w") as file:
        for demo in range(2):
            file[f"data/demo_{demo}/actions"] = numbers(demo, 2, 7)
            file[f"data/demo_{demo}/states"] = numbers(demo, 2, 5 + demo)
            ragged = file.create_dataset(f"data/demo_{demo}/hits", (2,), h5py.vlen_dtype("i4"))
            ragged[0], ragged[1] = [1], [2, 3]
    found = contents(write(tmp_path / "in.hdf5", "robomimic").destination / "demo.hdf5")
    assert_array_equal(found["data/demo_1/states"], numbers(1, 2, 6))
    assert [row.tolist() for row in found["data/demo_1/hits"]] == [[1], [2, 3]]


def test_a_file_gets_the_values_of_the_files_that_its_demos_came_from(tmp_path, write):
    for name in ("open it", "shut it"):
        files.write_libero(tmp_path / f"in/{name}.hdf5", [2], name)
    found = contents(
        write(demoreel.open(tmp_path / "in")[1:], "robomimic").destination / "demo.hdf5"
    )
    assert json.loads(found["data@problem_info"])["language_instruction"] == "shut it"


@pytest.mark.parametrize("through", [None, "lerobot"])
@pytest.mark.parametrize("flipped", [True, False])
def test_libero_is_turned_once(tmp_path, write, flipped, through):
    data = demoreel.open(files.write_libero(tmp_path / "in.hdf5", [2]))
    data = edit.flip_vertical(data) if flipped else data
    middle = write(data, through, "middle").destination if through else data
    alone = demoreel.open(write(middle, "robomimic").destination / "demo.hdf5")
    assert alone.format == "libero"
    assert ("upside down" in said(alone)) != flipped


def test_an_edited_instruction_reaches_the_attributes_that_repeat_it(tmp_path, write):
    source = files.write_libero(tmp_path / "in.hdf5", [2, 2], "old")
    with h5py.File(source, "a") as file:
        file["data/demo_1"].attrs["ep_meta"] = '{"lang": "old", "layout": 3}'
    edited = edit.set_task(demoreel.open(source), "new")
    found = contents(write(edited, "robomimic").destination / "demo.hdf5")
    assert json.loads(found["data@problem_info"])["language_instruction"] == "new"
    assert json.loads(found["data/demo_1@ep_meta"]) == {"lang": "new", "layout": 3}


def test_a_declared_rate_outranks_env_args(tmp_path, write):
    data = replace(demoreel.open(files.write_robomimic(tmp_path / "m.hdf5", [2])), fps=10.0)
    assert demoreel.open(write(data, "robomimic").destination / "demo.hdf5").fps == 10


@pytest.mark.usefixtures("part_per_episode")
@pytest.mark.parametrize("target", ["aloha", "robomimic"])
def test_outputs_are_the_same_bytes_whatever_the_workers(tmp_path, write, target):
    source = files.write_libero(tmp_path / "in.hdf5", [3, 2, 4])
    outputs = [write(source, target, str(n), workers=n).destination for n in (1, 2)]
    first, second = ([p.read_bytes() for p in sorted(o.glob("*.hdf5"))] for o in outputs)
    assert first
    assert first == second
    with h5py.File(next(outputs[0].glob("*.hdf5"))) as file:
        names = []
        file.visit(names.append)
        assert {h5py.h5g.get_objinfo(file[name].id).mtime for name in names} == {0}


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a full disk")  # noqa: PTH110
def test_a_full_disk_is_an_os_error(tmp_path):
    data = numbered()
    (tmp_path / "full.hdf5").symlink_to("/dev/full")
    with pytest.raises(OSError, match="No space") as caught:
        AlohaWriter(data, WriteOptions()).write_file(data[0], tmp_path / "full.hdf5")
    assert caught.value.errno == errno.ENOSPC


def test_columns_longer_than_a_block(tmp_path, monkeypatch):
    monkeypatch.setattr("demoreel.model.column.BLOCK_BYTES", 50)
    values = numbers(0, 8, 3)
    column = in_memory([{"action": values[:7]}])[0]["action"]
    with output_file.create_file(tmp_path / "e.h5") as (file, _):
        output_file.write_column(file, "now", column, final=values[7], following="next")
    assert_same_contents(contents(tmp_path / "e.h5"), {"now": values[:7], "next": values[1:]})


def test_names_that_differ_only_in_case_are_kept(tmp_path):
    observed = {"a_b": np.ones((3, 1)), "A_B": np.full((3, 1), 2.0)}
    episode = {"action": np.zeros((3, 1)), "obs": observed}
    demoreel.write(demoreel.from_episodes([episode]), tmp_path / "arrays.hdf5", "robomimic")
    with demoreel.create(tmp_path / "recorded", fps=10, format="robomimic") as recorder:
        recorder.add_episode(
            {"action": episode["action"], "obs/a_b": observed["a_b"], "obs/A_B": observed["A_B"]}
        )
    for path in (tmp_path / "arrays.hdf5", tmp_path / "recorded/demo.hdf5"):
        with h5py.File(path) as file:
            found = {name: rows[0, 0] for name, rows in file["data/demo_0/obs"].items()}
        assert found == {"a_b": 1, "A_B": 2}
