"""ROS logs written by the rosbags and mcap libraries."""

from fractions import Fraction
from typing import NamedTuple

import av
import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, timestamp_pb2
from mcap.writer import CompressionType
from mcap.writer import Writer as McapWriter
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from support.painted import encode, paint

EPOCH = 1_700_000_000 * 10**9
CONTAINERS = (
    *("mcap-zstd", "mcap-lz4", "mcap-none", "mcap-unchunked"),
    *("ros2-mcap", "ros2-sqlite", "ros2-sqlite-file", "ros2-sqlite-message"),
    *("ros1", "ros1-lz4", "ros1-bz2"),
)
_CUSTOM = {
    "foxglove_msgs/msg/CompressedVideo": (
        "builtin_interfaces/Time timestamp\nstring frame_id\nuint8[] data\nstring format"
    ),
    "lab/msg/Finger": "float32 force\nbool touching",
    "lab/msg/Hand": "std_msgs/Header header\nstring mode\nint32 count\nlab/Finger[] fingers",
}
_STORES = {1: get_typestore(Stores.ROS1_NOETIC), 2: get_typestore(Stores.ROS2_HUMBLE)}
for _store in _STORES.values():
    for _name, _text in _CUSTOM.items():
        _store.register(get_types_from_msg(_text, _name))


class Message(NamedTuple):
    topic: str
    type: str
    ms: float
    """Its stamp, after EPOCH."""
    fields: dict
    delay_ms: float = 0.5
    """Until it is logged."""

    @property
    def stamp(self):
        return at(self.ms)

    @property
    def logged(self):
        return at(self.ms + self.delay_ms)


def at(ms):
    return EPOCH + round(ms * 10**6)


def jpeg(topic, ms, pixels, format="bgr8; jpeg compressed bgr8"):
    return compressed(topic, ms, encode(pixels), format)


def compressed(topic, ms, data, format):
    return Message(topic, "sensor_msgs/msg/CompressedImage", ms, {"format": format, "data": data})


def raw(topic, ms, pixels, encoding, padding=0, height=None):
    rows = np.ascontiguousarray(pixels).view(np.uint8).reshape(len(pixels), -1)
    rows = np.pad(rows, ((0, 0), (0, padding)), constant_values=77)
    fields = {
        "height": height or pixels.shape[0],
        "width": pixels.shape[1],
        "encoding": encoding,
        "is_bigendian": int(pixels.dtype.byteorder == ">"),
        "step": rows.shape[1],
        "data": rows.tobytes(),
    }
    return Message(topic, "sensor_msgs/msg/Image", ms, fields)


def video(topic, ms, data):
    return Message(topic, "foxglove_msgs/msg/CompressedVideo", ms, {"data": data, "format": "h264"})


def joints(topic, ms, positions, **others):
    fields = {"name": list(positions), "position": list(positions.values()), **others}
    return Message(topic, "sensor_msgs/msg/JointState", ms, fields)


def number(topic, ms, value):
    """It has no header, and is logged at `ms`."""
    return Message(topic, "std_msgs/msg/Float64", ms, {"data": value}, 0)


def h264(frames, keyframe_interval=10, **options):
    """One Annex B message a frame."""
    encoder = av.CodecContext.create("libx264", "w")
    encoder.height, encoder.width = frames[0].shape[:2]
    encoder.pix_fmt, encoder.time_base, encoder.thread_count = "yuv420p", Fraction(1, 30), 1
    settings = {"keyint": keyframe_interval, "scenecut": 0, "bframes": 0, **options}
    encoder.options = {
        "crf": "12",
        "x264-params": ":".join(f"{k}={v}" for k, v in settings.items()),
    }
    pictures = [av.VideoFrame.from_ndarray(frame, format="rgb24") for frame in frames]
    return [bytes(packet) for picture in (*pictures, None) for packet in encoder.encode(picture)]


