"""LeRobot v1, and datasets from home-made writers."""

import datetime
import json
import shutil

import numpy as np
import pytest

import demoreel
from demoreel import DemoreelError, Role
from support import lerobot_variants as variants
from support.commands import only_error, run
from support.lerobot_files import (
    TASKS,
    TOP,
    action,
    change_info,
    with_column,
    write_lerobot,
    write_lines,
)
from support.lerobot_variants import LENGTHS, VARIANTS, write_v1, write_variant
from support.painted import read_paint
from support.videos import painted_frames, write_video

QUIET = {"workers": 1, "quiet": True}


def assert_painted(dataset):
    (camera,), (task,) = map(dataset.schema.with_role, (Role.CAMERA, Role.INSTRUCTION))
    assert len(dataset) == len(LENGTHS)
    for number, (episode, length) in enumerate(zip(dataset, LENGTHS, strict=True)):
        assert list(map(read_paint, episode[camera.name])) == [
            (number, s, 0) for s in range(length)
        ]
        np.testing.assert_array_equal(episode["action"][:], action(number, length))
        assert list(episode[task.name]) == [TASKS[number % 2]] * length


def errors(path):
    return {f.code for f in demoreel.check(path, **QUIET).findings if f.severity == "error"}


@pytest.mark.parametrize("name", VARIANTS)
def test_a_variant_reads_and_is_repaired(name, tmp_path):
    source = write_variant(tmp_path / "in", name)
    assert_painted(demoreel.open(source))
    codes = {finding.code for finding in demoreel.check(source, **QUIET).findings}
    assert "nonstandard-layout" in codes
    assert not codes & {"missing-file", "stray-file", "stray-rows"}
    report = demoreel.repair(source, tmp_path / "out", **QUIET)
    assert not report.lost
    assert_painted(demoreel.open(tmp_path / "out"))
    assert not errors(tmp_path / "out")


def test_a_variant_is_not_changed_in_place(tmp_path):
    source = write_variant(tmp_path / "in", "v3.0 without times")
    assert "demoreel repair" in only_error(run("edit", source, "--in-place", "--delete", "0"))


def test_cells_may_hold_the_paths_of_images(tmp_path):
    source = write_variant(tmp_path / "in", "v2.1 with frames never encoded")
    variants.in_rows(with_column(TOP, variants.frame_paths))(source)
    variants.declare(TOP, dtype="image")(source)
    assert_painted(demoreel.open(source))


def two_folders(root):
    shutil.copytree(root / f"videos/{TOP}", root / "videos/left")
    variants.move(f"videos/{TOP}", "videos/right")(root)


def spare_frame(root):
    variants.NO_LOCATORS(root)
    write_video(min(root.rglob("*.mp4")), painted_frames(0, 11, size=(40, 40)))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (two_folders, "videos/left, videos/right could be it"),
        (spare_frame, "are no whole episodes"),
    ],
)
def test_a_camera_in_doubt_stops_a_conversion_until_it_is_dropped(change, cause, tmp_path):
    change(source := write_lerobot(tmp_path / "in"))
    dataset = demoreel.open(source)
    with pytest.raises(DemoreelError, match=cause) as error:
        demoreel.write(dataset, tmp_path / "out", **QUIET)
    assert "Restore" not in str(error.value)
    assert demoreel.repair(source, tmp_path / "out", drop=TOP, **QUIET).kept == [0, 1, 2, 3]


def test_a_missing_video_is_not_replaced_by_a_backup(tmp_path):
    source = write_lerobot(tmp_path / "in", "v2.1")
    shutil.copytree(source / "videos", source / "videos_old")
    min((source / "videos").rglob("*.mp4")).unlink()
    with pytest.raises(DemoreelError, match="the video is missing"):
        demoreel.open(source)[0][TOP]


