"""Decode messages by the definitions that the log carries."""

from __future__ import annotations

import re
import struct
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from demoreel.formats.ros.errors import UnreadableError, library
from demoreel.model.errors import DemoreelError
from demoreel.model.field import text_from_bytes

MAX_DEFINITION_BYTES = 1 << 20
_CDR_PADDING = 3
_LONGEST_NESTED_ARRAY = 4096
_NAME = re.compile(r"[A-Za-z]\w*(/[A-Za-z]\w*)*", re.ASCII)
_IDL_SEPARATOR = re.compile(r"^={80}\nIDL: .*\n", re.MULTILINE)
_HEADER, _TIME = "std_msgs/msg/Header", "builtin_interfaces/msg/Time"

Bytes = bytes | memoryview


class Channel(NamedTuple):
    topic: str
    type: str
    encoding: str
    """The messages are `cdr`, `ros1` or `protobuf`."""
    language: str
    """The definition is `ros1msg`, `ros2msg`, `ros2idl` or `protobuf`."""
    definition: bytes

    @property
    def short_type(self) -> str:
        """Return `Image` for `sensor_msgs/msg/Image`."""
        return re.split(r"[/.]", self.type)[-1]


def decoder(channel: Channel) -> Callable[[Bytes], Any]:
    """Return a function that decodes messages. A bad type or message raises `UnreadableError`."""
    return _message_type(channel._replace(topic="")).decode


def spare_bytes_remark(message: Any) -> str | None:
    """Say so if the message was followed by bytes that its definition does not describe."""
    text = "messages end with spare bytes that their definition does not describe"
    return f"{text}, which are ignored" if hasattr(message, "spare_bytes_after") else None


def stamp_reader(channel: Channel) -> Callable[[Bytes], int]:
    """Return a function that gives a message's own time in nanoseconds, or 0."""
    try:
        return _message_type(channel._replace(topic="")).stamp
    except UnreadableError:
        return lambda data: 0


@lru_cache(maxsize=256)
def _message_type(channel: Channel) -> _RosType | _ProtobufType:
    if channel.encoding not in ("cdr", "ros1", "protobuf"):
        raise UnreadableError(f"its encoding is {channel.encoding!r}, not CDR, ROS 1 or protobuf")
    if len(channel.definition) > MAX_DEFINITION_BYTES:
        raise UnreadableError(
            f"its definition is past the limit of {MAX_DEFINITION_BYTES >> 20} MiB"
        )
    try:
        return _ProtobufType(channel) if channel.encoding == "protobuf" else _RosType(channel)
    except (DemoreelError, UnreadableError):
        raise
    except Exception as error:  # The parsers raise errors of many kinds.
        raise UnreadableError(f"the definition of {channel.type} cannot be read") from error


class _RosType:
    def __init__(self, channel: Channel) -> None:
        self._is_cdr = channel.encoding == "cdr"
        self._name = re.sub(r"^(\w+)/(\w+)$", r"\1/msg/\2", channel.type)
        self._types = _read_definitions(channel, self._name)
        self._store: Any = None
        fields = self._types[self._name][1]
        first = fields[0][1][1] if fields else None
        # CDR starts with four bytes of its own, and a ROS 1 header with a sequence number.
        offset = 4 if self._is_cdr or first == _HEADER else 0
        stamped = first == _HEADER or (first == _TIME and fields[0][0] in ("stamp", "timestamp"))
        self._stamp_offset = offset if stamped else None

    def stamp(self, data: Bytes) -> int:
        if self._stamp_offset is None or len(data) < self._stamp_offset + 8:
            return 0
        layout = ">iI" if self._is_cdr and not data[1] else "<iI"
        seconds, nanoseconds = struct.unpack_from(layout, data, self._stamp_offset)
        return int(seconds * 10**9 + nanoseconds)

    def decode(self, data: Bytes) -> Any:
        store = self._store or self._compile()
        try:
            definition = store.get_msgdef(self._name)
            if self._is_cdr:
                body = memoryview(data)[4:]
                read = definition.deserialize_cdr_le if data[1] else definition.deserialize_cdr_be
            else:
                body, read = memoryview(data), definition.deserialize_ros1
            # The store's own methods refuse a message that is followed by anything.
            message, end = read(body, 0, definition.cls, store)
            if end > len(body):
                raise EOFError
        except Exception as error:
            raise UnreadableError(f"a message is not a valid {self._name}") from error
        spare = len(body) - end
        if not self._is_cdr and self._name == "sensor_msgs/msg/Image" and spare == 4:
            # RealSense's recorder appends the metres per unit, and does not declare it.
            (message.depth_units,) = struct.unpack("<f", body[end:])
        elif spare > _CDR_PADDING * self._is_cdr:
            message.spare_bytes_after = spare
        return message

    def _compile(self) -> Any:
        typesys = library("rosbags.typesys")
        store = typesys.get_typestore(typesys.Stores.EMPTY)
        try:
            store.register({name: ([], fields) for name, (_, fields) in self._types.items()})
            store.get_msgdef(self._name)
        except Exception as error:
            raise UnreadableError(f"the definition of {self._name} cannot be read") from error
        self._store = store
        return store


