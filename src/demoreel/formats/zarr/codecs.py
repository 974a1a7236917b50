"""Decode a chunk. Only the codecs named here ever run, and none may exceed a declared size."""

from __future__ import annotations

import lzma
import math
import struct
import zlib
from collections.abc import Iterable
from typing import Any

import google_crc32c
import numcodecs
import numpy as np

from demoreel.formats.zarr import blosc
from demoreel.formats.zarr.metadata import TEXT_CODECS, ArrayMetadata, Codec
from demoreel.formats.zarr.store import ChunkError, Entry
from demoreel.model.column import Array
from demoreel.model.extras import import_extra
from demoreel.model.field import MAX_BLOCK_BYTES, TEXT, bytes_from_text, text_from_bytes

IMAGE_CODECS = {
    "imagecodecs_jpegxl": "JPEG XL",
    "imagecodecs_jpeg2k": "JPEG 2000",
    "imagecodecs_jpeg": "JPEG",
    "imagecodecs_png": "PNG",
    "imagecodecs_webp": "WebP",
}
_CHECKSUMS = ("adler32", "crc32", "crc32c", "fletcher32")
_FILTERS = ("astype", "bitround", "delta", "fixedscaleoffset", "quantize", "shuffle")
_COMPRESSORS = ("blosc", "bz2", "gzip", "lz4", "lzma", "zlib", "zstd")
_KNOWN = {*IMAGE_CODECS, *_FILTERS, *_COMPRESSORS, *TEXT_CODECS, *_CHECKSUMS}
_COUNT = struct.Struct("<I")
_WIDEST_FILTER = 8
_FRAMING_BYTES = 1 << 16


def why_undecodable(array: ArrayMetadata) -> str | None:
    for position, codec in enumerate(array.codecs):
        if codec["id"] == "sharding_indexed":
            return "its shards are nested, or wrapped in another codec"
        first_only = codec["id"] in IMAGE_CODECS or codec["id"] in TEXT_CODECS
        if codec["id"] not in _KNOWN or (position and first_only):
            return f"it uses the codec {codec['id']}"
    return None


def _image_library(codec: Codec) -> Any:
    purpose = f"A Zarr array of {IMAGE_CODECS[codec['id']]} frames"
    return import_extra("imagecodecs", "jpegxl", purpose)


def size_limit(array: ArrayMetadata) -> int:
    """Return the most that a chunk may take at any stage of its decoding."""
    widest = MAX_BLOCK_BYTES if array.stored_dtype == TEXT else array.chunk_bytes * _WIDEST_FILTER
    return min(widest, MAX_BLOCK_BYTES) + _FRAMING_BYTES


def decode_chunk(array: ArrayMetadata, entry: Entry) -> Array:
    """Decode to the chunk's full shape and the stored dtype, except that all text is `str`."""
    if array.chunk_bytes > MAX_BLOCK_BYTES:
        raise ChunkError(f"is past the limit of {MAX_BLOCK_BYTES >> 20} MiB")
    limit = size_limit(array)
    shape = tuple(array.chunks[axis] for axis in array.axes or range(len(array.chunks)))
    data: Any = entry.read(limit)
    for codec in reversed(array.codecs):
        try:
            data = _decode(codec, data, limit, shape, array.stored_dtype)
        except (RuntimeError, ValueError, TypeError, OSError, zlib.error, lzma.LZMAError) as error:
            raise ChunkError(f"cannot be decoded as {codec['id']} ({error})") from error
    if array.stored_dtype != TEXT:
        if (size := memoryview(data).nbytes) != array.chunk_bytes:
            raise ChunkError(f"holds {size:,} bytes, not {array.chunk_bytes:,}")
        data = np.frombuffer(data, array.stored_dtype)
    if array.stored_dtype.kind == "S":
        data = np.array([text_from_bytes(item) for item in data.tolist()], TEXT)
    values: Array = data.reshape(shape)
    return values.transpose(np.argsort(array.axes)) if array.axes else values


def _decode(codec: Codec, data: Any, limit: int, shape: tuple[int, ...], dtype: Any) -> Any:
    name = codec["id"]
    if name in _COMPRESSORS:
        return _decompress(name, bytes(data), limit)
    if name in TEXT_CODECS:
        return decode_texts(bytes(data), math.prod(shape))
    if name in IMAGE_CODECS:
        return _decode_image(codec, bytes(data), shape, dtype)
    if name == "crc32c":
        content, declared = bytes(data)[:-4], bytes(data)[-4:]
        if _COUNT.pack(google_crc32c.value(content)) != declared:
            raise ChunkError("fails its checksum", "bad-checksum")
        return content
    for key in ("dtype", "astype", "encode_dtype", "decode_dtype"):
        if codec.get(key) and np.dtype(codec[key]).kind not in "biuf":
            raise ValueError(f"its {key} is not a number")
    if memoryview(data).nbytes > limit:
        raise ChunkError(f"grows past {limit:,} bytes")
    return np.ascontiguousarray(numcodecs.get_codec(dict(codec)).decode(data))


def _decompress(name: str, data: bytes, limit: int) -> bytes:
    if name == "blosc":
        return blosc.decompress(data, limit)
    if name == "lz4":
        if int.from_bytes(data[:4], "little") > limit:
            raise ChunkError(f"holds more than the {limit:,} bytes expected at most")
        return bytes(numcodecs.LZ4().decode(data))
    if name in ("zlib", "lzma"):
        stream = zlib.decompressobj() if name == "zlib" else lzma.LZMADecompressor(memlimit=1 << 28)
        return stream.decompress(data, limit)
    import pyarrow as pa

    # Unlike numcodecs', this stream stops at a limit, whatever size the data claims.
    with pa.CompressedInputStream(pa.BufferReader(data), name) as arrow_stream:
        return bytes(arrow_stream.read(limit))


def _decode_image(codec: Codec, data: bytes, shape: tuple[int, ...], dtype: Any) -> Array:
    decode = getattr(_image_library(codec), f"{codec['id'].partition('_')[2]}_decode")
    threads = {"numthreads": 1} if codec["id"].endswith(("jpegxl", "jpeg2k")) else {}
    # Given a buffer, the library refuses an image of another size before it decodes.
    pixels: Array = decode(data, out=np.empty([n for n in shape if n != 1], dtype), **threads)
    return pixels


def encode_frame(codec: Codec, pixels: Array) -> bytes:
    """Encode without loss a frame that joins others which are copied."""
    kind = codec["id"].partition("_")[2]
    exact = {"jpeg2k": {"reversible": True}, "png": {}}.get(kind, {"lossless": True})
    encode = getattr(_image_library(codec), f"{kind}_encode")
    return bytes(encode(np.ascontiguousarray(pixels), **exact))


def decode_texts(data: bytes, count: int) -> Array:
    """Decode a count, then each text after its size. Bytes that are not UTF-8 survive."""
    if data[: _COUNT.size] != _COUNT.pack(count):
        raise ChunkError(f"does not hold {count:,} texts")
    return np.array(list(map(text_from_bytes, numcodecs.VLenBytes().decode(data))), TEXT)


def encode_texts(texts: Iterable[str]) -> bytes:
    return bytes(numcodecs.VLenBytes().encode(np.array(list(map(bytes_from_text, texts)), object)))
