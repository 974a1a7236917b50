"""Packets kept in a plain file until it is known which mp4 they belong in."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from demoreel.model.stored import Packet

_HEADER = struct.Struct("<I?i")


def append_packet(spool: BinaryIO, packet: Packet) -> None:
    spool.write(_HEADER.pack(len(packet.data), packet.keyframe, packet.lead))
    spool.write(packet.data)


def read_packets(path: Path, offset: int, count: int) -> Iterator[Packet]:
    with path.open("rb") as spool:
        spool.seek(offset)
        for _ in range(count):
            size, keyframe, lead = _HEADER.unpack(spool.read(_HEADER.size))
            yield Packet(spool.read(size), keyframe, lead)
