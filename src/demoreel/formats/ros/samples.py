"""Gather each field's samples from a log, in one pass over its messages."""

from __future__ import annotations

import hashlib
from array import array
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from demoreel.formats.ros.compression import readable
from demoreel.formats.ros.decoding import Channel, decoder, spare_bytes_remark
from demoreel.formats.ros.errors import UnreadableError
from demoreel.formats.ros.images import Form
from demoreel.formats.ros.index import LogIndex
from demoreel.formats.ros.message_paths import (
    NoValueError,
    follow,
    joint_names,
    numbers_in,
    without_unset,
)
from demoreel.formats.ros.topic_map import Reading
from demoreel.media.h264_stream import StreamFollower
from demoreel.media.mp4 import VideoError
from demoreel.model.column import Array
from demoreel.model.field import TEXT, Field
from demoreel.model.wording import counted, natural_order
from demoreel.storage.index_cache import recall, remember
from demoreel.storage.lru_cache import LRUCache

_EXACT_IN_FLOAT = 1 << 53
JointNames = dict[str, list[str] | None]
"""Each path has its sorted joints, or None if its first values have no names."""


class Frames(NamedTuple):
    """These are the messages that an image field's steps choose among."""

    channel: Channel
    rows: Array
    header_of: Array
    """In a video, each keyframe has the number of its header, and the other frames have -1."""
    headers: tuple[bytes, ...]
    """A video has these distinct parameter sets."""


@dataclass(frozen=True)
class Stream:
    """A stream holds samples that came together. Joints spread over messages make several."""

    positions: Array
    """These are the messages' positions in the topic."""
    values: Array
    """Each message has a row, which for an image is the number of its frame."""
    dimensions: slice | list[int] = field(default_factory=lambda: slice(None))
    """The stream fills these dimensions of the field."""


class Collector:
    """A collector takes one field's messages. This one, for images, makes each message a frame."""

    def __init__(self, reading: Reading) -> None:
        self.reading = reading
        self.problem: str | None = None
        self.remarks: list[str] = []

    def add(self, position: int, message: Any) -> None:
        raise NotImplementedError

    def streams(self, count: int) -> list[Stream]:
        return [Stream(np.arange(count), np.arange(count))]


class _Numbers(Collector):
    def __init__(self, reading: Reading) -> None:
        super().__init__(reading)
        self._positions = array("q")
        self._values = bytearray()
        self._size = int(np.prod(reading.sample_shape))

    def add(self, position: int, message: Any) -> None:
        value = follow(message, self.reading.path)
        numbers = value if isinstance(value, np.ndarray) else numbers_in(value)
        if not len(numbers):
            return
        if len(numbers) != self._size:
            raise UnreadableError(
                f"a message has {counted(len(numbers), 'value')}, where the first had {self._size}"
            )
        self._values += self._exactly(numbers).tobytes()
        self._positions.append(position)

    def _exactly(self, numbers: Any) -> Array:
        dtype = self.reading.field.dtype
        if isinstance(numbers, np.ndarray):
            fits = np.can_cast(numbers.dtype, dtype)
        elif dtype.kind == "f":
            fits = all(type(n) is float or abs(n) <= _EXACT_IN_FLOAT for n in numbers)
        else:
            fits = all(type(n) is not float and n < 1 << 63 for n in numbers)
        if not fits:
            raise UnreadableError(f"a message has a value that {dtype} cannot hold")
        return np.asarray(numbers, dtype)

    def streams(self, count: int) -> list[Stream]:
        values = np.frombuffer(self._values, self.reading.field.dtype).reshape(-1, self._size)
        return [Stream(np.asarray(self._positions), values)]


class _Text(Collector):
    def __init__(self, reading: Reading) -> None:
        super().__init__(reading)
        self._texts: dict[int, str] = {}

    def add(self, position: int, message: Any) -> None:
        self._texts[position] = str(follow(message, self.reading.path))

    def streams(self, count: int) -> list[Stream]:
        values = np.array(list(self._texts.values()), TEXT).reshape(-1, 1)
        return [Stream(np.array(list(self._texts), np.int64), values)]


