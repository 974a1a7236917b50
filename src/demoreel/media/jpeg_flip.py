"""Flip a JPEG file, without loss where its blocks can be rearranged."""

from __future__ import annotations

import io
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
from PIL import Image, JpegImagePlugin

from demoreel.media.pixels import Flip
from demoreel.model.column import Array

LARGEST_BLOCK = 16
"""With the usual subsamplings, a side that is a multiple of this always flips losslessly."""


@cache
def turbojpeg() -> Any:
    """Return the library, or None on the platforms for which it has no wheel."""
    try:
        import turbojpeg as library
    except ImportError:
        return None
    # PyTurboJPEG installs a module of the same name.
    return library if hasattr(library, "OP") else None


def flip_losslessly(data: bytes, flip: Flip) -> bytes | None:
    """Flip the file, or return None if it is flawed, has a partial block or needs the library."""
    library = turbojpeg()
    if library is None:
        return None
    name = (
        "ROT180" if flip.horizontal and flip.vertical else "HFLIP" if flip.horizontal else "VFLIP"
    )
    with suppress(RuntimeError, ValueError):
        return bytes(library.transform(data, getattr(library.OP, name), perfect=True))
    return None


def encode_like(data: bytes, pixels: Array) -> bytes:
    """Encode `pixels` as JPEG, with the quantisation tables and the subsampling of `data`."""
    with JpegImagePlugin.JpegImageFile(io.BytesIO(data)) as original:
        tables, subsampling = original.quantization, JpegImagePlugin.get_sampling(original)
    channels = pixels[..., 0] if pixels.shape[2] == 1 else pixels[..., :3]
    buffer = io.BytesIO()
    image = Image.fromarray(np.ascontiguousarray(channels))
    image.save(buffer, "JPEG", qtables=tables, subsampling=subsampling)
    return buffer.getvalue()
