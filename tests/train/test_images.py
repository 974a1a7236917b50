"""Resizing and augmenting in `Windows`. The oracle tests compare them with torchvision."""

from pathlib import Path

import numpy as np
import pytest
import simplejpeg
from PIL import Image

import demoreel
from demoreel import Augment, Loader, Mixture, UsageError, Windows
from demoreel.media.image_column import ImageColumn
from demoreel.media.scaled_reading import read_scaled
from demoreel.media.video_column import open_video
from demoreel.model.errors import DamagedDataError, Place
from demoreel.model.field import Field, Role
from demoreel.storage.source_file import SourceFile
from demoreel.train.augment import ColourJitter
from support.memory import in_memory, numbered
from support.painted import read_paint
from support.videos import ENCODINGS, write_video


def ramps(steps=40):
    """Red counts the rows and green the columns, so an image tells where it was cut."""
    image = np.zeros((100, 100, 3), np.uint8)
    image[..., 0], image[..., 1] = np.indices((100, 100)) * 2
    frames = np.broadcast_to(image, (steps, 100, 100, 3))
    return in_memory([{"observation/top": frames, "observation/wrist": frames}])


def whole_epoch(samples, **options):
    (batch,) = Loader(samples, len(samples), **options)
    return {key: np.asarray(values)[batch["step"].argsort()] for key, values in batch.items()}


@pytest.mark.parametrize("stored", ["raw", "jpeg", "video"])
@pytest.mark.parametrize("size", [(40, 60), (45, 75)])
def test_every_stored_form_is_resized_as_pillow_resizes_it(stored, size, tmp_path):
    data = numbered((3, 2), size=(160, 160), cameras=("top",))
    if stored == "jpeg":
        data = demoreel.cache(data, tmp_path / "data", store="jpeg", workers=1, quiet=True)
    elif stored == "video":
        demoreel.write(data, tmp_path / "data", workers=1, quiet=True)
        data = demoreel.open(tmp_path / "data")
    for whole, small in zip(
        Windows(data, {"top": [-1, 0]}), Windows(data, {"top": [-1, 0]}, resize=size), strict=True
    ):
        for frame, found in zip(whole["top"], small["top"], strict=True):
            expected = np.asarray(
                Image.fromarray(frame).resize(size[::-1], Image.Resampling.BILINEAR)
            )
            assert np.abs(found - expected.astype(int)).mean() < 4
            assert read_paint(found) == read_paint(frame)


@pytest.mark.parametrize("size", [(20, 20), (80, 80), (100, 100), (101, 99)])
@pytest.mark.parametrize("bgr", [False, True])
def test_a_jpeg_keeps_its_colours_and_names_its_corruption_at_every_size(size, bgr):
    flat = np.broadcast_to(np.uint8([200, 60, 30]), (160, 160, 3)).copy()
    file = simplejpeg.encode_jpeg(flat, 95, "BGR" if bgr else "RGB", "420")
    field = Field("top", flat.dtype, flat.shape, Role.CAMERA)
    column = ImageColumn(field, [file, file[:-150]], Place(Path("flat")), bgr)
    (small,) = read_scaled(column, [0], size)
    np.testing.assert_allclose(small, np.broadcast_to([200, 60, 30], (*size, 3)), atol=3)
    with pytest.raises(DamagedDataError, match="step 1"):
        list(read_scaled(column, [1], size))


def test_channel_order_and_dtype_are_as_asked_and_depth_is_not_blended():
    depth = np.arange(1600, dtype=np.uint16).reshape(1, 40, 40, 1)
    colour = np.random.default_rng(0).integers(256, size=(1, 40, 50, 3), dtype=np.uint8)
    data = in_memory([{"observation/top": colour, "observation/depth": depth}])
    options = {"resize": {"depth": (2, 2)}, "channels_first": True, "image_dtype": "float32"}
    sample = Windows(data, {"top": [0, 1], "depth": 0}, edges="zero", **options)[0]
    assert np.array_equal(sample["top"][0], colour[0].transpose(2, 0, 1) / np.float32(255))
    assert not sample["top"][1].any()
    assert sample["depth"].tolist() == [[[410, 430], [1210, 1230]]]
    with pytest.raises(UsageError, match="would move the colour images and not depth"):
        Windows(data, ["top", "depth"], augment=Augment(crop=0.9))


