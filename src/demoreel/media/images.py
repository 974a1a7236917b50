"""Decode single images to a field's shape, and encode them."""

from __future__ import annotations

import io
from typing import Any

import numpy as np
import simplejpeg
from PIL import Image, UnidentifiedImageError

from demoreel.media.ffmpeg_images import MAX_PIXELS, FrameDecoder
from demoreel.model.column import Array
from demoreel.model.field import Shape, shape_text
from demoreel.model.stored import JPEG_MAGIC, PNG_MAGIC

_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "WEBP", "TIFF")
_TIFF_MAGIC = (b"II*\0", b"MM\0*")
_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
_JPEG_COLOURS = {1: "GRAY", 3: "RGB", 4: "RGBA"}
_DEEP_FORMATS = {1: "gray16be", 3: "rgb48be", 4: "rgba64be"}
_JPEG_SCAN, _JPEG_END = b"\xff\xda", b"\xff\xd9"
_EXIF_ORIENTATION = 0x0112


class ImageError(Exception):
    """An image file does not give the pixels that its field declares."""


def decode_image(data: bytes, shape: Shape, dtype: np.dtype[Any], swapped: bool = False) -> Array:
    """Return pixels as height x width x channel. The file's kind is sniffed.

    Grey, palette and alpha are converted to the declared channels, as TensorFlow does.
    """
    try:
        if dtype != np.uint8 and data.startswith(_TIFF_MAGIC):
            pixels = _decode_tiff(data, shape, dtype)
        elif dtype == np.uint16:
            pixels = _decode_deep(data, shape)
        elif data.startswith(JPEG_MAGIC) and shape[2] in _JPEG_COLOURS:
            return _decode_jpeg(data, shape, swapped)
        else:
            pixels = _decode_with_pillow(data, shape)
    except (ValueError, OSError, SyntaxError, Image.DecompressionBombError) as error:
        unknown = isinstance(error, UnidentifiedImageError)
        reason = "it is not an image file" if unknown else error
        raise ImageError(f"the image cannot be decoded ({reason})") from error
    pixels = pixels.reshape(*pixels.shape[:2], -1)
    return swap_channels(pixels) if swapped else pixels


def decode_jpeg_into(data: bytes, out: Array, swapped: bool = False) -> bool:
    """Decode straight into uint8 RGB of the file's own size.

    False if the file or `out` is unusual in any way. `decode_image` then copes, or says why not.
    """
    if not (data.startswith(JPEG_MAGIC) and out.flags.c_contiguous and out.dtype == np.uint8):
        return False
    try:
        # A larger image is refused before it is decoded, since it does not fit the buffer.
        pixels = simplejpeg.decode_jpeg(data, "BGR" if swapped else "RGB", buffer=out)
    except (ValueError, KeyError):
        return False
    return bool(pixels.shape == out.shape)


def swap_channels(pixels: Array) -> Array:
    """Return a copy with red and blue exchanged."""
    # Two strided copies are several times faster than copying a reversed view.
    swapped = pixels.copy()
    swapped[..., 0], swapped[..., 2] = pixels[..., 2], pixels[..., 0]
    return swapped