def teleoperation(episode=0):
    """Five seconds, with staggered starts. Every value says which message it is.

    Camera frame k is at 100 + k * 100/3 ms, and frames 60 to 67 are missing: a gap of 300 ms.
    Joint message j is at 205 + 10 j ms, command c at 20 c ms, and IMU message i at 2 + 5 i ms.
    """
    frames = [k for k in range(150) if not 60 <= k < 68]
    return [
        *(jpeg("/top/image_raw/compressed", 100 + k * 100 / 3, paint(episode, k)) for k in frames),
        *(
            joints("/joint_states", 205 + 10 * j, {"wrist": j + 0.1, "elbow": -j - 0.1})
            for j in range(480)
        ),
        *(joints("/command", 20 * c, {"elbow": c, "wrist": episode}) for c in range(251)),
        *(
            Message("/imu", "sensor_msgs/msg/Imu", 2 + 5 * i, {"angular_velocity": {"z": i}})
            for i in range(1000)
        ),
    ]


# By hand: frame 4 is the first after the joints begin, and 147 the last before they are due again.
STEPS = range(4, 148)
FRAMES = [59 if 60 <= k < 68 else k for k in STEPS]
JOINT_MESSAGES = [(100 * k - 315) // 30 for k in STEPS]
COMMANDS = [(300 + 100 * k) // 60 for k in STEPS]


def write_log(path, messages, container="mcap-zstd", **options):
    """`path` gets the container's suffix. Returns the file or folder."""
    messages = sorted(messages, key=lambda message: message.logged)
    family, *variant = container.split("-")
    path.parent.mkdir(parents=True, exist_ok=True)
    if family in ("mcap", "protobuf"):
        return write_mcap(path.with_suffix(".mcap"), messages, family, *variant, **options)
    if family == "ros1":
        writer = rosbag1.Writer(path := path.with_suffix(".bag"))
        writer.chunk_threshold = options.get("chunk_size", 1 << 15)
        if variant:
            writer.set_compression(writer.CompressionFormat[variant[0].upper()])
    else:
        plugin = rosbag2.StoragePlugin["MCAP" if variant[0] == "mcap" else "SQLITE3"]
        writer = rosbag2.Writer(path, version=9, storage_plugin=plugin)
        writer.set_custom_data("operator", "night shift")
        if variant[1:]:
            mode = rosbag2.CompressionMode[variant[1].upper()]
            writer.set_compression(mode, rosbag2.CompressionFormat.ZSTD)
    version = 1 if family == "ros1" else 2
    with writer:
        connections = {
            topic: writer.add_connection(topic, kind, typestore=_STORES[version])
            for topic, kind in {m.topic: m.type for m in messages}.items()
        }
        for message in messages:
            writer.write(connections[message.topic], message.logged, serialize(message, version))
    return path


def write_mcap(path, messages, family="mcap", compression="zstd", chunk_size=1 << 15, extra=None):
    chunked = compression != "unchunked"
    kind = CompressionType[compression.upper() if chunked else "NONE"]
    with path.open("wb") as file:
        writer = McapWriter(file, chunk_size, kind, use_chunking=chunked)
        writer.start("ros2" if family == "mcap" else "")
        channels = {}
        for message in messages:
            if message.topic not in channels:
                *schema, encoding = (_ros_schema if family == "mcap" else _protobuf_schema)(message)
                number = writer.register_schema(*schema)
                channels[message.topic] = writer.register_channel(message.topic, encoding, number)
            data = serialize(message, 2) if family == "mcap" else _as_protobuf(message)
            writer.add_message(channels[message.topic], message.logged, data, message.logged)
        if extra:
            extra(writer)
        writer.finish()
    return path


def serialize(message, version):
    store = _STORES[version]
    built = _build(store, message.type, message.fields, message.stamp)
    return bytes(
        (store.serialize_ros1 if version == 1 else store.serialize_cdr)(built, message.type)
    )


def _ros_schema(message):
    definition, _ = _STORES[2].generate_msgdef(message.type, ros_version=2)
    return message.type, "ros2msg", definition.encode(), "cdr"


def _build(store, kind, given, stamp):
    """What is not given is zero or empty."""
    if kind == "builtin_interfaces/msg/Time" and not given:
        return store.types[kind](*divmod(stamp, 10**9))
    values = {}
    for name, (node, detail) in store.fielddefs[kind][1]:
        value = given.get(name)
        if node.name == "BASE":
            values[name] = value or ("" if detail[0] == "string" else 0)
        elif node.name == "NAME":
            values[name] = _build(store, detail, value or {}, stamp)
        elif isinstance(element := detail[0][1], str):
            values[name] = [_build(store, element, item, stamp) for item in value or ()]
        elif element[0] == "string":
            values[name] = value or []
        elif isinstance(value, bytes):
            values[name] = np.frombuffer(value, np.uint8)
        else:
            values[name] = np.array([0] * detail[1] if value is None else value, element[0])
    return store.types[kind](**values)


def _foxglove_files():
    """The members that are read, under Foxglove's names and numbers."""
    kinds = descriptor_pb2.FieldDescriptorProto
    time = ".google.protobuf.Timestamp"
    described = {
        "CompressedImage": {"timestamp": time, "data": "bytes", "format": "string"},
        "CompressedVideo": {
            "timestamp": time,
            "frame_id": "string",
            "data": "bytes",
            "format": "string",
        },
        "RawImage": {
            "timestamp": time,
            "width": "fixed32",
            "height": "fixed32",
            "encoding": "string",
            "step": "fixed32",
            "data": "bytes",
        },
        "Vector3": dict.fromkeys("xyz", "double"),
        "Quaternion": dict.fromkeys("xyzw", "double"),
        "Pose": {"position": ".foxglove.Vector3", "orientation": ".foxglove.Quaternion"},
        "PoseInFrame": {"timestamp": time, "frame_id": "string", "pose": ".foxglove.Pose"},
        "JointState": {"name": "string", "position": "double", "velocity": "double"},
        "JointStates": {"timestamp": time, "joints": ".foxglove.JointState"},
    }
    files = descriptor_pb2.FileDescriptorSet()
    file = files.file.add(name="foxglove.proto", package="foxglove", syntax="proto3")
    file.dependency.append("google/protobuf/timestamp.proto")
    timestamp_pb2.DESCRIPTOR.CopyToProto(files.file.add())
    for name, members in described.items():
        message = file.message_type.add(name=name)
        for tag, (member, kind) in enumerate(members.items(), 1):
            label = kinds.LABEL_REPEATED if member == "joints" else kinds.LABEL_OPTIONAL
            field = message.field.add(name=member, number=tag, label=label)
            if member == "velocity":
                field.proto3_optional, field.oneof_index = True, 0
                message.oneof_decl.add(name="_velocity")
            if kind.startswith("."):
                field.type, field.type_name = kinds.TYPE_MESSAGE, kind
            else:
                field.type = getattr(kinds, f"TYPE_{kind.upper()}")
    return files


_FOXGLOVE = _foxglove_files()
_CLASSES = message_factory.GetMessages(_FOXGLOVE.file, descriptor_pool.DescriptorPool())
_RENAMED = {"Image": "RawImage", "JointState": "JointStates", "PoseStamped": "PoseInFrame"}


def _foxglove_name(message):
    name = message.type.rpartition("/")[2]
    return f"foxglove.{_RENAMED.get(name, name)}"


def _protobuf_schema(message):
    return _foxglove_name(message), "protobuf", _FOXGLOVE.SerializeToString(), "protobuf"


def _as_protobuf(message):
    fields = {key: value for key, value in message.fields.items() if key != "is_bigendian"}
    if "position" in fields:
        pairs = zip(fields["name"], fields["position"], strict=True)
        moving = dict(zip(fields["name"], fields.get("velocity", ()), strict=False))
        fields = {
            "joints": [{"name": n, "position": p, "velocity": moving.get(n)} for n, p in pairs]
        }
    seconds, nanos = divmod(message.stamp, 10**9)
    stamp = {"seconds": seconds, "nanos": nanos}
    return _CLASSES[_foxglove_name(message)](timestamp=stamp, **fields).SerializeToString()
