"""Read an mp4 file's table of video samples.

PyAV's `index_entries` lacks the display times, which B-frames need, and its demuxer reads every
byte to list them. benchmarks/load_training.py compares the three.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, Protocol

import numpy as np

from demoreel.model.column import Array
from demoreel.model.errors import ParsingError
from demoreel.model.stored import VideoStream

MAX_FRAMES = 1 << 24
_MAX_HEADER_BYTES = 256 << 20
_CODECS = {
    b"avc1": ("h264", b"avcC"),
    b"avc3": ("h264", b"avcC"),
    b"hvc1": ("hevc", b"hvcC"),
    b"hev1": ("hevc", b"hvcC"),
    b"av01": ("av1", b"av1C"),
}
_JPEG_OBJECT = re.compile(rb"\0{4}\x03[\x80-\xff]{0,3}...\0\x04[\x80-\xff]{0,3}.\x6c", re.DOTALL)
"""This matches an MPEG-4 stream descriptor, as far as the object type that means JPEG."""
_VISUAL_ENTRY_BYTES = 78
_MATRIX_OFFSETS = (40, 52)
"""A track's header has its display matrix at one of these offsets, by its version."""
_UPRIGHT = struct.pack(">9i", 1 << 16, 0, 0, 0, 1 << 16, 0, 0, 0, 1 << 30)

Boxes = dict[bytes, bytes]


class VideoError(ParsingError):
    """A video file, or a frame in it, cannot be read."""


class Readable(Protocol):
    @property
    def size(self) -> int: ...

    def read(self, offset: int, size: int) -> bytes: ...


class Samples(NamedTuple):
    """The arrays hold one entry for each packet, in decoding order."""

    stream: VideoStream
    offsets: Array
    sizes: Array
    keyframes: Array
    seconds: Array
    """These are the display times. Packets before 0 only serve to decode others."""


class Orientation(NamedTuple):
    """A player turns a stored frame by transposing it first, and then flipping it."""

    transposed: bool = False
    flip_horizontal: bool = False
    flip_vertical: bool = False


def read_samples(file: Readable) -> Samples | None:
    """Return None for what only FFmpeg can index: other containers or codecs, fragments, edits."""
    with _parsing():
        movie = _movie(file)
        track = _video_track(movie)
        return _from_track(track) if track and b"mvex" not in dict(movie) else None


def read_orientation(file: Readable) -> Orientation:
    """Return what the video track's rotation tag asks for, to the nearest quarter turn."""
    with _parsing():
        header = _video_track(_movie(file)).get(b"tkhd")
        if header is None:
            return Orientation()
        a, b, _, c, d = struct.unpack_from(">5i", header, _MATRIX_OFFSETS[header[0]])
    return Orientation(True, c < 0, b < 0) if abs(b) > abs(a) else Orientation(False, a < 0, d < 0)


def without_rotation(template: bytes) -> bytes:
    """Return an mp4 file of one track, whose index comes last, with its rotation tag cleared."""
    header = template.rindex(b"tkhd") + 4
    start = header + _MATRIX_OFFSETS[template[header]]
    return template[:start] + _UPRIGHT + template[start + len(_UPRIGHT) :]


@contextmanager
def _parsing() -> Iterator[None]:
    try:
        yield
    except (KeyError, IndexError, ValueError, ZeroDivisionError, struct.error) as error:
        raise VideoError("the mp4 file's index is damaged") from error


def _movie(file: Readable) -> list[tuple[bytes, bytes]]:
    for kind, start, stop in _walk(file.read, file.size):
        if kind == b"moov" and stop <= file.size and stop - start <= _MAX_HEADER_BYTES:
            return list(_children(file.read(start, stop - start)))
    return []


def _walk(read: Callable[[int, int], bytes], end: int) -> Iterator[tuple[bytes, int, int]]:
    position = 0
    while position + 8 <= end:
        size, kind = struct.unpack(">I4s", read(position, 8))
        header = 16 if size == 1 and position + 16 <= end else 8
        if header == 16:
            (size,) = struct.unpack(">Q", read(position + 8, 8))
        if size < header or not kind.isascii():
            return
        yield kind, position + header, position + size
        position += size


