import io
from dataclasses import replace

import av
import numpy as np
import pytest
from PIL import Image

import demoreel
import rlds_by_hand as rlds
from demoreel import DamagedDataError, UsageError, edit
from demoreel.media import jpeg_flip
from demoreel.media.pixels import Flip
from demoreel.model.notes import Note
from support import hdf5_files, sources
from support.memory import in_memory, numbered
from support.outputs import notes_of
from support.painted import encode, paint, psnr

FLIPS = [
    (edit.flip_vertical, np.s_[::-1]),
    (edit.flip_horizontal, np.s_[:, ::-1]),
    (edit.rotate_180, np.s_[::-1, ::-1]),
]
CAMERA = "observation/image"
needs_turbojpeg = pytest.mark.skipif(
    not jpeg_flip.turbojpeg(), reason="turbojpeg has no wheel here"
)


def texture(height, width):
    coarse = np.random.default_rng(0).integers(0, 256, (6, 6, 3), np.uint8)
    return np.array(Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC))


def holding(tmp_path, files, height, width):
    features = {CAMERA: rlds.image(height, width, 3), "action": rlds.tensor("float32")}
    episode = {CAMERA: files, "action": np.zeros(len(files))}
    return demoreel.open(sources.custom(tmp_path, features, episode), fps=10)


def opened(data):
    return Image.open(io.BytesIO(data))


@needs_turbojpeg
@pytest.mark.parametrize(("flip", "index"), FLIPS)
def test_a_jpeg_flipped_twice_has_its_own_pixels_again(tmp_path, flip, index):
    original = encode(texture(48, 64), quality=50)
    once = flip(holding(tmp_path / "a", [original], 48, 64))
    assert not notes_of(once, "note")
    (flipped,) = once[0][CAMERA].image_files()
    assert psnr(opened(flipped), np.array(opened(original))[index]) > 45
    (back,) = flip(holding(tmp_path / "b", [flipped], 48, 64))[0][CAMERA].image_files()
    assert np.array_equal(opened(back), opened(original))


@pytest.mark.parametrize("lacking", ["blocks", "turbojpeg"])
def test_otherwise_it_keeps_its_quality_and_the_report_says_so(tmp_path, monkeypatch, lacking):
    width = 60 if lacking == "blocks" else 64
    if lacking == "turbojpeg" or not jpeg_flip.turbojpeg():
        lacking = "turbojpeg"
        for module in (jpeg_flip, edit.images):
            monkeypatch.setattr(module, "turbojpeg", lambda: None)
    original = encode(texture(48, width), quality=63, subsampling=1)
    data = edit.flip_horizontal(holding(tmp_path, [original], 48, width))
    assert "re-encoded with their own quality" in notes_of(data)
    assert lacking in notes_of(data)
    (flipped,) = map(opened, data[0][CAMERA].image_files())
    assert flipped.quantization == opened(original).quantization
    assert flipped.layer == opened(original).layer
    assert psnr(flipped, np.array(opened(original))[:, ::-1]) > 30


