"""`--codec copy` puts JPEG files into LeRobot's video as they are, and gets them out again."""

import io
import re

import av
import numpy as np
import pytest
from PIL import Image

import demoreel
import rlds_by_hand as rlds
from demoreel import DamagedDataError, UsageError, edit
from support import hdf5_files, sources
from support.lerobot_files import TOP, write_lerobot
from support.outputs import Output, decode, expected_paint, notes_of
from support.painted import encode, paint, read_paint

CAMERA, FIELD = "observation.images.image", "observation/image"
LENGTHS = (5, 3, 4)


def jpeg(episode, step, **options):
    return encode(paint(episode, step), **options)


FILES = [jpeg(episode, step) for episode, length in enumerate(LENGTHS) for step in range(length)]


def source(folder, make=jpeg):
    features = {
        FIELD: rlds.image(40, 40, 3),
        "observation/state": rlds.tensor("float32", 2),
        "action": rlds.tensor("float32", 3),
    }
    episodes = [
        {
            FIELD: [make(episode, step) for step in range(length)],
            "observation/state": sources.state(episode, length),
            "action": sources.action(episode, length),
        }
        for episode, length in enumerate(LENGTHS)
    ]
    return sources.custom(folder, features, *episodes)


def but_one(change):
    """Return a maker of files that changes step 1 of episode 2, which no statistic samples."""
    return lambda *at: change(paint(*at)) if at == (2, 1) else jpeg(*at)


def packets(root):
    found = []
    for path in sorted(root.rglob("*.mp4")):
        with av.open(str(path)) as container:
            found += [bytes(packet) for packet in container.demux(video=0) if packet.size]
    return found


@pytest.fixture
def copied(tmp_path, convert):
    return convert(source(tmp_path), codec="copy", verify=True)


def test_the_packets_are_the_files(tmp_path, convert, copied):
    assert packets(copied.root) == FILES
    assert copied.painted(CAMERA) == expected_paint(LENGTHS)
    info = copied.info["features"][CAMERA]["info"]
    assert (info["video.codec"], info["video.pix_fmt"]) == ("mjpeg", "yuvj420p")
    assert "with loss" not in notes_of(copied.report)
    assert copied.stats == convert(source(tmp_path / "again"), out="encoded").stats
    dataset = demoreel.open(copied.root)
    read = np.concatenate([episode[CAMERA][:] for episode in dataset])
    np.testing.assert_array_equal(read, [Image.open(io.BytesIO(data)) for data in FILES])
    assert not [f for f in demoreel.check(dataset, deep=True).findings if CAMERA in str(f)]


def test_the_way_back_to_rlds_returns_the_same_bytes(tmp_path, copied):
    demoreel.write(copied.root, tmp_path / "v2", "lerobot-v2.1", workers=1)
    assert packets(tmp_path / "v2") == FILES
    demoreel.write(tmp_path / "v2", tmp_path / "back", "rlds", workers=1)
    records = b"".join(p.read_bytes() for p in (tmp_path / "back").rglob("*.tfrecord-*"))
    assert all(rlds.delimited(1, data) in records for data in FILES)


def test_a_codec_that_is_asked_for_encodes_such_video(convert, copied):
    output = convert(copied.root, fps=None, out="h264", codec="h264")
    assert output.info["features"][CAMERA]["info"]["video.codec"] == "h264"
    assert output.painted(CAMERA) == expected_paint(LENGTHS)


def turned(pixels):
    exif = Image.Exif()
    exif[0x0112] = 6
    return encode(pixels, exif=exif)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda pixels: encode(pixels, "PNG"), "it is PNG"),
        (turned, "EXIF rotation"),
        (lambda pixels: encode(pixels, subsampling=0), "it is yuvj444p"),
        (lambda pixels: encode(pixels, keep_rgb=True), "stores colour as RGB"),
        (lambda pixels: encode(pixels, comment="CS=ITU601"), "limited range"),
    ],
)
def test_a_frame_that_decoders_would_misread_is_refused(tmp_path, convert, change, reason):
    with pytest.raises(UsageError, match=f"episode 2.*step 1.*{reason}.*h264"):
        convert(source(tmp_path, but_one(change)), codec="copy")
    assert not (tmp_path / "out").exists()


def test_cameras_that_cannot_be_copied_are_refused_before_any_work(tmp_path, convert):
    jpegs = demoreel.open(source(tmp_path), fps=10)
    video = demoreel.open(write_lerobot(tmp_path / "video", lengths=(6,)))
    for dataset, reason in [
        (demoreel.open(source(tmp_path / "bgr"), fps=10, bgr=FIELD), "BGR"),
        (demoreel.open(hdf5_files.write_robomimic(tmp_path / "raw.hdf5"), fps=10), "not JPEG"),
        (edit.resize(jpegs, (20, 20)), "an edit has changed"),
        (edit.resize(video, (20, 20)), "it is edited"),
    ]:
        with pytest.raises(UsageError, match=reason):
            convert(dataset, codec="copy", dry_run=True)
    with pytest.raises(UsageError, match="encodes nothing"):
        convert(jpegs, codec="copy", quality="high")


