"""Untidy recordings pair rightly from the drafted map, or are refused."""

from datetime import datetime, timedelta

import numpy as np
import pytest

import demoreel
from support.folders import EPOCH, action, columns, drafted, images, mapped, put, rows, state, video
from support.painted import read_paint
from support.videos import painted_frames, write_video


@pytest.fixture
def root(tmp_path):
    return tmp_path / "data"


def seen(column):
    return [read_paint(frame)[1] for frame in column]


def warnings_of(data):
    return " ".join(note.text for note in data.notes if note.kind == "warning")


def test_a_table_near_a_multiple_of_the_videos_rate_pairs_by_time(root):
    for episode, count in enumerate((94, 96)):
        ticks = np.arange(count) / 4.7
        put(root / f"ep{episode}/arm.csv", {"time": EPOCH + ticks / 10} | columns(0, ticks))
        video(root / f"ep{episode}/top.mp4", episode, 20)
    for episode in drafted(root):
        np.testing.assert_allclose(episode["state"][:, 0], seen(episode["top"]), atol=0.22)


@pytest.mark.parametrize("rows_a_frame", [1, 2])
def test_jitter_repeats_no_row_beside_a_video_on_its_own_times(root, rows_a_frame):
    ticks = np.arange(20 * rows_a_frame) / rows_a_frame
    jitter = np.resize([0, 0.002, -0.002], len(ticks))
    put(root / "ep0/arm.csv", {"time": EPOCH + ticks / 10 + jitter} | columns(0, ticks))
    video(root / "ep0/top.mp4", 0, 20)
    (map := root.parent / "map.toml").write_text(
        'version = 1\nepisodes = "ep{episode}/"\n'
        '[[tables]]\npath = "./arm.csv"\ntime = "time"\n'
        '[[cameras]]\npath = "./top.mp4"\nname = "top"\ntime = "video"\n'
        '[fields.state]\ncolumns = "state*"\n'
    )
    data = demoreel.open(root, map=map)
    assert data[0]["state"][:, 0].tolist() == seen(data[0]["top"]) == list(range(20))
    assert any("taken to start with" in note.text for note in data.notes)


TABLE_AT_A_RATE = 'episodes = "{episode}.npz"\nclock = %s\n[[tables]]\ntime = "time"\n'


def test_jitter_repeats_no_row_under_a_clock_of_the_tables_own_rate(root):
    times = EPOCH + np.arange(20) / 10 + np.resize([0, 0.002, -0.002], 20)
    put(root / "0.npz", {"time": times, "state": state(0, 20)})
    (episode,) = mapped(root, TABLE_AT_A_RATE % 10)
    assert episode["state"][:, 0].tolist() == list(range(20))
    (episode,) = mapped(root, TABLE_AT_A_RATE % 5)
    assert episode["state"][:, 0].tolist() == list(range(0, 20, 2))


START = datetime(2024, 5, 1, 10, 0, 59, 12)


@pytest.mark.parametrize(
    ("name", "time"),
    [
        (lambda s: round(s, 3), float),
        (lambda s: f"{START + timedelta(seconds=s):%Y%m%d_%H%M%S_%f}", None),
        (lambda s: f"{START + timedelta(seconds=s):%Y_%m_%d_%H_%M_%S_%f}", None),
        (lambda s: f"{START + timedelta(seconds=s):%Y-%m-%d_%H-%M-%S.%f}", None),
    ],
)
def test_images_that_are_named_by_time_pair_by_it(root, name, time):
    time, ticks = time or (lambda s: (START + timedelta(seconds=s)).isoformat()), np.arange(90)
    put(root / "ep0/arm.csv", {"time": [time(k / 40) for k in ticks]} | columns(0, ticks))
    images(root / "ep0", "top/im_{}.jpg", 0, [name(0.25 + k / 8) for k in range(12)])
    (episode,) = data = drafted(root)
    assert (data.fps, seen(episode["top"])) == (8, list(range(12)))
    assert episode["state"][:, 0].tolist() == list(range(10, 70, 5))


def test_steps_that_are_named_by_date_keep_their_order_across_a_minute(root):
    for step, row in enumerate(rows(0, 12)):
        put(root / f"run1/{START + timedelta(seconds=step / 5):%Y-%m-%dT%H-%M-%S.%f}.pkl", row)
    (episode,) = data = drafted(root)
    assert (data.fps, episode["state"][:, 0].tolist()) == (5, list(range(12)))