class Joints(Collector):
    def __init__(self, reading: Reading) -> None:
        super().__init__(reading)
        self._orders: dict[tuple[str, ...], tuple[array[int], bytearray]] = {}

    @property
    def names(self) -> tuple[str, ...]:
        """Return the sorted names of the joints that had a value."""
        return tuple(sorted({name for order in self._orders for name in order}, key=natural_order))

    def add(self, position: int, message: Any) -> None:
        value = follow(message, self.reading.path)
        given = value if isinstance(value, np.ndarray) else numbers_in(without_unset(value))
        values = np.asarray(given, float)
        if not len(values):
            return
        names = joint_names(message)
        if isinstance(value, list) and len(value) == len(names):
            names = tuple(n for n, item in zip(names, value, strict=True) if item is not None)
        if len(names) != len(values):
            raise UnreadableError(
                f"a message has {counted(len(values), 'value')} for {counted(len(names), 'joint')}"
            )
        if names not in self._orders:
            if len(set(names)) < len(names):
                raise UnreadableError("a message names a joint twice")
            self._orders[names] = array("q"), bytearray()
        positions, rows = self._orders[names]
        positions.append(position)
        rows += values.tobytes()

    def streams(self, count: int) -> list[Stream]:
        joints = self.reading.joints
        if missing := [name for name in joints if name not in self.names]:
            raise UnreadableError(f"no message has {self.reading.path} for {', '.join(missing)}")
        if self.reading.every_joint and (others := [n for n in self.names if n not in joints]):
            self.remarks.append(f"{', '.join(others)} left out, as the first log lacks them")
        together: dict[tuple[tuple[str, ...], ...], list[int]] = {}
        for dimension, name in enumerate(joints):
            orders = tuple(order for order in self._orders if name in order)
            together.setdefault(orders, []).append(dimension)
        return [self._stream(orders, dimensions) for orders, dimensions in together.items()]

    def _stream(self, orders: Sequence[tuple[str, ...]], dimensions: list[int]) -> Stream:
        blocks = []
        for order in orders:
            rows = np.frombuffer(self._orders[order][1]).reshape(-1, len(order))
            blocks.append(rows[:, [order.index(self.reading.joints[d]) for d in dimensions]])
        positions = np.concatenate([self._orders[order][0] for order in orders])
        return Stream(positions, np.concatenate(blocks), dimensions)


class Video(Collector):
    """This collector keeps the frames that can be decoded. FFmpeg would conceal the others."""

    def __init__(self, reading: Reading) -> None:
        super().__init__(reading)
        self.positions = array("q")
        self.header_of = array("i")
        self.headers: dict[bytes, int] = {}
        self._follower = StreamFollower()
        self._undecodable = 0

    def add(self, position: int, message: Any) -> None:
        try:
            unit = self._follower.follow(bytes(message.data))
        except VideoError as error:
            raise UnreadableError(error) from error
        if unit.decodable:
            self.positions.append(position)
            header = self.headers.setdefault(self._follower.header, len(self.headers))
            self.header_of.append(header if unit.keyframe else -1)
        elif unit.has_frame:
            self._undecodable += 1

    def streams(self, count: int) -> list[Stream]:
        if not self.positions:
            raise UnreadableError("the video has no keyframe")
        if self._undecodable:
            self.remarks.append(
                f"{counted(self._undecodable, 'frame')} left out, as what they refer to is not in "
                "the log"
            )
        return [Stream(np.asarray(self.positions), np.arange(len(self.positions)))]


_COLLECTORS = {Form.NUMBERS: _Numbers, Form.TEXT: _Text, Form.JOINTS: Joints, Form.VIDEO: Video}


def collect(index: LogIndex, readings: Sequence[Reading]) -> list[Collector]:
    """Collect every field. One that cannot be read gets a `problem`, and the others go on."""
    collectors = [_COLLECTORS.get(reading.form, Collector)(reading) for reading in readings]
    listening: dict[str, list[Collector]] = {}
    for collector in collectors:
        topic = index.topics.get(collector.reading.topic)
        if topic is None or not len(topic.rows):
            collector.problem = "it has no message in this log"
        elif collector.reading.form in _COLLECTORS:
            listening.setdefault(collector.reading.topic, []).append(collector)
    decoders: dict[str, Any] = {}
    for name, position in index.in_stored_order(list(listening)):
        message = None
        for collector in listening[name]:
            if collector.problem:
                continue
            try:
                if name not in decoders:
                    decoders[name] = decoder(index.topics[name].channel)
                if message is None:
                    message = decoders[name](index.payload(name, position))
                if (remark := spare_bytes_remark(message)) and remark not in collector.remarks:
                    collector.remarks.append(remark)
                collector.add(position, message)
            except NoValueError:
                continue
            except UnreadableError as error:
                collector.problem = f"{error} (message {position:,})"
    return collectors


_JOINT_NAMES: LRUCache[JointNames] = LRUCache(64)


def find_joints(index: LogIndex, topic: str, paths: Sequence[str]) -> JointNames:
    files = [readable(file) for file in index.store.files]
    identity = ascii(([(str(file.path), file.stamp) for file in files], topic, paths))
    kind = f"ros-joints-{hashlib.sha256(identity.encode()).hexdigest()[:16]}"

    def find() -> JointNames:
        if isinstance(known := recall(files[0], kind), dict):
            return known
        field = Field(topic, np.dtype(float), ())
        collectors = collect(index, [Reading(field, topic, Form.JOINTS, path) for path in paths])
        found = {
            joints.reading.path: None if joints.problem and not joints.names else list(joints.names)
            for joints in collectors
            if isinstance(joints, Joints)
        }
        remember(files[0], kind, found)
        return found

    return _JOINT_NAMES.get_or_make(kind, find)
