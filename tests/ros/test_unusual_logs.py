"""Logs from publishers that bend the conventions."""

import numpy as np
import pytest

import demoreel
from support import ros_logs
from support.painted import paint, read_paint

UR = ["shoulder_pan_joint", "shoulder_lift_joint", "elbow_joint"]
ARM = '[fields.arm]\ntopic = "/joints"\nrole = "state"\n'
COMMAND = '[fields.target]\ntopic = "/commands"\nrole = "action"\n'


def texts(notes):
    return " ".join(note.text for note in notes)


@pytest.mark.parametrize("container", ["mcap-zstd", "ros1"])
@pytest.mark.parametrize("spare", [b"\x11" * 8, bytes(300)])
def test_messages_with_spare_bytes_are_read(opened, monkeypatch, container, spare):
    serialize = ros_logs.serialize
    monkeypatch.setattr(ros_logs, "serialize", lambda *given: serialize(*given) + spare)
    messages = [ros_logs.joints("/joints", 100 * k, {"elbow": k}) for k in range(4)]
    messages += [ros_logs.jpeg("/top", 100 * k, paint(0, k)) for k in range(4)]
    data = opened(sorted(messages, key=lambda message: message.ms), container=container)
    assert data[0]["joints"][:].tolist() == [[0], [1], [2], [3]]
    assert read_paint(data[0]["top"][2]) == (0, 2, 0)
    assert "/top: messages end with spare bytes" in texts(data.notes)
    assert "/joints: messages end with spare bytes" in texts(data[0].notes)


def test_a_message_that_is_cut_short_is_still_refused(opened, monkeypatch):
    serialize = ros_logs.serialize
    monkeypatch.setattr(ros_logs, "serialize", lambda *given: serialize(*given)[:-12])
    with pytest.raises(demoreel.DemoreelError, match="not a valid sensor_msgs/msg/JointState"):
        opened([ros_logs.joints("/joints", 100 * k, {"elbow": k}) for k in range(4)])


@pytest.mark.parametrize(
    ("topic", "format", "is_camera"),
    [
        ("/cam/image/compressed", "16UC1; jpeg compressed ", False),
        ("/cam/depth/image_rect_raw/compressed", "jpeg", False),
        ("/cam/aligned_depth_to_color/image_raw/compressed", "jpeg", False),
        ("/depth_camera/color/image_raw/compressed", "jpeg", True),
    ],
)
def test_depth_in_8_bit_images_is_no_camera(opened, topic, format, is_camera):
    data = opened([ros_logs.jpeg(topic, 100 * k, paint(0, k), format) for k in range(3)])
    assert next(iter(data.schema.values())).role == ("camera" if is_camera else "other")
    assert ("lost the distances" in texts(data.notes)) != is_camera


def commanded():
    for k in range(4):
        yield ros_logs.joints("/joints", 100 * k, dict(zip(UR, np.arange(3) + k / 8, strict=True)))
        command = {"data": np.arange(3) + k / 8 + 0.5}
        yield ros_logs.Message("/commands", "std_msgs/msg/Float64MultiArray", 100 * k, command, 0)


def test_joints_keep_their_order_beside_a_command_with_no_names(opened):
    data = opened(list(commanded()), ARM + COMMAND)
    assert data.schema["arm"].dimension_names == tuple(UR)
    assert np.all(data[0]["target"][:] - data[0]["arm"][:] == 0.5)
    assert opened(list(commanded()), ARM).schema["arm"].dimension_names == tuple(sorted(UR))


def test_a_list_of_joints_that_a_command_cannot_follow_is_reported(opened):
    data = opened(list(commanded()), f"{ARM}joints = {sorted(UR)}\n{COMMAND}")
    assert "Check that `joints` is in the command's order" in texts(data.notes)
