"""Values as text that reads back as the very same numbers, which JSON's own would not."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from demoreel.model.column import Column
from demoreel.model.episode import Episode
from demoreel.model.errors import DemoreelError
from demoreel.model.field import Field, Role, shape_text
from demoreel.model.schema import Schema
from demoreel.rendering.curves import MOST_DIMENSIONS

_LISTED_ROLES = (Role.STATE, Role.ACTION, Role.REWARD, Role.DONE, Role.OTHER)
_LONGEST_TEXT = 4000
_MOST_ATTRIBUTES = 200


def step_values(schema: Schema, episode: Episode, step: int) -> list[dict[str, Any]]:
    """Of every field but the pictures."""
    found = []
    for field in _in_order(schema):
        if field.name not in episode or field.encoded or field.video:
            continue
        entry: dict[str, Any] = {"field": field.name, "type": field.dtype_name}
        try:
            values = np.asarray(episode[field.name][step], field.dtype)
        except DemoreelError as error:
            found.append(entry | {"error": str(error)})
            continue
        names = field.dimension_names or ()
        entry |= {
            "shape": shape_text(values.shape),
            "size": values.size,
            "unit": field.unit,
            "role": field.role.value,
            "names": names[:MOST_DIMENSIONS] if len(names) == values.size else None,
            "values": [_cut(str(value)) for value in values.flat[:MOST_DIMENSIONS]],
        }
        found.append(entry)
    return found


def _in_order(schema: Schema) -> list[Field]:
    """The instruction and what is plotted come first."""
    vectors = [schema.vectors.get(role) for role in (Role.STATE, Role.ACTION)]
    fields = schema.with_role(Role.INSTRUCTION)
    fields += [schema[name] for vector in vectors if vector for name in vector.parts]
    fields += [field for role in _LISTED_ROLES for field in schema.with_role(role)]
    return list({field.name: field for field in fields}.values())


def attribute_texts(attrs: Mapping[str, Any]) -> list[tuple[str, str]]:
    return [(name, _cut(_text(value))) for name, value in list(attrs.items())[:_MOST_ATTRIBUTES]]


def _text(value: Any) -> str:
    if isinstance(value, Column):
        return f"{shape_text((len(value), *value.field.shape))} {value.field.dtype_name}"
    if isinstance(value, np.ndarray) and value.size > MOST_DIMENSIONS:
        return f"{shape_text(value.shape)} {value.dtype.name}"
    if isinstance(value, np.ndarray):
        return ", ".join(map(str, value.flat))
    if isinstance(value, dict | list):
        return json.dumps(value, ensure_ascii=False, default=str)
    return str(value)


def _cut(text: str) -> str:
    return text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}…"
