"""Store named values exactly, as JSON plus a bulk file. docs/sidecar.md has the encoding."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from itertools import accumulate
from typing import Any, BinaryIO

import numpy as np

from demoreel.media.image_column import ImageColumn
from demoreel.model.column import BLOCK_BYTES, Column
from demoreel.model.errors import Place
from demoreel.model.field import TEXT, Field
from demoreel.model.stored import LazyFiles
from demoreel.model.views import BytesColumn

_LARGEST_LISTED = 1024

ReadBytes = Callable[[int, int], bytes]
"""This function is given an offset and a size."""


class AttributeEncoder:
    """Offsets count from where `bulk` stands when the encoder is made."""

    def __init__(self, bulk: BinaryIO) -> None:
        self._bulk = bulk
        self._start = bulk.tell()

    def encode(self, named: Mapping[str, Any]) -> tuple[str, str]:
        """Return the values as JSON, and as JSON their dtypes, shapes and places in the bulk."""
        if not named:
            return "{}", "{}"
        values, types = self._encode_all(named)
        return json.dumps(values), json.dumps(types)

    def _encode_all(self, named: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        pairs = {name: self._encode(value) for name, value in named.items()}
        values = {name: value for name, (value, _) in pairs.items()}
        return values, {name: kind for name, (_, kind) in pairs.items() if kind is not None}

    def _encode(self, value: Any) -> tuple[Any, Any]:
        if isinstance(value, Column):
            field = value.field
            if files := value.image_files():
                return self._append(files), {"bulk": "files", "field": field.to_json()}
            if not (field.varies or field.is_text):
                shape = [len(value), *field.known_shape]
                return self._append_numbers(value.blocks(), field.dtype, shape)
        if isinstance(value, Mapping):
            values, types = self._encode_all(value)
            return values, {"entries": types}
        if isinstance(value, Column | list | tuple):
            pairs = [self._encode(item) for item in value]
            return [item for item, _ in pairs], {"items": [kind for _, kind in pairs]}
        if isinstance(value, bytes):
            return self._append([value]), {"bulk": "bytes"}
        if not isinstance(value, np.ndarray | np.generic):
            return value, None
        numeric = value.dtype.kind in "biuf"
        if value.dtype.kind in "Sc" or (numeric and value.size > _LARGEST_LISTED):
            return self._append_numbers([value], value.dtype, list(value.shape))
        if not numeric and not all(isinstance(item, str) for item in value.ravel().tolist()):
            return self._encode(value.tolist())
        dtype = value.dtype.name if numeric else "string"
        return value.tolist(), {"dtype": dtype, "shape": list(value.shape)}

    def _append_numbers(
        self, blocks: Iterable[Any], dtype: np.dtype[Any], shape: list[int]
    ) -> tuple[Any, Any]:
        place = self._append(
            np.asarray(block, dtype.newbyteorder("<")).tobytes() for block in blocks
        )
        place["sizes"] = [sum(place["sizes"])]
        name = dtype.str if dtype.kind == "S" else dtype.name
        return place, {"bulk": "array", "dtype": name, "shape": shape}

    def _append(self, pieces: Iterable[bytes]) -> dict[str, Any]:
        offset = self._bulk.tell() - self._start
        return {"offset": offset, "sizes": [self._bulk.write(piece) for piece in pieces]}


def decode_attributes(values: str, types: str, read: ReadBytes, place: Place) -> dict[str, Any]:
    """Decode the texts, raising `ValueError`, `TypeError` or `KeyError` if they are malformed."""
    return dict(_decode(json.loads(values), {"entries": json.loads(types)}, read, place))


def _decode(value: Any, kind: Any, read: ReadBytes, place: Place) -> Any:
    if kind is None:
        return value
    if "entries" in kind:
        return {
            name: _decode(item, kind["entries"].get(name), read, place.within(name))
            for name, item in value.items()
        }
    if "items" in kind:
        return [_decode(*pair, read, place) for pair in zip(value, kind["items"], strict=True)]
    if "bulk" not in kind:
        return np.array(value, _dtype(kind["dtype"])).reshape(kind["shape"])[()]
    offset, sizes = value["offset"], value["sizes"]
    if kind["bulk"] == "bytes":
        return read(offset, sizes[0])
    if kind["bulk"] == "files":
        starts = list(accumulate(sizes, initial=offset))
        files = LazyFiles(len(sizes), lambda index: read(starts[index], sizes[index]))
        field = replace(Field.from_json(place.field or "", kind["field"]), encoded=True)
        return ImageColumn(field, files, place)
    dtype, shape = _dtype(kind["dtype"]).newbyteorder("<"), kind["shape"]
    if sizes[0] > BLOCK_BYTES and len(shape) > 1:
        field = Field(place.field or "", dtype, tuple(shape[1:]))
        return BytesColumn(field, shape[0], lambda start, size: read(offset + start, size), place)
    return np.frombuffer(read(offset, sizes[0]), dtype).reshape(shape).copy()[()]


def _dtype(name: str) -> np.dtype[Any]:
    dtype = TEXT if name == "string" else np.dtype(str(name))
    if dtype.kind not in "biufcSO" or dtype.itemsize > BLOCK_BYTES:
        raise ValueError(f"an attribute has the unsupported dtype {name}")
    return dtype
