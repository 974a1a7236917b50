"""Index a log's topics, with the times and the place of every message."""

from __future__ import annotations

import base64
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import PureWindowsPath
from types import ModuleType
from typing import Any

import numpy as np

from demoreel.formats.ros import bag_file, mcap_file, sqlite_file
from demoreel.formats.ros.compression import Storage, inflate, needs_copy, readable, unwrapped
from demoreel.formats.ros.decoding import Bytes, Channel, decoder
from demoreel.formats.ros.detect import BAG_METADATA, Log, container_of
from demoreel.formats.ros.errors import UnreadableError, library
from demoreel.formats.ros.scan import ROW, Scan
from demoreel.model.column import Array
from demoreel.model.field import TEXT
from demoreel.model.wording import byte_size, counted
from demoreel.storage.index_cache import recall, remember
from demoreel.storage.lru_cache import LRUCache
from demoreel.storage.source_file import SourceFile

_KIND = "ros-index-1"
_BATCH = 1 << 16
_MOST_REMEMBERED_MESSAGES = 2_000_000


_CONTAINERS: dict[str | None, ModuleType] = {"mcap": mcap_file, "bag": bag_file, "db3": sqlite_file}
MAX_METADATA_BYTES = 4 << 20


@dataclass(frozen=True)
class Topic:
    channel: Channel
    rows: Array
    """The rows have the dtype `ROW`, and are in stored order."""
    kept: Sequence[bytes] | None = None

    @property
    def is_stamped(self) -> bool:
        stamps = self.rows["stamp"]
        return bool(len(stamps) and stamps.all() and (len(stamps) == 1 or np.ptp(stamps)))


@dataclass(frozen=True)
class Store:
    """A store reads messages by their rows."""

    files: tuple[SourceFile, ...]
    chunks: Array
    """Each chunk has its file's number, its storage, its offset, its stored size and its size."""

    def read(self, row: Any, encoding: str) -> Bytes:
        number, storage, start, stored_size, chunk_size = self.chunks[row["chunk"]].tolist()
        file, offset, size = readable(self.files[number]), int(row["offset"]), int(row["size"])
        data: Bytes
        if storage == Storage.PLAIN:
            data = file.read(offset, size)
        elif storage == Storage.ROWS:
            data = sqlite_file.read_row(file, offset)
        else:
            chunk = _CHUNKS.get_or_make(
                (file, start),
                lambda: inflate(Storage(storage), file.read(start, stored_size), chunk_size),
            )
            data = memoryview(chunk)[offset : offset + size]
        return unwrapped(data) if encoding == "cdr" else data


