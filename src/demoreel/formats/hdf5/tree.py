"""List a group's arrays without reading them, and read its attributes."""

from __future__ import annotations

import copy
import json
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any

import h5py
import numpy as np
from h5py import h5a, h5d, h5f, h5g, h5l, h5o, h5p

from demoreel.formats.hdf5.arrays import StoredArray
from demoreel.formats.hdf5.handles import Hdf5File
from demoreel.model.errors import DamagedDataError, Place
from demoreel.model.field import TEXT, bytes_from_text, text_from_bytes

MAX_MEMBERS = 10_000
MAX_DEPTH = 16


class Tree:
    """A tree names what a group holds by relative path. `a/b@c` is the attribute `c` of `a/b`."""

    def __init__(
        self, file: Hdf5File, group: str, place: Place, skipped: Collection[str] = ()
    ) -> None:
        self.file, self.group, self.place = file, group, place
        self.arrays: dict[str, StoredArray] = {}
        self.attributes: dict[str, tuple[bytes, str]] = {}
        """Each attribute has its owner's path and its own name."""
        self.left_out: dict[str, str] = {}
        """These members cannot be read, each for the reason given."""
        self._members = 0
        path = bytes_from_text(group)
        with file.opened(place) as opened:
            # Versions of HDF5 disagree on whether offsets count a user block.
            self._offsets_hold = not opened.userblock_size
            self._visit(opened, h5g.open(opened.id, path or b"/"), path, "", skipped, ())

    def attribute(self, name: str) -> Any:
        """Return None if it is absent, empty, or of a type that means nothing outside the file."""
        if name not in self.attributes:
            return None
        owner, own_name = self.attributes[name]
        with self.file.opened(self.place) as file:
            return plain_value(file[owner or b"/"].attrs[bytes_from_text(own_name)])

    def all_attributes(self) -> dict[str, Any]:
        return {name: self.attribute(name) for name in self.attributes}

    def with_arrays(self, arrays: dict[str, StoredArray], place: Place, alone: bool) -> Tree:
        """Return the tree of these arrays. If `alone`, it has nothing else of this one."""
        tree = copy.copy(self)
        tree.arrays, tree.place = arrays, place
        if alone:
            tree.attributes, tree.left_out = {}, {}
        return tree

    def _visit(
        self,
        file: Any,
        found: Any,
        path: bytes,
        name: str,
        skipped: Collection[str],
        above: tuple[Any, ...],
    ) -> None:
        self._members += 1
        if self._members > MAX_MEMBERS or len(above) > MAX_DEPTH:
            limits = f"{MAX_MEMBERS:,} members or {MAX_DEPTH} levels"
            raise DamagedDataError(self.place, f"{self.group or '/'} is past the limit of {limits}")
        if h5a.get_num_attrs(found):
            own_names: list[bytes] = []
            h5a.iterate(found, own_names.append)
            for own_name in map(text_from_bytes, own_names):
                self.attributes[f"{name}@{own_name}" if name else own_name] = (path, own_name)
        if isinstance(found, h5d.DatasetID):
            self._add_array(file, found, path, name)
        elif isinstance(found, h5g.GroupID) and found not in above:
            for member in member_names(found):
                inner = f"{name}/{member}" if name else member
                if inner in skipped:
                    continue
                below = path + b"/" + bytes_from_text(member)
                child = open_member(self.file, found, member, text_from_bytes(below))
                if child is None:
                    self.left_out[inner] = "it is a link to nothing that can be opened"
                else:
                    self._visit(file, child, below, inner, skipped, (*above, found))

    def _add_array(self, file: Any, found: Any, path: bytes, name: str) -> None:
        # A link may have led to another file, in which the offsets would lie.
        own_file = not self.file.follow_links or h5f.get_name(found) == h5f.get_name(file.id)
        array = StoredArray(self.file, path, found, own_file and self._offsets_hold)
        for part_name, part in _parts(name, array):
            if _is_readable(part.dtype):
                self.arrays[part_name] = part
            else:
                self.left_out[part_name] = f"it holds neither numbers nor text, but {part.dtype}"


def member_names(group: Any) -> list[str]:
    names: list[bytes] = []
    group.links.iterate(names.append)
    return list(map(text_from_bytes, names))


def open_member(file: Hdf5File, group: Any, name: str, shown: str) -> Any:
    """Return a member's low-level object, or None for a link that leads nowhere."""
    encoded = bytes_from_text(name)
    kind = group.links.get_info(encoded).type
    if kind == h5l.TYPE_HARD:
        return h5o.open(group, encoded)
    access = h5p.create(h5p.LINK_ACCESS)
    if kind != h5l.TYPE_SOFT:
        file.require_links(f"{shown} is an external link")
    elif not file.follow_links:
        # One step only, so that a soft link cannot pass through an external one.
        access.set_nlinks(1)
    with suppress(KeyError, OSError, RuntimeError):
        return h5o.open(group, encoded, access)
    return None


def plain_value(value: Any) -> Any:
    """Return text as `str`, and the scalars that Python holds exactly as Python's own."""
    if isinstance(value, str):
        return str(value)
    if isinstance(value, bytes):
        if b"\0" not in value:
            with suppress(UnicodeError):
                return value.decode()
        return bytes(value)
    if isinstance(value, np.void):
        return value.tobytes()
    if isinstance(value, np.bool_ | np.int64 | np.float64):
        return value.item()
    if not isinstance(value, np.ndarray | np.generic):
        return None
    if value.dtype.kind in "biuf":
        return value.astype(value.dtype.name)
    if isinstance(value, np.ndarray) and is_text(value.dtype):
        return as_text(value)
    ragged = isinstance(value, np.ndarray) and _is_readable(value.dtype)
    return value.tolist() if ragged else None


def json_value(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, list):
        return list(map(json_value, value))
    return text_from_bytes(value) if isinstance(value, bytes) else value


def parsed(value: Any) -> Any:
    """Return what an attribute holds as JSON, or else the attribute itself."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def looked_up(value: Any, *keys: str) -> Any:
    """Return a value inside nested objects, any of which may still be JSON text. None if absent."""
    for key in keys:
        value = parsed(value)
        value = value.get(key) if isinstance(value, dict) else None
    return value


def is_text(dtype: np.dtype[Any]) -> bool:
    return h5py.check_string_dtype(dtype) is not None


def as_text(values: Any) -> Any:
    texts = np.empty(values.size, TEXT)
    stored = values.ravel().tolist()
    texts[:] = [text if isinstance(text, str) else text_from_bytes(text) for text in stored]
    return texts.reshape(values.shape)


def ragged_dtype(dtype: np.dtype[Any]) -> np.dtype[Any] | None:
    """Return what the rows hold, if they are lists of numbers that differ in length."""
    inner = h5py.check_vlen_dtype(dtype)
    return inner if isinstance(inner, np.dtype) and inner.kind in "biuf" else None


def _is_readable(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "biuf" or is_text(dtype) or ragged_dtype(dtype) is not None


def _parts(name: str, array: StoredArray) -> Iterator[tuple[str, StoredArray]]:
    """Yield the array itself, or each member of a compound one."""
    if not array.dtype.names:
        yield name, array
    for member in array.dtype.names or ():
        yield f"{name}/{member}", array.part(member)
