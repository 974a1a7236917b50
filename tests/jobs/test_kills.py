"""Killing each kind of change at its file operations, with the user's own files in the folder.

An audit hook reads the disk just before an operation, which is what `kill -9` there would leave.
By default a seeded sample of the moments is tried. With DEMOREEL_ALL_KILLS=1, every one is.
"""

import os
import random
import shutil
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

import demoreel
from demoreel.cli.main import commands
from demoreel.model.field import Role
from support import users_files
from support.memory import in_memory
from support.painted import read_paint
from support.recording import arrays, start

TARGETS = [
    *((format, "out") for format in ("lerobot", "lerobot-v2.1", "rlds", "aloha", "robomimic")),
    *(("zarr", "out"), ("zarr", "out.zip"), ("robomimic", "out.hdf5")),
]
QUIET = {"workers": 1, "quiet": True}
EVERY_MOMENT = bool(os.environ.get("DEMOREEL_ALL_KILLS"))
CHANGES = ("os.rename", "os.remove", "os.rmdir", "os.mkdir", "os.link", "os.chmod", "os.utime")
listeners = []


def audit(event, arguments):
    if listeners and (
        event in CHANGES or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR))
    ):
        listener = listeners.pop()
        try:
            listener()
        finally:
            listeners.append(listener)


@pytest.fixture(scope="module", autouse=True)
def _audited():
    sys.addaudithook(audit)


@pytest.fixture(autouse=True)
def _unflushed(monkeypatch):
    """A kill loses nothing that the system has been given, so flushing would only cost time."""
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


def episodes(lengths):
    """`lengths` is by painted episode number."""
    return in_memory([arrays(e, n) | {"task": [f"task {e}"] * n} for e, n in lengths.items()])


def painted(path):
    """Return each episode's steps by its painted number, if its frames and actions agree."""
    dataset, found = demoreel.open(path), []
    (camera,) = dataset.schema.with_role(Role.CAMERA)
    (action,) = dataset.schema.vectors[Role.ACTION].parts
    for episode in dataset:
        marks = [list(read_paint(frame)[:2]) for frame in episode[camera.name]]
        assert marks == episode[action][:][:, :2].tolist()
        found.append((marks[0][0], [step for _, step in marks]))
    return found


def whole(lengths):
    return [(episode, list(range(length))) for episode, length in lengths.items()]


def read_disk(folder, prefix=""):
    """Return the mode, time and content of everything below a folder. Folders have no content."""
    disk = {}
    for entry in list(os.scandir(folder)):
        name, status = prefix + entry.name, entry.stat(follow_symlinks=False)
        if entry.is_symlink():
            disk[name] = 0, 0, Path(entry.path).readlink()
        elif entry.is_dir():
            disk[name] = status.st_mode, 0, None
            disk |= read_disk(entry.path, f"{name}/")
        else:
            disk[name] = status.st_mode, status.st_mtime_ns, Path(entry.path).read_bytes()
    return disk


def go_back(live, disk):
    """Make the folder as it was. What is the same stays, as deleting is slow on many disks."""
    now = read_disk(live)
    for name in reversed(now):
        if now[name] != disk.get(name):
            if now[name][2] is None:
                shutil.rmtree(live / name)
            else:
                (live / name).unlink()
    for name, (mode, time, content) in disk.items():
        if os.path.lexists(live / name):
            continue
        if isinstance(content, Path):
            (live / name).symlink_to(content)
            continue
        if content is None:
            (live / name).mkdir()
        else:
            (live / name).write_bytes(content)
            os.utime(live / name, ns=(time, time))
        (live / name).chmod(mode)


def moments_of(live, command):
    """Run `command`, and return each different state that the disk had before an operation."""
    moments = []

    def keep_moment():
        if (disk := read_disk(live)) not in moments[-1:]:
            moments.append(disk)

    listeners.append(keep_moment)
    try:
        command()
    finally:
        listeners.clear()
    return moments


def data_files(disk):
    """Return what a format's own reader could open, by content."""
    ours = (".demoreel-change", ".demoreel-partial")
    files = {name: content for name, (*_, content) in disk.items() if content is not None}
    return {name: data for name, data in files.items() if not any(part in name for part in ours)}


def is_blocked(files):
    return any(content.startswith(b"demoreel is changing") for content in files.values())


