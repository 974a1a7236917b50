"""Killing each kind of change at its file operations, with the user's own files in the folder.

An audit hook copies the disk just before an operation, which is what `kill -9` there would leave.
By default a seeded sample of the moments is tried. With DEMOREEL_ALL_KILLS=1, every one is.
"""

import os
import random
import shutil
import sys
from contextlib import contextmanager

import pytest

import demoreel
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


@contextmanager
def before_each_operation(listener):
    listeners.append(listener)
    try:
        yield
    finally:
        listeners.clear()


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


def data_files(live):
    """Return what a format's own reader could open, by content."""
    files = (path.relative_to(live) for path in live.rglob("*") if path.is_file())
    hidden = (".demoreel-change", ".demoreel-partial")
    kept = [file for file in files if not any(part.endswith(hidden) for part in file.parts)]
    return {str(file): (live / file).read_bytes() for file in kept}


def is_blocked(files):
    return any(content.startswith(b"demoreel is changing") for content in files.values())


def check_kills(out, command, old, new, finish=None):
    """Run `command`, then go back to each moment of it. `finish` by default is `command` again."""
    live, moments, seen = out.parent, [], set()
    users = users_files.add(out)
    before = data_files(live)

    def keep_moment():
        paths = sorted(live.rglob("*"))
        state = tuple((path, path.is_dir() or path.lstat().st_size) for path in paths)
        if state not in seen:
            seen.add(state)
            moments.append(shutil.copytree(live, live.with_name(f"moment-{len(moments)}"), True))

    with before_each_operation(keep_moment):
        command()
    assert painted(out) == new
    after, names = data_files(live), sorted(live.iterdir())
    assert not [name for name in names if name.suffix == ".demoreel-partial"]

    # No reader can load a mixture: a marker holds the notice until the files are all old or new.
    states = {moment: data_files(moment) for moment in moments}
    assert all(files in (before, after) or is_blocked(files) for files in states.values())
    stages = [
        [moment for moment, files in states.items() if files == before],
        [moment for moment, files in states.items() if is_blocked(files)],
        [moment for moment, files in states.items() if files == after],
    ]
    assert all(stages)
    rng = random.Random(str(out.relative_to(live.parent.parent)))
    if not os.environ.get("DEMOREEL_ALL_KILLS"):
        moments = [rng.choice(stage) for stage in stages]
    for moment in moments:
        shutil.rmtree(live)
        moment.rename(live)
        # The command must also finish the job where no reader has come first.
        if rng.random() < 0.7:
            assert painted(out) in (old, new), moment
        (finish or command)()
        assert painted(out) == new, moment
        assert users_files.state(out, users) == users, moment
        assert sorted(live.iterdir()) == names, moment
        assert not list(live.rglob(".demoreel-change")), moment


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
