"""Walk an MCAP file's records.

The `mcap` library gives neither the place of a message nor the part of a last chunk that a crash
left, so the framing is read here.
"""

from __future__ import annotations

import struct
import zlib
from contextlib import suppress
from typing import BinaryIO

from demoreel.formats.ros.compression import Storage, check_size, inflate, storage_named
from demoreel.formats.ros.decoding import Channel
from demoreel.formats.ros.errors import UnreadableError
from demoreel.formats.ros.scan import CUT_SHORT, MALFORMED, ORPHANS, Scan, Track, sized
from demoreel.model.field import text_from_bytes
from demoreel.storage.source_file import SourceFile

_MAGIC = b"\x89MCAP0\r\n"
_FOOTER, _SCHEMA, _CHANNEL, _MESSAGE, _CHUNK = 2, 3, 4, 5, 6
_ATTACHMENT, _METADATA, _DATA_END = 9, 12, 15
_RECORD = struct.Struct("<BQ")
_MESSAGE_HEAD = struct.Struct("<HIQQ")
_CHUNK_HEAD = struct.Struct("<QQQI")
_FOOTER_RECORD = struct.Struct("<BQQQI8s")
_LONGEST_NAME = 4096


def looks_whole(file: SourceFile) -> bool:
    return file.size > _FOOTER_RECORD.size and file.read(file.size - 8, 8) == _MAGIC


def scan_file(file: SourceFile, scan: Scan) -> None:
    with file.open() as stream:
        if stream.read(len(_MAGIC)) != _MAGIC:
            raise UnreadableError("it is not an MCAP file" if file.size else "it is empty")
        walker = _Walker(scan)
        # The summary repeats the channels, which a corrupt chunk would otherwise take with it.
        with suppress(UnreadableError, struct.error):
            walker.read_summary(file)
        walker.read_data(stream, file.size)


class _Walker:
    def __init__(self, scan: Scan) -> None:
        self._scan = scan
        self._schemas: dict[int, tuple[str, str, bytes]] = {}
        self._tracks: dict[int, Track] = {}

    def read_summary(self, file: SourceFile) -> None:
        if looks_whole(file):
            end = file.size - _FOOTER_RECORD.size
            start = _FOOTER_RECORD.unpack(file.read(end, _FOOTER_RECORD.size))[2]
            if 0 < start < end:
                self._read_records(memoryview(file.read(start, check_size(end - start))), 0, 0)

    def read_data(self, stream: BinaryIO, file_size: int) -> None:
        position = len(_MAGIC)
        while position + _RECORD.size <= file_size:
            stream.seek(position)
            opcode, size = _RECORD.unpack(stream.read(_RECORD.size))
            if opcode in (_DATA_END, _FOOTER):
                return
            start, position = position + _RECORD.size, position + _RECORD.size + size
            whole = position <= file_size
            # A disk that lost power can leave zeros where the last records were due.
            if not opcode or not (whole or opcode == _CHUNK):
                break
            try:
                if opcode == _CHUNK:
                    body = stream.read(check_size(min(size, file_size - start)))
                    self._read_chunk(memoryview(body), start, whole)
                elif opcode == _ATTACHMENT:
                    head = memoryview(stream.read(min(size, _LONGEST_NAME)))
                    self._scan.attachments.append(_text(head, 16)[0])
                elif opcode in (_SCHEMA, _CHANNEL, _MESSAGE, _METADATA):
                    self._read_record(opcode, memoryview(stream.read(check_size(size))), 0, start)
            except (UnreadableError, struct.error) as error:
                if whole:
                    malformed = isinstance(error, struct.error)
                    self._scan.report(MALFORMED if malformed else error)
        self._scan.report(CUT_SHORT)

    def _read_chunk(self, body: memoryview, start: int, whole: bool) -> None:
        _, _, size, checksum = _CHUNK_HEAD.unpack_from(body)
        name, at = sized(body, _CHUNK_HEAD.size)
        (stored_size,) = struct.unpack_from("<Q", body, at)
        stored, start = body[at + 8 : at + 8 + stored_size], start + at + 8
        storage = storage_named(bytes(name))
        plain = storage is Storage.PLAIN
        records = stored if plain else memoryview(inflate(storage, stored, size if whole else None))
        if whole and checksum and zlib.crc32(records) != checksum:
            raise UnreadableError("a chunk fails its checksum")
        if plain:
            self._read_records(records, 0, start)
        else:
            chunk = self._scan.add_chunk(storage, start, len(stored), len(records))
            self._read_records(records, chunk, 0)

    def _read_records(self, records: memoryview, chunk: int, start: int) -> None:
        position = 0
        while position < len(records):
            opcode, size = _RECORD.unpack_from(records, position)
            body, position = position + _RECORD.size, position + _RECORD.size + size
            if not opcode or position > len(records):
                raise UnreadableError(MALFORMED)
            self._read_record(opcode, records[body:position], chunk, start + body)

    def _read_record(self, opcode: int, body: memoryview, chunk: int, start: int) -> None:
        if opcode == _MESSAGE:
            number, _, logged, _ = _MESSAGE_HEAD.unpack_from(body)
            if track := self._tracks.get(number):
                head = _MESSAGE_HEAD.size
                self._scan.add(track, logged, chunk, start + head, body[head:])
            else:
                self._scan.report(ORPHANS)
        elif opcode == _SCHEMA:
            name, at = _text(body, 2)
            language, at = _text(body, at)
            (number,) = struct.unpack_from("<H", body)
            self._schemas[number] = name, language, bytes(sized(body, at)[0])
        elif opcode == _CHANNEL:
            number, schema = struct.unpack_from("<HH", body)
            topic, at = _text(body, 4)
            name, language, definition = self._schemas.get(schema, ("", "", b""))
            channel = Channel(topic, name, _text(body, at)[0], language, definition)
            self._tracks[number] = self._scan.track(channel)
        elif opcode == _METADATA:
            name, at = _text(body, 0)
            pairs, at = sized(body, at)[0], 0
            while at < len(pairs):
                key, at = _text(pairs, at)
                value, at = _text(pairs, at)
                # rosbag2 keeps a copy of metadata.yaml here, which only describes the file.
                if key != "serialized_metadata":
                    self._scan.metadata[f"{name}/{key}"] = value


def _text(data: memoryview, at: int) -> tuple[str, int]:
    text, end = sized(data, at)
    return text_from_bytes(bytes(text)), end
