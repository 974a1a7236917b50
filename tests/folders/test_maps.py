"""Maps that are written by hand: pairing rows with frames, and refusing what does not pair."""

import pickle
import re

import numpy as np
import pytest

import demoreel
from demoreel.formats.folders import patterns
from manual.pages import ROOT, blocks
from support.folders import EPOCH, action, columns, images, mapped, put, state, video
from support.painted import read_paint

MAP = """episodes = "{episode}.npz"
state = "state"
action = "action"
%s
[[tables]]
[[cameras]]
path = "{episode}.mp4"
name = "top"
"""
TIMED = """episodes = "{episode}/"
%s
[[tables]]
path = "./arm.npz"
time = "t"
[[cameras]]
path = "./{camera}/{time}.jpg"
"""


@pytest.fixture
def root(tmp_path):
    return tmp_path / "data"


def counted(root, states, actions, frames, extra="", **more):
    put(root / "0.npz", {"state": state(0, states), "action": action(0, actions), **more})
    video(root / "0.mp4", 0, frames)
    return mapped(root, MAP % extra)


def steps_seen(column):
    return [read_paint(frame)[1] for frame in column]


def texts(notes):
    return " ".join(map(str, notes))


@pytest.mark.parametrize(("states", "frames"), [(9, 9), (8, 9), (9, 8)])
def test_one_spare_observation_is_the_final_one(root, states, frames):
    (episode,) = counted(root, states, 8, frames)
    assert steps_seen(episode["top"]) == list(range(8))
    assert set(episode.final) == {
        n for n, count in (("state", states), ("top", frames)) if count > 8
    }
    assert "state" not in episode.final or episode.final["state"][0] == 8
    assert "top" not in episode.final or read_paint(episode.final["top"]) == (0, 8, 0)


@pytest.mark.parametrize(
    ("counts", "message"),
    [
        ((8, 8, 7), "top has 7 frames and action has 8 rows"),
        ((8, 8, 10), "top has 10 frames and action has 8 rows"),
        ((8, 9, 9), "state has 8 rows and action has 9 rows"),
        ((20, 3, 20), "state has 20 rows and action has 3 rows"),
        ((30, 30, 13), "top has 13 frames and action has 30 rows"),
    ],
)
def test_any_other_mismatch_is_refused_with_both_counts(root, counts, message):
    with pytest.raises(demoreel.DamagedDataError, match=message):
        counted(root, *counts)[0]


