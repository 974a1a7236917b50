"""Codec loss is let through, and every other change of a frame is named."""

import io
import math

import av
import numpy as np
import pytest
from PIL import Image

import demoreel
from demoreel.comparing.frames import compare_frames
from demoreel.media.image_column import ImageColumn
from demoreel.model import column
from demoreel.model.errors import Place
from support.memory import in_memory
from support.painted import encode, paint, psnr

PAINTED = np.array([paint(3, step) for step in range(24)])


def compared(a, b, **options):
    return demoreel.diff(in_memory([{"top": a}]), in_memory([{"top": b}]), workers=1, **options)


def through_jpeg(frames, quality):
    return np.array([Image.open(io.BytesIO(encode(f, quality=quality))) for f in frames])


def through_h264(frames, crf):
    file = io.BytesIO()
    with av.open(file, "w", format="mp4") as container:
        stream = container.add_stream("libx264", 30, {"crf": str(crf), "preset": "veryfast"})
        stream.codec_context.height, stream.codec_context.width = frames.shape[1:3]
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(frame))))
        container.mux(stream.encode(None))
    with av.open(io.BytesIO(file.getvalue())) as container:
        return np.array([frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)])


def flat(levels):
    return np.array(levels, np.uint8)[:, None, None, None] + np.zeros((32, 32, 3), np.uint8)


def noise(seed, low=0, high=256):
    return np.random.default_rng(seed).integers(low, high, (12, 64, 64, 3), np.uint8)


FOOTAGE = {
    "painted": PAINTED,
    "cells across blocks": np.array([paint(3, step, 0, 54, 70) for step in range(12)]),
    "tiny": np.array([paint(3, step, 0, 20, 20) for step in range(12)]),
    "static": PAINTED[[0] * 12],
    "noise": noise(0),
    "a still scene with sensor noise": noise(1, 100, 112),
    "dark": noise(2, 0, 7),
    "a slow fade": flat(range(0, 48, 2)),
}
CODECS = {
    "jpeg 30": lambda frames: through_jpeg(frames, 30),
    "jpeg 90": lambda frames: through_jpeg(frames, 90),
    "h264": lambda frames: through_h264(frames, 28),
}


@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize("footage", FOOTAGE)
def test_codec_loss_is_no_difference(footage, codec):
    frames = FOOTAGE[footage]
    worn = CODECS[codec](frames)
    result = compared(frames, worn)
    assert result.same, result
    assert result.identical == np.array_equal(frames, worn)
    assert result.cameras["top"].psnr == pytest.approx(
        math.inf if result.identical else psnr(frames, worn), abs=0.01
    )


def narrowed(frames):
    """Full-range values taken for limited-range ones."""
    return (16 + frames * (219 / 255)).round().astype(np.uint8)


CHANGES = [
    (lambda f: np.roll(f, 1, 0), "shifted", "B is 1 step behind A"),
    (lambda f: np.roll(f, -3, 0), "shifted", "B is 3 steps ahead of A"),
    (lambda f: f[:, ::-1], "flipped", "vertically"),
    (lambda f: f[:, :, ::-1], "flipped", "horizontally"),
    (lambda f: f[:, ::-1, ::-1], "flipped", "180 degrees"),
    (lambda f: f[..., ::-1], "swapped", "red and blue"),
    (np.zeros_like, "black", "B is black"),
    (narrowed, "levels", "contrast"),
]


@pytest.mark.parametrize(("change", "kind", "words"), CHANGES)
def test_a_fault_is_named_through_codec_loss(change, kind, words):
    result = compared(PAINTED, through_h264(change(PAINTED), 18))
    assert (result.count, result.first.kind, result.first.step) == (1, kind, 0), result
    assert words in result.first.text


def test_a_shift_is_found_in_noise_which_a_codec_leaves_at_a_low_psnr():
    worn = through_jpeg(noise(0), 90)
    assert psnr(noise(0), worn) < 15
    assert compared(noise(0), np.roll(worn, 1, 0)).first.kind == "shifted"


