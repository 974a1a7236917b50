import struct

import numpy as np
import pytest

import demoreel
from demoreel import Role
from support.painted import encode, paint, read_paint
from support.ros_logs import Message, compressed, joints, jpeg, raw

X = '[fields.x]\ntopic = "/x"\n'
RGB = paint(1, 2, 3, 20, 30)
GREY = RGB[..., 0]
ALPHA = np.full((20, 30, 1), 9, np.uint8)
DEPTH = np.arange(600, dtype=np.uint16).reshape(20, 30) * 100


def twice(message):
    return [message, message._replace(ms=100)]


def first(dataset):
    return dataset[0]["x"][0]


def test_joints_are_ordered_by_name_however_they_come(opened):
    messages = [
        joints("/x", 0, {"j10": 10, "j2": 2}, velocity=[-10, -2]),
        joints("/x", 1, {"grip": 0.5}),
        joints("/x", 10, {"j2": 3, "j10": 11}, velocity=[-3, -11]),
        joints("/x", 20, {"j10": 12, "grip": 0.7, "j2": 4}),
        joints("/x", 30, {"j2": 5, "j10": 13}, velocity=[-5, -13]),
    ]
    dataset = opened(messages, log_rate=100)
    assert dataset.schema["x"].dimension_names == ("grip", "j2", "j10")
    assert dataset[0]["x"][:].tolist() == [[0.5, 2, 10], [0.5, 3, 11], [0.7, 4, 12]]
    assert dataset[0]["x_velocity"][:].tolist() == [[-2, -10], [-3, -11], [-3, -11]]
    assert "x_effort" not in dataset.schema
    chosen = opened(messages, X + 'joints = ["j10", "grip"]', log_rate=100)
    assert chosen[0]["x"][:].tolist() == [[10, 0.5], [11, 0.5], [12, 0.7]]


def test_values_that_do_not_match_their_names_are_damage(opened):
    odd = Message("/x", "sensor_msgs/msg/JointState", 20, {"name": ["a", "b"], "position": [1]})
    good = [*twice(joints("/x", 0, {"a": 1, "b": 2})), *twice(jpeg("/cam", 0, RGB))]
    episode = opened([*good, odd])[0]
    assert read_paint(episode["cam"][0]) == (1, 2, 3)
    with pytest.raises(demoreel.DamagedDataError, match=r"1 value for 2 joints \(message 1\)"):
        episode["x"]


XYZ = {"x": 1, "y": 2, "z": 3}
HAND = {"mode": "pinch", "count": 7, "fingers": [{"force": 0.5}, {"force": 2, "touching": True}]}
PATH = {"joint_names": ["b", "a"], "points": [{"positions": [1, 2]}, {"positions": [3, 4]}]}
TREE = {
    "transforms": [
        {"child_frame_id": "base"},
        {"child_frame_id": "tool", "transform": {"translation": XYZ}},
    ]
}


@pytest.mark.parametrize(
    ("kind", "fields", "path", "expected", "dtype"),
    [
        (
            "geometry_msgs/PoseStamped",
            {"pose": {"position": XYZ}},
            None,
            [1, 2, 3, 0, 0, 0, 0],
            "f8",
        ),
        ("geometry_msgs/Twist", {"angular": XYZ}, None, [0, 0, 0, 1, 2, 3], "f8"),
        ("geometry_msgs/WrenchStamped", {"wrench": {"force": XYZ}}, "wrench.force.z", 3, "f8"),
        (
            "nav_msgs/Odometry",
            {"twist": {"twist": {"linear": XYZ}}},
            "twist",
            [1, 2, 3, 0, 0, 0],
            "f8",
        ),
        ("trajectory_msgs/JointTrajectory", PATH, None, [2, 1], "f8"),
        ("trajectory_msgs/JointTrajectory", PATH, "points[-1].positions", [4, 3], "f8"),
        ("std_msgs/Float32MultiArray", {"data": [1, 2, 3, 4]}, "data[1:3]", [2, 3], "f4"),
        ("std_msgs/Bool", {"data": True}, None, True, "?"),
        (
            "tf2_msgs/TFMessage",
            TREE,
            "transforms[child_frame_id=tool].transform.translation",
            [1, 2, 3],
            "f8",
        ),
        ("lab/Hand", HAND, None, [7, 0.5, 0, 2, 1], "f8"),
        ("lab/Hand", HAND, "count", 7, "i8"),
        ("lab/Hand", HAND, "fingers.force", [0.5, 2], "f8"),
    ],
)
def test_numbers_by_path(opened, kind, fields, path, expected, dtype):
    messages = twice(Message("/x", kind.replace("/", "/msg/"), 0, fields))
    value = first(opened(messages, X + (f'path = "{path}"' if path else "")))
    assert (value.tolist(), value.dtype) == (expected, dtype)


