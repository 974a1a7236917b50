"""Read the embodiment file, which is a TOML list of groups. See docs/actions.md."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from demoreel.embodiment.units import UNITS
from demoreel.geometry.rotations import rotation_size
from demoreel.model.embodiment import KINDS, MODES, Group, groups_within
from demoreel.model.errors import UsageError
from demoreel.model.field import Field, Role
from demoreel.model.schema import Schema
from demoreel.storage.user_files import (
    MOST_TOML_BYTES,
    UserPath,
    check_version,
    read_text,
    read_toml,
)

EMBODIMENT_VERSION = 1

_CHOICES: Mapping[str, Sequence[str]] = {
    "kind": KINDS,
    "mode": MODES,
    "unit": UNITS,
    "frame": ("base", "tool"),
}
_TEXTS = ("field", "name", "side", "rotation", "reference", *_CHOICES)
_PER_DIMENSION = ("scale", "shift", "mirror")
_KEYS = (*_TEXTS, "dims", "names", "open", "closed", "chained", *_PER_DIMENSION)
_DIMS = re.compile(r"\s*([0-9]{1,9})\s*(?::\s*([0-9]{1,9})\s*)?")
_HEADER = re.compile(r"""\s*\[\[\s*["']?group["']?\s*\]\]""")


class _BadKeyError(Exception):
    """One group's table has a mistake. The arguments are the key and the message."""


def read_embodiment(path: UserPath, schema: Schema) -> list[Field]:
    """Return the fields that an embodiment file describes, with their groups and names.

    Raises:
        UsageError: If the file is malformed or does not fit the fields. It gives the line.
    """
    content = read_toml(path)
    check_version(content, EMBODIMENT_VERSION, path)
    tables = content.get("group")
    if unknown := content.keys() - {"version", "group"}:
        raise UsageError(
            f"{_where(path, None, min(unknown))}: {min(unknown)!r} is not known here. The file "
            "holds a version, and a [[group]] table for each group."
        )
    if not (isinstance(tables, list) and tables and all(isinstance(t, dict) for t in tables)):
        raise UsageError(
            f"{path} has no [[group]] table. Draft one with `demoreel info --write-embodiment`."
        )
    fields: dict[str, Field] = {}
    for number, table in enumerate(tables):
        try:
            _add(fields, schema, table)
        except _BadKeyError as error:
            raise UsageError(f"{_where(path, number, error.args[0])}: {error.args[1]}") from None
    return list(fields.values())


def _where(path: UserPath, table: int | None, key: str) -> str:
    """Return the file and the line of a key, or of its table where the key is absent."""
    lines = read_text(path, MOST_TOML_BYTES).split("\n")
    starts = [number for number, line in enumerate(lines) if _HEADER.match(line)]
    first, last = 0, len(lines)
    if table is not None:
        if table >= len(starts):
            return f"{path}, group {table + 1}"
        first, last = [*starts, last][table : table + 2]
    setting = re.compile(rf"""[\s\["']*{re.escape(key)}["']?\s*[=\].]""")
    found = next((n for n in range(first, last) if setting.match(lines[n])), first)
    return f"{path}, line {found + 1}"


def _add(fields: dict[str, Field], schema: Schema, table: Mapping[str, Any]) -> None:
    _check_keys(table)
    parts = _parts(schema, table["field"])
    group = _group(table, sum(part.size for part in parts))
    names = table.get("names", [])
    if "names" in table and not (
        _is_list(names, str) and len(set(names)) == group.size == len(names)
    ):
        raise _BadKeyError("names", f"names must list {group.size} different names, in quotes.")
    start = 0
    for part in parts:
        for piece in groups_within([group], start, start + part.size):
            if piece.kind != group.kind:
                raise _BadKeyError("dims", f"A {group.kind} must lie within one field. Split it.")
            field = fields.get(part.name, replace(part, groups=()))
            _check_apart(field, piece)
            if names:
                labels, first = list(field.labels), start + piece.start - group.start
                labels[piece.span] = names[first : first + piece.size]
                field = replace(field, dimension_names=tuple(labels))
            fields[part.name] = field.with_groups([*field.groups, piece])
        start += part.size


def _check_keys(table: Mapping[str, Any]) -> None:
    for key, value in table.items():
        if key not in _KEYS:
            raise _BadKeyError(key, f"{key!r} is not known. Use: {', '.join(_KEYS)}.")
        if key in _TEXTS and not (isinstance(value, str) and value and value.isprintable()):
            raise _BadKeyError(key, f"{key} must be text, in quotes.")
        if key in _CHOICES and value not in _CHOICES[key]:
            raise _BadKeyError(key, f"{key} cannot be {value!r}. Use: {', '.join(_CHOICES[key])}.")
    for key in ("field", "kind"):
        if key not in table:
            raise _BadKeyError(key, f'The group has no {key}. Add a line {key} = "...".')


def _parts(schema: Schema, name: str) -> list[Field]:
    """Return the field of that name, or the parts of the vector that `action` or `state` names."""
    if name in ("action", "state") and name not in schema and schema.parts(Role(name)):
        return schema.parts(Role(name))
    try:
        field = schema.find(name)
    except UsageError as error:
        raise _BadKeyError("field", str(error)) from None
    if field.is_text or field.varies or field.role in (Role.CAMERA, Role.DEPTH):
        raise _BadKeyError("field", f"{field.name} is no vector of numbers. Name another field.")
    return [field]


def _group(table: Mapping[str, Any], size: int) -> Group:
    match = _DIMS.fullmatch(str(table.get("dims", f"0:{size}")))
    start, stop = (int(match[1]), int(match[2] or int(match[1]) + 1)) if match else (0, 0)
    if not start < stop <= size:
        raise _BadKeyError(
            "dims", f'dims must be one dimension or a slice within "0:{size}", such as "0:1".'
        )
    values = {key: table[key] for key in _TEXTS if key in table and key != "field"}
    values.setdefault("name", "_".join(filter(None, (table.get("side"), table["kind"]))))
    values |= {k: _numbers(table, k, stop - start) for k in _PER_DIMENSION if k in table}
    values |= {key: _numbers(table, key, 1)[0] for key in ("open", "closed") if key in table}
    if not isinstance(table.get("chained", False), bool):
        raise _BadKeyError("chained", "chained must be true or false.")
    group = Group(start=start, stop=stop, chained=table.get("chained", False), **values)
    _check_meaning(group)
    return group


def _check_meaning(group: Group) -> None:
    if group.rotation:
        try:
            size = rotation_size(group.rotation)
        except UsageError as error:
            raise _BadKeyError("rotation", str(error)) from None
        if group.kind != "rotation":
            raise _BadKeyError("rotation", 'Only a group with kind = "rotation" has a form.')
        if size != group.size:
            text = f"{group.rotation} has {size} values, and dims names {group.size}. Correct one."
            raise _BadKeyError("rotation", text)
    if (group.open, group.closed) != (None, None) and (
        group.kind != "gripper" or None in (group.open, group.closed) or group.open == group.closed
    ):
        raise _BadKeyError("open", "A gripper takes both open and closed, and they must differ.")
    if 0 in (group.scale or ()):
        raise _BadKeyError("scale", "A scale cannot be 0. Give the size of one stored unit.")
    if not set(group.mirror or ()) <= {1, -1}:
        raise _BadKeyError("mirror", "Each sign in mirror must be 1 or -1.")
    if group.chained and group.mode != "increment":
        raise _BadKeyError("chained", 'Only a group with mode = "increment" can be chained.')


def _check_apart(field: Field, group: Group) -> None:
    for other in field.groups:
        if other.start < group.stop and group.start < other.stop:
            text = f"These dimensions of {field.name} are in {other.name} already. Correct dims."
            raise _BadKeyError("dims", text)
        if other.name == group.name:
            text = f"{field.name} has two groups called {group.name}. Give each its own name."
            raise _BadKeyError("name", text)


def _numbers(table: Mapping[str, Any], key: str, count: int) -> tuple[float, ...]:
    values = table[key] if isinstance(table[key], list) else [table[key]] * count
    if not (_is_list(values, int, float) and len(values) == count) or not all(
        -math.inf < value < 1e300 for value in values
    ):
        listed = f", or a list of {count}" if count > 1 else ""
        raise _BadKeyError(key, f"{key} must be a finite number{listed}, without quotes.")
    return tuple(map(float, values))


def _is_list(values: Any, *kinds: type) -> bool:
    return isinstance(values, list) and all(type(value) in kinds for value in values)
