"""A folder is the user's: a change touches only the dataset's files, and readers notice it."""

import errno
import json
import os
import shutil
from pathlib import Path

import pytest

import demoreel
from demoreel import DemoreelError, UsageError
from demoreel.jobs.tasks import WritePart
from demoreel.storage.staging import Staging
from demoreel.storage.transaction import Change
from support import sources, users_files
from support.memory import numbered
from support.outputs import digests
from support.recording import arrays, assert_holds, start

FORMATS = ["lerobot", "lerobot-v2.1", "rlds", "aloha", "robomimic", "zarr"]


def write(path, lengths, format="lerobot", **options):
    data = numbered(lengths, cameras=["top"], splits=options.pop("splits", {}))
    return demoreel.write(data, path, format, workers=1, quiet=True, **options)


def lengths(path):
    return [episode.length for episode in demoreel.open(path)]


@pytest.mark.parametrize(
    ("old", "new"), list(zip(FORMATS, [*FORMATS[2:], *FORMATS[:2]], strict=True))
)
def test_overwriting_leaves_the_new_dataset_and_the_users_files(tmp_path, old, new):
    out, fresh = tmp_path / "out", tmp_path / "fresh/out"
    write(out, [2, 3], old)
    write(out / "old/set", [1], new)
    write(out / "set.zarr", [1], "zarr")
    users, nested = users_files.add(out), digests(out / "old")
    report = write(out, [4], new, overwrite=True)
    assert ".git/, checkpoints/" in report.notes[-1].text
    assert (users_files.state(out, users), digests(out / "old")) == (users, nested)
    assert lengths(out) == [4]
    write(fresh, [4], new)
    left = {name for name in map(str, digests(out)) if not name.startswith(("old/", "set.zarr/"))}
    assert left == {*map(str, digests(fresh)), *users_files.NAMES}


@pytest.mark.parametrize("name", ["lerobot/cr5", "rlds/octo_bridge_debug", "zarr/pusht_cchi_v7"])
def test_other_tools_datasets_are_replaced_whole(tmp_path, samples, name):
    source = demoreel.open(samples / name).path
    out = shutil.copytree(source, tmp_path / "out", copy_function=os.symlink)
    for folder in (out, *filter(Path.is_dir, out.rglob("*"))):
        folder.chmod(0o755)
    write(out, [2], "aloha", overwrite=True)
    left = {path.name for path in out.iterdir()} - {"README.md", "LICENSE", ".gitattributes"}
    assert left == {"demoreel.json", "episode_0.hdf5", "sidecar"}


@pytest.mark.parametrize("name", ["meta/tasks.parquet", "videos", "model.h5"])
def test_a_users_file_that_is_in_the_way_is_refused(tmp_path, name):
    out = tmp_path / "out"
    write(out, [2], "rlds")
    (out / name).parent.mkdir(exist_ok=True)
    (out / name).write_text("mine")
    before, format = digests(out), "aloha" if name == "model.h5" else "lerobot"
    with pytest.raises(DemoreelError, match=f"{name} is no part of the dataset"):
        write(out, [3], format, overwrite=True)
    assert digests(out) == before
    (out / name).unlink()
    assert write(out, [3], format, overwrite=True).parts_reused == 1


def test_a_write_protected_folder_is_refused_before_any_change(tmp_path, monkeypatch):
    out = tmp_path / "out"
    write(out, [2])
    before = digests(out)
    monkeypatch.setattr(os, "access", lambda path, mode: "videos" not in str(path))  # Also as root.
    with pytest.raises(DemoreelError, match=r"videos.* is write-protected"):
        write(out, [3], overwrite=True)
    assert digests(out) == before


@pytest.mark.parametrize("failing", ["data", "videos", "info.json"])
def test_a_rename_that_fails_brings_the_old_dataset_back(tmp_path, monkeypatch, failing):
    out = tmp_path / "out"
    write(out, [2])
    before, replace = digests(out), Path.replace

    def fail(source, target):
        if "/new/" in str(source) and failing in str(target):
            raise OSError(errno.EIO, "Input/output error")
        return replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", fail)
        with pytest.raises(DemoreelError, match="Input/output error"):
            write(out, [3], overwrite=True)
    assert digests(out) == before
    assert write(out, [3], overwrite=True).parts_reused == 1


