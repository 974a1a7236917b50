"""Format values as text that reads back as the same numbers, which JSON's numbers would not."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from demoreel.edit.naming import is_image
from demoreel.model.column import Column
from demoreel.model.embodiment import Group, covering
from demoreel.model.episode import Episode
from demoreel.model.errors import DemoreelError
from demoreel.model.field import Field, Role, shape_text
from demoreel.model.schema import Schema
from demoreel.rendering.curves import MOST_DIMENSIONS

_LISTED_ROLES = (Role.STATE, Role.ACTION, Role.REWARD, Role.DONE, Role.OTHER)
_LONGEST_TEXT = 4000
_MOST_ATTRIBUTES = 200


def step_values(schema: Schema, episode: Episode, step: int) -> list[dict[str, Any]]:
    """Return every field but the images. The step after the last is the final observation."""
    is_final = step == episode.length
    found = []
    for field in _in_order(schema):
        if field.name not in (episode.final if is_final else episode) or is_image(field):
            continue
        entry: dict[str, Any] = {"field": field.name, "type": field.dtype_name}
        try:
            stored = episode.final[field.name] if is_final else episode[field.name][step]
            values = np.asarray(stored, field.dtype)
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
            "groups": [
                {
                    "name": title_of(group) if group in field.groups else "other",
                    "start": group.start,
                    "stop": group.stop,
                    "unit": unit_of(field, group),
                }
                for group in covering(field.groups, field.size if field.groups else 0)
            ],
            "values": [_cut(str(value)) for value in values.flat[:MOST_DIMENSIONS]],
        }
        found.append(entry)
    return found


def title_of(group: Group) -> str:
    return group.name.replace("_", " ")


def unit_of(field: Field, group: Group | None) -> str | None:
    """Return the unit of the stored values. Those that have to be scaled first have none."""
    if group is None:
        return field.unit
    unit = None if group.scale or group.shift else group.unit or field.unit
    return f"{unit}/s" if unit and group.unit and group.mode == "velocity" else unit


def _in_order(schema: Schema) -> list[Field]:
    """Return the fields with the instruction and what is plotted first."""
    fields = [
        *schema.with_role(Role.INSTRUCTION),
        *schema.parts(Role.STATE),
        *schema.parts(Role.ACTION),
    ]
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