def _children(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    for kind, start, stop in _walk(lambda at, size: data[at : at + size], len(data)):
        yield kind, data[start:stop]


def _video_track(movie: list[tuple[bytes, bytes]]) -> Boxes:
    tracks = (dict(_children(data)) for kind, data in movie if kind == b"trak")
    return next((t for t in tracks if dict(_children(t[b"mdia"]))[b"hdlr"][8:12] == b"vide"), {})


def _from_track(track: Boxes) -> Samples | None:
    media = dict(_children(track[b"mdia"]))
    tables = dict(_children(dict(_children(media[b"minf"]))[b"stbl"]))
    stream, start = _stream(tables[b"stsd"]), _edit_start(track)
    if stream is None or start is None or b"stsz" not in tables:
        return None
    common, count = struct.unpack_from(">II", tables[b"stsz"], 4)
    if count > MAX_FRAMES:
        raise VideoError(f"the video is past the limit of {MAX_FRAMES:,} frames")
    sizes = np.full(count, common) if common else _table(tables[b"stsz"][4:], ">u4", 1)[:, 0]
    durations = _expand(_table(tables[b"stts"], ">u4", 2), count)
    ticks = np.cumsum(durations) - durations - start
    if b"ctts" in tables:
        ticks += _expand(_table(tables[b"ctts"], ">i4", 2), count)
    keyframes = np.full(count, b"stss" not in tables)
    if b"stss" in tables:
        keyframes[_table(tables[b"stss"], ">u4", 1)[:, 0] - 1] = True
    header = media[b"mdhd"]
    (timescale,) = struct.unpack_from(">I", header, 20 if header[0] else 12)
    return Samples(stream, _offsets(tables, sizes), sizes, keyframes, ticks * (1 / timescale))


def _stream(descriptions: bytes) -> VideoStream | None:
    (tag, entry), *others = _children(descriptions[8:])
    if others or tag not in (*_CODECS, b"mp4v"):
        return None
    width, height = struct.unpack_from(">HH", entry, 24)
    records = dict(_children(entry[_VISUAL_ENTRY_BYTES:]))
    if tag == b"mp4v":
        is_jpeg = _JPEG_OBJECT.match(records.get(b"esds", b""))
        return VideoStream("mjpeg", height, width, b"") if is_jpeg else None
    codec, record = _CODECS[tag]
    return VideoStream(codec, height, width, records[record])


def _edit_start(track: Boxes) -> int | None:
    """Return the time at which a single edit starts to play the media."""
    edits = dict(_children(track.get(b"edts", b""))).get(b"elst")
    if edits is None:
        return 0
    count, _, start = struct.unpack_from(">IQq" if edits[0] else ">IIi", edits, 4)
    return int(start) if count == 1 and start >= 0 else None


def _table(box: bytes, dtype: str, columns: int) -> Array:
    (rows,) = struct.unpack_from(">I", box, 4)
    return np.frombuffer(box, dtype, rows * columns, 8).astype(np.int64).reshape(rows, columns)


def _expand(runs: Array, count: int) -> Array:
    if (runs[:, 0] < 0).any() or runs[:, 0].sum() != count:
        raise ValueError("the tables disagree")
    return np.repeat(runs[:, 1], runs[:, 0])


def _offsets(tables: Boxes, sizes: Array) -> Array:
    wide = b"co64" in tables
    chunks = (_table(tables[b"co64"], ">u8", 1) if wide else _table(tables[b"stco"], ">u4", 1))[
        :, 0
    ]
    runs = _table(tables[b"stsc"], ">u4", 3)
    spans = np.diff(runs[:, 0], append=len(chunks) + 1)
    per_chunk = _expand(np.stack([spans, runs[:, 1]], axis=1), len(chunks))
    chunk = _expand(np.stack([per_chunk, np.arange(len(chunks))], axis=1), len(sizes))
    before = np.cumsum(sizes) - sizes
    first = (np.cumsum(per_chunk) - per_chunk)[chunk]
    return np.asarray(chunks[chunk] + before - before[first])
