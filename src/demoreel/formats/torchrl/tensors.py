"""Read the leaves of a TensorDict, which are raw files that each folder's meta.json describes."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from demoreel.formats.torchrl.detect import META_FILE
from demoreel.model.column import BLOCK_BYTES, Array
from demoreel.model.errors import DamagedDataError, DemoreelError, Place
from demoreel.model.field import MAX_BLOCK_BYTES, NUMBER_TYPES, TEXT, Field
from demoreel.model.notes import Note
from demoreel.storage.containment import require_inside
from demoreel.storage.source_file import SourceFile, read_json_object

_DEEPEST = 16
# Levels that a tensorclass, and an older replay buffer, put around the user's own keys.
_WRAPPERS = ("_tensordict", "_data")
_PICKLES = ("other.pickle", "pickle.pkl")
_SKIPPED_FREELY = 1 << 12


@dataclass(frozen=True)
class Tensor:
    """The batch dimensions are flattened to rows, and `field` describes one."""

    field: Field
    path: Path
    file: SourceFile | None
    is_bfloat16: bool = False

    @property
    def row_bytes(self) -> int:
        return self.field.size * (2 if self.is_bfloat16 else self.field.dtype.itemsize)

    def shortfall(self, rows: int, place: Place) -> DamagedDataError | None:
        """Return what is wrong with the file, if it does not hold that many rows."""
        if self.field.is_text or (self.file.size if self.file else 0) >= rows * self.row_bytes:
            return None
        size = f"it has {self.file.size:,} bytes" if self.file else ""
        problem = f"the file is cut short: {size}" if self.file else "the file is missing"
        return DamagedDataError(Place(self.path, place.episode, self.field.name), problem)

    def read(self, rows: Array, place: Place) -> Array:
        if not len(rows):
            return np.empty((0, *self.field.known_shape), self.field.dtype)
        if damage := self.shortfall(int(rows.max()) + 1, place):
            raise damage
        assert self.file is not None
        if self.field.is_text:
            texts = _texts(self.file)
            return np.asarray(texts[rows] if texts.ndim else np.full(len(rows), texts.item(), TEXT))
        dtype = np.dtype("<u2") if self.is_bfloat16 else self.field.dtype.newbyteorder("<")
        values = np.empty((len(rows), *self.field.known_shape), dtype)
        for start, stop in self._runs(rows):
            first, count = int(rows[start]), int(rows[stop - 1] - rows[start]) + 1
            data = self.file.read(first * self.row_bytes, count * self.row_bytes)
            span = np.frombuffer(data, dtype).reshape(count, *self.field.known_shape)
            values[start:stop] = span if count == stop - start else span[rows[start:stop] - first]
        # bfloat16 is the upper half of a float32.
        return (values.astype(np.uint32) << 16).view(np.float32) if self.is_bfloat16 else values

    def _runs(self, rows: Array) -> Iterator[tuple[int, int]]:
        """Yield positions in `rows` that one read of bounded size covers."""
        gaps, pages = np.diff(rows) - 1, rows * self.row_bytes // BLOCK_BYTES
        apart = (gaps < 0) | (gaps * self.row_bytes > _SKIPPED_FREELY) | (np.diff(pages) != 0)
        bounds = [0, *(np.flatnonzero(apart) + 1).tolist(), len(rows)]
        return pairwise(bounds)


@lru_cache(maxsize=16)
def _texts(file: SourceFile) -> Array:
    texts = np.array(read_json_object(file.path).get("data"), TEXT)
    return texts.ravel() if texts.ndim else texts


class TensorTree:
    def __init__(self, root: Path, follow_links: bool) -> None:
        self._root = root
        self._follow_links = follow_links
        self.notes: list[Note] = []
        meta = read_json_object(root / META_FILE)
        if "shape" not in meta and (root / _WRAPPERS[0]).is_dir():
            root = root / _WRAPPERS[0]
            meta = read_json_object(root / META_FILE)
        self.batch = _sizes(meta.get("shape"))
        if len(self.batch) not in (1, 2):
            raise DemoreelError(
                f"{root} is not a TensorDict with one or two batch dimensions, one of them time. "
                "Save the steps with `torch.cat(episodes).contiguous().memmap(folder)`."
            )
        self.tensors = {tensor.field.name: tensor for tensor in self._walk(root, meta, "", 0)}

    def _leave_out(self, name: str, reason: str) -> None:
        self.notes.append(Note("warning", f"{name} is left out: {reason}"))

    def _walk(
        self, folder: Path, meta: dict[str, Any], prefix: str, depth: int
    ) -> Iterator[Tensor]:
        # Only names that the folder lists are opened, so a key cannot lead elsewhere.
        paths = {path.name: path for path in sorted(folder.iterdir()) if path.name[0] != "."}
        for path in paths.values():
            require_inside(self._root, path, self._follow_links)
        files = {name: path for name, path in paths.items() if name.endswith(".memmap")}
        escaped = {unquote(name): name for name in files}
        for key, entry in meta.items():
            if isinstance(entry, dict) and "dtype" in entry:
                name = f"{key}.memmap"
                name = name if name in files else escaped.get(name, name)
                data = files.pop(name) if name in files else None
                yield from self._tensor(prefix + key, entry, data, folder)
        for name in files:
            self._leave_out(prefix + name, f"{META_FILE} does not describe it")
        children = {
            unquote(name): path for name, path in paths.items() if (path / META_FILE).is_file()
        }
        for key, entry in meta.items():
            is_absent = {key, unquote(key)}.isdisjoint(children)
            if isinstance(entry, dict) and "type" in entry and is_absent:
                self._leave_out(prefix + key, f"its folder or its {META_FILE} is missing")
        for key, path in children.items():
            inner = read_json_object(path / META_FILE)
            if "NonTensor" in str(inner.get("_type")):
                yield from self._text(prefix + key, inner, path / META_FILE)
            elif depth < _DEEPEST:
                below = prefix if key in _WRAPPERS else f"{prefix}{key}/"
                yield from self._walk(path, inner, below, depth + 1)
            else:
                self._leave_out(prefix + key, "it is nested too deeply")

    def _tensor(
        self, name: str, entry: dict[str, Any], path: Path | None, folder: Path
    ) -> Iterator[Tensor]:
        kind, shape = str(entry["dtype"]).removeprefix("torch."), _sizes(entry.get("shape"))
        if kind not in (*NUMBER_TYPES, "bfloat16"):
            return self._leave_out(name, f"its dtype is {kind}")
        if entry.get("is_nested") or shape[: len(self.batch)] != self.batch:
            return self._leave_out(name, "it is ragged, or has no row for each step")
        field = Field(name, np.dtype(kind.replace("bfloat16", "float32")), shape[len(self.batch) :])
        if not field.size:
            return self._leave_out(name, "it is empty")
        if field.size * field.dtype.itemsize > MAX_BLOCK_BYTES:
            raise DemoreelError(
                f"{folder / META_FILE}: one step of {name} is past the limit of "
                f"{MAX_BLOCK_BYTES >> 20} MiB. Restore the file from a good copy."
            )
        file = SourceFile.find(path) if path else None
        yield Tensor(field, path or folder, file, kind == "bfloat16")
        return None

    def _text(self, name: str, meta: dict[str, Any], path: Path) -> Iterator[Tensor]:
        texts = np.array(meta.get("data"), TEXT)
        has_pickle = any(path.with_name(name).is_file() for name in _PICKLES)
        if has_pickle and not texts.ndim and texts.item() in (None, *_PICKLES):
            self._leave_out(name, "it is pickled, and unpickling would run its author's code")
        elif texts.shape in ((), self.batch) and all(isinstance(t, str) for t in texts.flat):
            yield Tensor(Field(name, TEXT, ()), path, SourceFile.find(path))
        else:
            self._leave_out(name, "it is neither a tensor nor one text a step")


def _sizes(declared: Any) -> tuple[int, ...]:
    """Return a declared shape, or an empty one if the value is no shape."""
    is_shape = isinstance(declared, list) and all(type(n) is int and n >= 0 for n in declared)
    return tuple(declared) if is_shape and math.prod(declared) < 1 << 62 else ()
