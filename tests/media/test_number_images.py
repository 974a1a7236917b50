"""Colour images that a source holds as numbers are cameras, in every format."""

import h5py
import numpy as np
import pytest

import demoreel
from demoreel import DemoreelError, Role
from support.commands import only_error, run
from support.lerobot_files import change_info, change_table, with_column, write_lerobot
from support.painted import encode, paint, read_paint

FRAMES = np.stack([paint(0, step) for step in range(4)])
ALPHA = (np.arange(4 * 40 * 40) % 256).astype("u1").reshape(4, 40, 40)
OPAQUE = np.concatenate([FRAMES, np.full((4, 40, 40, 1), 255, "u1")], axis=-1)
CLEAR = np.concatenate([FRAMES, ALPHA[..., None]], axis=-1)
STORED = {
    "rgb": FRAMES,
    "rgba": OPAQUE,
    "rgba first": np.moveaxis(OPAQUE, 3, 1),
    "int64": FRAMES.astype(np.int64),
    "float": FRAMES.astype(np.float32),
    "rgba fractions": OPAQUE.astype(np.float32) / 255,
}


def in_memory(values, folder, name="view"):
    return demoreel.from_episodes([{"action": np.zeros((4, 2)), name: values}], fps=10)


def in_hdf5(values, folder, name="view", **options):
    with h5py.File(folder / "a.h5", "w") as file:
        file["action"], file[name] = np.zeros((4, 2)), values
    return demoreel.open(folder / "a.h5", fps=10, **options)


def in_lerobot(values, folder):
    root = write_lerobot(folder / "in", lengths=[4])
    change_table(next(root.glob("data/*/*")), with_column("view", lambda _: values.tolist()))
    declared = {"dtype": values.dtype.name, "shape": values.shape[1:]}
    change_info(root, lambda info: info["features"].update(view=declared))
    return demoreel.open(root)


@pytest.mark.parametrize("name", STORED)
@pytest.mark.parametrize("source", [in_memory, in_hdf5, in_lerobot])
def test_numbers_read_as_a_camera(name, source, tmp_path):
    dataset = source(STORED[name], tmp_path)
    assert dataset.schema["view"].role is Role.CAMERA
    assert "view_alpha" not in dataset.schema
    np.testing.assert_array_equal(dataset[0]["view"][:], FRAMES, strict=True)


def test_alpha_and_the_final_frame_survive_a_conversion(tmp_path):
    dataset = in_hdf5(np.concatenate([CLEAR, CLEAR[:1]]), tmp_path, "color")
    assert np.array_equal(dataset[0].final["color"], FRAMES[0])
    demoreel.write(dataset, tmp_path / "out", workers=1)
    copy = demoreel.open(tmp_path / "out")
    (camera,) = copy.schema.with_role(Role.CAMERA)
    assert [read_paint(frame)[1] for frame in copy[0][camera.name]] == [0, 1, 2, 3]
    np.testing.assert_array_equal(copy[0]["color_alpha"][:], ALPHA)


def test_lerobots_numbers_become_video_in_a_copy_and_never_in_place(tmp_path):
    demoreel.write(in_lerobot(OPAQUE, tmp_path), tmp_path / "out", workers=1, verify=True)
    copy = demoreel.open(tmp_path / "out")
    assert copy.schema["view"].video
    assert [read_paint(frame)[1] for frame in copy[0]["view"]] == [0, 1, 2, 3]
    assert "as numbers" in only_error(run("edit", tmp_path / "in", "--in-place", "--task", "x"))


def test_transparency_that_the_sample_missed_is_not_dropped():
    episodes = [{"action": np.zeros((4, 2)), "view": OPAQUE}] * 20
    dataset = demoreel.from_episodes([*episodes, {**episodes[0], "view": CLEAR}])
    with pytest.raises(DemoreelError, match=r"episode 20.*partly transparent"):
        dataset[20]["view"][:]


def test_opaque_png_files_are_a_camera():
    dataset = in_memory([encode(frame, "PNG") for frame in OPAQUE], None)
    assert dataset.schema["view"].role is Role.CAMERA
    np.testing.assert_array_equal(dataset[0]["view"][:], FRAMES)


@pytest.mark.parametrize("bgr", ["all", "view"])
def test_bgra_is_corrected(bgr, tmp_path):
    dataset = in_hdf5(OPAQUE[..., [2, 1, 0, 3]], tmp_path, bgr=bgr)
    np.testing.assert_array_equal(dataset[0]["view"][:], FRAMES)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("points", FRAMES / 7),
        ("occupancy", (FRAMES > 99).astype("f4")),
        ("stack", CLEAR),
        ("segmentation", OPAQUE),
    ],
)
def test_other_arrays_of_that_shape_stay_numbers(name, values):
    dataset = in_memory(values, None, name)
    assert not dataset.schema.with_role(Role.CAMERA)
    np.testing.assert_array_equal(dataset[0][name][:], values, strict=True)