@pytest.mark.parametrize("rows", [16, 17, 18])
def test_a_faster_table_pairs_by_stride(root, rows):
    data = counted(root, rows, rows, 6)
    assert (data.fps, data[0]["state"][:, 0].tolist()) == (10, [0, 3, 6, 9, 12, 15])
    assert data[0]["top"].stored().packets() is not None
    assert "one row in 3" in texts(data.notes)
    every = counted(root, rows, rows, 6, 'clock = "action"')
    assert (every.fps, every[0]["state"][:, 0].tolist()) == (30, list(range(rows)))
    assert steps_seen(every[0]["top"]) == [step // 3 for step in range(rows)]


def test_a_stride_is_not_guessed_where_it_would_be_wrong(root):
    with pytest.raises(demoreel.UsageError, match="increments"):
        counted(root, 12, 12, 6, **{"action/delta_pose": state(0, 12)})
    put(root / "0.npz", {"state": state(0, 12), "action": action(0, 12), "t": np.arange(12) / 10})
    data = mapped(root, (MAP % "").replace("[[tables]]", '[[tables]]\ntime = "t"'))
    with pytest.raises(demoreel.DamagedDataError, match="6 frames and action has 12 rows"):
        data[0]


def test_short_arrays_are_attributes_and_trimming_is_reported(root):
    (episode,) = counted(root, 10, 10, 8, "trim = 2", intrinsics=np.eye(3))
    assert (episode.length, episode.attrs["intrinsics"].tolist()) == (8, np.eye(3).tolist())
    assert "leaves out 2 steps" in texts(episode.notes)


def timed(root, frames_ms, rows_ms, extra="", fields=""):
    rows_ms = np.array(rows_ms)
    put(root / "0/arm.npz", {"t": EPOCH + rows_ms / 1000, "state": rows_ms[:, np.newaxis] * 1.0})
    images(root / "0", "top/{}.jpg", 0, [EPOCH * 1000 + ms for ms in frames_ms])
    return mapped(root, TIMED % extra + fields)


def test_signals_on_their_own_clocks_are_aligned(root):
    frames, rows = [0, 100, 200, 400, 500], range(10, 560, 40)
    (episode,) = data = timed(root, frames, rows)
    assert (data.fps, episode["state"][:, 0].tolist()) == (10, [90, 170, 290, 370, 490])
    assert steps_seen(episode["top"]) == [1, 2, 2, 3, 4]
    assert re.search("warning: top: .*1 gap, the longest 200 ms", texts(episode.notes))
    mixed = timed(root, frames, rows, fields='[fields.state]\nalign = "linear"')
    np.testing.assert_allclose(mixed[0]["state"][:, 0], [100, 200, 300, 400, 500], atol=1e-3)
    assert timed(root, frames, rows, "clock = 25")[0]["state"][:3, 0].tolist() == [10, 50, 90]


def test_a_signal_that_stops_for_long_is_refused(root):
    data = timed(root, range(0, 2000, 100), [*range(0, 300, 20), *range(1500, 2000, 20)])
    with pytest.raises(demoreel.DamagedDataError, match=r"state has no sample within 1\.120 s"):
        data[0]


def test_holes_and_drift_are_reported_for_rows_that_pair_by_position(root):
    for episode, times in enumerate([np.arange(9) / 10, [0, 0.1, 0.2, 0.5, 0.6], np.arange(9) / 8]):
        put(root / f"{episode}.csv", {"t": times} | columns(0, len(times)))
    data = mapped(root, 'episodes = "{episode}.csv"\n[[tables]]\ntime = "t"')
    assert [texts(episode.notes) for episode in data] == [
        "",
        "warning: steps are not evenly spaced, since t has gaps, the longest 300 ms",
        "warning: t runs at 8 Hz, where the dataset has 10 fps",
    ]


def test_files_whose_numbers_differ_are_not_paired(root):
    images(root / "0", "top/{}.jpg", 0, [0, 1, 3, 4])
    images(root / "0", "wrist/{}.jpg", 0, [0, 1, 2, 3])
    with pytest.raises(demoreel.DamagedDataError, match="3 of top would pair with number 2 of"):
        mapped(root, 'episodes = "*/"\n[[cameras]]\npath = "./{camera}/{step}.jpg"')[0]


def test_a_column_can_name_each_image_and_a_format_can_be_declared(root):
    images(root, "img/{}.jpg", 0, ["zz", "aa", "mm"])
    put(root / "log.dat", "file,x\nC:\\robot\\zz.jpg,1\n/tmp/aa.jpg,2\nmm.jpg,3\n")
    text = (
        '[[tables]]\nformat = "csv"\n[[cameras]]\npath = "img/*.jpg"\nname = "top"\ncolumn = "file"'
    )
    assert steps_seen(mapped(root, f'episodes = "log.dat"\n{text}')[0]["top"]) == [0, 1, 2]


def test_the_path_gives_the_split_the_instruction_and_the_outcome(root):
    for name in ("train/wipe/success/1", "train/wipe/failure/2", "val/pour/success/3"):
        put(root / f"{name}.csv", columns(0, 4))
    put(root / "val/notes/today.wav", b"...")
    data = mapped(
        root,
        'episodes = "{split}/{task}/{outcome}/*.csv"\ninstruction = "path/task"\n'
        'success = "path/outcome"\n[[tables]]\n[fields.arm]\ncolumns = "state_*"',
    )
    assert data.splits == {"train": (0, 1), "val": (2,)}
    seen = [(episode["language_instruction"][0], episode.labels.success) for episode in data]
    assert seen == [("wipe", False), ("wipe", True), ("pour", True)]
    assert data.schema["arm"].dimension_names == ("state_0", "state_1", "state_2")
    assert "left out: val/notes/today.wav" in texts(data.notes)


def test_the_manuals_map_reads_the_layout_that_it_describes(root, tmp_path):
    home, names = root / "train/episode_7", ["q0", "q1", "q2", "gripper", "cmd_0", "cmd_1"]
    put(home / "robot.csv", {name: [at, 10 + at] for at, name in enumerate(names)})
    put(home / "meta.json", {"task": "pick", "success": True})
    images(home, "wrist/im_{}.jpg", 7, 2)
    (text,) = blocks(ROOT / "docs/folders.md", "toml")
    (episode,) = demoreel.open(root, map=put(tmp_path / "map.toml", text))
    assert (episode["joints"][1].tolist(), episode["target"][1].tolist()) == (
        [10, 11, 12],
        [14, 15],
    )
    assert (read_paint(episode["wrist"][1]), episode.labels.success) == ((7, 1, 0), True)


def test_a_bad_episode_is_named_and_can_be_skipped(root, tmp_path):
    for episode in range(3):
        put(root / f"{episode}.npz", {"state": state(episode, 5), "action": action(episode, 5)})
        video(root / f"{episode}.mp4", episode, 5)
    (root / "0.mp4").unlink()
    data = pickle.loads(pickle.dumps(mapped(root, MAP % "")))
    with pytest.raises(demoreel.DamagedDataError, match=r"0\.mp4, episode 0: the file is missing"):
        demoreel.write(data, tmp_path / "out", workers=1)
    demoreel.write(data, tmp_path / "out", workers=1, skip_bad=True, verify=True)
    assert [episode["action"][0, 0] for episode in demoreel.open(tmp_path / "out")] == [-100, -200]


def test_a_changed_file_or_map_changes_the_fingerprint(root):
    prints = [counted(root, 4, 4, 4).source.fingerprint([0])]
    prints += [mapped(root, MAP % extra).source.fingerprint([0]) for extra in ("", "trim = 1")]
    prints.append(counted(root, 5, 5, 5).source.fingerprint([0]))
    assert [prints[0] == other for other in prints[1:]] == [True, False, False]


def test_nothing_outside_the_folder_is_read(root, tmp_path):
    secret = put(tmp_path / "secret.csv", columns(7, 3))
    put(root / "0.json", {"other": "../secret", "x": [1, 2, 3]})
    text = 'episodes = "*.json"\n[[metadata]]\n[[tables]]\npath = "%s.csv"'
    for path in ("{other}", "../secret"):
        with pytest.raises(demoreel.DamagedDataError, match="missing"):
            mapped(root, text % path)
    (root / "link.csv").symlink_to(secret)
    with pytest.raises(demoreel.DemoreelError, match="link that leads outside"):
        mapped(root, text % "link")
    assert mapped(root, text % "link", follow_links=True)[0]["state_0"][0] == 700


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("{episode}.npz", "ep{episode}.npz", "nothing in .* matches episodes"),
        ('action = "action"', 'action = "actions"', "action names 'actions'.*state, action"),
        ('name = "top"', 'name = "top"\nfps = 30', r"fps is under \[\[cameras\]\]. Move it"),
        ("[[cameras]]", "[cameras]", "with two brackets"),
        ("{episode}.mp4", "/data/{episode}.mp4", "a path from the dataset's folder"),
        ("{episode}.mp4", "{episode.mp4", "placeholder as"),
        ('name = "top"', "", "either a name or"),
        ("state =", "stat =", "no setting 'stat'"),
    ],
)
def test_a_mistake_in_the_map_is_named(root, old, new, message):
    counted(root, 4, 4, 4)
    with pytest.raises(demoreel.UsageError, match=message):
        mapped(root, (MAP % "").replace(old, new))


