"""The real readers open what a repair writes, and what the real writers make passes a check."""

import shutil

import numpy as np
import pytest

import demoreel
from support.damage import DAMAGE, LENGTHS, damaged, write_sound
from support.lerobot_files import TOP
from support.painted import read_paint

pytestmark = pytest.mark.oracle

READERS = {
    "lerobot": ("v3", "ours"),
    "lerobot033": ("v2",),
    "tfds": ("rlds",),
    "robomimic": ("robomimic", "aloha"),
    "zarr2": ("zarr",),
}
KILLED = ("recording", "saving", "resumed", "images")
RECORDED = [(episode, step) for episode, length in enumerate((5, 3, 4)) for step in range(length)]


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    return write_sound(tmp_path_factory.mktemp("sound"))


@pytest.fixture(scope="module")
def recordings(run_script, tmp_path_factory):
    folder = tmp_path_factory.mktemp("recordings")
    run_script("lerobot_killed.py", folder, "finished", *KILLED)
    return folder


def frames_seen(kind, seen):
    if kind in ("v3", "ours"):
        return [item[TOP] for item in seen["torchcodec"]]
    if kind == "v2":
        return {index: item[TOP] for index, item in seen["torchcodec"].items()}
    if kind == "rlds":
        return [step["observation/image"] for episode in seen for step in episode["steps"]]
    if kind == "aloha":
        return [frame for name in sorted(seen) for frame in seen[name]["images"]["cam_high"]]
    if kind == "robomimic":
        return [item["obs"]["agentview_image"][0] for item in seen["items"]]
    return np.array(seen["data/img"][1])


@pytest.mark.parametrize("tool", READERS)
def test_the_real_reader_opens_every_repair(tool, sound, read_with, tmp_path):
    """Repairs that come out byte for byte alike are read once."""
    copies, contents = {}, set()
    for name, damage in DAMAGE.items():
        if damage.kind in READERS[tool] and damage.kept:
            root = damaged(name, sound, tmp_path / name)
            copy = tmp_path / name / ("copy.hdf5" if damage.kind == "robomimic" else "copy")
            demoreel.repair(root, copy, workers=1)
            files = [copy] if copy.is_file() else sorted(copy.rglob("*"))
            ours = ("sidecar", "demoreel.json")
            own = [f for f in files if f.is_file() and not set(ours) & set(f.parts)]
            content = tuple((str(f.relative_to(copy)), f.read_bytes()) for f in own)
            if content not in contents:
                contents.add(content)
                copies[name] = demoreel.open(copy).path
    load = read_with(tool, copies)
    for name in copies:
        expected = [(e, step) for e in DAMAGE[name].kept for step in range(LENGTHS[e])]
        frames = frames_seen(DAMAGE[name].kind, load(name))
        frames = frames if isinstance(frames, dict) else dict(enumerate(frames))
        assert len(frames) in (len(expected), 40), name
        for index, frame in frames.items():
            assert read_paint(frame)[:2] == expected[index], name


def test_what_lerobot_finished_has_no_fault(recordings):
    report = demoreel.check(recordings / "finished", deep=True, trainer="lerobot", workers=1)
    assert not report.errors + report.warnings, str(report)


def test_what_tfds_wrote_has_no_error(samples):
    assert demoreel.check(samples / "rlds/octo_bridge_debug", deep=True, workers=1).ok


def test_killed_recordings_are_saved(recordings, read_with, tmp_path):
    for how in KILLED:
        errors = demoreel.check(recordings / how, workers=1).errors
        assert "unfinished-recording" in {finding.code for finding in errors}
        report = demoreel.repair(recordings / how, tmp_path / how, workers=1)
        assert list(report.kept) == [0, 1, 2]
        assert [finding.episode for finding in report.lost] == ([3] if how == "saving" else [])
        after = demoreel.check(tmp_path / how, deep=True, workers=1)
        assert not after.errors + after.warnings, str(after)
    load = read_with("lerobot", {how: tmp_path / how for how in KILLED})
    for how in KILLED:
        for item, (episode, step) in zip(load(how)["torchcodec"], RECORDED, strict=True):
            assert read_paint(item[TOP])[:2] == (episode, step)
            assert item["observation.state"].tolist() == [episode, step]
            assert item["action"].tolist() == [step / 8, -episode]
            assert item["touch"].tolist() == [step % 2 == 0, episode % 2 == 0]
            assert np.allclose(item["pose"], np.arange(6).reshape(2, 3) + step / 10)
            assert item["task"] == f"task {episode % 2}"


def test_rows_that_never_reached_the_disk_are_reported(recordings, tmp_path):
    root = shutil.copytree(recordings / "images", tmp_path / "cut")
    table = root / "data/chunk-000/file-000.parquet"
    table.write_bytes(table.read_bytes()[:-100])
    report = demoreel.repair(root, tmp_path / "copy", workers=1)
    assert list(report.kept) == [0, 1]
    assert "3 episodes were saved, and only 2 have rows left" in str(report)


def test_frames_are_not_guessed_at(recordings, tmp_path):
    """With the last episode's rows gone, nothing shows that the frames are in step."""
    root = shutil.copytree(recordings / "recording", tmp_path / "cut")
    table = root / "data/chunk-000/file-000.parquet"
    table.write_bytes(table.read_bytes()[:-100])
    report = demoreel.repair(root, tmp_path / "copy", workers=1)
    assert list(report.kept) == [0, 1]
    assert ("missing-frames", TOP) in [(finding.code, finding.field) for finding in report.lost]
    assert TOP not in demoreel.open(tmp_path / "copy").schema
