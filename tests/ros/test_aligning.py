"""Every expected value here is worked out by hand from the messages' times."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import demoreel
from demoreel.contract.alignment import Timeline
from support.outputs import notes_of
from support.painted import paint, read_paint
from support.ros_logs import (
    COMMANDS,
    FRAMES,
    JOINT_MESSAGES,
    STEPS,
    Message,
    at,
    joints,
    jpeg,
    number,
    teleoperation,
    write_log,
)

X = '[fields.x]\ntopic = "/x"\n'


def ramp(times, topic="/x"):
    return [number(topic, ms, ms) for ms in times]


def test_three_rates_with_staggered_starts_and_a_gap(recording, convert):
    dataset = demoreel.open(recording)
    assert (dataset.format, dataset.fps) == ("ros", 30)
    output = convert(demoreel.edit.set_action(dataset, "command"))
    assert output.painted("observation.images.top") == [(0, k, 0) for k in FRAMES]
    state = [[-j - 0.1, j + 0.1] for j in JOINT_MESSAGES]
    assert output.values("extra.joint_states").tolist() == state
    assert output.values("observation.state").tolist() == np.float32(state).tolist()
    assert output.values("action").tolist() == [[c, 0] for c in COMMANDS]
    assert output.values("message_time.top").tolist() == [at(100 + k * 100 / 3) for k in FRAMES]
    assert output.values("message_time.joint_states").tolist() == [
        at(205 + 10 * j) for j in JOINT_MESSAGES
    ]
    assert np.abs(output.values("step_time") - [at(100 + k * 100 / 3) for k in STEPS]).max() <= 1
    notes = notes_of(output.report)
    assert "266.7 ms at most; 1 gap, the longest 300 ms; 8 repeated frames" in notes
    assert "/joint_states: skew 5.0 ms in the median, 8.3 ms at most; no gap" in notes
    assert "233 ms before /joint_states begins are left out" in notes
    assert "topics that no field reads: /imu" in notes
    assert "which topic is the action" not in notes
    assert dataset[0].attrs["timing/top/repeated"] == 8


def test_the_action_is_never_guessed_and_a_command_stays_out_of_the_state(recording, convert):
    output = convert(demoreel.open(recording))
    assert "action" not in output.info["features"]
    assert output.info["features"]["observation.state"]["shape"] == [2]
    assert "none is the action unless --action names it" in notes_of(output.report, "assumption")
    assert "Name it with --action, from command, joint_states" in notes_of(demoreel.open(recording))
    chosen = "camera: top from /top/image_raw/compressed; state: joint_states from /joint_states"
    assert chosen in notes_of(output.report, "assumption")


def test_a_fixed_rate_starts_when_the_last_topic_does(recording):
    dataset = demoreel.open(recording, log_rate=10)
    episode, times = dataset[0], range(205, 5000, 100)
    assert dataset.fps == 10
    assert episode["step_time"][:].tolist() == list(map(at, times))
    assert episode["joint_states"][:, 1].tolist() == [j + 0.1 for j in range(0, 480, 10)]
    frames = [59 if 60 <= k < 68 else k for k in range(3, 147, 3)]
    assert [read_paint(frame)[1] for frame in episode["top"]] == frames


def test_a_fixed_rate_equal_to_the_cameras_repeats_no_frame(opened):
    frames = [jpeg("/cam", k * 100 / 3, paint(0, k)) for k in range(30)]
    episode = opened([*frames, *ramp([30, 2000])], '[fields.c]\ntopic="/cam"', log_rate=30)[0]
    assert [read_paint(frame)[1] for frame in episode["c"]] == list(range(30))


@pytest.mark.parametrize(
    ("align", "expected"),
    [
        ("latest", [0, 10, 20, 20, 30]),
        ("nearest", [0, 10, 20, 30, 40]),
        ("linear", [3, 11, 20, 27, 36]),
    ],
)
def test_each_rule(opened, align, expected):
    messages = [*ramp(range(0, 41, 10)), *ramp([3, 11, 20, 27, 36], "/tick")]
    episode = opened(messages, f'[clock]\ntopic = "/tick"\nalign = "{align}"\n{X}')[0]
    assert episode["x"][:].tolist() == pytest.approx(expected)


@given(
    st.lists(st.integers(0, 99), min_size=1, max_size=20).map(sorted),
    st.lists(st.integers(0, 120), min_size=1, max_size=20),
)
def test_latest_never_comes_from_the_future(times, offsets):
    steps = [times[0] + offset for offset in offsets]
    match = Timeline(np.array(times) * 10**6, "latest", None).match(np.array(steps) * 10**6)
    assert match.samples.tolist() == [sum(t <= step for t in times) - 1 for step in steps]


def test_a_quaternion_turns_the_short_way(opened):
    def pose(ms, x, degrees, sign):
        half = np.radians(degrees) / 2
        turn = {"z": sign * np.sin(half), "w": sign * np.cos(half)}
        fields = {"pose": {"position": {"x": x}, "orientation": turn}}
        return Message("/x", "geometry_msgs/msg/PoseStamped", ms, fields)

    episode = opened([pose(0, 0, 0, 1), pose(100, 4, 120, -1)], X + 'align="linear"', log_rate=40)[
        0
    ]
    half = np.radians(30) / 2
    assert episode["x"][1] == pytest.approx([1, 0, 0, 0, 0, np.sin(half), np.cos(half)])


def test_a_stale_value_is_refused_until_the_limit_is_raised(opened):
    messages = [
        *ramp([*range(0, 101, 10), *range(900, 1001, 10)]),
        *ramp(range(0, 1001, 100), "/y"),
    ]
    text = '[clock]\nrate = 10\n[fields.y]\ntopic = "/y"\n' + X
    episode = opened(messages, text)[0]
    assert episode["y"][3] == 300
    with pytest.raises(demoreel.DamagedDataError, match=r"within 0\.700 s of step 8.*max_age") as e:
        episode["x"]
    assert e.value.place.field == "x"
    assert opened(messages, text + "max_age = 0.7")[0]["x"][7:].tolist() == [100, 100, 900, 1000]


def test_a_held_topic_does_not_end_the_episode(opened, convert):
    said = Message("/task", "std_msgs/msg/String", 0, {"data": "fold"}, 0)
    text = f"""{X}[fields.grip]\ntopic = "/grip"\nmax_age = inf
        [fields.task]\ntopic = "/task"\nrole = "instruction" """
    output = convert(opened([said, *ramp([0, 250], "/grip"), *ramp(range(0, 2001, 100))], text))
    assert output.values("grip").tolist() == [0] * 3 + [250] * 18
    assert output.step_tasks() == ["fold"] * 21


def test_one_step_a_message_on_request(recording, topic_map):
    text = '[clock]\nfill_gaps = false\n[fields.top]\ntopic = "/top/image_raw/compressed"'
    episode = demoreel.open(recording, topics=topic_map(text))[0]
    assert [read_paint(frame)[1] for frame in episode["top"]] == [*range(60), *range(68, 150)]
    assert any("not evenly spaced" in note.text for note in episode.notes)


def test_a_late_message_is_not_a_gap(opened):
    times = [0, 10, 20, 38, 40, 50, 60, 80, 90]
    assert opened(ramp(times), X)[0]["x"][:].tolist() == [0, 10, 20, 38, 40, 50, 60, 60, 80, 90]


@pytest.mark.parametrize(("time", "expected"), [("header", [0, 1, 2, 3]), ("log", [0, 1])])
def test_header_or_log_time(opened, time, expected):
    late = [joints("/x", 10 * j, {"a": j})._replace(delay_ms=15) for j in range(4)]
    text = f'[clock]\ntopic = "/tick"\ntime = "{time}"\n{X}'
    episode = opened([*late, *ramp([1, 11, 21, 31], "/tick")], text)[0]
    assert episode["x"][:, 0].tolist() == expected


def test_stamps_of_different_clocks_give_way_to_log_time(opened):
    ahead = [joints("/b", 60_000 + 10 * j, {"b": j})._replace(delay_ms=-60_000) for j in range(5)]
    episode = opened([*ahead, *(joints("/a", 10 * j, {"a": j}) for j in range(5))])[0]
    assert episode["b"][:, 0].tolist() == [0, 1, 2, 3, 4]
    assert any("not on one clock" in note.text for note in episode.notes)


def test_messages_out_of_order_are_sorted(opened):
    messages = [joints("/x", 10 * j, {"a": j})._replace(delay_ms=25 * (j == 1)) for j in range(5)]
    episode = opened(messages)[0]
    assert episode["x"][:, 0].tolist() == [0, 1, 2, 3, 4]
    assert any("out of order" in note.text for note in episode.notes)


def test_a_block_keeps_every_sample_of_a_fast_sensor(recording, topic_map, convert):
    text = """[fields.top]\ntopic = "/top/image_raw/compressed"
        [fields.gyro]\ntopic = "/imu"\npath = "angular_velocity"\nblock = """
    output = convert(demoreel.open(recording, topics=topic_map(text + "true")))
    latest = [(294 + 100 * k) // 15 for k in range(148)]
    expected = np.array(latest)[:, None] + np.arange(-7, 1)
    assert output.values("gyro")[..., 2].tolist() == expected.tolist()
    assert set(expected.ravel()) == set(range(12, 1000))
    assert output.values("message_time.gyro")[5].tolist() == [at(2 + 5 * i) for i in expected[5]]
    short = demoreel.open(recording, topics=topic_map(text + "6"))[0]
    assert short.attrs["timing/gyro/unused"] == latest[-1] - latest[0] - 6 * 147
    assert any("unused values" in note.text for note in short.notes)


def test_topics_that_never_meet(opened):
    messages = [*ramp([0, 10]), *ramp([5000, 5010], "/y")]
    with pytest.raises(demoreel.DamagedDataError, match="no time at which every signal"):
        opened(messages, X + '[fields.y]\ntopic = "/y"')[0]


def test_a_jump_in_time_is_refused_before_steps_are_made(opened):
    with pytest.raises(demoreel.DamagedDataError, match="past the limit of 5,000,000"):
        opened(ramp([0, 1, 2, 3, 10**10]), X)[0]


def test_a_log_at_another_rate_is_warned_of(tmp_path, topic_map):
    logs = [write_log(tmp_path / str(step), ramp(range(0, 200, step))) for step in (10, 20)]
    dataset = demoreel.open(logs, topics=topic_map(X))
    assert "/x runs at 50 Hz, where the first log has 100" in notes_of(dataset[1], "warning")
    assert not notes_of(dataset[0], "warning")


def test_the_notes_of_many_logs_are_grouped(tmp_path, convert):
    for episode in range(5):
        messages = [m for m in teleoperation(episode) if m.ms < 500 and m.topic != "/imu"]
        shifted = [
            m._replace(ms=m.ms + episode / 10 * (m.topic == "/joint_states")) for m in messages
        ]
        write_log(tmp_path / f"logs/run_{episode * 5}", shifted)
    output = convert(demoreel.open(tmp_path / "logs"))
    assert output.painted("observation.images.top") == [
        (episode, k, 0) for episode in range(5) for k in range(4, 12)
    ]
    assert "/joint_states: skew of up to 10 ms; no gap (in 5 episodes" in notes_of(output.report)
