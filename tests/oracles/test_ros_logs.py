"""Logs by the rosbags and mcap libraries, converted and then read by lerobot."""

import numpy as np
import pytest

import demoreel
from oracles.comparing import BACKENDS
from support.painted import paint, read_paint
from support.ros_logs import (
    COMMANDS,
    FRAMES,
    JOINT_MESSAGES,
    Message,
    at,
    h264,
    raw,
    teleoperation,
    video,
    write_log,
)

pytestmark = pytest.mark.oracle

DEPTH = np.arange(48 * 48, dtype=np.uint16).reshape(48, 48)
SENSORS = """
version = 1
fields.top.topic = "/top"
fields.depth.topic = "/depth"
fields.force = { topic = "/force", path = "wrench.force", block = 4 }
"""


@pytest.fixture(scope="module")
def seen(tmp_path_factory, read_with):
    folder = tmp_path_factory.mktemp("ros")
    for episode, container in enumerate(["mcap-zstd", "ros2-sqlite"]):
        write_log(folder / f"logs/{episode}", teleoperation(episode), container)
    arm = demoreel.edit.set_action(demoreel.open(folder / "logs"), "command")
    packets = h264([paint(0, k, 0, 48, 48) for k in range(12)], keyframe_interval=2)
    kind = "geometry_msgs/msg/WrenchStamped"
    messages = [
        *(video("/top", 40 * k, data) for k, data in enumerate(packets)),
        *(raw("/depth", 40 * k, DEPTH + k, "16UC1") for k in range(12)),
        *(Message("/force", kind, 10 * i - 30, {"wrench": {"force": {"x": i}}}) for i in range(48)),
    ]
    (folder / "topics.toml").write_text(SENSORS)
    sensors = demoreel.open(write_log(folder / "log", messages), topics=folder / "topics.toml")
    for name, dataset in (("arm", arm), ("sensors", sensors)):
        demoreel.write(dataset, folder / name, workers=1)
    return read_with("lerobot", {name: folder / name for name in ("arm", "sensors")})


@pytest.mark.parametrize("backend", BACKENDS)
def test_every_frame_and_value_is_where_hand_calculation_puts_it(seen, backend):
    rows = seen("arm")[backend]
    expected = [
        (e, *step) for e in (0, 1) for step in zip(FRAMES, JOINT_MESSAGES, COMMANDS, strict=True)
    ]
    assert seen("arm")["meta"]["fps"] == 30
    for row, (episode, frame, joint, command) in zip(rows, expected, strict=True):
        assert read_paint(row["observation.images.top"]) == (episode, frame, 0)
        assert row["observation.state"].tolist() == np.float32([-joint - 0.1, joint + 0.1]).tolist()
        assert row["action"].tolist() == [command, episode]
        assert row["message_time.joint_states"] == at(205 + 10 * joint)


@pytest.mark.parametrize("backend", BACKENDS)
def test_copied_video_depth_and_blocks(seen, backend):
    rows = seen("sensors")[backend]
    assert len(rows) == 12
    for k, row in enumerate(rows):
        assert read_paint(row["observation.images.top"]) == (0, k, 0)
        assert np.array_equal(row["observation.images.depth"].reshape(48, 48), DEPTH + k)
        assert row["force"][:, 0].tolist() == list(range(4 * k, 4 * k + 4))
