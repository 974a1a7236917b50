"""Video, image and depth columns."""

import av
import numpy as np
import pytest

import demoreel
import rlds_by_hand as rlds
from demoreel import DamagedDataError, UsageError
from demoreel.formats.lerobot import paths
from support import sources
from support.outputs import expected_paint, notes_of
from support.painted import encode, paint, psnr

LENGTHS = [5, 1, 1, 4, 2]
SHARDS = {"train": [LENGTHS]}
JPEG, PNG = "observation.images.image", "observation.images.wrist_image"
CODECS = ["h264", "hevc", "av1"]


def one_camera(folder, frames, format="PNG"):
    camera = {"observation/image": rlds.image(*frames[0].shape)}
    return sources.custom(
        folder, camera, {"observation/image": [encode(f, format) for f in frames]}
    )


def video_packets(output, key):
    with av.open(str(output.root / f"videos/{key}/chunk-000/file-000.mp4")) as container:
        return [packet for packet in container.demux(video=0) if packet.size]


@pytest.mark.parametrize("size", [(64, 80), (65, 65), (64, 85), (171, 214)])
@pytest.mark.parametrize("codec", CODECS)
def test_every_row_has_its_frame(tmp_path, convert, codec, size):
    output = convert(sources.toy(tmp_path, SHARDS, size=size), codec=codec)
    for camera, key in enumerate([JPEG, PNG]):
        assert output.painted(key) == expected_paint(LENGTHS, camera)
        assert output.frames(key)[0].shape == (*size, 3)
    keyframes = [index for index, p in enumerate(video_packets(output, JPEG)) if p.is_keyframe]
    assert keyframes == [0, 2, 4, 5, 6, 7, 9, 11]
    with av.open(str(output.root / f"videos/{JPEG}/chunk-000/file-000.mp4")) as container:
        context = container.streams.video[0].codec_context
        described = output.info["features"][JPEG]["info"]
        assert described["video.codec"] == codec == context.codec.canonical_name
        assert described["video.pix_fmt"] == context.pix_fmt
        assert context.color_range == 1


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
def test_black_white_and_colours_keep_their_levels(tmp_path, convert, format):
    colours = [(0, 0, 0), (255, 255, 255), (200, 40, 90), (10, 180, 60)]
    frames = [np.full((32, 32, 3), colour, np.uint8) for colour in colours]
    output = convert(one_camera(tmp_path, frames, format), quality="high")
    np.testing.assert_allclose(output.frames(JPEG), np.array(frames, int), atol=4)


@pytest.mark.parametrize("codec", CODECS)
def test_qualities_are_in_order(tmp_path, convert, codec):
    rng = np.random.default_rng(0)
    grey = [np.cumsum(rng.normal(0, 6, (64, 64)), axis=1) + 128 for _ in range(4)]
    frames = np.clip(grey, 0, 255).astype(np.uint8)[..., None].repeat(3, axis=3)
    folder = one_camera(tmp_path, frames)
    qualities = ["low", "normal", "high"] + ["lossless"] * (codec != "av1")
    outputs = [convert(folder, out=q, codec=codec, quality=q) for q in qualities]
    scores = [psnr(output.frames(JPEG), frames) for output in outputs]
    assert (np.diff(scores) > 1).all(), scores
    assert "with loss" in notes_of(outputs[1].report)


@pytest.mark.parametrize("codec", ["h264", "hevc"])
def test_lossless_video_is_exact(tmp_path, convert, codec):
    frames = np.random.default_rng(0).integers(0, 256, (3, 33, 47, 3), np.uint8)
    output = convert(one_camera(tmp_path, frames), codec=codec, quality="lossless")
    np.testing.assert_array_equal(output.frames(JPEG), frames)


def test_images_keep_the_sources_bytes(tmp_path, convert):
    output = convert(sources.toy(tmp_path, SHARDS), images=True)
    records = [sources.record(number, length) for number, length in enumerate(LENGTHS)]
    for key, name in ((JPEG, "image"), (PNG, "wrist_image")):
        assert output.image_files(key) == [
            f for r in records for f in r[f"steps/observation/{name}"]
        ]
        assert output.info["features"][key]["dtype"] == "image"
    assert not (output.root / "videos").exists()


def test_depth_is_exact(tmp_path, convert):
    rng = np.random.default_rng(0)
    millimetres = rng.integers(0, 65536, (2, 9, 11), np.uint16)
    metres = rng.normal(size=(2, 9, 11)).astype(np.float32)
    metres[0, 0, :2] = np.nan, 1.5
    counts = rng.integers(-(2**31), 2**31, (2, 9, 11))
    coarse = (millimetres >> 8).astype(np.uint8)
    as_bytes = metres.view(np.uint8).reshape(2, 9, 11, 4)
    assert as_bytes[0, 0, 1].tolist() == [0, 0, 192, 63]
    stored = {
        "depth_mm": (
            rlds.image(9, 11, 1, dtype="uint16"),
            [encode(f, "PNG") for f in millimetres],
            millimetres,
        ),
        "depth_m": (
            rlds.image(9, 11, 1, dtype="float32"),
            [encode(f, "PNG") for f in as_bytes],
            metres,
        ),
        "depth_8": (rlds.image(9, 11, 1), [encode(f, "PNG") for f in coarse], coarse),
        "depth_floats": (rlds.tensor("float32", 9, 11), metres, metres),
        "depth_counts": (rlds.tensor("int32", 9, 11, 1), counts, counts),
    }
    features, episode = ({f"observation/{k}": v[i] for k, v in stored.items()} for i in (0, 1))
    output = convert(sources.custom(tmp_path, features, episode))
    for name, (_, _, expected) in stored.items():
        key = f"observation.images.{name}"
        np.testing.assert_array_equal(output.images(key), expected)
        assert output.info["features"][key]["info"] == {"is_depth_map": True}
        assert output.stats[key]["max"] == [[[np.nanmax(expected)]]]
    assert "observation/depth_m has NaN" in notes_of(output.report, "warning")


