"""Finding the same field in several datasets, whatever each calls it."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable
from dataclasses import replace

from demoreel.contract.outputs import short_name
from demoreel.edit.naming import is_picture
from demoreel.model.field import Field, Role
from demoreel.model.schema import Schema

_SINGLE_ROLES = (Role.INSTRUCTION, Role.REWARD, Role.DONE)


def pair_fields(known: Schema, other: Schema) -> dict[str, str]:
    """The name in `known` of each field of `other` that has a partner there."""
    pairs: dict[str, str] = {}
    for key_in in (_by_name, _by_vector, _by_short_name, _by_main_role, _by_role, _by_plain_name):
        ours = _unique(key_in(known), [f for f in known.values() if f.name not in pairs.values()])
        theirs = _unique(key_in(other), [f for f in other.values() if f.name not in pairs])
        pairs |= {name: ours[key] for key, name in theirs.items() if key in ours}
    return pairs


Key = Callable[[Field], Hashable]


def _by_name(schema: Schema) -> Key:
    return lambda field: field.name


def _by_vector(schema: Schema) -> Key:
    roles = {vector.parts: role for role, vector in schema.vectors.items()}
    return lambda field: roles.get((field.name,))


def _by_short_name(schema: Schema) -> Key:
    return lambda field: (field.role, short_name(field))


def _by_main_role(schema: Schema) -> Key:
    """Pass over full-precision copies, which have the role too. Trainers read the other field."""
    by_role = _by_role(schema)
    return lambda field: None if re.match("extra[./]", field.name) else by_role(field)


def _by_role(schema: Schema) -> Key:
    return lambda field: field.role if field.role in _SINGLE_ROLES else None


def _by_plain_name(schema: Schema) -> Key:
    """For what a writer kept under `extra.`, and for robomimic's `_image` and LIBERO's `_rgb`."""

    def key(field: Field) -> Hashable:
        name = short_name(replace(field, name=field.name.removeprefix("extra.")))
        return is_picture(field) and field.role, re.sub("_(image|rgb)$", "", name)

    return key


def _unique(key: Key, fields: list[Field]) -> dict[Hashable, str]:
    groups: dict[Hashable, list[str]] = {}
    for field in fields:
        groups.setdefault(key(field), []).append(field.name)
    return {k: names[0] for k, names in groups.items() if k is not None and len(names) == 1}
