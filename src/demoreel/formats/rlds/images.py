"""An image column as the image files of a record: its own where they will do, or new ones."""

from __future__ import annotations

import struct
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import simplejpeg

from demoreel.contract.options import WriteOptions
from demoreel.contract.outputs import Output
from demoreel.formats.rlds.features import Leaf
from demoreel.media.images import ImageError, decode_image, encode_jpeg, is_plain_jpeg
from demoreel.model.column import Array, Column
from demoreel.model.episode import Episode
from demoreel.model.errors import DamagedDataError
from demoreel.model.field import Field, Role
from demoreel.model.stored import PNG_MAGIC, EncodedImages

_PNG_COLOUR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}
_PNG_SUBTRACTS_ROW_ABOVE = 2


@dataclass(frozen=True)
class ImagePlan:
    format: str = "png"
    """What features.json declares. TFDS goes by each file's own first bytes."""
    jpeg_level: int | None = None
    """For frames that have to be encoded. None makes them PNG."""
    may_copy: bool = True
    expects_copy: bool = False
    takes_on_demand: bool = False
    """Whether to take files that an edit encodes, as a flip does with a JPEG's own tables."""

    def files(self, column: Column) -> Iterator[bytes]:
        own = _own_files(column, self.takes_on_demand) if self.may_copy else None
        if own is None:
            yield from map(self.encode, column)
            return
        for step, data in enumerate(own):
            if not _is_valid_jpeg(data, column.field):
                # Through the column, which names any corruption.
                pixels = column[step]
                if not data.startswith(PNG_MAGIC):
                    data = encode_png(pixels)
            yield data

    def encode(self, pixels: Array) -> bytes:
        return encode_jpeg(pixels, self.jpeg_level) if self.jpeg_level else encode_png(pixels)


def plan_images(
    output: Output, leaf: Leaf, tried: Sequence[Episode], options: WriteOptions
) -> ImagePlan:
    source, codec, copyable, takes_on_demand = output.parts[0], None, False, False
    for episode in filter(output.is_in, tried[:1]):
        with suppress(DamagedDataError):
            column = output.column(episode)
            if isinstance(stored := column.stored(), EncodedImages):
                codec = stored.codec
                takes_on_demand = codec == "jpeg" and not options.lossless
                copyable = _own_files(column, takes_on_demand) is not None
    is_colour = source.role is Role.CAMERA and source.dtype == np.uint8 and source.shape[2:] == (3,)
    if is_colour and not options.lossless and (options.quality or options.jpeg_quality):
        return ImagePlan("jpeg", options.jpeg_level, may_copy=False)
    was_lossy = (
        source.video
        or codec == "jpeg"
        or (leaf.image_format == "jpeg" and source.encoded and not copyable)
    )
    level = options.jpeg_level if is_colour and was_lossy and not options.lossless else None
    if copyable:
        sniffed = "jpeg" if codec == "jpeg" else "png"
        return ImagePlan(
            leaf.image_format or sniffed, level, expects_copy=True, takes_on_demand=takes_on_demand
        )
    return ImagePlan("jpeg" if level else "png", level)


def _own_files(column: Column, takes_on_demand: bool) -> Sequence[bytes] | None:
    # A float image's files are TFDS's own invention.
    return column.image_files(on_demand=takes_on_demand) if column.field.dtype.kind == "u" else None


def _is_valid_jpeg(data: bytes, field: Field) -> bool:
    """Decoding in grey at an eighth of the size meets all corruption, for a third of the cost."""
    is_8_bit = field.dtype == np.uint8 and field.shape[2:] in ((1,), (3,))
    if not (is_8_bit and is_plain_jpeg(data, field.shape)):
        return False
    try:
        if field.varies:
            return bool(decode_image(data, field.shape, field.dtype).size)
        simplejpeg.decode_jpeg(data, "GRAY", min_height=1, min_width=1)
    except (ValueError, KeyError, ImageError):
        return False
    return True


def encode_png(pixels: Array) -> bytes:
    """Pillow has no 16-bit colour, and spends most of its time choosing each row's filter."""
    pixels = pixels.reshape(*pixels.shape[:2], -1)
    if pixels.dtype.kind == "f":
        pixels = np.ascontiguousarray(pixels, "<f4").view(np.uint8)
    height, width, channels = pixels.shape
    plain = (
        np.ascontiguousarray(pixels, pixels.dtype.newbyteorder(">"))
        .view(np.uint8)
        .reshape(height, -1)
    )
    rows = np.empty((height, plain.shape[1] + 1), np.uint8)
    rows[:, 0], rows[0, 1:] = _PNG_SUBTRACTS_ROW_ABOVE, plain[0]
    np.subtract(plain[1:], plain[:-1], out=rows[1:, 1:])
    deflater = zlib.compressobj(1, strategy=zlib.Z_RLE)
    chunks = (
        b"IHDR"
        + struct.pack(">IIBB3x", width, height, 8 * pixels.itemsize, _PNG_COLOUR_TYPES[channels]),
        b"IDAT" + deflater.compress(rows.data) + deflater.flush(),
        b"IEND",
    )
    framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    return PNG_MAGIC + b"".join(framed)