def test_camera_statistics_keep_the_spread_of_fine_detail(tmp_path, convert):
    frames = np.random.default_rng(0).integers(0, 256, (10, 256, 256, 3), np.uint8)
    frames[..., 2] = 51
    output = convert(one_camera(tmp_path, frames))
    stats = output.stats[JPEG]
    assert np.shape(stats["mean"]) == (3, 1, 1)
    np.testing.assert_allclose(np.ravel(stats["mean"]), [0.5, 0.5, 0.2], atol=0.01)
    np.testing.assert_allclose(np.ravel(stats["std"]), [0.29, 0.29, 0], atol=0.01)
    np.testing.assert_allclose(np.ravel(stats["q90"]), [0.9, 0.9, 0.2], atol=0.01)
    assert output.episodes[0][f"stats/{JPEG}/std"] == stats["std"]


def test_video_rolls_over_before_float32_times_would_miss(tmp_path, convert):
    output = convert(sources.toy(tmp_path, SHARDS), fps=1 / 160)
    assert [row[f"videos/{JPEG}/file_index"] for row in output.episodes] == [0, 0, 1, 1, 2]
    assert [row[f"videos/{JPEG}/from_timestamp"] for row in output.episodes] == [0, 800, 0, 160, 0]
    assert output.painted(JPEG) == expected_paint(LENGTHS)


def test_each_camera_rolls_over_by_its_own_size(tmp_path, convert, monkeypatch):
    def noisy(_, record):
        noise = np.random.default_rng(0).integers(0, 256, (40, 40, 3), np.uint8)
        record["steps/observation/wrist_image"] = [encode(noise, "PNG")] * 20

    monkeypatch.setattr(paths, "VIDEO_FILE_MB", 0.02)
    output = convert(sources.toy(tmp_path, {"train": [[20] * 3]}, change=noisy))
    assert [row[f"videos/{JPEG}/file_index"] for row in output.episodes] == [0, 0, 0]
    assert [row[f"videos/{PNG}/file_index"] for row in output.episodes] == [0, 1, 2]


def test_an_episode_too_long_for_float32_timestamps_is_said(tmp_path, convert):
    output = convert(sources.toy(tmp_path, {"train": [[30]]}), fps=0.003)
    assert "tolerance_s=" in notes_of(output.report, "warning")


def test_an_absent_encoder_is_found_before_any_work(tmp_path, monkeypatch):
    monkeypatch.setattr(av, "codecs_available", av.codecs_available - {"libsvtav1"})
    data = demoreel.open(sources.toy(tmp_path), fps=10)
    with pytest.raises(UsageError, match=r'no libsvtav1 encoder\. Use codec="h264"'):
        demoreel.write(data, tmp_path / "out", codec="av1")
    assert [path.name for path in tmp_path.iterdir()] == ["toy"]


@pytest.mark.parametrize("codec", ["hevc", "av1"])
def test_frames_too_small_for_a_codec_are_refused_with_a_remedy(tmp_path, convert, codec):
    folder = one_camera(tmp_path, np.zeros((2, 8, 8, 3), np.uint8))
    with pytest.raises(UsageError, match=r'8x8 frames .* codec="h264"'):
        convert(folder, codec=codec)
    assert len(convert(folder).frames(JPEG)) == 2


def undeclared_size(folder, sides):
    camera = {"observation/image": rlds.image(None, None, 3)}
    episodes = [
        {"observation/image": [encode(paint(e, s, 0, side, 48)) for s, side in enumerate(episode)]}
        for e, episode in enumerate(sides)
    ]
    return sources.custom(folder, camera, *episodes)


def test_a_camera_without_a_declared_size_gets_that_of_its_frames(tmp_path, convert):
    folder = undeclared_size(tmp_path, [[40] * 3, [40, 50, 40, 40, 40], [40]])
    with pytest.raises(DamagedDataError, match=r"episode 1, .* step 1: the frame is 50x48x3"):
        convert(folder)
    output = convert(folder, skip_bad=True)
    assert output.painted(JPEG) == expected_paint({0: 3, 2: 1})
    assert "is 40x48x3 in the frames tried" in notes_of(output.report, "assumption")


def test_a_camera_whose_size_really_varies_is_kept_beside_the_data(tmp_path, convert):
    output = convert(undeclared_size(tmp_path, [[40], [50]]))
    assert output.beside()["observation/image"][1].as_py() == encode(paint(1, 0, 0, 50, 48))
    assert "cannot hold observation/image" in notes_of(output.report, "warning")
