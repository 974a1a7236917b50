"""Index a video's frames, so that any of them can be decoded or copied without seeking."""

from __future__ import annotations

import io
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, Protocol

import numpy as np

from demoreel.media.ffmpeg_images import MAX_PIXELS
from demoreel.media.mp4 import (
    MAX_FRAMES,
    Readable,
    Samples,
    VideoError,
    read_samples,
    without_rotation,
)
from demoreel.model.column import Array
from demoreel.model.errors import Place
from demoreel.model.stored import CopyablePackets, Packet, VideoStream

if TYPE_CHECKING:
    import av

MISSING = -1
"""This frame number marks a step for which the video has no frame."""

_CACHED_INDEXES = 256
_READ_AT_ONCE = 1 << 20
_BLOCK_HEAD = 64
_SHORTEST_HEADER = 4
_CONTAINERS = "mov,mp4,m4a,3gp,3g2,mj2,avi,matroska,webm"
"""These store samples as plain byte ranges. A playlist could make FFmpeg open other files."""


class VideoFile(Readable, Protocol):
    """This is what an index needs of a `SourceFile`. Equal files have equal content."""

    @property
    def path(self) -> Path: ...

    def open(self) -> BinaryIO: ...

    def __hash__(self) -> int: ...


class VideoIndex(ABC):
    """A *frame* is numbered in display order, and a *packet* in decoding order."""

    def __init__(self, stream: VideoStream, seconds: Array, keyframes: Array) -> None:
        """Take `seconds` and `keyframes` in decoding order."""
        self.stream = stream
        self._keyframes = keyframes
        self.packet_of = np.argsort(seconds, kind="stable").astype(np.int32)
        self.frame_of = np.argsort(self.packet_of).astype(np.int32)
        self.seconds = seconds[self.packet_of]
        """The display times are in display order here."""
        self._keys = np.sort(self.frame_of[keyframes])
        self.reordered = bool((np.diff(self.packet_of) < 0).any())

    def __len__(self) -> int:
        return len(self.seconds)

    @property
    def first_shown(self) -> int:
        return int(np.searchsorted(self.seconds, -1e-6))

    def starting_packet(self, frame: int) -> int:
        """Return where decoding must start for the frame."""
        keys = self._keys.data
        earlier = bisect_right(keys, frame)
        if not earlier:
            raise VideoError("the video has no keyframe before this frame")
        return self.packet_of.data[keys[earlier - 1]]

    def copyable(self, frames: Array) -> CopyablePackets | None:
        """Return the packets of consecutive frames that start at a keyframe and need no others."""
        if not len(frames) or (np.diff(frames) != 1).any() or frames[-1] >= len(self):
            return None
        packets = self.packet_of[frames]
        first = int(packets[0])
        closed = packets.min() == first and packets.max() == first + len(frames) - 1
        if not (closed and self._keyframes[first]):
            return None
        run = slice(first, first + len(frames))
        leads = self.frame_of[run] - frames[0] - np.arange(len(frames))
        read = partial(self._packets, run, leads)
        return CopyablePackets(self.stream, read, self.template, int(-leads.min()))

    @abstractmethod
    def read_packet(self, packet: int) -> bytes: ...

    @abstractmethod
    def template(self) -> bytes: ...

    def read_run(self, run: slice) -> Iterator[bytes]:
        return map(self.read_packet, range(run.start, run.stop))

    def _packets(self, run: slice, leads: Array) -> Iterator[Packet]:
        return map(Packet, self.read_run(run), self._keyframes[run].tolist(), leads.tolist())


class _FileIndex(VideoIndex):
    def __init__(self, file: VideoFile, samples: Samples) -> None:
        super().__init__(samples.stream, samples.seconds, samples.keyframes)
        self._file = file
        self._offsets = samples.offsets
        self._sizes = samples.sizes.astype(np.uint32)

    def read_packet(self, packet: int) -> bytes:
        return self._file.read(self._offsets.item(packet), self._sizes.item(packet))

    def template(self) -> bytes:
        return _template(self._file)

    def read_run(self, run: slice) -> Iterator[bytes]:
        """Neighbouring packets are read together."""
        offsets, sizes = self._offsets[run], self._sizes[run]
        last = int((offsets + sizes).max())
        window, start = b"", 0
        for offset, size in zip(offsets.tolist(), sizes.tolist(), strict=True):
            if not start <= offset <= start + len(window) - size:
                wanted = max(size, min(_READ_AT_ONCE, last - offset))
                window, start = self._file.read(offset, wanted), offset
            yield window[offset - start : offset - start + size]


