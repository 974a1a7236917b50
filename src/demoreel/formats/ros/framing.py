"""The framing that MCAP and ROS 1 bags share."""

from __future__ import annotations

import struct

from demoreel.formats.ros.errors import UnreadableError

MALFORMED = "a record is malformed"
CUT_SHORT = "it is cut short"
ORPHANS = "some messages belong to no topic"
SIZE = struct.Struct("<I")


def sized(data: memoryview, at: int) -> tuple[memoryview, int]:
    """The bytes that follow their own 32-bit count, and where they end."""
    end = at + 4 + SIZE.unpack_from(data, at)[0]
    if end > len(data):
        raise UnreadableError(MALFORMED)
    return data[at + 4 : end], end


def code_of(damage: str) -> str | None:
    """What `check` calls a log's damage, which the index keeps as text."""
    return "truncated-file" if CUT_SHORT in damage else None
