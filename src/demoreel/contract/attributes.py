"""Episode attributes on their way to the sidecar, exactly. docs/sidecar.md has the encoding."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, TextIO

import numpy as np

from demoreel.model.column import Column

_LINES, _BULK = SPOOL_FILES = ("attributes.jsonl", "attributes.bin")
_LARGEST_LISTED = 1024
_COPIED_AT_ONCE = 1 << 20


class SpooledAttributes(NamedTuple):
    values: str
    """Plain JSON."""
    types: str
    """What JSON forgets, as JSON: dtypes, shapes, and which values lie in the bulk file."""
    bulk_start: int
    bulk_stop: int


class AttributeSpool:
    """`encode` may fail or be in vain. Only what is then passed to `keep` counts."""

    def __init__(self, lines: TextIO, bulk: BinaryIO) -> None:
        self._lines = lines
        self._bulk = bulk
        self._start = 0

    def encode(self, attrs: Mapping[str, Any]) -> SpooledAttributes:
        self._start = self._bulk.tell()
        pairs = {name: self._encode(value) for name, value in attrs.items()}
        values = {name: value for name, (value, _) in pairs.items()}
        types = {name: kind for name, (_, kind) in pairs.items() if kind is not None}
        return SpooledAttributes(
            json.dumps(values), json.dumps(types), self._start, self._bulk.tell()
        )

    def keep(self, attributes: SpooledAttributes) -> None:
        self._lines.write(json.dumps(attributes) + "\n")

    def _encode(self, value: Any) -> tuple[Any, Any]:
        if isinstance(value, Column):
            field = value.field
            if files := value.image_files():
                return self._append(files), {"bulk": "files"}
            if not (field.varies or field.is_text):
                shape = [len(value), *field.known_shape]
                return self._append_numbers(value.blocks(), field.dtype, shape)
        if isinstance(value, Column | list | tuple):
            pairs = [self._encode(item) for item in value]
            return [item for item, _ in pairs], {"items": [kind for _, kind in pairs]}
        if isinstance(value, bytes):
            return self._append([value]), {"bulk": "bytes"}
        if not isinstance(value, np.ndarray | np.generic):
            return value, None
        numeric = value.dtype.kind in "biuf"
        if numeric and value.size > _LARGEST_LISTED:
            return self._append_numbers([value], value.dtype, list(value.shape))
        dtype = value.dtype.name if numeric else "string"
        return value.tolist(), {"dtype": dtype, "shape": list(value.shape)}

    def _append_numbers(
        self, blocks: Iterable[Any], dtype: np.dtype[Any], shape: list[int]
    ) -> tuple[Any, Any]:
        place = self._append(
            np.asarray(block, dtype.newbyteorder("<")).tobytes() for block in blocks
        )
        place["sizes"] = [sum(place["sizes"])]
        return place, {"bulk": "array", "dtype": dtype.name, "shape": shape}

    def _append(self, pieces: Iterable[bytes]) -> dict[str, Any]:
        offset = self._bulk.tell() - self._start
        return {"offset": offset, "sizes": [self._bulk.write(piece) for piece in pieces]}


@contextmanager
def open_attribute_spool(folder: Path) -> Iterator[AttributeSpool]:
    with (
        (folder / _LINES).open("w", encoding="ascii") as lines,
        (folder / _BULK).open("wb") as bulk,
    ):
        yield AttributeSpool(lines, bulk)


def collect_attributes(folder: Path, bulk_out: BinaryIO) -> Iterator[tuple[str, str, int]]:
    """Each kept episode's values and types, and where in `bulk_out` its bulk has been copied."""
    with (folder / _LINES).open(encoding="ascii") as lines, (folder / _BULK).open("rb") as bulk:
        for line in lines:
            values, types, start, stop = json.loads(line)
            offset = bulk_out.tell()
            bulk.seek(start)
            for position in range(start, stop, _COPIED_AT_ONCE):
                bulk_out.write(bulk.read(min(_COPIED_AT_ONCE, stop - position)))
            yield values, types, offset
