"""Reach into messages by path, the same way for ROS and protobuf."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from demoreel.formats.ros.errors import UnreadableError

_LEVEL = r"([A-Za-z_]\w*)(?:\[(?:(-?\d{1,9})|(-?\d{0,9}):(-?\d{0,9})|(\w+)=([^\]]+))\])?"
_PATH = re.compile(rf"(?:{_LEVEL}(?:\.{_LEVEL})*)?", re.ASCII)
_BOOKKEEPING = re.compile(r"header|stamp|timestamp|layout|(\w+_)?covariance|structure_needs_.*")
_NUMBERS = (bool, int, float, np.generic)


class NoValueError(Exception):
    """This message has nothing at the path, as when a list is empty. Others may."""


class _Level(NamedTuple):
    name: str
    key: int | slice | None
    match: tuple[str, str] | None


def is_path(path: str) -> bool:
    return bool(_PATH.fullmatch(path))


def follow(message: Any, path: str) -> Any:
    """Return the value at a path like `points[0].positions` or `transforms[child_frame_id=x]`."""
    value = message
    for name, key, match in _levels(path):
        if (value := _member(value, name)) is None:
            raise NoValueError
        if (key is not None or match) and not _is_list(value):
            raise UnreadableError(f"{name} is not a list")
        if match:
            found = (item for item in value if str(_member(item, match[0])) == match[1])
            if (value := next(found, None)) is None:
                raise NoValueError
        elif isinstance(key, int) and not -len(value) <= key < len(value):
            raise NoValueError
        elif key is not None:
            value = value[key]
    return value


def joint_names(message: Any) -> tuple[str, ...]:
    """Return the names that label a message's arrays, if it has any."""
    for path in ("name", "joint_names", "joints.name"):
        if path.partition(".")[0] in member_names(message):
            try:
                names = follow(message, path)
            except (UnreadableError, NoValueError):
                continue
            if _is_list(names) and len(names) and isinstance(names[0], str):
                return tuple(names)
    return ()


def without_unset(values: Any) -> Any:
    """Drop the values that are unset, since each of Foxglove's joints may leave a quantity out."""
    return [item for item in values if item is not None] if isinstance(values, list) else values


def numbers_in(value: Any) -> list[Any]:
    """Return every number in `value`, in declared order, without headers and covariances."""
    if isinstance(value, _NUMBERS):
        return [value]
    if value is None:
        raise NoValueError
    if isinstance(value, np.ndarray):
        return list(value.tolist())
    return [number for _, child in _children(value) for number in numbers_in(child)]


def number_names(value: Any, prefix: str = "") -> list[str]:
    """Return the path of each number that `numbers_in` gives."""
    if isinstance(value, _NUMBERS):
        return [prefix]
    return [
        name
        for key, child in _children(value)
        for name in number_names(child, f"{prefix}.{key}" if prefix else str(key))
    ]


def is_plain_array(value: Any) -> bool:
    return _is_list(value) and all(isinstance(item, (*_NUMBERS, type(None))) for item in value[:1])


def member_names(message: Any) -> tuple[str, ...]:
    return _members_of(type(message))  # type: ignore[arg-type]


def _children(value: Any) -> Iterator[tuple[str | int, Any]]:
    if _is_list(value):
        return enumerate(value)
    return ((name, _given(value, name)) for name in _measured(type(value)))  # type: ignore[arg-type]


def _member(value: Any, name: str) -> Any:
    if value is None:
        return None
    if _is_list(value):
        return [_member(item, name) for item in value]
    members = member_names(value)
    # rosbags appends an underscore to a name that Python reserves.
    for spelling in (name, f"{name}_"):
        if spelling in members:
            return _given(value, spelling)
    raise UnreadableError(f"there is no {name}, only {', '.join(members) or 'a plain value'}")


def _given(message: Any, name: str) -> Any:
    """Return a member, or None for an unset protobuf one, where the library would give zeros."""
    if name in _optional(type(message)) and not message.HasField(name):  # type: ignore[arg-type]
        return None
    return getattr(message, name)


@lru_cache(maxsize=1024)
def _optional(kind: Any) -> frozenset[str]:
    members = kind.DESCRIPTOR.fields if hasattr(kind, "DESCRIPTOR") else ()
    return frozenset(m.name for m in members if m.has_presence and not m.has_default_value)


def _is_list(value: Any) -> bool:
    return isinstance(value, np.ndarray | Sequence) and not isinstance(value, str | bytes)


@lru_cache(maxsize=1024)
def _members_of(kind: Any) -> tuple[str, ...]:
    if hasattr(kind, "__dataclass_fields__"):
        return tuple(name for name in kind.__dataclass_fields__ if not name.startswith("__"))
    return tuple(kind.DESCRIPTOR.fields_by_name) if hasattr(kind, "DESCRIPTOR") else ()


@lru_cache(maxsize=1024)
def _measured(kind: Any) -> tuple[str, ...]:
    return tuple(name for name in _members_of(kind) if not _BOOKKEEPING.fullmatch(name))


@lru_cache(maxsize=256)
def _levels(path: str) -> list[_Level]:
    levels = []
    for found in re.finditer(_LEVEL, path):
        name, index, start, stop, member, wanted = found.groups()
        key: int | slice | None = int(index) if index else None
        if start is not None:
            key = slice(*(int(end) if end.strip("-") else None for end in (start, stop)))
        levels.append(_Level(name, key, (member, wanted) if member else None))
    return levels