@contextmanager
def video_errors(place: Place) -> Iterator[None]:
    try:
        yield
    except VideoError as error:
        raise error.at(place) from error


@lru_cache(maxsize=_CACHED_INDEXES)
def index_video(file: VideoFile) -> VideoIndex:
    """Index a video, or raise `VideoError`.

    Frames that lie past the end of a cut file are left out.
    """
    samples = read_samples(file) or _scan(file)
    if samples.stream.height * samples.stream.width > MAX_PIXELS:
        raise VideoError(f"the video is past the limit of {MAX_PIXELS:,} pixels")
    present = (samples.offsets >= 0) & (samples.offsets + samples.sizes <= file.size)
    count = len(present) if present.all() else int(present.argmin())
    seconds = samples.seconds
    if count < len(present):
        # With B-frames, the last packets that are left may be shown after one that is lost.
        sound = seconds[:count] < seconds[count:].min()
        count = count if sound.all() else int(sound.argmin())
    return _FileIndex(file, Samples(samples.stream, *(column[:count] for column in samples[1:])))


def _open(source: BinaryIO) -> av.container.InputContainer:
    import av  # An ordinary mp4 file is indexed without this import, which is slow.

    container = av.open(source, "r", container_options={"format_whitelist": _CONTAINERS})
    if not container.streams.video or container.streams.video[0].codec_context is None:
        container.close()
        raise VideoError("the file holds no video that can be decoded", "truncated-file")
    return container


def _scan(file: VideoFile) -> Samples:
    import av

    try:
        with file.open() as source, _open(source) as container:
            stream = container.streams.video[0]
            rows, in_blocks = [], "matroska" in container.format.name
            for packet in container.demux(stream):
                time = packet.dts if packet.pts is None else packet.pts
                if packet.size and packet.pos is not None and time is not None:
                    at = _in_block(file, packet.pos, bytes(packet)) if in_blocks else packet.pos
                    rows.append((at, packet.size, packet.is_keyframe, time))
                if len(rows) > MAX_FRAMES:
                    raise VideoError(f"the video is past the limit of {MAX_FRAMES:,} frames")
            context = stream.codec_context
            name, header = context.codec.canonical_name, bytes(context.extradata or b"")
            described = VideoStream(name, context.height, context.width, header)
            tick, start = float(stream.time_base or 0), stream.start_time or 0
    except (av.FFmpegError, OSError, ValueError) as error:
        if file.read(0, min(8, file.size)) == b"version ":
            problem = (
                "the file is a Git LFS pointer and not the video (`git lfs pull` fetches that)"
            )
            raise VideoError(problem) from error
        raise VideoError("the file is not a whole mp4 video", "truncated-file") from error
    offsets, sizes, keyframes, times = np.array(rows, np.int64).reshape(-1, 4).T
    return Samples(described, offsets, sizes, keyframes.astype(bool), (times - start) * tick)


def _in_block(file: VideoFile, start: int, packet: bytes) -> int:
    """Return where a Matroska packet's bytes are, which is after its block's short header."""
    head = packet[:_BLOCK_HEAD]
    found = file.read(start, min(2 * _BLOCK_HEAD, file.size - start)).find(head, _SHORTEST_HEADER)
    if found < 0:
        raise VideoError(
            "its frames are packed. `ffmpeg -i FILE -c copy FILE.mp4` makes a copy that can be read"
        )
    return start + found


def _template(file: VideoFile) -> bytes:
    import av

    template = io.BytesIO()
    try:
        with file.open() as source, _open(source) as original, av.open(template, "w", "mp4") as out:
            stream = original.streams.video[0]
            copy = out.add_stream_from_template(stream, opaque=True)
            packet = next(original.demux(stream))
            packet.stream, packet.pts, packet.dts = copy, 0, 0
            out.mux_one(packet)
    except (av.FFmpegError, OSError, ValueError) as error:
        raise VideoError("the file is not a whole mp4 video", "truncated-file") from error
    # Some decoders obey the tag and some do not, and it would hold for every episode in the file.
    return without_rotation(template.getvalue())