@pytest.mark.parametrize(
    ("names", "steps", "message"),
    [
        ([0, 1, 2, 4, 5, 6], range(6), "4 of top would pair with number 3 of step"),
        ([0, 1, 2, 4, 5, 6], None, "top skip from 2 to 4"),
        (range(3, 9), range(6), "3 of top would pair with number 0 of step"),
        (range(2, 18, 3), range(18), "2 of top would pair with number 0 of step"),
        (7, [0, 1, 3, 4, 5, 6], "3 of step would pair with number 2 of top"),
    ],
)
def test_numbers_that_contradict_the_pairing_are_refused(root, names, steps, message):
    put(root / "ep0/arm.csv", columns(0, len(steps or names)) | ({"step": steps} if steps else {}))
    images(root / "ep0", "top/{}.jpg", 0, names)
    with pytest.raises(demoreel.DamagedDataError, match=message):
        drafted(root)[0]
    text = '[[tables]]\npath = "./arm.csv"\n[[cameras]]\npath = "./{camera}/{step}.jpg"'
    assert mapped(root, f'episodes = "*/"\npair_by_position = true\n{text}')[0].length == 6


@pytest.mark.parametrize(
    ("names", "steps"),
    [(range(1, 7), range(6)), (range(900, 906), range(6)), ([0, 1, 3, 4], [0, 1, 3, 4])],
)
def test_numbers_that_agree_or_are_unrelated_pair(root, names, steps):
    put(root / "ep0/arm.csv", columns(0, len(steps)) | {"step": steps})
    images(root / "ep0", "top/{}.jpg", 0, names)
    assert seen(drafted(root)[0]["top"]) == list(range(len(steps)))


def test_a_lost_row_does_not_make_a_final_observation(root):
    put(root / "ep0/arm.csv", columns(0, 5) | {"frame": [0, 1, 3, 4, 5]})
    video(root / "ep0/top.mp4", 0, 6)
    with pytest.raises(demoreel.DamagedDataError, match="frame skip from 1 to 3"):
        drafted(root)[0]


@pytest.mark.parametrize("count", [30, 25])
@pytest.mark.parametrize(("name", "scale"), [("action_delta", 7), ("action", 1)])
def test_no_increment_is_left_out(root, count, name, scale):
    table = {"time": np.arange(count) / count, "state": state(0, count)}
    put(root / "ep0/arm.npz", table | {name: np.full((count, 3), float(scale))})
    video(root / "ep0/top.mp4", 0, 10)
    (episode,) = data = drafted(root)
    assert data.fps == count
    assert episode["state"][:23, 0].tolist() == list(range(23))


# On its own times, the video's last frame is at 0.9 s, and serves until 0.95 s.
@pytest.mark.parametrize(
    ("clock", "time", "rows_kept", "steps"),
    [
        ("10", 'time = "video"', 29, 10),
        ("60", 'time = "video"', 29, 57),
        ('"top"', 'time = "video"', 29, 10),
        ('"top"', "", 30, 10),
    ],
)
def test_a_chosen_clock_loses_no_increment_unless_told_to(root, clock, time, rows_kept, steps):
    table = {"time": np.arange(30) / 30, "action_delta": np.ones((30, 3))}
    put(root / "ep0/arm.npz", table)
    video(root / "ep0/top.mp4", 0, 10)
    text = (
        f'episodes = "ep{{episode}}/"\nclock = {clock}\n'
        '[[tables]]\npath = "./arm.npz"\ntime = "time"\n'
        f'[[cameras]]\npath = "./top.mp4"\nname = "top"\n{time}\n'
        '[fields.action_delta]\nrole = "action"\n'
    )
    with pytest.raises(demoreel.UsageError, match=r'increments.*clock = "action_delta"'):
        mapped(root, text)
    (whole,) = mapped(root, text.replace(f"clock = {clock}", 'clock = "action_delta"'))
    assert whole["action_delta"][:, 0].sum() == rows_kept
    (chosen,) = mapped(root, text + 'align = "latest"')
    assert chosen.length == steps