def check_kills(out, command, old, new):
    """Run `command`, then go back to each moment of it and run it again."""
    live, users = out.parent, users_files.add(out)
    before = data_files(read_disk(live))
    moments = moments_of(live, command)
    assert painted(out) == new
    after, names = data_files(read_disk(live)), sorted(live.iterdir())
    assert not [name for name in names if name.suffix == ".demoreel-partial"]

    # No reader can load a mixture: a marker holds the notice until the files are all old or new.
    states = list(map(data_files, moments))
    stages = [
        [index for index, files in enumerate(states) if is_in_stage(files)]
        for is_in_stage in (before.__eq__, is_blocked, after.__eq__)
    ]
    assert all(stages)
    assert sum(map(len, stages)) == len(moments)
    rng = random.Random(live.parent.name)
    for index in range(len(moments)) if EVERY_MOMENT else [rng.choice(s) for s in stages]:
        go_back(live, moments[index])
        # The command must also finish the job where no reader has come first.
        if rng.random() < 0.7:
            assert painted(out) in (old, new), index
        command()
        # Files that equal those of the undisturbed run have been read above.
        assert data_files(read_disk(live)) == after or painted(out) == new, index
        assert users_files.state(out, users) == users, index
        assert sorted(live.iterdir()) == names, index
        assert not list(live.rglob(".demoreel-change")), index


@pytest.fixture
def live(tmp_path):
    (tmp_path / "live").mkdir()
    return tmp_path / "live"


@pytest.mark.parametrize(
    ("old_format", "format", "name"),
    [
        *((format, format, name) for format, name in TARGETS),
        *(("lerobot", "aloha", "out"), ("zarr", "rlds", "out"), ("aloha", "lerobot", "out")),
    ],
)
def test_overwriting(live, old_format, format, name):
    old, new = {0: 2, 1: 3}, {2: 1}
    demoreel.write(episodes(old), live / name, old_format, **QUIET)

    def overwrite():
        demoreel.write(episodes(new), live / name, format, overwrite=True, **QUIET)

    check_kills(live / name, overwrite, whole(old), whole(new))


def test_rebuilding_a_cache(live):
    old, new = {0: 2, 1: 3}, {2: 1}
    demoreel.cache(episodes(old), live / "out", **QUIET)

    def rebuild():
        demoreel.cache(episodes(new), live / "out", **QUIET)

    check_kills(live / "out", rebuild, whole(old), whole(new))


@pytest.mark.parametrize(("format", "name"), TARGETS)
def test_a_resumed_recording(live, format, name):
    with start(live / name, format) as recorder:
        recorder.add_episode(arrays(0, 2), "task 0")

    def record_the_rest():
        with start(live / name, resume=True) as recorder:
            for episode in range(recorder.episodes, 2):
                recorder.add_episode(arrays(episode, 3), "task 1")

    check_kills(live / name, record_the_rest, whole({0: 2}), whole({0: 2, 1: 3}))


@pytest.mark.parametrize(("format", "name"), [("lerobot", "out"), ("zarr", "out.zip")])
def test_a_first_recording(live, format, name):
    def record_the_rest():
        with start(live / name, format, resume=True) as recorder:
            for episode in range(recorder.episodes, 2):
                recorder.add_episode(arrays(episode, 2), "task")

    moments = moments_of(live, record_the_rest)
    for moment in moments if EVERY_MOMENT else random.Random(0).sample(moments, 4):
        go_back(live, moment)
        record_the_rest()
        assert painted(live / name) == whole({0: 2, 1: 2})
        assert not list(live.glob("*partial"))


@pytest.mark.parametrize(("format", "name"), TARGETS)
def test_appending(live, format, name):
    demoreel.write(episodes({0: 2}), live / name, format, **QUIET)

    def append():
        demoreel.append(live / name, episodes({1: 3}), **QUIET)

    check_kills(live / name, append, whole({0: 2}), whole({0: 2, 1: 3}))


@pytest.mark.parametrize(("format", "name"), TARGETS)
def test_editing_in_place(live, format, name):
    """Neither edit could be applied twice unseen. The first renumbers the other episodes."""
    demoreel.write(episodes({0: 2, 1: 3, 2: 4}), live / name, format, **QUIET)
    trims = format in ("lerobot", "robomimic")
    options = ["--trim", "1:"] if trims else ["--delete", "0"]
    old = whole({0: 2, 1: 3, 2: 4})

    def edit():
        arguments = ["edit", str(live / name), "--in-place", *options, "--workers=1"]
        result = CliRunner().invoke(commands, arguments)
        assert result.exit_code == 0, result.output

    check_kills(live / name, edit, old, [(e, k[1:]) for e, k in old] if trims else old[1:])
