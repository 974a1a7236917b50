"""Walk a ROS 1 bag's records. `rosbags` needs the index, which a crash never writes."""

from __future__ import annotations

import struct
from contextlib import suppress
from typing import BinaryIO

from demoreel.formats.ros.compression import Storage, check_size, inflate, storage_named
from demoreel.formats.ros.decoding import Channel
from demoreel.formats.ros.errors import UnreadableError
from demoreel.formats.ros.scan import CUT_SHORT, MALFORMED, ORPHANS, SIZE, Scan, Track, sized
from demoreel.model.field import text_from_bytes
from demoreel.storage.source_file import SourceFile

_MAGIC = b"#ROSBAG V2.0\n"
_MESSAGE, _CHUNK, _CONNECTION = b"\x02", b"\x05", b"\x07"
_FAULTS = (UnreadableError, struct.error, KeyError)

Header = dict[bytes, bytes]


def looks_whole(file: SourceFile) -> bool:
    with file.open() as stream, suppress(*_FAULTS):
        return 0 < _index_position(stream) <= file.size
    return False


def scan_file(file: SourceFile, scan: Scan) -> None:
    with file.open() as stream:
        try:
            index = _index_position(stream)
        except _FAULTS as error:
            problem = "it is not a ROS 1 bag of version 2.0" if file.size else "it is empty"
            raise UnreadableError(problem) from error
        walker, first = _Walker(scan), stream.tell()
        if 0 < index <= file.size:
            # The index repeats the connections, which a corrupt chunk would take with it.
            walker.read(stream, index, file.size)
            if not walker.read(stream, first, index):
                scan.report(MALFORMED)
        else:
            walker.read(stream, first, file.size)
            scan.report(CUT_SHORT)


def _index_position(stream: BinaryIO) -> int:
    if stream.read(len(_MAGIC)) != _MAGIC:
        raise UnreadableError
    header, size = _read_head(stream)
    stream.seek(stream.tell() + size)
    return int.from_bytes(header[b"index_pos"], "little")


class _Walker:
    def __init__(self, scan: Scan) -> None:
        self._scan = scan
        self._tracks: dict[bytes, Track] = {}

    def read(self, stream: BinaryIO, position: int, end: int) -> bool:
        """Read records, and say whether they reach `end`."""
        while position < end:
            stream.seek(position)
            try:
                header, size = _read_head(stream)
                opcode = header[b"op"]
            except _FAULTS:
                return False
            start = stream.tell()
            # The recorder fills in a chunk's size when it closes the chunk.
            if opcode == _CHUNK and not size and header.get(b"compression") != b"none":
                size = end - start + 1
            position = start + size
            whole = position <= end
            try:
                if opcode == _CHUNK:
                    stored = stream.read(check_size(min(size, end - start)))
                    self._read_chunk(header, stored, start, whole)
                elif whole and opcode in (_MESSAGE, _CONNECTION):
                    self._read_record(header, memoryview(stream.read(check_size(size))), 0, start)
            except _FAULTS as error:
                if whole:
                    known = isinstance(error, UnreadableError)
                    self._scan.report(error if known else MALFORMED)
        return position == end

    def _read_chunk(self, header: Header, stored: bytes, start: int, whole: bool) -> None:
        storage, chunk = storage_named(header[b"compression"]), 0
        records = memoryview(stored)
        if storage is not Storage.PLAIN:
            (size,) = SIZE.unpack(header[b"size"])
            records = memoryview(inflate(storage, stored, size if whole else None))
            chunk, start = self._scan.add_chunk(storage, start, len(stored), len(records)), 0
        position = 0
        while position < len(records):
            head, position = sized(records, position)
            body, position = sized(records, position)
            self._read_record(_fields(head), body, chunk, start + position - len(body))

    def _read_record(self, header: Header, body: memoryview, chunk: int, start: int) -> None:
        if header[b"op"] == _MESSAGE:
            seconds, nanoseconds = struct.unpack("<II", header[b"time"])
            if track := self._tracks.get(header[b"conn"]):
                self._scan.add(track, seconds * 10**9 + nanoseconds, chunk, start, body)
            else:
                self._scan.report(ORPHANS)
        elif header[b"op"] == _CONNECTION:
            described = _fields(body)
            topic, name = map(text_from_bytes, (header[b"topic"], described[b"type"]))
            channel = Channel(topic, name, "ros1", "ros1msg", described[b"message_definition"])
            self._tracks[header[b"conn"]] = self._scan.track(channel)


def _read_head(stream: BinaryIO) -> tuple[Header, int]:
    """Return a record's header, and the size of the data that follows."""
    (size,) = SIZE.unpack(stream.read(4))
    header = _fields(memoryview(stream.read(check_size(size))))
    return header, SIZE.unpack(stream.read(4))[0]


def _fields(data: memoryview) -> Header:
    fields, position = {}, 0
    while position < len(data):
        field, position = sized(data, position)
        name, _, value = bytes(field).partition(b"=")
        fields[name] = value
    return fields