@dataclass(frozen=True)
class LogIndex:
    store: Store
    topics: Mapping[str, Topic]
    problems: Sequence[str]
    metadata: Mapping[str, Any]
    attachments: Sequence[str]

    def payload(self, name: str, position: int) -> Bytes:
        topic = self.topics[name]
        if topic.kept:
            return topic.kept[position]
        return self.store.read(topic.rows[position], topic.channel.encoding)

    def message(self, name: str, position: int) -> Any:
        return decoder(self.topics[name].channel)(self.payload(name, position))

    def in_stored_order(self, names: Sequence[str]) -> Iterator[tuple[str, int]]:
        """Yield each message of these topics, in an order that needs no chunk twice."""
        chunks = [self.topics[name].rows["chunk"] for name in names]
        starts = np.cumsum([0, *map(len, chunks)])
        order = np.argsort(np.concatenate([np.zeros(0, np.int32), *chunks]), kind="stable")
        for batch in np.array_split(order, len(order) // _BATCH + 1):
            numbers = np.searchsorted(starts, batch, "right") - 1
            positions = (batch - starts[numbers]).tolist()
            yield from zip([names[number] for number in numbers], positions, strict=True)

    @property
    def damage(self) -> str | None:
        """Say what is wrong, and how much can be read in spite of it."""
        if not self.problems:
            return None
        times = [topic.rows["logged"] for topic in self.topics.values() if len(topic.rows)]
        if not times:
            return f"{' and '.join(self.problems)}; no message can be read"
        seconds = (max(map(np.max, times)) - min(map(np.min, times))) / 1e9
        size = byte_size(sum(file.size for file in self.store.files))
        return (
            f"{' and '.join(self.problems)}; its {size} give "
            f"{counted(sum(map(len, times)), 'message')} over {seconds:.2f} s"
        )


def files_of(log: Log) -> tuple[SourceFile, ...]:
    return tuple(filter(None, map(SourceFile.find, log.files)))


def looks_whole(log: Log) -> bool:
    """Say whether a log is whole, going by a few bytes of each file."""
    files = files_of(log)
    return not read_bag_metadata(log).problems and all(
        needs_copy(file) or _CONTAINERS[container_of(file.path)].looks_whole(file) for file in files
    )


def index_log(log: Log) -> LogIndex:
    files = files_of(log)
    index = _INDEXES.get_or_make(files, lambda: _index_files(files))
    bag = read_bag_metadata(log)
    gone = ["a file of it is gone"] if len(files) < len(log.files) else []
    problems = [*bag.problems, *gone, *index.problems]
    return replace(index, problems=problems, metadata={**index.metadata, **bag.values})


def _index_file(file: SourceFile) -> LogIndex:
    # A database's write-ahead log can grow while the database stays the same.
    opened = readable(file)
    if content := recall(opened, _KIND):
        with suppress(KeyError, TypeError, ValueError, zlib.error):
            return _from_json(file, content)
    scan = Scan()
    try:
        _CONTAINERS[container_of(file.path)].scan_file(opened, scan)
    except UnreadableError as error:
        scan.report(error)
    topics: dict[str, Topic] = {}
    for track in scan.tracks.values():
        name = track.channel.topic
        name = f"{name}#{track.channel.type}" if name in topics else name
        topics[name] = Topic(track.channel, np.frombuffer(track.rows, ROW), track.kept)
    store = Store((file,), np.array([(0, *chunk) for chunk in scan.chunks], np.int64))
    index = LogIndex(store, topics, list(scan.problems), scan.metadata, scan.attachments)
    if sum(len(topic.rows) for topic in topics.values()) <= _MOST_REMEMBERED_MESSAGES:
        remember(opened, _KIND, _to_json(index))
    return index


def _index_files(files: tuple[SourceFile, ...]) -> LogIndex:
    if len(files) == 1:
        return _index_file(files[0])
    metadata: dict[str, Any] = {}
    attachments: list[str] = []
    chunks = [np.zeros((0, 5), np.int64)]
    pieces: dict[str, list[Topic]] = {}
    problems = []
    for number, part in enumerate(map(_index_file, files)):
        for name, topic in part.topics.items():
            rows = topic.rows.copy()
            rows["chunk"] += sum(map(len, chunks))
            pieces.setdefault(name, []).append(Topic(topic.channel, rows))
        chunks.append(part.store.chunks + np.array([number, 0, 0, 0, 0]))
        problems += [f"{problem} in {files[number].path.name}" for problem in part.problems]
        metadata |= part.metadata
        attachments += part.attachments
    topics = {
        name: Topic(found[0].channel, np.concatenate([topic.rows for topic in found]))
        for name, found in pieces.items()
    }
    return LogIndex(Store(files, np.concatenate(chunks)), topics, problems, metadata, attachments)


def channel_to_json(channel: Channel) -> list[str]:
    return [*channel[:-1], base64.b64encode(channel.definition).decode()]


def channel_from_json(content: Sequence[str]) -> Channel:
    topic, name, encoding, language, definition = content
    return Channel(topic, name, encoding, language, base64.b64decode(definition))


def _to_json(index: LogIndex) -> dict[str, Any]:
    return {
        "chunks": pack(index.store.chunks),
        "topics": {n: [channel_to_json(t.channel), pack(t.rows)] for n, t in index.topics.items()},
        "problems": index.problems,
        "metadata": index.metadata,
        "attachments": index.attachments,
    }


def _from_json(file: SourceFile, content: dict[str, Any]) -> LogIndex:
    topics = {
        name: Topic(channel_from_json(channel), unpack(rows))
        for name, (channel, rows) in content["topics"].items()
    }
    store = Store((file,), unpack(content["chunks"]))
    return LogIndex(store, topics, content["problems"], content["metadata"], content["attachments"])


def _index_bytes(index: LogIndex) -> int:
    return sum(
        len(topic.channel.definition) + topic.rows.nbytes + sum(map(len, topic.kept or ()))
        for topic in index.topics.values()
    )


_CHUNKS: LRUCache[bytes] = LRUCache(32 << 20, len)
_INDEXES: LRUCache[LogIndex] = LRUCache(16 << 20, _index_bytes)


def pack(values: Array) -> list[Any]:
    if values.dtype == TEXT:
        return [None, values.shape, values.tolist()]
    data = base64.b64encode(zlib.compress(values.tobytes(), 1)).decode()
    return [np.lib.format.dtype_to_descr(values.dtype), values.shape, data]


def unpack(packed: list[Any]) -> Array:
    described, shape, data = packed
    if described is None:
        return np.array(data, TEXT)
    dtype = np.dtype(described if isinstance(described, str) else list(map(tuple, described)))
    return np.frombuffer(zlib.decompress(base64.b64decode(data)), dtype).reshape(shape)


@dataclass(frozen=True)
class BagMetadata:
    problems: tuple[str, ...] = ()
    values: dict[str, str] = field(default_factory=dict)


def read_bag_metadata(log: Log) -> BagMetadata:
    file = None if log.path in log.files else SourceFile.find(log.path / BAG_METADATA)
    return _read_bag_metadata(file, log) if file else BagMetadata()


@lru_cache(maxsize=1024)
def _read_bag_metadata(file: SourceFile, log: Log) -> BagMetadata:
    if file.size > MAX_METADATA_BYTES:
        return BagMetadata((f"{BAG_METADATA} is past the limit of {MAX_METADATA_BYTES >> 20} MiB",))
    yaml = library("ruamel.yaml")
    try:
        content = yaml.YAML(typ="safe").load(file.read(0, file.size))["rosbag2_bagfile_information"]
        listed = [PureWindowsPath(name).name for name in content["relative_file_paths"]]
        custom = dict(content.get("custom_data") or {})
    except (yaml.YAMLError, LookupError, TypeError, ValueError, AttributeError, RecursionError):
        return BagMetadata((f"{BAG_METADATA} cannot be read",))
    present = {path.name.removesuffix(".zstd") for path in log.files}
    missing = [name for name in listed if name.removesuffix(".zstd") not in present]
    # People rename a bag's files and leave the list alone.
    problems = (f"it lacks {', '.join(missing[:5])}",) if len(present) < len(listed) else ()
    plain = str | int | float
    values = {f"custom_data/{k}": str(v) for k, v in custom.items() if isinstance(v, plain)}
    return BagMetadata(problems if missing else (), values)