@pytest.mark.parametrize("container", ["ros1", "ros2-sqlite", "protobuf"])
def test_a_pose_names_its_dimensions(opened, container):
    fields = {"pose": {"position": XYZ, "orientation": {"w": 1}}}
    pose = Message("/x", "geometry_msgs/msg/PoseStamped", 0, fields)
    dataset = opened(twice(pose), X, container)
    assert first(dataset).tolist() == [1, 2, 3, 0, 0, 0, 1]
    assert dataset.schema["x"].dimension_names[2:4] == ("position.z", "orientation.x")
    assert dataset[0]["step_time"][0] == pose.stamp


def test_a_list_that_changes_length_is_damage(opened):
    kind = "std_msgs/msg/Float64MultiArray"
    messages = [
        Message("/x", kind, 10 * n, {"data": [1] * size}) for n, size in enumerate([2, 0, 2, 3])
    ]
    with pytest.raises(demoreel.DamagedDataError, match="3 values, where the first had 2"):
        first(opened(messages, X))


@pytest.mark.parametrize(
    ("encoding", "stored", "expected", "role", "unit"),
    [
        ("rgb8", RGB, RGB, "camera", None),
        ("bgr8", RGB[..., ::-1], RGB, "camera", None),
        ("8UC3", RGB[..., ::-1], RGB, "camera", None),
        ("rgba8", np.dstack([RGB, ALPHA]), RGB, "camera", None),
        ("bgra8", np.dstack([RGB[..., ::-1], ALPHA]), RGB, "camera", None),
        ("mono8", GREY, np.dstack([GREY] * 3), "camera", None),
        ("16UC1", DEPTH, DEPTH[..., None], "depth", "mm"),
        ("16UC1", DEPTH.astype(">u2"), DEPTH[..., None], "depth", "mm"),
        ("32FC1", DEPTH / np.float32(7), DEPTH[..., None] / np.float32(7), "depth", "m"),
        ("mono16", DEPTH, DEPTH[..., None], "other", None),
    ],
)
@pytest.mark.parametrize("padding", [0, 5])
def test_raw_images(opened, encoding, stored, expected, role, unit, padding):
    dataset = opened(twice(raw("/x", 0, stored, encoding, padding)))
    np.testing.assert_array_equal(first(dataset), expected, strict=True)
    assert (dataset.schema["x"].role, dataset.schema["x"].unit) == (role, unit)


