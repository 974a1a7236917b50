"""Parse enough of streamed H.264 (Annex B) to tell which frames can be decoded."""

from __future__ import annotations

import io
from collections.abc import Iterator
from typing import NamedTuple

import av

from demoreel.media.ffmpeg_images import MAX_PIXELS
from demoreel.media.mp4 import VideoError
from demoreel.model.stored import VideoStream

_SLICE, _IDR_SLICE, _SEQUENCE_SET, _IMAGE_SET, _DELIMITER = 1, 5, 7, 8, 9
_START = b"\0\0\1"
_HIGH_PROFILES = (100, 110, 122, 244, 44, 83, 86, 118, 128, 138, 139, 134, 135)
_B_SLICE = 1


class Unit(NamedTuple):
    """This says what one message of a stream holds."""

    has_frame: bool
    keyframe: bool = False
    decodable: bool = False
    """This is True if all that the frame refers to came before it."""


class StreamFollower:
    """This class takes a stream's messages in order. Each holds at most one frame."""

    def __init__(self) -> None:
        self._parameter_sets: dict[tuple[int, int], bytes] = {}
        self._number_bits = 0
        self._has_planes = False
        self._next_number: int | None = None

    @property
    def header(self) -> bytes:
        """Return the parameter sets in force. Some encoders send them only once."""
        return b"".join(b"\0" + _START + unit for _, unit in sorted(self._parameter_sets.items()))

    def follow(self, data: bytes) -> Unit:
        found = None
        for unit in nal_units(data):
            kind = unit[0] & 31
            if kind in (_SEQUENCE_SET, _IMAGE_SET):
                bits = _Bits(unit[1:512])
                number = self._read_sequence_set(bits) if kind == _SEQUENCE_SET else bits.golomb()
                self._parameter_sets[kind, number & 255] = unit
            elif kind in (_SLICE, _IDR_SLICE):
                bits = _Bits(unit[1:40])
                first_block, slice_type = bits.golomb(), bits.golomb()
                if slice_type % 5 == _B_SLICE:
                    raise VideoError("it has B-frames, so its messages are not in time order")
                if found and not first_block:
                    raise VideoError("a message holds several frames")
                found = found or self._read_slice(bits, kind == _IDR_SLICE, bool(unit[0] & 0x60))
        return found or Unit(False)

    def _read_slice(self, bits: _Bits, keyframe: bool, is_reference: bool) -> Unit:
        if not self._number_bits or len(self._parameter_sets) < 2:
            return Unit(True)
        bits.golomb()
        bits.take(2 if self._has_planes else 0)
        number = bits.take(self._number_bits)
        # Frames count up from each keyframe, so a jump shows that one was lost on the way.
        decodable = keyframe or number == self._next_number
        following = (number + is_reference) % (1 << self._number_bits)
        self._next_number = following if decodable else None
        return Unit(True, keyframe, decodable)

    def _read_sequence_set(self, bits: _Bits) -> int:
        profile = bits.take(24) >> 16
        number = bits.golomb()
        if profile in _HIGH_PROFILES:
            full_colour = bits.golomb() == 3
            self._has_planes = full_colour and bool(bits.take(1))
            bits.golomb(), bits.golomb(), bits.take(1)
            for matrix in range((12 if full_colour else 8) if bits.take(1) else 0):
                if bits.take(1):
                    _skip_matrix(bits, 16 if matrix < 6 else 64)
        self._number_bits = min(bits.golomb(), 12) + 4
        return number


def nal_units(data: bytes) -> Iterator[bytes]:
    prefix, *units = data.split(_START)
    if data and (prefix.strip(b"\0") or not units):
        raise VideoError("it is not H.264 with start codes (Annex B)")
    return filter(None, (unit.rstrip(b"\0") for unit in units))


def length_prefixed(data: bytes, with_parameters: bool = False) -> bytes:
    """Return a frame as mp4 stores it, where the parameter sets go in the file's header."""
    apart = (_DELIMITER,) if with_parameters else (_SEQUENCE_SET, _IMAGE_SET, _DELIMITER)
    units = (unit for unit in nal_units(data) if unit[0] & 31 not in apart)
    return b"".join(len(unit).to_bytes(4, "big") + unit for unit in units)


def as_mp4(keyframe: bytes) -> tuple[VideoStream, bytes]:
    """Return the stream that starts with this keyframe and its parameter sets, and an mp4 of it."""
    file = io.BytesIO()
    limit = {"max_pixels": str(MAX_PIXELS)}
    try:
        with (
            av.open(io.BytesIO(keyframe), "r", "h264", options=limit) as source,
            av.open(file, "w", "mp4") as target,
        ):
            copy = target.add_stream_from_template(source.streams.video[0], opaque=True)
            packet = next(source.demux(source.streams.video[0]))
            packet.stream, packet.pts, packet.dts = copy, 0, 0
            target.mux_one(packet)
        with av.open(io.BytesIO(file.getvalue()), "r", "mp4", options=limit) as written:
            context = written.streams.video[0].codec_context
            header = bytes(context.extradata or b"")
            stream = VideoStream("h264", context.height, context.width, header)
    except (av.FFmpegError, OSError, ValueError, IndexError) as error:
        raise VideoError("the video's first keyframe cannot be decoded") from error
    if not 0 < stream.height * stream.width <= MAX_PIXELS:
        raise VideoError(f"the video is past the limit of {MAX_PIXELS:,} pixels")
    return stream, file.getvalue()


def _skip_matrix(bits: _Bits, size: int) -> None:
    scale = 8
    for _ in range(size):
        code = bits.golomb()
        scale = (scale + ((code + 1) // 2 if code % 2 else -(code // 2))) % 256
        if not scale:
            return


class _Bits:
    def __init__(self, escaped: bytes) -> None:
        data = escaped.replace(b"\0\0\3", b"\0\0")
        self._value, self._left = int.from_bytes(data, "big"), len(data) * 8

    def take(self, count: int) -> int:
        if count > self._left:
            raise VideoError("a header in it is cut short")
        self._left -= count
        taken, self._value = divmod(self._value, 1 << self._left)
        return taken

    def golomb(self) -> int:
        return self.take(2 * (self._left - self._value.bit_length()) + 1) - 1
