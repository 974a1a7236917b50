import json
import re

import pytest
from click.testing import CliRunner

import demoreel
from demoreel.cli.main import commands
from support.outputs import Output
from support.ros_logs import COMMANDS, joints, write_log

ARM = '[fields.arm]\ntopic = "/joint_states"\n'
TOP = '[fields.top]\ntopic = "/top/image_raw/compressed"\n'


def run(*arguments):
    return CliRunner().invoke(commands, list(map(str, arguments)))


def test_info_lists_the_topics(recording):
    text = run("info", recording).stdout
    assert re.search(r"/imu +sensor_msgs/msg/Imu +1,000 +200\.0 Hz +5 ms\n", text)
    assert re.search(
        r"compressed +sensor_msgs/msg/CompressedImage +142 +28\.4 Hz +300 ms +top", text
    )
    described = json.loads(run("info", recording, "--json").stdout)
    assert (described["steps"], described["fps"]) == (144, 30)
    assert described["topics"][2] == {
        "topic": "/joint_states",
        "type": "sensor_msgs/msg/JointState",
        "count": 480,
        "rate": 100,
        "largest_gap": 0.01,
        "fields": ["joint_states"],
    }


def test_info_adds_statistics(recording):
    assert (
        "joint_states"
        in json.loads(run("info", recording, "--json", "--stats").stdout)["statistics"]
    )
    assert "479.1" not in run("info", recording).stdout
    assert "479.1" in run("info", recording, "--stats").stdout


def test_the_starting_map_reads_as_no_map_does_and_can_be_edited(recording, tmp_path):
    path = tmp_path / "map.toml"
    assert run("info", recording, "--write-topics", path).exit_code == 0
    assert dict(demoreel.open(recording, topics=path).schema) == dict(
        demoreel.open(recording).schema
    )
    text = path.read_text().replace('"/command"\nrole = "other"', '"/command"\nrole = "action"')
    text = re.sub(r'(?m)^# (\[fields.imu\]|topic = "/imu")', r"\1", text)
    path.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    result = run("convert", recording, tmp_path / "out", "--topics", path, "--workers", 1)
    assert result.exit_code == 0, result.output
    output = Output(tmp_path / "out")
    assert output.values("action")[:, 0].tolist() == COMMANDS
    assert output.info["features"]["imu"]["shape"] == [10]
    again = run("info", recording, "--write-topics", path)
    assert (again.exit_code, path.read_text("utf-8-sig")) == (2, text)


def test_resample_on_the_command_line_aligns_once(recording, tmp_path):
    result = run("convert", recording, tmp_path / "out", "--resample", 50, "--workers", 1)
    assert result.exit_code == 0, result.output
    output = Output(tmp_path / "out")
    assert output.info["fps"] == 50
    assert output.values("extra.joint_states")[:, 1].tolist() == [j + 0.1 for j in range(0, 480, 2)]


def test_odd_names_stay_text(tmp_path):
    topic, joint = '/a"\n[clock]\x1b\x7f', 'j"\\\n\U0001f916'
    log = write_log(tmp_path / "run", [joints(topic, ms, {joint: 1}) for ms in (0, 10)])
    assert "\x1b" not in run("info", log, "--write-topics", tmp_path / "map.toml").output
    assert demoreel.open(log, topics=tmp_path / "map.toml").schema["a_clock"].dimension_names == (
        joint,
    )


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
def test_a_log_with_nothing_usable_says_what_it_has(samples, tmp_path, storage):
    log = samples / "rosbag/ros2_talker" / storage
    shown, converted = run("info", log), run("convert", log, tmp_path / "out")
    assert re.search(r"/topic +std_msgs/msg/String +10 +2\.0 Hz", shown.stdout)
    for result in (shown, converted):
        assert result.exit_code == 1
        assert "none of its topics is usable" in result.stderr
        assert "/rosout (rcl_interfaces/msg/Log), /topic (std_msgs/msg/String)" in result.stderr


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("", "names no field"),
        ("[fields.arm\n", "not valid TOML .*line 2"),
        ("clock = 3", "clock in the top cannot be 3"),
        ('[fields.a.b]\ntopic = "/imu"', "goes in quotes"),
        ('[fields.a]\ntopic = "joint_states"', "Did you mean /joint_states"),
        ('[fields.step_time]\ntopic = "/imu"', "kept for times"),
        ('[clock]\ntopic = "/imu"\nrate = 3\n' + ARM, "both a topic and a rate"),
        ('[clock]\ntopic = "/imo"\n' + ARM, "Did you mean /imu"),
        ("[clock]\nrate = nan\n" + ARM, "rate in .clock. cannot be nan"),
        (ARM + "maxage = 1", "no setting 'maxage'"),
        (ARM + 'max_age = "1"', "a number of seconds"),
        (ARM + 'role = "cam"', "one of 'camera'"),
        (ARM + 'role = "camera"', "not an image"),
        (ARM + 'role = "instruction"', "not text"),
        (ARM + 'path = "pos"', "there is no pos, only header, name, position"),
        (ARM + 'path = "a..b"', "a path such as"),
        (ARM + 'path = "effort"', "no message has numbers or text at effort"),
        (ARM + 'joints = ["knee"]', "no joint knee, only elbow, wrist"),
        (ARM + "block = 100000", "up to 4,096"),
        (ARM + 'block = 3\nalign = "linear"', "cannot take align"),
        (TOP + 'align = "linear"', "cannot take align"),
        (TOP + 'role = "action"', "only numbers"),
    ],
)
def test_a_mistake_in_the_map_is_named(recording, topic_map, text, problem):
    with pytest.raises(demoreel.UsageError, match=f"topics.toml.*{problem}"):
        demoreel.open(recording, topics=topic_map(text))


def test_a_map_must_exist_and_be_of_a_known_version(recording, tmp_path):
    with pytest.raises(demoreel.UsageError, match="cannot be read"):
        demoreel.open(recording, topics=tmp_path / "map.toml")
    (tmp_path / "map.toml").write_text("version = 2\n" + ARM)
    with pytest.raises(demoreel.UsageError, match="has version 2"):
        demoreel.open(recording, topics=tmp_path / "map.toml")


def test_a_map_as_powershell_saves_it_and_with_no_version(recording, tmp_path):
    (tmp_path / "map.toml").write_text(ARM, "utf-16", newline="\r\n")
    assert demoreel.open(recording, topics=tmp_path / "map.toml").fps == 100