def tiled(pattern, rows=8):
    return np.tile(np.uint8(pattern), (rows // len(pattern), 4))


# BT.601 has (200, 40, 90) as Y 96, U 127, V 195.
@pytest.mark.parametrize(
    ("encoding", "stored"),
    [
        ("yuv422", tiled([[127, 96, 195, 96]]).reshape(8, 8, 2)),
        ("yuv422_yuy2", tiled([[96, 127, 96, 195]]).reshape(8, 8, 2)),
        ("nv12", np.vstack([tiled([[96, 96]]), tiled([[127, 195]], 4)])),
        ("nv21", np.vstack([tiled([[96, 96]]), tiled([[195, 127]], 4)])),
        ("bayer_rggb8", tiled([[200, 40], [40, 90]])),
        ("bayer_grbg8", tiled([[40, 200], [90, 40]])),
    ],
)
def test_yuv_and_bayer(opened, encoding, stored):
    pixels = first(opened(twice(raw("/x", 0, stored, encoding, 3, height=8))))
    assert pixels.shape == (8, 8, 3)
    assert np.abs(pixels - np.array([200, 40, 90])).max() <= 3


def test_jpeg_bytes_are_kept(opened, convert):
    messages = [jpeg("/x", 100 * k, paint(0, k)) for k in range(3)]
    output = convert(opened(messages), images=True)
    assert output.image_files("observation.images.x") == [m.fields["data"] for m in messages]


def test_png_and_the_order_of_channels(opened):
    png = compressed("/x", 0, encode(RGB, "PNG"), "png")
    assert (first(opened(twice(png))) == RGB).all()
    assert (first(opened(twice(png), bgr="x")) == RGB[..., ::-1]).all()
    assert (first(opened(twice(raw("/x", 0, RGB, "rgb8")), bgr="x")) == RGB[..., ::-1]).all()
    old = twice(jpeg("/x", 0, RGB[..., ::-1].copy(), "rgb8; jpeg compressed rgb8"))
    assert read_paint(first(opened(old))) == (1, 2, 3)


def test_compressed_depth(opened):
    def depth(levels, format, scale=0.0, offset=0.0):
        data = struct.pack("<iff", 0, scale, offset) + levels
        return opened(twice(compressed("/x/compressedDepth", 0, data, format)))

    millimetres = depth(encode(DEPTH, "PNG"), "16UC1; compressedDepth png")
    assert (first(millimetres)[..., 0] == DEPTH).all()
    assert (millimetres.schema["x"].role, millimetres.schema["x"].unit) == (Role.DEPTH, "mm")
    inverse = encode(np.uint16([[0, 9091, 4041]]), "PNG")
    metres = depth(inverse, "32FC1; compressedDepth", 10100, -1009)
    np.testing.assert_array_equal(first(metres).ravel(), np.float32([np.nan, 1, 2]), strict=True)
    # 1 zero, 2 values, +5 (10: nibbles A 1), -2 (3); 1 zero, 0 values.
    rvl = struct.pack("<III", 2, 2, 0x12A13100)
    assert first(depth(rvl, "16UC1; compressedDepth rvl"))[..., 0].tolist() == [[0, 5], [3, 0]]


@pytest.mark.parametrize(
    ("bad", "problem"),
    [
        (raw("/x", 200, RGB[:10], "rgb8"), "10x30x3 uint8, where the first was 20x30x3"),
        (raw("/x", 200, RGB[:10], "rgb8", height=20), "too few for 20x30"),
        (raw("/x", 200, RGB, "rgb8", height=2**31), "the limit is"),
        (raw("/x", 200, RGB, "rgb9"), "unknown encoding 'rgb9'"),
    ],
)
def test_a_bad_frame_is_named(opened, bad, problem):
    column = opened([*twice(raw("/x", 0, RGB, "rgb8")), bad])[0]["x"]
    assert (column[1] == RGB).all()
    with pytest.raises(demoreel.DamagedDataError, match=f"field x, step 2: .*{problem}"):
        column[2]


def test_foxglove_protobuf(opened):
    messages = [
        message
        for k in range(4)
        for message in (
            jpeg("/top", 50 * k, paint(0, k), "jpeg"),
            raw("/wrist", 50 * k, paint(0, k, 1), "rgb8", 2),
            joints("/arm", 50 * k, {"b": k, "a": -k}),
        )
    ]
    episode = opened(messages, container="protobuf")[0]
    assert [read_paint(frame) for frame in episode["top"]] == [(0, k, 0) for k in range(4)]
    assert (episode["wrist"][3] == paint(0, 3, 1)).all()
    assert episode["arm"][:].tolist() == [[-k, k] for k in range(4)]


def test_what_protobuf_leaves_unset_is_not_read_as_zero(opened):
    arm = twice(joints("/x", 0, {"a": 1, "b": 2}))
    assert "x_velocity" not in opened(arm, container="protobuf").schema
    partly = twice(joints("/x", 0, {"a": 1, "b": 2}, velocity=[None, 0]))
    assert opened(partly, container="protobuf").schema["x_velocity"].dimension_names == ("b",)
    pose = Message("/x", "geometry_msgs/msg/PoseStamped", 0, {"pose": {"position": XYZ}})
    with pytest.raises(demoreel.UsageError, match="no message has numbers or text at pose"):
        opened(twice(pose), X, "protobuf")


def test_one_form_of_a_camera_is_picked_and_its_calibration_kept(opened):
    info = Message("/x/camera_info", "sensor_msgs/msg/CameraInfo", 0, {"k": range(9)})
    forms = [raw("/x/image_raw", 0, RGB, "rgb8"), jpeg("/x/image_raw/compressed", 0, RGB)]
    dataset = opened([info, *twice(forms[0]), *twice(forms[1])])
    assert [field.name for field in dataset.schema.with_role(Role.CAMERA)] == ["x"]
    assert (first(dataset) == RGB).all()
    assert dataset[0].attrs["calibration/x/camera_info/k"].tolist() == list(range(9))


@pytest.mark.parametrize("encoding", ["rgba8", "bgra8", "png"])
def test_an_alpha_channel_that_varies_is_a_field(opened, encoding):
    alpha = DEPTH.astype(np.uint8)
    stored = np.dstack([RGB[..., ::-1] if encoding == "bgra8" else RGB, alpha])
    if encoding == "png":
        message = compressed("/x", 0, encode(stored, "png"), "png")
    else:
        message = raw("/x", 0, stored, encoding)
    dataset = opened(twice(message))
    np.testing.assert_array_equal(first(dataset), RGB, strict=True)
    np.testing.assert_array_equal(dataset[0]["x_alpha"][1], alpha, strict=True)


def test_padding_that_later_varies_is_refused_unless_all_channels_are_kept(opened):
    later = np.dstack([RGB, DEPTH.astype(np.uint8)])
    messages = [raw("/x", 0, np.dstack([RGB, ALPHA]), "rgba8"), raw("/x", 100, later, "rgba8")]
    with pytest.raises(demoreel.DamagedDataError, match=r'alpha channel varies.*role = "other"'):
        opened(messages)[0]["x"][1]
    np.testing.assert_array_equal(opened(messages, X + 'role = "other"')[0]["x"][1], later)
