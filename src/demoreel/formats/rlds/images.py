"""Turn an image column into a record's image files, by copying or by encoding."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import av
import numpy as np
import simplejpeg

from demoreel.contract.options import WriteOptions
from demoreel.contract.outputs import Output
from demoreel.formats.rlds.features import Leaf
from demoreel.media.images import ImageError, decode_image, encode_jpeg, is_plain_jpeg
from demoreel.media.swapped_yuv import plane_rows
from demoreel.model.column import Array, Column
from demoreel.model.episode import Episode
from demoreel.model.errors import DamagedDataError
from demoreel.model.field import Field, Role
from demoreel.model.stored import PNG_MAGIC, EncodedImages

# FFmpeg's pixel formats, by the bytes of a value and the number of channels.
_PNG_FORMATS = {
    1: ("gray", "ya8", "rgb24", "rgba"),
    2: ("gray16be", "ya16be", "rgb48be", "rgba64be"),
}


@dataclass(frozen=True)
class ImagePlan:
    format: str = "png"
    """features.json declares this. TFDS goes by each file's own first bytes."""
    jpeg_level: int | None = None
    """This applies to frames that have to be encoded. None makes them PNG."""
    may_copy: bool = True
    expects_copy: bool = False
    takes_on_demand: bool = False
    """This allows files that an edit encodes, as a flip does with a JPEG's own tables."""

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
    """Check a JPEG by decoding it in grey at an eighth of its size, for a third of the cost."""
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
    """Encode with FFmpeg, since Pillow has no 16-bit colour. A float becomes four channels."""
    pixels = pixels.reshape(*pixels.shape[:2], -1)
    if pixels.dtype.kind == "f":
        pixels = np.ascontiguousarray(pixels, "<f4").view(np.uint8)
    height, width, channels = pixels.shape
    rows = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder(">")).view(np.uint8)
    frame = av.VideoFrame(width, height, _PNG_FORMATS[pixels.itemsize][channels - 1])
    plane = plane_rows(frame.planes[0])
    plane[:, : rows[0].size] = rows.reshape(height, -1)
    encoder = av.CodecContext.create("png", "w")
    encoder.width, encoder.height, encoder.pix_fmt = width, height, frame.format.name
    encoder.thread_count, encoder.options = 1, {"pred": "up", "compression_level": "1"}
    return b"".join(map(bytes, encoder.encode(frame)))
