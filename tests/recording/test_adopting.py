"""Videos that exist already."""

import numpy as np
import pytest
from PIL import Image

from demoreel import DemoreelError, UsageError
from support.memory import in_memory
from support.outputs import Output, expected_paint
from support.recording import (
    CAMERA,
    arrays,
    assert_holds,
    frame,
    packets_in,
    record,
    start,
    write_video,
)


@pytest.mark.parametrize("format", ["lerobot", "lerobot-v2.1"])
def test_an_mp4_is_adopted_without_re_encoding(tmp_path, format):
    video = write_video(tmp_path / "camera.mp4", 0, 60)
    original = packets_in(video)
    with start(tmp_path / "out", format) as recorder:
        recorder.add_episode({CAMERA: video, "action": np.zeros((60, 7), "float32")}, task="wave")
        write_video(video, 9, 5)
    assert packets_in(*(tmp_path / "out").rglob("*.mp4")) == original
    if format == "lerobot":
        assert Output(tmp_path / "out").painted(CAMERA) == expected_paint([60])


@pytest.mark.parametrize("format", ["lerobot", "rlds", "zarr"])
def test_videos_and_frames_mix(tmp_path, format):
    videos = [write_video(tmp_path / f"{episode}.mp4", episode, 7) for episode in (0, 2)]
    with start(tmp_path / "out", format) as recorder:
        recorder.add_episode(arrays(0, 7) | {CAMERA: str(videos[0]), "task": "task 0"})
        record(recorder, 1, 4)
        recorder.add_episode(arrays(2, 7) | {CAMERA: videos[1]}, task="task 2")
    assert_holds(tmp_path / "out", [7, 4, 7])


def test_an_adopted_codec_does_not_cost_lossless_frames_their_pixels(tmp_path):
    video = write_video(tmp_path / "camera.mp4", 0, 4, encoding="hevc-open-gop")
    with start(tmp_path / "out", quality="lossless") as recorder:
        recorder.add_episode(arrays(0, 4) | {CAMERA: video}, task="task 0")
        record(recorder, 1, 3)
    assert np.array_equal(assert_holds(tmp_path / "out", [4, 3])[1][CAMERA], arrays(1, 3)[CAMERA])


def test_a_video_that_does_not_fit_is_refused_and_the_rest_is_kept(tmp_path):
    cut = write_video(tmp_path / "cut.mp4", 1, 50, movflags="faststart")
    cut.write_bytes(cut.read_bytes()[:-200])
    (tmp_path / "text.mp4").write_text("not a video")
    refused = [
        (write_video(tmp_path / "short.mp4", 1, 48), r"48 frames in .*short\.mp4, and .* 50 steps"),
        (write_video(tmp_path / "large.mp4", 1, 50, size=48), r"large\.mp4 is 48x48x3"),
        (cut, r"cut\.mp4"),
        (tmp_path / "text.mp4", r"text\.mp4"),
        (tmp_path / "absent.mp4", r"absent\.mp4, given for .*top, is not a file"),
    ]
    with start(tmp_path / "out") as recorder:
        record(recorder, 0, 3)
        for video, message in refused:
            with pytest.raises(DemoreelError, match=message):
                recorder.add_episode(arrays(1, 50) | {CAMERA: video})
        with pytest.raises(UsageError, match="action is not a camera"):
            recorder.add_episode(arrays(1, 48) | {"action": tmp_path / "short.mp4"})
    assert_holds(tmp_path / "out", [3])


def test_a_task_replaces_that_of_another_datasets_episode(tmp_path):
    source = in_memory([arrays(0, 3) | {"task": ["old"] * 3}], attrs=[{"operator": "b"}])
    with start(tmp_path / "out") as recorder:
        recorder.add_episode(source[0], task="task 0")
        recorder.add_episode(arrays(1, 2) | {"task": ["task 1", None]}, task="task 1")
    assert assert_holds(tmp_path / "out", [3, 2])[0].attrs["operator"] == "b"


