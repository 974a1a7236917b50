"""Any frame of any ordinary video, against FFmpeg reading it from the start."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import av
import numpy as np
import pytest

import demoreel
from demoreel import DamagedDataError
from demoreel.edit.mapped import map_episodes
from demoreel.media.frames import FrameConverter
from demoreel.media.image_column import ImageColumn
from demoreel.media.video import write_mp4
from demoreel.media.video_column import open_video
from demoreel.model.errors import Place
from demoreel.model.field import Field
from demoreel.storage.source_file import SourceFile
from support.memory import in_memory
from support.outputs import decode
from support.painted import encode, paint, psnr, read_paint
from support.videos import ENCODINGS, painted_frames, write_video

LENGTH = 30


def column_of(path):
    return open_video(SourceFile.find(path), "camera", Place(path))


@pytest.fixture(scope="module", params=[*ENCODINGS, "fragmented"])
def video(request, tmp_path_factory):
    path, frames = tmp_path_factory.mktemp("video") / "clip.mp4", painted_frames(3, LENGTH)
    if request.param == "fragmented":
        options = {"movflags": "frag_keyframe+empty_moov"}
        return write_video(path, frames, "h264-b-frames", container_options=options)
    return write_video(path, frames, request.param)


def test_frames_in_any_order_are_ffmpegs(video):
    column, expected = column_of(video), np.array(decode(video)[1])
    assert len(column) == LENGTH
    order = np.random.default_rng(0).permutation(LENGTH)
    for step in [*order, 29, 29, 0]:
        assert read_paint(column[step]) == (3, step, 0)
    np.testing.assert_array_equal(column[:], expected)
    np.testing.assert_array_equal(column[[7, 7, 29, 2]], expected[[7, 7, 29, 2]])
    with ThreadPoolExecutor(4) as threads:
        np.testing.assert_array_equal(list(threads.map(column.__getitem__, order)), expected[order])


def test_whatever_cut_is_copyable_gives_the_same_pixels(video, tmp_path):
    column, expected = column_of(video), decode(video)[1]
    copied = 0
    for start, stop in [(0, 30), (0, 12), (0, 10), (12, 24), (8, 16), (16, 30), (3, 9), (10, 11)]:
        if packets := column.stored().take(range(start, stop)).packets():
            twice = [*packets.read(), *packets.read()]
            write_mp4(tmp_path / "cut.mp4", twice, packets.template(), 30, packets.delay)
            times, frames = decode(tmp_path / "cut.mp4")
            np.testing.assert_array_equal(frames, expected[start:stop] * 2)
            np.testing.assert_allclose(times, np.arange(len(frames)) / 30, atol=1e-9)
            copied += 1
            assert start != 3
    assert copied


@pytest.mark.parametrize(("matrix", "range_"), [(1, 1), (1, 2), (6, 2), (2, 1)])
def test_the_tagged_matrix_and_range_are_honoured(tmp_path, matrix, range_):
    # Pure colour (200, 40, 90) by hand, from the matrix's luma weights.
    kr, kb = (0.2126, 0.0722) if matrix == 1 else (0.299, 0.114)
    y = kr * 200 + (1 - kr - kb) * 40 + kb * 90
    cb, cr = (90 - y) / (2 - 2 * kb), (200 - y) / (2 - 2 * kr)
    if range_ == 1:
        y, cb, cr = 16 + y * 219 / 255, cb * 224 / 255, cr * 224 / 255
    planes = np.repeat(np.rint([y, y, y, y, cb + 128, cr + 128]).astype(np.uint8), 256)
    with av.open(str(tmp_path / "tagged.mp4"), "w") as container:
        stream = container.add_stream("libx264", rate=10, options={"qp": "1"})
        stream.codec_context.height = stream.codec_context.width = 32
        stream.codec_context.colorspace, stream.codec_context.color_range = matrix, range_
        frame = av.VideoFrame.from_ndarray(planes.reshape(48, 32), format="yuv420p")
        container.mux([*stream.encode(frame), *stream.encode(None)])
    column = column_of(tmp_path / "tagged.mp4")
    assert np.abs(column[0][16, 16].astype(int) - (200, 40, 90)).max() <= 3
    (frame,) = FrameConverter("yuv420p").convert(column)
    # BT.601, limited range: Y = 16 + 93.5 * 219 / 255.
    assert abs(int(frame.to_ndarray()[8, 8]) - 96) <= 2


def test_a_cut_file_keeps_its_first_frames_and_names_the_rest(tmp_path):
    options = {"movflags": "+faststart"}
    path = write_video(tmp_path / "a.mp4", painted_frames(1, LENGTH), container_options=options)
    path.write_bytes(path.read_bytes()[:-300])
    column = column_of(path)
    assert 20 < len(column) < LENGTH
    assert read_paint(column[-1]) == (1, len(column) - 1, 0)


@pytest.mark.parametrize(
    ("content", "named"),
    [
        (b"", "not a whole mp4"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (b"ffconcat version 1.0\nfile other.mp4\n", "not a whole mp4"),
    ],
)
def test_what_is_no_video_is_named(tmp_path, content, named):
    write_video(tmp_path / "other.mp4", painted_frames(0, 2))
    (tmp_path / "a.mp4").write_bytes(content)
    with pytest.raises(DamagedDataError, match=named):
        column_of(tmp_path / "a.mp4")


def test_a_damaged_packet_is_an_error_and_not_a_concealed_frame(tmp_path):
    path = write_video(tmp_path / "a.mp4", painted_frames(1, 8))
    with av.open(str(path)) as container:
        packet = list(container.demux(video=0))[4]
        start, stop = packet.pos + packet.size // 2, packet.pos + packet.size
    data = bytearray(path.read_bytes())
    data[start:stop] = bytes(stop - start)
    path.write_bytes(data)
    column = column_of(path)
    with pytest.raises(DamagedDataError, match="step 4: the frame cannot be decoded"):
        column[:]
    assert read_paint(column[6]) == (1, 6, 0)


@pytest.mark.parametrize("size", [(80, 80), (50, 70), (45, 45)])
def test_swapped_jpegs_become_frames_of_true_colour(size):
    pixels = paint(2, 5, 1, *size)
    field = Field("camera", np.dtype(np.uint8), pixels.shape, encoded=True)
    column = ImageColumn(field, [encode(pixels[..., ::-1].copy())], Place(), swapped=True)
    (frame,) = FrameConverter("yuv420p").convert(column)
    found = frame.to_ndarray(format="rgb24")
    assert read_paint(found) == (2, 5, 1)
    assert psnr(found, column[0]) > 29


@pytest.mark.parametrize(("encoding", "is_slow"), [("h264", False), ("h264-one-keyframe", True)])
def test_a_copy_with_few_keyframes_is_pointed_out(encoding, is_slow, tmp_path):
    column = column_of(write_video(tmp_path / "a.mp4", painted_frames(0, LENGTH), encoding))
    dataset = in_memory([{"action": np.zeros((LENGTH, 1), "f4")}], fps=10)
    dataset = map_episodes(dataset, lambda episode: episode.with_columns({"camera": column}))
    dataset = replace(dataset, schema=dataset.schema.with_fields([column.field]))
    report = demoreel.write(dataset, tmp_path / "out", "lerobot", workers=1, dry_run=True)
    assert any("keyframes 30 or more" in note.text for note in report.notes) == is_slow
