"""Read an array's description, from format 2's `.zarray` or format 3's `zarr.json`."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import numpy as np

from demoreel.formats.zarr.store import RESTORE, Store, read_json
from demoreel.model.errors import DemoreelError
from demoreel.model.field import MAX_BLOCK_BYTES, TEXT
from demoreel.model.wording import reason_in

MAX_CHUNKS_A_ROW = 1 << 16
MAX_CHUNKS_A_SHARD = 1 << 22

Codec = dict[str, Any]
"""A codec is a numcodecs configuration: `id` and the codec's own keys."""
TEXT_CODECS = ("vlen-utf8", "vlen-bytes")


class UnsupportedError(Exception):
    """An array's values are of a kind that the model has no place for."""


@dataclass(frozen=True)
class Sharding:
    grid: tuple[int, ...]
    """A shard has this many chunks along each axis."""
    index_first: bool
    has_checksum: bool
    byte_order: str


@dataclass(frozen=True)
class ArrayMetadata:
    key: str
    shape: tuple[int, ...]
    """A 0-dimensional array has one row here."""
    chunks: tuple[int, ...]
    stored_dtype: np.dtype[Any]
    codecs: tuple[Codec, ...]
    """The codecs are in the order of encoding."""
    axes: tuple[int, ...] | None
    """These are the axes in their stored order, unless that is C's."""
    fill_value: Any
    chunk_prefix: str
    separator: str
    skips_empty_chunks: bool
    """zarr-python 3 leaves out a chunk that holds only the fill value."""
    is_scalar: bool
    attributes: dict[str, Any]
    sharding: Sharding | None = field(default=None, repr=False)

    @property
    def dtype(self) -> np.dtype[Any]:
        return TEXT if self.stored_dtype.kind in "OSU" else np.dtype(self.stored_dtype.name)

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape[1:]) * self.stored_dtype.itemsize

    @property
    def chunk_bytes(self) -> int:
        return math.prod(self.chunks) * self.stored_dtype.itemsize

    def chunk_indices(self, wanted: range) -> Iterator[tuple[int, ...]]:
        """Yield the indices of the chunks that hold those of these rows which the array has."""
        start, stop = wanted.start, min(wanted.stop, self.shape[0])
        rows = range(start // self.chunks[0], -(-stop // self.chunks[0]) if start < stop else 0)
        sizes = zip(self.shape[1:], self.chunks[1:], strict=True)
        across = list(product(*(range(-(-size // chunk)) for size, chunk in sizes)))
        return ((row, *rest) for row in (rows if across else ()) for rest in across)

    def chunk_key(self, index: tuple[int, ...]) -> str:
        """Return the key of the file that holds a chunk: its own, or its shard's."""
        if self.is_scalar:
            return f"{self.key}/{self.chunk_prefix[:1] or 0}"
        if self.sharding:
            index = tuple(at // count for at, count in zip(index, self.sharding.grid, strict=True))
        return f"{self.key}/{self.chunk_prefix}{self.separator.join(map(str, index))}"


def read_attributes(store: Store, folder: str) -> dict[str, Any]:
    prefix = f"{folder}/" if folder else ""
    attributes = read_json(store, f"{prefix}.zattrs")
    if attributes is None:
        attributes = (read_json(store, f"{prefix}zarr.json") or {}).get("attributes")
    return attributes if isinstance(attributes, dict) else {}


def read_array(store: Store, key: str) -> ArrayMetadata | None:
    """Return None if there is no array at `key`."""
    for name, parse in ((".zarray", _from_format_2), ("zarr.json", _from_format_3)):
        content = read_json(store, f"{key}/{name}")
        if content is None or content.get("node_type") == "group":
            continue
        try:
            return _checked(key, read_attributes(store, key), **parse(content))
        except (AttributeError, LookupError, TypeError, ValueError, OverflowError) as error:
            raise DemoreelError(
                f"{store.path / key / name} does not describe an array that can be read "
                f"({reason_in(error)}). {RESTORE}"
            ) from error
    return None


def _from_format_2(content: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(content["dtype"], str):
        raise UnsupportedError("its dtype is structured")
    rank = len(content["shape"])
    codecs = [*(content.get("filters") or ()), content.get("compressor")]
    return {
        "shape": content["shape"],
        "chunks": content["chunks"],
        "stored_dtype": np.dtype(content["dtype"]),
        "codecs": [codec for codec in codecs if codec],
        "axes": range(rank)[:: {"C": 1, "F": -1}[content.get("order", "C")]],
        "fill_value": content.get("fill_value"),
        "chunk_prefix": "",
        "separator": content.get("dimension_separator") or ".",
        # zarr-python 2 sorts the keys, and 3 starts with the shape.
        "skips_empty_chunks": next(iter(content)) == "shape",
    }


def _from_format_3(content: dict[str, Any]) -> dict[str, Any]:
    axes, order, codecs = list(range(len(content["shape"]))), "<", []
    chunks, declared, sharding = _chunking(content)
    for codec in declared:
        name, configuration = _named(codec)
        if name == "transpose":
            axes = [axes[axis] for axis in configuration["order"]]
        elif name == "bytes":
            order = ">" if configuration.get("endian") == "big" else "<"
        else:
            codecs.append(configuration | {"id": name.removeprefix("numcodecs.")})
    kind, sizes = _named(content["data_type"])
    texts = {
        "string": "O",
        "variable_length_bytes": "O",
        "fixed_length_utf32": f"U{sizes.get('length_bytes', 0) // 4}",
        "null_terminated_bytes": f"S{sizes.get('length_bytes', 0)}",
    }
    if kind not in texts and not kind.startswith(("bool", "int", "uint", "float")):
        raise UnsupportedError(f"its dtype is {kind}")
    encoding, keys = _named(content["chunk_key_encoding"])
    separator = keys.get("separator", {"default": "/", "v2": "."}[encoding])
    return {
        "shape": content["shape"],
        "chunks": chunks,
        "sharding": sharding,
        "stored_dtype": np.dtype(texts.get(kind, kind)).newbyteorder(order),  # type: ignore[arg-type]
        "codecs": codecs,
        "axes": axes,
        "fill_value": content.get("fill_value"),
        "chunk_prefix": f"c{separator}" if encoding == "default" else "",
        "separator": separator,
        "skips_empty_chunks": True,
    }


def _chunking(content: dict[str, Any]) -> tuple[list[int], list[Any], Sharding | None]:
    """Return the shape and the codecs of the chunks, which may lie inside shards."""
    outer, codecs = content["chunk_grid"]["configuration"]["chunk_shape"], content["codecs"]
    if [_named(codec)[0] for codec in codecs] != ["sharding_indexed"]:
        return outer, codecs, None
    shard = _named(codecs[0])[1]
    inner, index = shard["chunk_shape"], dict(map(_named, shard["index_codecs"]))
    pairs = list(zip(outer, inner, strict=True))
    if not all(type(n) is int and 0 < chunk <= n and not n % chunk for n, chunk in pairs):
        raise ValueError(f"shards of {outer} do not divide into chunks of {inner}")
    grid = tuple(size // chunk for size, chunk in pairs)
    if math.prod(grid) > MAX_CHUNKS_A_SHARD:
        raise ValueError(f"a shard is past the limit of {MAX_CHUNKS_A_SHARD:,} chunks")
    if list(index) not in (["bytes"], ["bytes", "crc32c"]):
        return outer, codecs, None
    order = ">" if index["bytes"].get("endian") == "big" else "<"
    index_first = shard.get("index_location") == "start"
    return inner, shard["codecs"], Sharding(grid, index_first, "crc32c" in index, order)


def _named(node: Any) -> tuple[str, dict[str, Any]]:
    return (node, {}) if isinstance(node, str) else (node["name"], node.get("configuration") or {})


def _checked(key: str, attributes: dict[str, Any], **declared: Any) -> ArrayMetadata:
    shape, chunks, axes = (tuple(declared[name]) for name in ("shape", "chunks", "axes"))
    sizes_are_valid = all(type(size) is int and 0 <= size < 1 << 62 for size in shape + chunks)
    if not sizes_are_valid or len(shape) != len(chunks) or (0 in chunks and 0 not in shape):
        raise ValueError(f"the shape is {list(shape)} and the chunks are {list(chunks)}")
    if sorted(axes) != list(range(len(shape))) or declared["separator"] not in (".", "/"):
        raise ValueError("its order of axes or its separator is not one that Zarr has")
    codecs = tuple({**codec, "id": str(codec["id"])} for codec in declared["codecs"])
    dtype, names = declared["stored_dtype"], [codec["id"] for codec in codecs]
    if "pickle" in names:
        raise UnsupportedError("it is pickled, and unpickling would run its author's code")
    widest = 8 if dtype.kind == "f" else 1 << 24
    if dtype.kind not in "biufOSU" or not 0 < dtype.itemsize <= widest:
        raise UnsupportedError(f"its dtype is {dtype}")
    if (dtype.kind == "O") != any(name in TEXT_CODECS for name in names[:1]):
        raise UnsupportedError("it holds Python objects other than text")
    declared |= {
        "shape": shape or (1,),
        "chunks": tuple(max(size, 1) for size in chunks) or (1,),
        "codecs": codecs,
        "axes": None if list(axes) == sorted(axes) else axes,
    }
    found = ArrayMetadata(key=key, is_scalar=not shape, attributes=attributes, **declared)
    if found.row_bytes > MAX_BLOCK_BYTES:
        raise ValueError(f"one row is past the limit of {MAX_BLOCK_BYTES >> 20} MiB")
    pieces = zip(found.shape[1:], found.chunks[1:], strict=True)
    if math.prod(-(-size // chunk) or 1 for size, chunk in pieces) > MAX_CHUNKS_A_ROW:
        raise ValueError(f"one row is cut into more than the limit of {MAX_CHUNKS_A_ROW:,} chunks")
    return found
