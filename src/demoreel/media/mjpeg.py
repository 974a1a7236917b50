"""Check which JPEG files can be the packets of MJPEG video, and describe their stream."""

from __future__ import annotations

import io
import struct
from typing import cast

import av
import simplejpeg

from demoreel.model.field import shape_text
from demoreel.model.stored import JPEG_MAGIC, PNG_MAGIC

MJPEG = "mjpeg"
"""This is FFmpeg's name for the codec."""

_PIXEL_FORMATS = {
    ("YCbCr", "420"): "yuvj420p",
    ("YCbCr", "422"): "yuvj422p",
    ("YCbCr", "444"): "yuvj444p",
    ("Gray", "Gray"): "gray",
}
_SEGMENT = struct.Struct(">BBH")
_HUFFMAN_FRAMES = (0xC0, 0xC1, 0xC2)
_SCAN, _APP1, _COMMENT = 0xDA, 0xE1, 0xFE
_END = b"\xff\xd9"
_TURNED = tuple(
    struct.pack(f"{order}HHIH", 0x0112, 3, 1, turn) for order in "<>" for turn in range(2, 9)
)
"""These are EXIF's orientation entries, in either byte order, for every value but upright."""


class NotAPacketError(Exception):
    """Video decoders would fail on an image file, or show other pixels than a JPEG decoder."""


def packet_format(data: bytes, size: tuple[int, int]) -> str:
    """Return the pixel format of a JPEG file as a video frame, without decoding it.

    Raises:
        NotAPacketError: The file is not whole, not of this height and width, or of a kind that
            video decoders read differently. The message gives the reason.
    """
    if not data.startswith(JPEG_MAGIC):
        raise NotAPacketError("it is PNG" if data.startswith(PNG_MAGIC) else "it is not JPEG")
    try:
        height, width, colours, sampling = simplejpeg.decode_jpeg_header(data)
        scan = _check_segments(data)
    except (ValueError, KeyError, struct.error) as error:
        raise NotAPacketError("its JPEG header is not a standard one") from error
    if data.rfind(_END) < scan:
        raise NotAPacketError("its JPEG file has no end marker")
    if (height, width) != size:
        raise NotAPacketError(f"it is {height}x{width}, not {shape_text(size)}")
    if (colours, sampling) not in _PIXEL_FORMATS:
        raise NotAPacketError(f"its JPEG file stores colour as {colours} {sampling}")
    return _PIXEL_FORMATS[colours, sampling]


def _check_segments(data: bytes) -> int:
    """Return where the first scan starts."""
    position, is_huffman = 2, False
    while True:
        prefix, marker, length = _SEGMENT.unpack_from(data, position)
        if prefix != 0xFF:
            raise ValueError("no marker")
        if marker == _SCAN:
            break
        end = position + (1 if marker == 0xFF else 2 + length)
        if marker in _HUFFMAN_FRAMES:
            is_huffman = data[position + 4] == 8
        elif marker == _APP1 and any(entry in data[position:end] for entry in _TURNED):
            raise NotAPacketError("it has an EXIF rotation, which only some decoders obey")
        elif marker == _COMMENT and data.startswith(b"CS=ITU601", position + 4):
            raise NotAPacketError("it declares a limited range, which only some decoders obey")
        position = end
    if not is_huffman:
        raise NotAPacketError("it is not 8-bit JPEG with Huffman coding")
    return position


def mjpeg_template(first: bytes, size: tuple[int, int]) -> bytes:
    """Return an mp4 file of one frame, from which a muxer copies the stream's parameters."""
    template = io.BytesIO()
    with av.open(template, "w", "mp4") as container:
        stream = cast(av.VideoStream, container.add_stream(MJPEG, rate=1))
        # The file does not store the pixel format. Decoders take it from each frame.
        context = stream.codec_context
        context.height, context.width, context.pix_fmt = *size, "yuvj420p"
        packet = av.Packet(first)
        packet.stream, packet.pts, packet.dts, packet.is_keyframe = stream, 0, 0, True
        container.mux_one(packet)
    return template.getvalue()