def test_moves_may_form_a_cycle_and_replaced_files_keep_their_mode(tmp_path):
    out = tmp_path / "out"
    out.mkdir()
    for name in "abc":
        (out / name).write_text(name)
    (out / "c").chmod(0o600)
    staging = Staging(out)
    with staging.locked():
        staging.output.mkdir()
        (staging.output / "c").write_text("new")
        staging.commit(Change([out / "c"], {out / "a": out / "b", out / "b": out / "a"}), "", {})
    assert {p.name: p.read_text() for p in out.iterdir()} == {"a": "b", "b": "a", "c": "new"}
    assert (out / "c").stat().st_mode & 0o777 == 0o600


def test_linked_videos_are_unlinked_and_not_deleted(tmp_path):
    out = tmp_path / "out"
    write(out, [2])
    (out / "videos").rename(tmp_path / "shared")
    (out / "videos").symlink_to(tmp_path / "shared")
    before = digests(tmp_path / "shared")
    write(out, [3], overwrite=True)
    assert (lengths(out), digests(tmp_path / "shared")) == ([3], before)


def test_a_source_made_of_links_into_the_destination_is_refused(tmp_path):
    write(tmp_path / "out", [2])
    shutil.copytree(tmp_path / "out", tmp_path / "links", copy_function=os.symlink)
    with pytest.raises(UsageError, match="is a link to"):
        demoreel.write(tmp_path / "links", tmp_path / "out", overwrite=True)


@pytest.mark.parametrize("name", ["../precious", "link/precious"])
def test_a_downloaded_intent_record_reaches_nothing_outside(tmp_path, name):
    out = tmp_path / "out"
    write(out, [2])
    (tmp_path / "precious").write_text("mine")
    (out / "link").symlink_to(tmp_path)
    (out / ".demoreel-change/old").mkdir(parents=True)
    intent = {"markers": [], "leaving": [name], "arriving": [], "outcome": {}, "version": 1}
    (out / ".demoreel-change/intent.json").write_text(json.dumps(intent))
    with pytest.raises(DemoreelError, match=r"outside the dataset|behind a link"):
        demoreel.open(out)
    assert (tmp_path / "precious").read_text() == "mine"


def test_a_dataset_that_the_first_release_left_between_its_renames_opens(tmp_path):
    write(tmp_path / "out.demoreel-partial/output", [3])
    write(tmp_path / "out.demoreel-partial/replaced", [2])
    assert lengths(tmp_path / "out") == [2]


def test_an_open_recorder_holds_the_dataset(tmp_path):
    with start(tmp_path / "out") as recorder:
        recorder.add_episode(arrays(0, 2), "task 0")
    with start(tmp_path / "out", resume=True) as recorder:
        with pytest.raises(DemoreelError, match="Another demoreel"):
            write(tmp_path / "out", [5], overwrite=True)
        assert lengths(tmp_path / "out") == [2]
        recorder.add_episode(arrays(1, 3), "task 1")
    assert_holds(tmp_path / "out", [2, 3])


@pytest.mark.parametrize("format", FORMATS)
def test_open_readers_raise_after_an_overwrite(tmp_path, format):
    out = tmp_path / "out"
    write(out, [3, 3], format, splits={"train": [0], "val": [1]})
    dataset = demoreel.open(out)
    episode, windows = dataset[0], demoreel.Windows(dataset, {"action": 0}, split="train")
    windows[0]
    write(out, [3, 3], format, splits={"train": [1], "val": [0]}, overwrite=True)
    for read in (lambda: dataset[0], lambda: dict(episode), lambda: windows[0]):
        with pytest.raises(DemoreelError, match="has changed since the dataset was opened"):
            read()


def test_one_replaced_episode_file_is_noticed(tmp_path):
    write(tmp_path / "out", [2, 3, 3], "aloha")
    dataset = demoreel.open(tmp_path / "out")
    shutil.copyfile(tmp_path / "out/episode_2.hdf5", tmp_path / "out/episode_1.hdf5")
    with pytest.raises(DemoreelError, match=r"episode_1\.hdf5 has changed"):
        dataset[1]


@pytest.mark.usefixtures("part_per_episode")
def test_a_shard_that_is_replaced_during_a_conversion_is_refused(tmp_path, convert, monkeypatch):
    folder, write_part = sources.toy(tmp_path), WritePart.__call__

    def replace_a_shard(task, job, tick):
        write_part(task, job, tick)
        if task.part.start == 2:
            shard = sources.shards(folder)[0]
            shard.write_bytes(shard.read_bytes())

    monkeypatch.setattr(WritePart, "__call__", replace_a_shard)
    with pytest.raises(DemoreelError, match="has changed since"):
        convert(folder)
    assert [path.name for path in tmp_path.iterdir()] == ["toy"]
