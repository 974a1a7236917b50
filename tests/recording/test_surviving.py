"""No saved episode is lost or doubled, whatever happens and whenever."""

import json
import os
import resource
import shutil
from pathlib import Path

import numpy as np
import pytest

import demoreel
from demoreel import DemoreelError, Role, UsageError
from demoreel.jobs.recording import tracks
from support import users_files
from support.memory import in_memory
from support.outputs import digests
from support.recording import CAMERA, arrays, assert_holds, frame, packets_in, record, start


def fail_after(recorder, episode, length, error):
    with recorder:
        record(recorder, episode, length)
        recorder.add_frame(frame(9, 0))
        raise error


@pytest.mark.parametrize("error", [RuntimeError, KeyboardInterrupt])
def test_an_exception_loses_only_the_unsaved_episode(tmp_path, error):
    with pytest.raises(error):
        fail_after(start(tmp_path / "out"), 0, 3, error)
    assert_holds(tmp_path / "out", [3])


@pytest.fixture
def unfinished(tmp_path):
    """A dataset of episode 0, and a recording of episode 1 that was to replace it."""
    with start(tmp_path / "out") as recorder:
        record(recorder, 0, 2)
    with pytest.raises(RuntimeError):
        fail_after(start(tmp_path / "out", overwrite=True), 1, 3, RuntimeError)
    return tmp_path / "out"


def test_a_failed_recording_replaces_nothing_until_it_is_resumed(unfinished):
    assert_holds(unfinished, [2])
    for options in ({}, {"overwrite": True}):
        with pytest.raises(DemoreelError, match="holds 1 episode of an unfinished recording"):
            start(unfinished, **options)
    with pytest.raises(UsageError, match=r"has fps=10\.0, so it cannot go on with fps=30"):
        start(unfinished, resume=True, fps=30)
    with pytest.raises(UsageError, match="not recorded with action as it is declared"):
        start(unfinished, resume=True, schema={"action": {"dtype": "float32", "shape": [9]}})
    start(unfinished, resume=True).close()
    assert_holds(unfinished, {1: 3})


def test_a_failed_recording_does_not_replace_what_was_added_since(unfinished, tmp_path):
    with start(tmp_path / "more") as recorder:
        record(recorder, 7, 4)
    demoreel.append(unfinished, tmp_path / "more", workers=1)
    with pytest.raises(DemoreelError, match=r"which has changed since\. Move that dataset away"):
        start(unfinished, resume=True)
    unfinished.rename(tmp_path / "moved")
    start(unfinished, resume=True).close()
    assert_holds(tmp_path / "moved", {0: 2, 7: 4})
    assert_holds(unfinished, {1: 3})


def test_a_closed_recording_holds_no_deleted_file_open(tmp_path):
    with start(tmp_path / "out") as recorder:
        record(recorder, 0, 2)
    held = [os.path.realpath(link) for link in Path("/proc/self/fd").iterdir()]
    assert [name for name in held if name.startswith(str(tmp_path)) and "(deleted)" in name] == []


def test_an_unfinished_recording_can_be_closed_in_another_format(unfinished):
    start(unfinished, "zarr", resume=True).close()
    assert assert_holds(unfinished, {1: 3}).format == "zarr"


def test_a_damaged_episode_is_named_and_can_be_left_out(unfinished):
    recorder = start(unfinished, resume=True)
    record(recorder, 2, 4)
    (raw, *_) = unfinished.parent.glob("*/episodes/000000/*.raw")
    raw.write_bytes(b"")
    with pytest.raises(DemoreelError, match=r"cut short.*saved episodes are safe"):
        recorder.close()
    assert len(start(unfinished, resume=True).close(skip_bad=True).skipped) == 1
    assert_holds(unfinished, {2: 4})


def test_an_interrupt_inside_add_frame_leaves_the_steps_before_it(tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with start(tmp_path / "out") as recorder:
        for step in range(3):
            recorder.add_frame(frame(0, step))
        with monkeypatch.context() as patch:
            patch.setattr(tracks._Raw, "append", interrupt)
            with pytest.raises(KeyboardInterrupt):
                recorder.add_frame(frame(0, 3))
        with pytest.raises(UsageError, match="interrupted"):
            recorder.add_frame(frame(0, 3))
        recorder.save_episode("task 0")
    assert_holds(tmp_path / "out", [3])


@pytest.mark.parametrize("format", ["lerobot", "rlds", "zarr"])
def test_a_full_disk_loses_only_the_unsaved_episode(tmp_path, format):
    long = arrays(9, 200)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with start(tmp_path / "out", format) as recorder:
        record(recorder, 0, 2)
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))
        try:
            with pytest.raises(DemoreelError, match="Only an unsaved episode is lost"):
                recorder.add_episode(long)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        record(recorder, 1, 3)
    assert_holds(tmp_path / "out", [2, 3])