def timed(clock, *tables, untimed=()):
    """Each file is a table of that name, and every field that ends in `delta` is an action."""
    text = 'episodes = "ep{episode}/"\naction = ["*delta"]\n' + f"clock = {clock}\n" * bool(clock)
    for name in (*tables, *untimed):
        text += f'[[tables]]\npath = "./{name}.npz"\nname = "{name}"\n'
        text += 'time = "time"\n' * (name in tables)
    return text


def ticking(root, name, count, rate, **values):
    put(root / f"ep0/{name}.npz", {"time": EPOCH + np.arange(count) / rate, **values})


@pytest.mark.parametrize("ticks", [[0, 1, 2, 5, 6, 7, 8], [0, 1, 2, 2, 4, 5, 6]])
def test_uneven_times_neither_repeat_nor_lose_an_increment(root, ticks):
    put(root / "ep0/arm.npz", {"time": EPOCH + np.array(ticks) / 10, "delta": np.arange(7.0)})
    ticking(root, "base", 5, 5, speed=np.arange(5.0))
    (episode,) = mapped(root, timed("", "arm", "base"))
    assert episode["arm/delta"][:].tolist() == list(range(7))
    assert episode["base/speed"][:].tolist() == [tick // 2 for tick in ticks]
    assert "not evenly spaced" in warnings_of(episode)


def test_increments_are_kept_where_a_signal_borrows_its_times(root):
    ticking(root, "arm", 12, 30)
    ticking(root, "base", 4, 10)
    put(root / "ep0/moves.npz", {"delta": np.arange(12.0)})
    put(root / "ep0/slow.npz", {"speed": np.arange(4.0)})
    text = 'state = ["slow/speed"]\n' + timed("%r", "arm", "base", untimed=["moves", "slow"])
    for clock in ("base/time", "slow/speed"):
        with pytest.raises(demoreel.UsageError, match='clock = "moves/delta"'):
            mapped(root, text % clock)
    data = mapped(root, text % "moves/delta")
    assert (data.fps, data[0]["moves/delta"][:].tolist()) == (30, list(range(12)))


def test_increments_on_two_clocks_are_offered_remedies_that_work(root):
    for name in ("left", "right"):
        ticking(root, name, 6, 10, delta=np.arange(6.0))
    with pytest.raises(demoreel.UsageError, match=r"only one of them.*`time` to only one.*ignore"):
        mapped(root, timed("", "left", "right"))
    (both,) = mapped(root, timed("", "left", untimed=["right"]))
    assert both["left/delta"][:].tolist() == both["right/delta"][:].tolist() == list(range(6))
    (one,) = mapped(root, 'ignore = ["left/delta"]\n' + timed("", "left", "right"))
    assert one["right/delta"][:].tolist() == list(range(6))


def test_an_idle_first_episode_does_not_hide_increments(root):
    for episode in range(2):
        table = {"state": state(0, 12) * episode, "action": np.full((12, 3), float(episode))}
        put(root / f"ep{episode}/arm.npz", table)
        video(root / f"ep{episode}/top.mp4", episode, 4)
    assert drafted(root)[1]["action"][:, 0].sum() == 12


@pytest.mark.parametrize(("name", "steps"), [("action", 4), ("action_delta", 14)])
def test_the_rows_after_the_last_whole_stride_count(root, name, steps):
    table = {name: action(0, 14), "reward": np.ones(14), "done": np.arange(14) == 13}
    put(root / "ep0/arm.npz", table)
    video(root / "ep0/top.mp4", 0, 4)
    (episode,) = drafted(root)
    assert (episode.length, episode["reward"][:].sum(), episode["done"][-1]) == (steps, 14, True)


@pytest.mark.parametrize("rate", [7, 12, 15])
def test_rewards_and_the_end_are_kept_near_the_steps_rate(root, rate):
    count = 2 * rate
    table = {"reward": np.ones(count), "done": np.arange(count) == count - 1}
    put(root / "ep0/arm.npz", {"time": np.arange(count) / rate, **table})
    (episode,) = mapped(
        root, 'episodes = "*/"\nclock = 10\n[[tables]]\npath = "./arm.npz"\ntime = "time"'
    )
    assert episode["reward"][:].sum() == count
    assert np.flatnonzero(episode["done"][:]).tolist() == [episode.length - 1]


@pytest.mark.parametrize("end", ["done", "terminated", "truncated", "timeouts", "success"])
def test_rewards_and_ends_are_kept_whichever_table_has_them(root, end):
    last = np.arange(12) == 11
    put(root / "ep0/arm.npz", {"action": action(0, 12)})
    put(root / "ep0/env.npz", {"reward": np.arange(12.0), end: last})
    video(root / "ep0/top.mp4", 0, 4)
    (episode,) = drafted(root)
    assert episode["env/reward"][:].tolist() == [3, 12, 21, 30]
    assert episode[f"env/{end}"][:].tolist() == [False, False, False, True]


def test_a_stride_keeps_rewards_and_the_end(root):
    last = np.arange(12) == 11
    table = {"action": action(0, 12), "reward": np.arange(12.0), "done": last}
    put(root / "ep0/arm.npz", table)
    video(root / "ep0/top.mp4", 0, 4)
    (episode,) = drafted(root)
    assert episode["reward"][:].tolist() == [3, 12, 21, 30]
    assert episode["done"][:].tolist() == [False, False, False, True]


@pytest.mark.parametrize(
    "marks",
    [
        {"terminals": np.isin(range(12), [3, 11]), "timeouts": np.arange(12) == 6},
        {"episode_starts": np.isin(range(12), [0, 4, 7])},
        {"episode_ends": [4, 7, 12]},
    ],
)
def test_marks_cut_one_table_into_episodes(root, marks):
    put(root / "demos.npz", {"obs": state(0, 15), "acts": action(0, 12), **marks})
    data = drafted(root)
    assert [episode["acts"][:, 0].tolist() for episode in data][:2] == [
        [0, -1, -2, -3],
        [-4, -5, -6],
    ]
    assert [(e["obs"][0, 0], e.final["obs"][0]) for e in data] == [(0, 4), (5, 8), (9, 14)]


def test_listed_episodes_may_have_arrays_that_are_not_by_step(root):
    listed = [
        {"observations": state(e, n), "actions": action(e, n), "start": {"qpos": np.zeros(30)}}
        for e, n in enumerate((12, 7))
    ]
    put(root / "demos.pickle", listed)
    assert [(e.length, e["actions"][1, 0]) for e in drafted(root)] == [(12, -1), (7, -101)]


def test_a_flag_that_stays_set_cuts_nothing_or_is_in_doubt(root):
    put(root / "demo.npz", {"action": action(0, 9), "done": np.arange(9) > 5})
    assert len(drafted(root)) == 1
    with pytest.raises(demoreel.DamagedDataError, match="in doubt"):
        mapped(root, 'episodes = "*.npz"\nepisode_ends = "done"\n[[tables]]')


@pytest.mark.parametrize("is_video", [True, False])
def test_a_camera_whose_table_is_missing_is_named(root, is_video):
    for episode in range(4):
        if is_video:
            video(root / f"cameras/ep{episode}.mp4", episode, 3)
        else:
            images(root / f"cameras/ep{episode}", "{}.jpg", episode, 3)
        if episode != 1:
            put(root / f"tables/ep{episode}.csv", columns(episode, 3))
    assert warnings_of(drafted(root)).endswith(f"them: cameras/ep1{'.mp4' if is_video else '/'}")


@pytest.mark.parametrize(("suffix", "encoding"), [("mkv", "h264-b-frames"), ("webm", "av1")])
def test_matroska_is_read_and_copied(root, tmp_path, suffix, encoding):
    put(root / "ep0/arm.csv", columns(0, 14))
    write_video(root / f"ep0/top.{suffix}", painted_frames(0, 14), encoding, fps=30)
    data = drafted(root)
    assert (data.fps, read_paint(data[0]["top"][9])) == (30, (0, 9, 0))
    assert data[0]["top"].stored().packets() is not None
    demoreel.write(data, tmp_path / "out", workers=1, verify=True)
    assert seen(demoreel.open(tmp_path / "out")[0]["observation.images.top"]) == list(range(14))


@pytest.mark.parametrize("name", ["success", "done"])
def test_a_flag_that_stays_set_does_not_flicker_where_rows_are_repeated(root, name):
    put(root / "0.npz", {"time": np.arange(4) / 10, name: np.arange(4) >= 1})
    (episode,) = mapped(root, TABLE_AT_A_RATE % 20)
    assert episode[name][:].tolist() == [False] * 3 + [True] * 4