@pytest.mark.parametrize(
    "harm", [lambda data: data[: len(data) * 3 // 4], lambda data: b"no image"]
)
def test_flipping_does_not_turn_a_damaged_jpeg_into_a_sound_one(tmp_path, harm):
    sound = encode(texture(48, 64))
    column = edit.flip_horizontal(holding(tmp_path, [sound, harm(sound)], 48, 64))[0][CAMERA]
    with pytest.raises(DamagedDataError, match="step 1"):
        list(column.image_files())


@pytest.mark.parametrize("format", ["rlds", "aloha"])
def test_writers_take_the_jpegs_that_kept_their_quality(tmp_path, format):
    original = encode(texture(48, 60), quality=63)
    data = holding(tmp_path, [original], 48, 60)
    data = edit.flip_horizontal(edit.swap_red_blue(data) if format == "aloha" else data)
    demoreel.write(data, tmp_path / "out/1.0.0", format, workers=1)
    written = demoreel.open(tmp_path / "out/1.0.0")
    (camera,) = written.schema.with_role(demoreel.Role.CAMERA)
    assert (
        opened(written[0][camera.name].stored().files[0]).quantization
        == opened(original).quantization
    )


def test_pngs_stay_exact_files(tmp_path, convert):
    pixels = texture(30, 50)
    data = edit.rotate_180(holding(tmp_path, [encode(pixels, "PNG")], 30, 50))
    (written,) = convert(data, images=True).images("observation.images.image")
    assert np.array_equal(written, pixels[::-1, ::-1])


@pytest.mark.parametrize(
    ("format", "width"), [("yuv420p", 50), ("yuv420p", 48), ("yuv444p", 50), ("yuv444p", 45)]
)
def test_video_frames_flip_as_their_pixels_do(format, width):
    frame = av.VideoFrame.from_ndarray(texture(30, width), format="rgb24").reformat(format=format)
    (flipped,) = Flip(horizontal=True, vertical=True).apply_to_frames([frame])
    assert (
        psnr(flipped.to_ndarray(format="rgb24"), frame.to_ndarray(format="rgb24")[::-1, ::-1]) > 40
    )


def test_a_flip_of_images_alone_is_no_mirror_and_is_recorded_as_such(convert):
    data = replace(numbered(), notes=(Note("warning", "upside down", "orientation"),))
    flipped = edit.flip_horizontal(data)
    assert np.array_equal(flipped[1]["observation/top"][2], paint(1, 2)[:, ::-1])
    assert np.array_equal(flipped[1]["action"], data[1]["action"])
    assert not flipped[1].origin.mirrored
    output = convert(flipped)
    assert [record["edit"] for record in output.sidecar["edits"]] == ["flip_horizontal"]
    assert "upside down" in notes_of(output.report)


@pytest.mark.parametrize(
    ("fit", "expected"),
    [
        ("stretch", [[10, 14], [26, 30]]),
        ("crop", [[11, 13], [27, 29]]),
        ("pad", [[18, 22], [0, 0]]),
    ],
)
def test_depth_is_resized_by_nearest_value(fit, expected):
    depth = np.arange(32, dtype=np.uint16).reshape(4, 8)
    big = depth.repeat(2, 0).repeat(2, 1)
    data = edit.resize(in_memory([{"depth": big[np.newaxis]}]), (2, 2), fit=fit)
    assert data[0]["depth"][0].tolist() == expected
    assert data.schema["depth"].dtype == np.uint16


def test_colour_is_cropped_or_padded_about_its_middle():
    frame = np.zeros((20, 40, 3), np.uint8)
    frame[:, 10:30] = 200
    data = in_memory([{"top": frame[np.newaxis], "wrist": frame[np.newaxis]}])
    assert (edit.resize(data, (16, 16), fit="crop")[0]["top"][0] == 200).all()
    padded = edit.resize(data, (20, 20), fit="pad", cameras="top")
    assert padded[0]["top"][0][:, 10, 0].tolist() == [0] * 5 + [200] * 10 + [0] * 5
    assert padded.schema["wrist"].shape == (20, 40, 3)


def test_shrinking_averages_fine_detail():
    stripes = np.zeros((1, 60, 60, 3), np.uint8)
    stripes[:, :, ::2] = 255
    small = edit.resize(in_memory([{"top": stripes}]), (12, 12))[0]["top"][0]
    assert np.abs(small.astype(int) - 128).max() < 20


def test_resized_cameras_no_longer_claim_to_be_files(tmp_path):
    data = demoreel.open(sources.toy(tmp_path))
    assert edit.resize(data, (40, 40)) is data
    small = edit.resize(data, (20, 30))
    assert not small.schema[CAMERA].encoded
    assert small[0][CAMERA].stored() is None


@pytest.mark.parametrize(
    "attempt",
    [
        lambda data: edit.resize(data, (0, 10)),
        lambda data: edit.resize(data, (10**5, 10**5)),
        lambda data: edit.resize(data, (10, 10), fit="zoom"),
        lambda data: edit.flip_vertical(data, "action"),
        lambda data: edit.swap_red_blue(edit.drop(data, "top,wrist")),
    ],
)
def test_bad_requests_are_refused(attempt):
    with pytest.raises(UsageError):
        attempt(numbered())


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int32, np.int64])
@pytest.mark.parametrize("channels", [(), (1,)])
def test_raw_masks_follow_the_cameras(dtype, channels):
    labels = (np.arange(32 * 32).reshape(1, 32, 32, *channels) // 3 % 5).astype(dtype)
    labels = labels[:, ::2, ::2].repeat(2, axis=1).repeat(2, axis=2)
    data = in_memory([{"obs/top_segmentation": labels, "action": np.zeros((1, 14))}])
    for edited, expected in (
        (edit.flip_vertical(data), labels[:, ::-1]),
        (edit.mirror(data, "aloha"), labels[:, :, ::-1]),
        (edit.resize(data, (16, 16)), labels[:, ::2, ::2]),
    ):
        found = edited[0]["obs/top_segmentation"][:]
        assert found.dtype == dtype
        assert np.array_equal(found, expected)


def test_frames_count_as_upright_only_once_every_camera_is_turned_over(tmp_path):
    data = demoreel.open(hdf5_files.write_libero(tmp_path / "libero.hdf5"))
    one = edit.flip_vertical(data, "agentview_rgb")
    assert "upside down" in notes_of(one)
    assert "upside down" in notes_of(edit.flip_horizontal(data))
    assert "upside down" not in notes_of(edit.rotate_180(one, "eye_in_hand_rgb"))
