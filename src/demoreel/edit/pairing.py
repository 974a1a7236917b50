"""Find the same field in several datasets, whatever each calls it."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import replace

from demoreel.contract.outputs import short_name
from demoreel.edit.naming import is_image
from demoreel.model.field import Field, Role
from demoreel.model.schema import Schema

_SINGLE_ROLES = (Role.INSTRUCTION, Role.REWARD, Role.DONE)


def pair_fields(known: Schema, other: Schema) -> dict[str, str]:
    """Return the name in `known` of each field of `other` that has a partner there."""
    pairs: dict[str, str] = {}
    keys = [{name: _keys(schema, f) for name, f in schema.items()} for schema in (known, other)]
    for rank in range(len(next(iter(keys[0].values()), ()))):
        ours = _unique({n: k[rank] for n, k in keys[0].items() if n not in pairs.values()})
        theirs = _unique({n: k[rank] for n, k in keys[1].items() if n not in pairs})
        pairs |= {name: ours[key] for key, name in theirs.items() if key in ours}
    return pairs


def _keys(schema: Schema, field: Field) -> list[Hashable]:
    """Return what a field is recognised by, the surest first."""
    single_role = field.role if field.role in _SINGLE_ROLES else None
    plain_name = short_name(replace(field, name=field.name.removeprefix("extra.")))
    return [
        field.name,
        {vector.parts: role for role, vector in schema.vectors.items()}.get((field.name,)),
        (field.role, short_name(field)),
        # A full-precision copy has the role too, but trainers read the other field.
        None if re.match("extra[./]", field.name) else single_role,
        single_role,
        # robomimic's cameras end in `_image`, and LIBERO's in `_rgb`.
        (is_image(field) and field.role, re.sub("_(image|rgb)$", "", plain_name)),
    ]


def _unique(keys: Mapping[str, Hashable]) -> dict[Hashable, str]:
    counts = Counter(keys.values())
    return {key: name for name, key in keys.items() if key is not None and counts[key] == 1}