@pytest.mark.parametrize(
    ("kind", "bgr", "is_suggested"),
    [("JPEG", None, True), ("JPEG", FIELD, False), ("PNG", None, False)],
)
def test_copying_is_suggested_only_where_it_works(tmp_path, kind, bgr, is_suggested):
    folder = source(tmp_path, lambda *at: encode(paint(*at), kind))
    dataset = demoreel.open(folder, fps=10, bgr=bgr)
    notes = notes_of(demoreel.write(dataset, tmp_path / "out", dry_run=True))
    assert "--quality lossless" in notes
    assert ("--codec copy" in notes) == is_suggested


def test_video_is_copied_and_never_encoded(tmp_path, convert):
    whole = write_lerobot(tmp_path / "whole", lengths=(4, 2))
    output = convert(whole, codec="copy")
    assert (packets(output.root), output.painted(TOP)) == (packets(whole), expected_paint((4, 2)))
    cut = write_lerobot(tmp_path / "cut", lengths=(3, 5, 4), per_file=3)
    with pytest.raises(UsageError, match=r"episode 1.*between keyframes"):
        convert(cut, out="refused", codec="copy")


@pytest.mark.parametrize(
    "change", [lambda pixels: encode(pixels)[:-40], lambda pixels: encode(pixels[:24])]
)
def test_a_cut_or_missized_file_is_corruption(tmp_path, convert, change):
    folder = source(tmp_path, but_one(change))
    with pytest.raises(DamagedDataError, match=r"episode 2.*step 1"):
        convert(folder, codec="copy")
    assert packets(convert(folder, out="rest", codec="copy", skip_bad=True).root) == FILES[:8]


def test_a_records_checksum_is_checked(tmp_path, convert):
    folder = source(tmp_path)
    (shard,) = sources.shards(folder)
    sources.flip_byte(shard, shard.read_bytes().index(FILES[9]) + len(FILES[9]) - 40)
    with pytest.raises(DamagedDataError, match="checksum"):
        convert(folder, codec="copy")


def test_verify_decodes_every_frame(tmp_path, convert):
    folder = source(tmp_path, but_one(lambda pixels: encode(pixels)[:-40] + b"\xff\xd9"))
    with pytest.raises(demoreel.DemoreelError, match=r"step 1.*cannot be decoded"):
        convert(folder, codec="copy", verify=True)
    unchecked = convert(folder, out="unchecked", codec="copy").root
    assert "cannot be decoded" in str(demoreel.check(unchecked, deep=True).findings)


def test_changes_in_place_keep_the_files(tmp_path, copied):
    demoreel.update(edit.trim(demoreel.open(copied.root), 1, None), workers=1, verify=True)
    kept = FILES[1:5] + FILES[6:8] + FILES[9:]
    assert packets(copied.root) == kept
    demoreel.append(copied.root, demoreel.open(source(tmp_path / "more"), fps=10), workers=1)
    assert packets(copied.root) == kept + FILES
    pngs = source(tmp_path / "png", lambda *at: encode(paint(*at), "PNG"))
    report = demoreel.append(copied.root, demoreel.open(pngs, fps=10), workers=1)
    assert "become JPEG files, with loss" in notes_of(report)
    assert packets(copied.root)[:21] == kept + FILES
    assert Output(copied.root).painted(CAMERA)[21:] == expected_paint(LENGTHS)


def test_a_recording_goes_on_in_such_video(copied):
    with demoreel.create(copied.root, resume=True, workers=1) as recorder:
        frames = np.stack([paint(3, step) for step in range(2)])
        arrays = {"observation/state": sources.state(3, 2), "action": sources.action(3, 2)}
        recorder.add_episode({FIELD: frames, **arrays})
    assert packets(copied.root)[:12] == FILES
    assert Output(copied.root).painted(CAMERA) == expected_paint((*LENGTHS, 2))


def test_render_encodes_it_and_push_warns(tmp_path, copied, caplog):
    demoreel.render(demoreel.open(copied.root)[1:2], tmp_path / "videos", workers=1)
    (path,) = (tmp_path / "videos").rglob("*.mp4")
    with av.open(str(path)) as container:
        assert container.streams.video[0].codec_context.name == "h264"
    assert [read_paint(frame) for frame in decode(path)[1]] == [(1, n, 0) for n in range(3)]
    demoreel.push(copied.root, "someone/toy", dry_run=True)
    assert re.search(f"warning: .*visualiser will not play.*{CAMERA}", caplog.text)


def test_a_dry_run_gives_the_cost_of_both_routes(tmp_path):
    dataset = demoreel.open(source(tmp_path), fps=10)
    for codec in (None, "copy"):
        notes = notes_of(demoreel.write(dataset, tmp_path / "out", codec=codec, dry_run=True))
        sizes = re.findall(r"([\d.]+) (k?)B and [\d.]+ s of CPU time with \S*codec\W+(\w+)", notes)
        assert [route for *_, route in sizes] == ["h264", "copy"]
        assert " 0.0 s" not in notes
        assert float(sizes[1][0]) * 1000 == pytest.approx(sum(map(len, FILES)), rel=0.15)
