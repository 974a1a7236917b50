"""An mp4's rotation tag is obeyed on the way in, and never reaches a dataset's videos."""

import struct

import av
import numpy as np
import pytest

import demoreel
from demoreel.media.video_column import open_video
from demoreel.model.errors import Place
from demoreel.storage.source_file import SourceFile
from support.lerobot_files import write_lerobot
from support.outputs import decode
from support.painted import read_paint
from support.videos import painted_frames, write_video

# The display matrices of ISO 14496-12, and what a player then does to the stored frame.
TAGS = {
    "clockwise": ((0, 1, -1, 0), lambda frame: np.rot90(frame, -1)),
    "half turn": ((-1, 0, 0, -1), lambda frame: np.rot90(frame, 2)),
    "anticlockwise": ((0, -1, 1, 0), np.rot90),
    "mirrored": ((-1, 0, 0, 1), np.fliplr),
}


def tag(path, name):
    a, b, c, d = (value << 16 for value in TAGS[name][0])
    data = bytearray(path.read_bytes())
    struct.pack_into(">5i", data, data.index(b"tkhd") + 44, a, b, 0, c, d)
    path.write_bytes(data)
    return path


def rotations(dataset):
    """FFmpeg's reading of each file's tag, which lerobot's default backend obeys."""
    found = set()
    for path in dataset.rglob("*.mp4"):
        with av.open(str(path)) as container:
            found.add(next(container.decode(video=0)).rotation)
    return found


@pytest.mark.parametrize("name", TAGS)
@pytest.mark.parametrize("container", [{}, {"movflags": "frag_keyframe+empty_moov"}])
def test_a_video_reads_as_a_player_shows_it(name, container, tmp_path):
    frames = painted_frames(0, 3, size=(48, 80))
    path = write_video(tmp_path / "a.mp4", frames, container_options=container)
    expected = [TAGS[name][1](frame) for frame in decode(path)[1]]
    column = open_video(SourceFile.find(tag(path, name)), "camera", Place(path))
    np.testing.assert_array_equal(column[:], expected)


def record_turned_then_plain(tmp_path):
    """Record into `out`, and return what is painted on each step."""
    upside_down = [np.rot90(frame, 2).copy() for frame in painted_frames(0, 4)]
    videos = [
        tag(write_video(tmp_path / "0.mp4", upside_down), "half turn"),
        write_video(tmp_path / "1.mp4", painted_frames(1, 4)),
    ]
    with demoreel.create(tmp_path / "out", fps=10) as recorder:
        for video in videos:
            recorder.add_episode({"action": np.zeros((4, 2), "f4"), "top": video}, task="pick")
    return [(episode, step, 0) for episode in range(2) for step in range(4)]


def test_one_recorded_videos_tag_turns_no_other_episode(tmp_path):
    expected = record_turned_then_plain(tmp_path)
    shown = [f for episode in demoreel.open(tmp_path / "out") for f in episode[camera(episode)]]
    stored = [f for path in sorted((tmp_path / "out").rglob("*.mp4")) for f in decode(path)[1]]
    assert list(map(read_paint, shown)) == list(map(read_paint, stored)) == expected
    assert rotations(tmp_path / "out") == {0}


def write_tagged(root, name="half turn", version="v3.0"):
    """Write a dataset whose first video shows upright frames only if its tag is obeyed."""
    write_lerobot(root, version, (4, 4), per_file=1, size=(48, 80))
    turn = TAGS[name][1]
    stored = [turn(turn(turn(frame))).copy() for frame in painted_frames(0, 4, size=(48, 80))]
    tag(write_video(min(root.rglob("*.mp4")), stored), name)
    return root


@pytest.mark.parametrize("name", TAGS)
@pytest.mark.parametrize("version", ["v3.0", "v2.1"])
def test_a_datasets_own_tag_is_obeyed_reported_and_never_copied(name, version, tmp_path):
    source = write_tagged(tmp_path / "in", name, version)
    findings = demoreel.check(source, workers=1).findings
    assert [f.severity for f in findings if "rotation tag" in f.text] == ["error"]
    report = demoreel.write(demoreel.open(source), tmp_path / "copy", "lerobot", workers=1)
    assert any("rotation tag" in note.text for note in report.notes)
    demoreel.repair(source, tmp_path / "repaired", workers=1)
    expected = [(episode, step, 0) for episode in range(2) for step in range(4)]
    for root in (source, tmp_path / "copy", tmp_path / "repaired"):
        assert [read_paint(f) for e in demoreel.open(root) for f in e[camera(e)]] == expected
        if root != source:
            stored = [f for path in sorted(root.rglob("*.mp4")) for f in decode(path)[1]]
            assert (list(map(read_paint, stored)), rotations(root)) == (expected, {0})


def test_adopted_videos_are_not_said_to_be_encoded_from_arrays(tmp_path):
    video = write_video(tmp_path / "0.mp4", painted_frames(0, 4))
    with demoreel.create(tmp_path / "out", fps=10) as recorder:
        recorder.add_episode({"action": np.zeros((4, 2), "f4"), "top": video}, task="pick")
    assert not any("with loss" in note.text for note in recorder.report.notes)


def camera(episode):
    return next(name for name in episode if name.endswith("top"))
