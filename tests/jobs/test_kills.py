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


def moment_keeper(live, moments):
    """Return a listener that copies the disk, unless nothing has changed since the last time."""
    seen = set()

    def keep_moment():
        state = tuple((p, p.is_dir() or p.lstat().st_size) for p in sorted(live.rglob("*")))
        if state not in seen:
            seen.add(state)
            moments.append(shutil.copytree(live, live.with_name(f"moment-{len(moments)}"), True))

    return keep_moment


def go_back(live, moment):
    shutil.rmtree(live)
    moment.rename(live)


def check_kills(out, command, old, new):
    """Run `command`, then go back to each moment of it and run it again."""
    live, moments = out.parent, []
    users = users_files.add(out)
    before = data_files(live)

    with before_each_operation(moment_keeper(live, moments)):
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
    if not EVERY_MOMENT:
        moments = [rng.choice(stage) for stage in stages]
    for moment in moments:
        go_back(live, moment)
        # The command must also finish the job where no reader has come first.
        if rng.random() < 0.7:
            assert painted(out) in (old, new), moment
        command()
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


@pytest.mark.parametrize(("format", "name"), [("lerobot", "out"), ("zarr", "out.zip")])
def test_a_first_recording(live, format, name):
    def record_the_rest():
        with start(live / name, format, resume=True) as recorder:
            for episode in range(recorder.episodes, 2):
                recorder.add_episode(arrays(episode, 2), "task")

    moments = []
    with before_each_operation(moment_keeper(live, moments)):
        record_the_rest()
    for moment in moments if EVERY_MOMENT else random.Random(0).sample(moments, 4):
        go_back(live, moment)
        record_the_rest()
        assert painted(live / name) == whole({0: 2, 1: 2}), moment
        assert not list(live.glob("*partial")), moment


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
