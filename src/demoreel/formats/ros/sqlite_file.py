"""Read rosbag2's SQLite files, and write nothing beside them."""

from __future__ import annotations

import os
import sqlite3
import threading
from functools import lru_cache

from demoreel.formats.ros.compression import Storage, check_size
from demoreel.formats.ros.decoding import Channel
from demoreel.formats.ros.errors import UnreadableError
from demoreel.formats.ros.scan import CUT_SHORT, ORPHANS, Scan
from demoreel.model.field import MAX_BLOCK_BYTES
from demoreel.storage.source_file import SourceFile

_MAGIC = b"SQLite format 3\0"
_HEADER_BYTES = 100


class _Connection(sqlite3.Connection):
    def __del__(self) -> None:
        self.close()


def looks_whole(file: SourceFile) -> bool:
    if file.size < _HEADER_BYTES:
        return False
    header = file.read(0, _HEADER_BYTES)
    page_size, pages = int.from_bytes(header[16:18], "big"), int.from_bytes(header[28:32], "big")
    page_size = page_size if page_size > 1 else 65536
    return header.startswith(_MAGIC) and file.size >= pages * page_size


def scan_file(file: SourceFile, scan: Scan) -> None:
    if file.size < _HEADER_BYTES or file.read(0, len(_MAGIC)) != _MAGIC:
        raise UnreadableError("it is not an SQLite file" if file.size else "it is empty")
    whole = looks_whole(file)
    if not whole:
        scan.report(CUT_SHORT)
    try:
        _scan_tables(_connect(file), scan)
    except (sqlite3.Error, TypeError) as error:
        if whole:
            raise UnreadableError(f"its tables cannot be read ({error})") from error


def read_row(file: SourceFile, row: int) -> bytes:
    try:
        query = "SELECT data FROM messages WHERE rowid = ?"
        return bytes(_connect(file).execute(query, (row,)).fetchone()[0])
    except (sqlite3.Error, TypeError) as error:
        raise UnreadableError(f"a message cannot be read ({error})") from error


def _scan_tables(database: sqlite3.Connection, scan: Scan) -> None:
    # A view of the same name could run any query, for any length of time.
    listed = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
    tables = {name for (name,) in listed}
    if not {"topics", "messages"} <= tables:
        raise UnreadableError("it is not a rosbag2 database")
    definitions = {}
    if "message_definitions" in tables:
        query = "SELECT topic_type, encoding, encoded_message_definition FROM message_definitions"
        definitions = {
            row[0]: (str(row[1]), str(row[2]).encode()) for row in database.execute(query)
        }
    query = "SELECT id, name, type, serialization_format FROM topics"
    tracks = {}
    for number, topic, kind, encoding in database.execute(query):
        language, definition = definitions.get(kind, ("", b""))
        channel = Channel(str(topic), str(kind), str(encoding), language, definition)
        tracks[number] = scan.track(channel)
    chunk = scan.add_chunk(Storage.ROWS, 0, 0, 0)
    query = (
        "SELECT rowid, topic_id, timestamp, length(data), "
        f"CASE WHEN length(data) <= {MAX_BLOCK_BYTES} THEN data END FROM messages ORDER BY rowid"
    )
    for row, number, logged, size, data in database.execute(query):
        check_size(size)
        if number in tracks and isinstance(data, bytes):
            scan.add(tracks[number], int(logged), chunk, row, data)
        else:
            scan.report(ORPHANS)


def _connect(file: SourceFile) -> sqlite3.Connection:
    return _connection(file, os.getpid(), threading.get_ident())


@lru_cache(maxsize=16)
def _connection(file: SourceFile, process: int, thread: int) -> sqlite3.Connection:
    address = f"{file.path.as_uri()}?mode=ro&immutable=1"
    database = sqlite3.connect(address, uri=True, check_same_thread=False, factory=_Connection)
    # Despite its name, this is what lets SQLite open a file that is shorter than it declares.
    database.execute("PRAGMA writable_schema = ON")
    return database