@pytest.mark.parametrize(
    ("entry", "cells", "read"),
    [
        ({"dtype": "double", "shape": [1]}, [0.5] * 4, 0.5),
        ({"dtype": "torch.float32", "shape": [2]}, [[1.0, 2.0]] * 4, [1, 2]),
        ({"dtype": "str", "shape": [1]}, ["a"] * 4, "a"),
        ({"dtype": "float32", "shape": [1]}, ["a"] * 4, "a"),
        ({"dtype": "string", "shape": [1]}, [7] * 4, 7),
        ({"shape": [1]}, [7] * 4, 7),
        ({"dtype": "int64"}, [7] * 4, 7),
        ({"dtype": "list", "shape": [None]}, [[1], [1, 2], [], [3]], [1]),
        ({"dtype": "int64", "shape": [1]}, [[1], [1, 2], [], [3]], [1]),
        ({"dtype": "dict", "shape": [1]}, [{"a": 1}] * 4, '{"a": 1}'),
        ({"dtype": "float32", "shape": [1]}, [None, 0.5, 0.5, 0.5], "null"),
        ({"dtype": "binary", "shape": [1]}, [b"\xff"] * 4, '"/w=="'),
        ({"dtype": "date", "shape": [1]}, [datetime.date(2025, 1, 2)] * 4, '"2025-01-02"'),
    ],
)
def test_an_odd_column_is_kept_and_blocks_nothing(entry, cells, read, tmp_path):
    source = write_lerobot(tmp_path / "in", lengths=[4])
    variants.in_rows(with_column("odd", lambda _: cells))(source)
    change_info(source, lambda info: info["features"].update(odd=entry, sound={"dtype": "audio"}))
    demoreel.write(demoreel.open(source), tmp_path / "out", **QUIET)
    episode = demoreel.open(tmp_path / "out")[0]
    assert np.asarray(episode["odd"][0]).tolist() == read
    np.testing.assert_array_equal(episode["action"][:], action(0, 4))
    assert not errors(tmp_path / "out")


def test_a_task_that_the_table_lacks_is_read_from_the_episodes(tmp_path):
    source = write_lerobot(tmp_path / "in", "v2.1")
    write_lines(source / "meta/tasks.jsonl", [{"task_index": 0, "task": TASKS[0]}])
    assert_painted(demoreel.open(source))
    assert "task-table" in errors(source)


def test_listed_tasks_that_no_step_has_are_kept(tmp_path):
    source = write_lerobot(tmp_path / "in", "v2.1")
    variants.in_rows(with_column("task_index", lambda table: [0] * len(table)))(source)
    report = demoreel.write(demoreel.open(source), tmp_path / "out", **QUIET)
    assert any("lists other tasks" in note.text for note in report.notes)
    assert list(demoreel.open(tmp_path / "out")[1].attrs["listed_tasks"]) == [TASKS[1]]


@pytest.mark.parametrize(("declared", "warnings"), [("mp4v", 0), ("MPEG4", 0), ("avc1", 4)])
def test_a_codec_may_be_declared_by_any_of_its_names(declared, warnings, tmp_path):
    source = write_lerobot(tmp_path / "in", "v2.1", encoding="mpeg4")
    variants.declare(TOP, info={"video.codec": declared})(source)
    codes = [finding.code for finding in demoreel.check(source, **QUIET).findings]
    assert codes.count("video-mismatch") == warnings


@pytest.mark.parametrize("images", [False, True])
@pytest.mark.parametrize("as_parquet", [False, True])
def test_version_1_reads_and_converts(as_parquet, images, tmp_path):
    dataset = demoreel.open(write_v1(tmp_path / "in", as_parquet, images))
    assert (dataset.format, dataset.fps, dataset.notes) == ("lerobot-v1", 10, ())
    assert_painted(dataset)
    assert not errors(tmp_path / "in")
    demoreel.write(dataset, tmp_path / "out", **QUIET)
    assert_painted(demoreel.open(tmp_path / "out"))
    assert json.loads((tmp_path / "out/meta/info.json").read_text())["total_tasks"] == 2


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.unlink(), "1 of the table's 2 files"),
        (lambda path: path.write_bytes(path.read_bytes()[:-99]), "cannot be read"),
    ],
)
def test_an_incomplete_version_1_table_is_refused(spoil, cause, tmp_path):
    spoil(max(write_v1(tmp_path).glob("train/*")))
    with pytest.raises(DemoreelError, match=cause):
        demoreel.open(tmp_path)


def test_a_video_whose_info_is_no_object_is_read_and_checked(tmp_path):
    root = write_lerobot(tmp_path, "v3.0", [3])
    content = json.loads((root / "meta/info.json").read_text())
    for entry in content["features"].values():
        if entry["dtype"] == "video":
            entry["info"] = "h264"
    (root / "meta/info.json").write_text(json.dumps(content))
    assert "its info is not an object" in str(demoreel.open(root).notes)
    assert "nonstandard-layout" in {finding.code for finding in demoreel.check(root).findings}
