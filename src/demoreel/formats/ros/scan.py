"""Gather a file's messages in one pass, and read the framing that MCAP and ROS 1 bags share."""

from __future__ import annotations

import struct
from typing import Any

import numpy as np

from demoreel.formats.ros.compression import Storage, unwrapped
from demoreel.formats.ros.decoding import Channel, stamp_reader
from demoreel.formats.ros.errors import UnreadableError

MALFORMED = "a record is malformed"
CUT_SHORT = "it is cut short"
ORPHANS = "some messages belong to no topic"
SIZE = struct.Struct("<I")
ROW = np.dtype(
    [("logged", "<i8"), ("stamp", "<i8"), ("chunk", "<i4"), ("offset", "<i8"), ("size", "<u4")]
)
"""A row describes a message. Times are in nanoseconds, and `stamp` is 0 where it has none."""
_PACK_ROW = struct.Struct("<qqiqI").pack
_LATEST = (1 << 62) - 1
_MOST_KEPT_BYTES = 24 << 20
_LARGEST_KEPT_MESSAGE = 64 << 10
_OBJECT_BYTES = 48


def sized(data: memoryview, at: int) -> tuple[memoryview, int]:
    """Return the bytes that follow their own 32-bit count, and where they end."""
    end = at + 4 + SIZE.unpack_from(data, at)[0]
    if end > len(data):
        raise UnreadableError(MALFORMED)
    return data[at + 4 : end], end


def code_of(damage: str) -> str | None:
    """Return the code that `check` gives a log's corruption, which the index keeps as text."""
    return "truncated-file" if CUT_SHORT in damage else None


class Track:
    """A track holds the messages of one topic."""

    def __init__(self, channel: Channel) -> None:
        self.channel = channel
        self.rows = bytearray()
        self.kept: list[bytes] | None = None if channel.short_type.endswith("Image") else []
        """Small messages are kept, which saves decompressing the log again for them."""
        self.kept_bytes = 0
        self.read_stamp = stamp_reader(channel)


class Scan:
    def __init__(self) -> None:
        self.tracks: dict[tuple[str, str, str], Track] = {}
        self.chunks: list[tuple[int, int, int, int]] = [(Storage.PLAIN, 0, 0, 0)]
        """Each has a storage, an offset, a stored size and a size. The first is the file itself."""
        self.problems: dict[str, None] = {}
        self.metadata: dict[str, Any] = {}
        self.attachments: list[str] = []
        self._kept_bytes = 0

    def track(self, channel: Channel) -> Track:
        """Return a channel's track, which publishers of one topic and type share."""
        key = channel.topic, channel.type, channel.encoding
        if key not in self.tracks:
            self.tracks[key] = Track(channel)
        return self.tracks[key]

    def add_chunk(self, storage: Storage, offset: int, stored_size: int, size: int) -> int:
        self.chunks.append((storage, offset, stored_size, size))
        return len(self.chunks) - 1

    def add(
        self, track: Track, logged: int, chunk: int, offset: int, stored: bytes | memoryview
    ) -> None:
        data = unwrapped(stored) if track.channel.encoding == "cdr" else stored
        stamp = track.read_stamp(data)
        stamp = stamp if 0 < stamp < _LATEST else 0
        track.rows += _PACK_ROW(min(max(logged, 0), _LATEST), stamp, chunk, offset, len(stored))
        if track.kept is None:
            return
        if len(data) > _LARGEST_KEPT_MESSAGE:
            self._let_go(track)
            return
        track.kept.append(bytes(data))
        track.kept_bytes += len(data) + _OBJECT_BYTES
        self._kept_bytes += len(data) + _OBJECT_BYTES
        if self._kept_bytes > _MOST_KEPT_BYTES:
            self._let_go(max(self.tracks.values(), key=lambda track: track.kept_bytes))

    def report(self, problem: object) -> None:
        self.problems[str(problem)] = None

    def _let_go(self, track: Track) -> None:
        self._kept_bytes -= track.kept_bytes
        track.kept, track.kept_bytes = None, 0