@pytest.mark.parametrize("format", ["lerobot", "aloha"])
def test_image_files_are_a_camera(tmp_path, format):
    files = [tmp_path / f"{step}.jpg" for step in range(3)]
    for file, pixels in zip(files, arrays(0, 3)[CAMERA], strict=True):
        Image.fromarray(pixels).save(file, quality=95)
    with start(tmp_path / "out", format) as recorder:
        recorder.add_episode(arrays(0, 3) | {CAMERA: list(map(str, files))}, "task 0")
        with pytest.raises(DemoreelError, match=r"absent\.jpg cannot be read"):
            recorder.add_episode(arrays(1, 2) | {CAMERA: [files[0], tmp_path / "absent.jpg"]})
        Image.fromarray(frame(1, 0)[CAMERA]).save(tmp_path / "one.png")
        recorder.add_frame(frame(1, 0) | {CAMERA: tmp_path / "one.png"})
        recorder.save_episode("task 1")
    assert_holds(tmp_path / "out", [3, 1])


@pytest.mark.parametrize(
    ("format", "options", "is_copied"),
    [("rlds", {}, True), ("lerobot", {"images": True}, True), ("rlds", {"quality": "low"}, False)],
)
@pytest.mark.parametrize("by_frame", [False, True])
def test_jpeg_files_are_copied_where_the_format_holds_them(
    tmp_path, format, options, is_copied, by_frame
):
    values, paths = arrays(0, 3), [tmp_path / f"{step}.jpg" for step in range(3)]
    for pixels, path in zip(values[CAMERA], paths, strict=True):
        Image.fromarray(pixels).save(path, quality=83)
    with start(tmp_path / "out", format, **options) as recorder:
        if by_frame:
            for step, path in enumerate(paths):
                recorder.add_frame(frame(0, step) | {CAMERA: path})
            recorder.save_episode("task 0")
        else:
            recorder.add_episode(values | {CAMERA: paths}, task="task 0")
        record(recorder, 1, 2)
    data = assert_holds(tmp_path / "out", [3, 2])
    (camera,) = (name for name in data.schema if name.endswith("top"))
    stored = list(data[0][camera].stored().files)
    assert (stored == [path.read_bytes() for path in paths]) == is_copied


@pytest.mark.parametrize(
    ("format", "options", "suffixes", "says_lossy"),
    [
        ("rlds", {"resume": True}, ["jpg", "jpg", "jpg"], False),
        ("rlds", {"resume": True}, ["jpg", None, "jpg"], True),
        ("rlds", {"quality": "lossless"}, ["png", None, "png"], False),
        ("rlds", {}, ["png", None, "png"], False),
        ("rlds", {}, ["jpg", None, "jpg"], False),
        ("rlds", {}, ["png", "jpg", "png"], False),
        ("lerobot", {"images": True}, ["png", None, "jpg"], False),
    ],
)
def test_frames_from_one_reused_file_mix_with_arrays(
    tmp_path, format, options, suffixes, says_lossy
):
    given, number = {}, int("resume" in options)
    if number:
        with start(tmp_path / "out", format, jpeg_quality=95) as recorder:
            record(recorder, 0, 3)
    with start(tmp_path / "out", format, **options) as recorder:
        for step, suffix in enumerate(suffixes):
            values, path = frame(number, step), tmp_path / f"latest.{suffix}"
            if suffix:
                Image.fromarray(values[CAMERA]).save(path, quality=83, compress_level=0)
                values[CAMERA], given[step] = path, path.read_bytes()
            recorder.add_frame(values)
        recorder.save_episode(f"task {number}")
    data = assert_holds(tmp_path / "out", [3] * (number + 1))
    (camera,) = (name for name in data.schema if name.endswith("top"))
    assert {step: data[-1][camera].stored().files[step] for step in given} == given
    assert any("with loss" in note.text for note in recorder.report.notes) == says_lossy
