"""Arrays as JSON values, for the index cache."""

from __future__ import annotations

import base64
import zlib
from typing import Any

import numpy as np

from demoreel.model.column import Array
from demoreel.model.field import TEXT


def pack(values: Array) -> list[Any]:
    if values.dtype == TEXT:
        return [None, values.shape, values.tolist()]
    data = base64.b64encode(zlib.compress(values.tobytes(), 1)).decode()
    return [np.lib.format.dtype_to_descr(values.dtype), values.shape, data]


def unpack(packed: list[Any]) -> Array:
    described, shape, data = packed
    if described is None:
        return np.array(data, TEXT)
    dtype = np.dtype(described if isinstance(described, str) else list(map(tuple, described)))
    return np.frombuffer(zlib.decompress(base64.b64decode(data)), dtype).reshape(shape)