def _read_definitions(channel: Channel, name: str) -> dict[str, Any]:
    """Return a type and all that it refers to. They are checked, since rosbags compiles them."""
    typesys = library("rosbags.typesys")
    text = text_from_bytes(channel.definition).replace("\r\n", "\n")
    given: dict[str, Any] = {}
    if channel.language == "ros2idl":
        for part in filter(str.strip, _IDL_SEPARATOR.split(text)):
            given |= typesys.get_types_from_idl(part)
    elif text.strip():
        given = typesys.get_types_from_msg(text, name)
    types: dict[str, Any] = {}
    wanted = [name]
    while wanted:
        if (current := wanted.pop()) in types:
            continue
        types[current] = given.get(current) or _standard_type(current, channel.encoding)
        for field, (_, detail) in types[current][1]:
            is_array = not isinstance(detail, str) and not isinstance(detail[0], str)
            element = detail[0][1] if is_array else detail
            is_number = not isinstance(element, str) and "string" not in element[0]
            too_long = is_array and not is_number and detail[1] > _LONGEST_NESTED_ARRAY
            if too_long or not (_NAME.fullmatch(current) and _NAME.fullmatch(field)):
                raise ValueError(field)
            if isinstance(element, str):
                wanted.append(element)
    return types


def _standard_type(name: str, encoding: str) -> Any:
    """Return a standard type's definition, which SQLite bags did not carry before Iron."""
    typesys = library("rosbags.typesys")
    if name == _TIME:
        kinds = (("sec", "int32"), ("nanosec", "uint32"))
        base = library("rosbags.interfaces").Nodetype.BASE
        return [], [(field, (base, (kind, 0))) for field, kind in kinds]
    store = typesys.Stores.ROS1_NOETIC if encoding == "ros1" else typesys.Stores.ROS2_HUMBLE
    if found := typesys.get_typestore(store).fielddefs.get(name):
        return found
    raise UnreadableError(f"the log does not define {name}, and it is not a standard type")


class _ProtobufType:
    def __init__(self, channel: Channel) -> None:
        self._name = channel.type
        described = library("google.protobuf.descriptor_pb2").FileDescriptorSet
        files = described.FromString(channel.definition).file
        pool = library("google.protobuf.descriptor_pool").DescriptorPool()
        # Unlike adding them in turn, this copes with a file that precedes one that it imports.
        classes = library("google.protobuf.message_factory")
        classes.GetMessages(files, pool)
        self._class = classes.GetMessageClass(pool.FindMessageTypeByName(channel.type))
        fields = self._class.DESCRIPTOR.fields_by_name
        self._is_stamped = "timestamp" in fields or "header" in fields

    def stamp(self, data: Bytes) -> int:
        with suppress(UnreadableError, AttributeError, TypeError):
            if self._is_stamped:
                message = self.decode(data)
                time = message.timestamp if hasattr(message, "timestamp") else message.header.stamp
                return int(time.seconds * 10**9 + time.nanos)
        return 0

    def decode(self, data: Bytes) -> Any:
        try:
            return self._class.FromString(bytes(data))
        except Exception as error:
            raise UnreadableError(f"a message is not a valid {self._name}") from error