def test_finding_an_episodes_files_does_not_visit_the_others(root, monkeypatch):
    for episode in range(40):
        put(root / f"ep{episode}.csv", "x\n1\n2\n")
        for step in range(2):
            put(root / f"ep{episode}_{step}.npy", np.zeros(3))
    data = mapped(root, 'episodes = "ep{episode}.csv"\n[[tables]]\npath = "ep{episode}_{step}.npy"')
    visited, between = [], patterns.Listing.between
    monkeypatch.setattr(
        patterns.Listing,
        "between",
        lambda *given: visited.extend(between(*given)) or between(*given),
    )
    assert sum(episode.length for episode in data) == len(visited) == 80


@pytest.mark.parametrize("ignored", ["top.mp4", "./top.mp4", "./*.mp4", "*/top.mp4", "other.mp4"])
def test_a_file_is_ignored_by_its_path_within_an_episode(tmp_path, ignored):
    put(tmp_path / "data/episode_0/robot.csv", "x\n1\n2\n")
    put(tmp_path / "data/episode_0/top.mp4", b"")
    text = f'episodes = "episode_{{n}}/"\nignore = "{ignored}"\n[[tables]]\npath = "./robot.csv"'
    notes = mapped(tmp_path / "data", text).notes
    assert any("top.mp4" in note.text for note in notes) == (ignored == "other.mp4")


def test_a_column_of_times_that_is_ignored_is_refused_with_that_cause(tmp_path):
    put(tmp_path / "data/episode_0/robot.csv", "t,x\n0.0,1\n0.1,2\n")
    text = 'episodes = "episode_{n}/"\nignore = "t"\n[[tables]]\npath = "./robot.csv"\ntime = "t"'
    with pytest.raises(demoreel.UsageError, match="`ignore` leaves out t, which `time` needs"):
        mapped(tmp_path / "data", text)
    assert mapped(tmp_path / "data", text.replace('ignore = "t"', ""))[0].length == 2