def test_appending_copies_the_old_video_and_keeps_other_files(tmp_path):
    out = tmp_path / "out"
    with start(out) as recorder:
        record(recorder, 0, 5)
    (out / ".git").mkdir()
    (out / ".git/HEAD").write_text("main")
    (out / "README.md").write_text("notes")
    before, packets = digests(out), packets_in(*out.rglob("*.mp4"))
    assert start(out, resume=True).close() is None
    with start(out, resume=True) as recorder:
        with pytest.raises(UsageError, match="action is 2 a step here"):
            recorder.add_frame(frame(1, 0) | {"action": np.zeros(2, "float32")})
        record(recorder, 1, 3)
        assert digests(out) == before
    assert_holds(out, [5, 3])
    assert packets_in(*sorted(out.rglob("*.mp4")))[:5] == packets
    assert [(out / name).read_text() for name in (".git/HEAD", "README.md")] == ["main", "notes"]


@pytest.mark.parametrize("format", ["lerobot", "lerobot-v2.1", "rlds", "aloha", "zarr"])
def test_a_converted_dataset_is_added_to_and_new_episodes_join_train(tmp_path, format):
    old = [arrays(episode, 2) | {"task": [f"task {episode}"] * 2} for episode in (0, 1)]
    source = in_memory(old, splits={"val": [0], "train": [1]})
    demoreel.write(source, tmp_path / "out", format, workers=1)
    with start(tmp_path / "out", resume=True) as recorder:
        record(recorder, 2, 3)
    splits = assert_holds(tmp_path / "out", [2, 2, 3]).splits
    assert {name: list(members) for name, members in splits.items()} == {
        "val": [0],
        "train": [1, 2],
    }


def test_appending_keeps_what_other_tools_have_added(tmp_path):
    out = tmp_path / "out"
    with start(out) as recorder:
        record(recorder, 0, 2, attrs={"operator": "b"}, split="val")
    info = json.loads((out / "meta/info.json").read_text()) | {"lab": "kitchen"}
    (out / "meta/info.json").write_text(json.dumps(info))
    (out / "meta/stats.json").write_text((out / "meta/stats.json").read_text() + "\n")
    users = users_files.add(out)
    (video,) = out.glob("videos/*/*/*.mp4")
    before = video.stat()
    with start(out, resume=True) as recorder:
        record(recorder, 1, 3, split="train")
    dataset = assert_holds(out, [2, 3])
    assert (dataset[0].attrs["operator"], list(dataset.splits["val"])) == ("b", [0])
    assert json.loads((out / "meta/info.json").read_text())["lab"] == "kitchen"
    assert users_files.state(out, users) == users
    assert (video.stat().st_ino, video.stat().st_mtime_ns) == (before.st_ino, before.st_mtime_ns)


def test_a_dataset_whose_videos_are_absent_is_not_added_to(tmp_path):
    with start(tmp_path / "out") as recorder:
        record(recorder, 0, 2)
    shutil.rmtree(tmp_path / "out/videos")
    before = digests(tmp_path / "out")
    with pytest.raises(DemoreelError, match="video"):
        start(tmp_path / "out", resume=True)
    assert digests(tmp_path / "out") == before


def test_lossless_recording_stays_so_over_several_sessions(tmp_path):
    for episode, options in enumerate([{"quality": "lossless"}, {}, {}]):
        with start(tmp_path / "out", resume=True, **options) as recorder:
            record(recorder, episode, 2)
    assert np.array_equal(demoreel.open(tmp_path / "out")[2][CAMERA], arrays(2, 2)[CAMERA])


def test_a_real_dataset_is_added_to(samples, tmp_path):
    original = demoreel.open(samples / "lerobot/cr5")
    shutil.copytree(original.path, tmp_path / "out", copy_function=shutil.copyfile)
    for folder in [tmp_path / "out", *(p for p in tmp_path.rglob("*") if p.is_dir())]:
        folder.chmod(0o755)
    (task,) = original.schema.with_role(Role.INSTRUCTION)
    steps = {name: column[:3] for name, column in original[0].items() if name != task.name}
    with demoreel.create(tmp_path / "out", resume=True, workers=1) as recorder:
        assert recorder.add_episode(steps, task="once more") == 5
    grown = demoreel.open(tmp_path / "out")
    assert (grown.format, grown[5].length, grown[5][task.name][2]) == (
        original.format,
        3,
        "once more",
    )
    result = demoreel.diff(original, grown[:5])
    assert result.identical, result
    cameras = [field.name for field in grown.schema.with_role(Role.CAMERA)]
    assert {grown[5][name].stored().packets().stream.codec for name in cameras} == {"av1"}
