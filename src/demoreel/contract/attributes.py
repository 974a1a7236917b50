"""Episode attributes as JSON, exactly. docs/sidecar.md defines the encoding."""

from __future__ import annotations

import base64
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

_LARGEST_LISTED = 1024


def encode_attributes(attrs: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The values in plain JSON, and beside them what JSON forgets: dtypes and shapes."""
    pairs = {name: _encode(value) for name, value in attrs.items()}
    values = {name: value for name, (value, _) in pairs.items()}
    return values, {name: kind for name, (_, kind) in pairs.items() if kind is not None}


def _encode(value: Any) -> tuple[Any, Any]:
    if isinstance(value, bytes):
        return base64.b64encode(value).decode(), {"encoding": "base64"}
    if isinstance(value, list | tuple):
        pairs = [_encode(item) for item in value]
        return [item for item, _ in pairs], {"items": [kind for _, kind in pairs]}
    if not isinstance(value, np.ndarray | np.generic):
        return value, None
    array = np.asarray(value)
    numeric = array.dtype.kind in "biuf"
    kind = {"dtype": array.dtype.name if numeric else "string", "shape": list(array.shape)}
    if array.size <= _LARGEST_LISTED or not numeric:
        return array.tolist(), kind
    packed = zlib.compress(array.astype(array.dtype.newbyteorder("<")).tobytes(), 1)
    return base64.b64encode(packed).decode(), {**kind, "encoding": "zlib+base64"}
