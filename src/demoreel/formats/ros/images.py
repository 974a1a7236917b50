"""Describe image messages, and decode their pixels."""

from __future__ import annotations

import re
import struct
from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from demoreel.formats.ros.decoding import Channel
from demoreel.formats.ros.errors import UnreadableError
from demoreel.formats.ros.message_paths import member_names
from demoreel.media.images import ImageError, decode_image, describe_image
from demoreel.media.raw_pixels import PixelLayout, unpack_pixels
from demoreel.media.rvl import decode_rvl
from demoreel.model.column import Array
from demoreel.model.stored import PNG_MAGIC

_IMAGE_TYPES = ("Image", "RawImage", "CompressedImage", "CompressedVideo")
_RGB, _BGR = (0, 1, 2), (2, 1, 0)
_LAYOUTS = {
    "rgb8": PixelLayout("uint8", 3, _RGB),
    "rgba8": PixelLayout("uint8", 4),
    "bgr8": PixelLayout("uint8", 3, _BGR),
    "bgra8": PixelLayout("uint8", 4, (*_BGR, 3)),
    "8uc3": PixelLayout("uint8", 3, _BGR),
    "8uc4": PixelLayout("uint8", 4, (*_BGR, 3)),
    "mono8": PixelLayout("uint8", 1),
    "mono16": PixelLayout("uint16", 1),
    "rgb16": PixelLayout("uint16", 3, _RGB),
    "bgr16": PixelLayout("uint16", 3, _BGR),
    **dict.fromkeys(("yuv422", "uyvy"), PixelLayout("uint8", 2, ffmpeg="uyvy422")),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), PixelLayout("uint8", 2, ffmpeg="yuyv422")),
    **{name: PixelLayout("uint8", 1, ffmpeg=name) for name in ("nv12", "nv21")},
    **{
        f"bayer_{order}8": PixelLayout("uint8", 1, ffmpeg=f"bayer_{order}8")
        for order in ("rggb", "bggr", "gbrg", "grbg")
    },
}
_OPENCV_TYPE = re.compile(r"(8|16|32|64)([usf])c([1-4]?)")
_DEPTH_HEADER = struct.Struct("<iff")


class Form(str, Enum):
    """The form says how a topic's messages become a field's values."""

    NUMBERS = "numbers"
    JOINTS = "joints"
    TEXT = "text"
    PIXELS = "pixels"
    FILES = "files"
    """Each message holds one standard image file."""
    VIDEO = "video"


class ImageInfo(NamedTuple):
    """This is what a topic's first message says of its images."""

    form: Form
    encoding: str
    shape: tuple[int, int, int]
    dtype: np.dtype[Any]
    depth_unit: str | None = None
    """The unit is set only if the message declares it."""
    has_alpha: bool = False
    """A fourth channel that is the same in every pixel is only padding, and does not count."""


def holds_images(channel: Channel) -> bool:
    return channel.short_type in _IMAGE_TYPES


def encoding_of(message: Any) -> str:
    members = member_names(message)
    name = "encoding" if "encoding" in members else "format"
    needed = {name, "data", *(("height", "width", "step") if name == "encoding" else ())}
    if not needed.issubset(members):
        raise UnreadableError("its type has the name of an image, but not the fields of one")
    return str(getattr(message, name)).lower()


def is_video(message: Any) -> bool:
    encoding = encoding_of(message)
    if encoding in ("h265", "hevc", "vp9", "av1"):
        raise UnreadableError(f"it is {encoding} video, and only H.264 messages are read")
    return encoding in ("h264", "h.264")


def describe_message(message: Any) -> ImageInfo:
    """Describe an image message that is not video."""
    encoding = encoding_of(message)
    if _is_raw(message) or _is_recoded_depth(encoding):
        pixels = pixels_of(message)
        metres = getattr(message, "depth_units", 0)
        unit = {"0": None, "0.001": "mm", "1": "m"}.get(f"{metres:g}", f"{metres:g} m")
        height, width, channels = pixels.shape
        shape = (height, width, channels)
        return ImageInfo(Form.PIXELS, encoding, shape, pixels.dtype, unit, has_alpha(pixels))
    shape, dtype = describe_image(file_of(message))
    varies = shape[2] in (2, 4) and dtype == np.uint8 and has_alpha(_rgba_of(message))
    return ImageInfo(Form.FILES, encoding, shape, dtype, None, varies)


def has_alpha(pixels: Array) -> bool:
    return pixels.shape[2] == 4 and bool(np.ptp(pixels[..., 3]))


def alpha_of(message: Any) -> Array:
    pixels = _rgba_of(message)
    if pixels.shape[2] != 4:
        raise ImageError("the image has no alpha channel, where the first had one")
    return pixels[..., 3]


def _rgba_of(message: Any) -> Array:
    if _is_raw(message):
        return pixels_of(message)
    return decode_image(file_of(message), (None, None, 4), np.dtype(np.uint8))


def file_of(message: Any) -> bytes:
    data = bytes(message.data)
    has_header = "compresseddepth" in encoding_of(message) and not data.startswith(PNG_MAGIC)
    return data[_DEPTH_HEADER.size :] if has_header else data


def pixels_of(message: Any) -> Array:
    """Return the pixels of a raw image, or of compressed depth that is more than a PNG file."""
    encoding = encoding_of(message)
    if _is_raw(message):
        big_endian = bool(getattr(message, "is_bigendian", False))
        size = message.height, message.width, message.step
        return unpack_pixels(message.data, _layout(encoding), *size, big_endian)
    data = bytes(message.data)
    if len(data) < _DEPTH_HEADER.size + 8:
        raise ImageError("the image cannot be decoded (it is cut short)")
    _, scale, offset = _DEPTH_HEADER.unpack_from(data)
    data = data[_DEPTH_HEADER.size :]
    if encoding.endswith("rvl"):
        width, height = struct.unpack_from("<II", data)
        levels = decode_rvl(data[8:], height, width)
    else:
        levels = decode_image(data, (None, None, 1), np.dtype(np.uint16))
    if not encoding.startswith("32fc1"):
        return levels
    # Metres are stored as inverse depth, with 0 for no reading.
    with np.errstate(divide="ignore", invalid="ignore"):
        metres = np.float32(scale) / (levels.astype(np.float32) - np.float32(offset))
    return np.where(levels == 0, np.float32("nan"), metres)


def _is_raw(message: Any) -> bool:
    return "encoding" in member_names(message)


def _is_recoded_depth(encoding: str) -> bool:
    is_plain_png = not encoding.startswith("32fc1") and not encoding.endswith("rvl")
    return "compresseddepth" in encoding and not is_plain_png


def _layout(encoding: str) -> PixelLayout:
    if encoding in _LAYOUTS:
        return _LAYOUTS[encoding]
    if (match := _OPENCV_TYPE.fullmatch(encoding)) and not encoding.startswith("8f"):
        kind = {"u": "uint", "s": "int", "f": "float"}[match[2]]
        return PixelLayout(kind + match[1], int(match[3] or 1))
    raise ImageError(f"the image has the unknown encoding {encoding!r}")