def test_a_shift_is_found_where_only_a_small_thing_moves():
    frames = np.full((10, 240, 320, 3), 120, np.uint8)
    for step, frame in enumerate(frames):
        frame[100:108, 4 * step : 4 * step + 8] = 180
    late = through_jpeg(frames[[0, *range(9)]], 90)
    assert psnr(frames, late) > 40
    assert str(compared(frames, late).first).startswith(
        "episode 0, field top, step 1: B is 1 step behind A (9 of 10 frames differ"
    )


def test_a_codec_that_skips_small_updates_is_told_from_a_shift():
    fade = flat(range(0, 192, 8))
    steps = np.arange(len(fade))
    assert compared(fade, fade[steps // 2 * 2] + 1).same
    assert compared(fade, fade[np.maximum(steps - 1, 0)] + 1).first.kind == "shifted"


@pytest.mark.parametrize("block_steps", [1, 5, 100])
@pytest.mark.parametrize(
    ("frame", "kind"),
    [(PAINTED[0] * 0, "black"), (PAINTED[18], "shifted"), (paint(2, 17), "picture")],
)
def test_one_wrong_frame_is_found_wherever_blocks_end(frame, kind, block_steps, monkeypatch):
    monkeypatch.setattr(column, "BLOCK_BYTES", block_steps * PAINTED[0].nbytes)
    changed = PAINTED.copy()
    changed[17] = frame
    first = compared(PAINTED, through_jpeg(changed, 80)).first
    assert (first.kind, first.step) == (kind, 17)
    assert "1 of 24 frames" in first.text


def test_either_side_may_be_the_black_one():
    assert "A is black" in compared(PAINTED * 0, PAINTED).first.text


def test_a_floor_turns_codec_loss_into_a_difference():
    changed = PAINTED.copy()
    changed[5] += 2  # 10 log10(255^2 / 4) = 42.1 dB
    assert compared(PAINTED, changed, min_psnr=42).same
    first = compared(PAINTED, changed, min_psnr=42.2).first
    assert (first.kind, first.step) == ("psnr", 5)
    changed = PAINTED.copy()
    changed[9, 0, 0, 0] += 1
    assert compared(PAINTED, changed, min_psnr=math.inf).first.step == 9
    assert compared(PAINTED, PAINTED, min_psnr=math.inf).identical


def test_equal_files_are_not_decoded_unless_their_channel_order_differs(monkeypatch):
    field = in_memory([{"top": PAINTED}]).schema["top"]
    files = [encode(frame) for frame in PAINTED]
    plain, swapped = (ImageColumn(field, files, Place(), order) for order in (False, True))
    assert compare_frames(plain, swapped, 0)[1].kind == "swapped"
    for decoding in ("fill", "decode"):
        monkeypatch.setattr(ImageColumn, decoding, lambda *_: pytest.fail("A frame is decoded."))
    fidelity, difference = compare_frames(plain, ImageColumn(field, list(files), Place()), 0)
    assert (fidelity.identical, difference) == (24, None)


@pytest.fixture(scope="module")
def robot_footage(samples):
    path = sorted((samples / "lerobot/cr5/videos").rglob("*.mp4"))[0]
    with av.open(str(path)) as container:
        frames = container.decode(video=0)
        pictures = [f.to_ndarray(width=160, height=120, format="rgb24") for f in frames]
    return np.array(pictures[:60])


def test_real_footage_at_low_quality_raises_no_alarm(robot_footage):
    for worn in (through_jpeg(robot_footage, 15), through_h264(robot_footage, 32)):
        result = compared(robot_footage, worn)
        assert result.same, result
        assert result.cameras["top"].psnr < 35


@pytest.mark.parametrize(("change", "kind", "words"), CHANGES[:-1])
def test_faults_are_named_in_real_footage(robot_footage, change, kind, words):
    first = compared(robot_footage, through_jpeg(change(robot_footage), 80)).first
    assert first.kind == kind
    assert words in first.text