def test_one_crop_serves_a_window_and_depends_on_seed_epoch_sample_and_camera():
    augment, offsets = Augment(crop=0.8), {"top": [-1, 0], "wrist": 0}
    windows = Windows(ramps(), offsets, resize=(80, 80), augment=augment)
    batch = whole_epoch(windows, workers=0)
    corners = batch["top"][:, 0, 0, 0, :2] // 2
    for (top, left), frames in zip(corners, batch["top"], strict=True):
        assert (frames == ramps()[0]["observation/top"][0][top : top + 80, left : left + 80]).all()
    assert (corners.min(), corners.max()) == (0, 20)
    assert not np.array_equal(batch["top"][:, 0], batch["wrist"])

    for options in ({"shuffle": True, "workers": 3}, {"shuffle": "pool"}):
        assert np.array_equal(whole_epoch(windows, **options)["top"], batch["top"])
    assert np.array_equal(windows[7]["top"], batch["top"][7])
    assert not np.array_equal(whole_epoch(windows, seed=1)["top"], batch["top"])
    windows.set_epoch(1)
    assert not np.array_equal([sample["top"] for sample in windows], batch["top"])

    centred = Windows(ramps(), offsets, resize=(80, 80), augment=augment.for_evaluation())
    assert (whole_epoch(centred)["wrist"][:, 0, 0, :2] == 20).all()


def test_a_sample_that_a_mixture_repeats_is_augmented_anew():
    windows = Windows(ramps(1), ["top"], resize=(10, 10), augment=Augment(brightness=0.5))
    factors = whole_epoch(Mixture([windows], length=200))["top"][:, 5, 5, 0] / 109
    assert 0.49 < factors.min() < 0.55 < 1.45 < factors.max() < 1.51


def test_colour_changes_match_a_hand_calculation():
    image = np.array([[[200, 100, 0], [0, 0, 0]]], np.uint8)
    adjust_colours = ColourJitter(1, 2).apply
    grey = 0.299 * 200 + 0.587 * 100
    assert adjust_colours(image, 1.5, 1, 1)[0, 0].tolist() == [255, 150, 0]
    np.testing.assert_allclose(adjust_colours(image, 1, 0.5, 1)[0, 1], grey / 4, rtol=1e-6)
    np.testing.assert_allclose(
        adjust_colours(image, 1, 1, 2)[0, 0], [255, 200 - grey, 0], rtol=1e-6
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"resize": 224}, "resize cannot be 224"),
        ({"resize": (0, 5)}, "Give a height and a width"),
        ({"resize": (10**6, 10**6)}, "of at most"),
        ({"resize": {"action": (5, 5)}}, "cannot apply to 'action'. Choose from: top"),
        ({"augment": True}, "takes a demoreel.Augment"),
        ({"image_dtype": "float64"}, "image_dtype cannot be"),
    ],
)
def test_a_wrong_request_is_explained(options, message):
    with pytest.raises(UsageError, match=message):
        Windows(numbered(), ["top", "action"], **options)
    with pytest.raises(UsageError, match="crop cannot be 224"):
        Augment(crop=224)


@pytest.mark.parametrize(
    "tags",
    [{"colorspace": "bt709"}, {"color_range": "pc"}, {"colorspace": "bt709", "color_range": "pc"}],
    ids=str,
)
def test_a_resized_video_keeps_the_colours_that_its_tags_give(tags, tmp_path, monkeypatch):
    monkeypatch.setitem(ENCODINGS, "tagged", ("libx264", tags))
    flat = np.broadcast_to(np.uint8([200, 60, 30]), (64, 64, 3)).copy()
    path = write_video(tmp_path / "flat.mp4", [flat], "tagged")
    column = open_video(SourceFile.find(path), "top", Place(path))
    (small,) = read_scaled(column, [0], (32, 32))
    assert np.abs(column[0][0, 0] - flat[0, 0].astype(int)).max() > 5
    np.testing.assert_allclose(small[0, 0], column[0][0, 0].astype(int), atol=2)