def describe_image(data: bytes) -> tuple[tuple[int, int, int], np.dtype[Any]]:
    """Return the shape and dtype of a file's pixels, from its header."""
    try:
        with Image.open(io.BytesIO(data), formats=_FORMATS) as image:
            _check_size(image.height, image.width, (None, None))
            channels = 3 if image.mode in ("P", "CMYK") else len(image.getbands())
            dtype = "float32" if image.mode == "F" else "uint8"
            if image.mode.startswith("I"):
                dtype = "int32" if (image.mode, image.format) == ("I", "TIFF") else "uint16"
            return (image.height, image.width, channels), np.dtype(dtype)
    except (ValueError, OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise ImageError("the image cannot be decoded (it is not an image file)") from error


def _check_size(height: int, width: int, shape: Shape) -> None:
    if height * width > MAX_PIXELS:
        raise ImageError(f"the image is {height}x{width}, past the limit of {MAX_PIXELS:,} pixels")
    if shape[0] not in (None, height) or shape[1] not in (None, width):
        raise ImageError(f"the image is {height}x{width}, not {shape_text(shape[:2])} as declared")


def _decode_jpeg(data: bytes, shape: Shape, swapped: bool) -> Array:
    try:
        height, width, *_ = simplejpeg.decode_jpeg_header(data)
        _check_size(height, width, shape)
        return np.asarray(
            simplejpeg.decode_jpeg(data, "BGR" if swapped else _JPEG_COLOURS[shape[2] or 3])
        )
    except (ValueError, KeyError) as error:
        # libjpeg complains alike of lost pixels and of the stray bytes that webcams leave.
        # FFmpeg can tell them apart, and Pillow overlooks both.
        if FrameDecoder().decode(data) is None:
            raise ValueError(error if isinstance(error, ValueError) else "bad header") from error
        pixels = _decode_with_pillow(data + _JPEG_END, shape)
        return swap_channels(pixels) if swapped else pixels.reshape(*pixels.shape[:2], -1)


def _decode_tiff(data: bytes, shape: Shape, dtype: np.dtype[Any]) -> Array:
    """Decode one channel of depth."""
    with Image.open(io.BytesIO(data), formats=["TIFF"]) as image:
        _check_size(image.height, image.width, shape)
        pixels = np.array(image)
    if pixels.ndim != 2 or not np.can_cast(pixels.dtype, dtype):
        raise ImageError(f"the image holds {pixels.dtype} values, not {dtype} as declared")
    return pixels.astype(dtype, copy=False)


def _decode_with_pillow(data: bytes, shape: Shape) -> Array:
    with Image.open(io.BytesIO(data), formats=_FORMATS) as image:
        _check_size(image.height, image.width, shape)
        if image.mode.startswith("I"):
            raise ImageError("the image has 16 bits a value, not 8 as declared")
        image.verify()
    with Image.open(io.BytesIO(data), formats=_FORMATS) as image:
        mode = _MODES.get(shape[2] or len(image.getbands()), "RGB")
        if image.mode == "P":
            return np.array(image.convert("RGBA").convert(mode))
        return np.array(image if image.mode == mode else image.convert(mode))


def _decode_deep(data: bytes, shape: Shape) -> Array:
    """Decode through FFmpeg, because Pillow cuts 16-bit colour down to 8 bits."""
    frame = FrameDecoder().decode(data) if data.startswith(PNG_MAGIC) else None
    if frame is None:
        raise ImageError("the image cannot be decoded (it is not a valid PNG file)")
    _check_size(frame.height, frame.width, shape)
    if frame.format.name != _DEEP_FORMATS.get(shape[2] or 1):
        raise ImageError(f"the image holds {frame.format.name} pixels, not 16-bit ones as declared")
    return np.array(frame.to_ndarray(), np.uint16)


def opens_as(data: bytes, pixels: Array) -> bool:
    """Say whether a plain reader gets this layout from the file, with no conversion or rotation."""
    if data.startswith(JPEG_MAGIC) and data.rfind(_JPEG_END) < data.rfind(_JPEG_SCAN):
        return False
    modes = ("I;16", "I;16B") if pixels.dtype == np.uint16 else (_MODES[pixels.shape[2]],)
    with Image.open(io.BytesIO(data), formats=_FORMATS) as image:
        upright = "exif" not in image.info or image.getexif().get(_EXIF_ORIENTATION, 1) == 1
        return upright and image.format in ("JPEG", "PNG") and image.mode in modes


def is_plain_jpeg(data: bytes, shape: Shape) -> bool:
    """Say from its header whether this is a grey or colour JPEG file of that size."""
    try:
        height, width, colours, _ = simplejpeg.decode_jpeg_header(data)
        _check_size(height, width, shape)
    except (ValueError, KeyError, ImageError):
        return False
    return colours in ("YCbCr", "Gray", "RGB")


def encode_jpeg(pixels: Array, quality: int, swapped: bool = False) -> bytes:
    """Encode uint8 RGB, with 4:2:0 colour as OpenCV and TensorFlow write it."""
    order = "BGR" if swapped else "RGB"
    return bytes(simplejpeg.encode_jpeg(np.ascontiguousarray(pixels), quality, order, "420"))


def encode_lossless(pixels: Array) -> bytes:
    """Return a PNG file, or a TIFF file for the int32 and float32 values that PNG cannot hold."""
    image = Image.fromarray(
        np.ascontiguousarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    )
    buffer = io.BytesIO()
    if pixels.dtype.itemsize == 4:
        # Uncompressed: deflate gains little on floats and costs more than all else together.
        image.save(buffer, "TIFF")
    else:
        image.save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()
