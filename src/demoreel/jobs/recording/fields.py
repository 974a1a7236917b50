"""Find a recording's fields, which the caller declares or the first step shows."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from demoreel.contract.roles import SMALLEST_IMAGE, with_evident_vectors, with_guessed_roles
from demoreel.model.column import Array
from demoreel.model.errors import UsageError
from demoreel.model.field import MAX_BLOCK_BYTES, TEXT, Field, Role, shape_text
from demoreel.model.notes import Note
from demoreel.model.schema import Schema

Declared = Mapping[str, Field | Mapping[str, Any]] | Iterable[Field]

TASK = Field("task", TEXT, (), Role.INSTRUCTION)

_USUAL_VECTORS = {
    Role.ACTION: ("action", "actions"),
    Role.STATE: (
        *("observation.state", "observation/state", "obs/state", "state"),
        *("observations/qpos", "qpos", "agent_pos"),
    ),
}
_IMAGE_DTYPES = ("video", "image")
_CAMERA_WORD = re.compile("image|cam|rgb", re.IGNORECASE)


def declared_fields(schema: Declared) -> list[Field]:
    """Return the fields of a schema, or of descriptions in the style of LeRobot's `features`."""
    if isinstance(schema, Mapping):
        fields = [
            replace(entry, name=name) if isinstance(entry, Field) else _described(name, entry)
            for name, entry in schema.items()
        ]
    else:
        fields = list(schema)
    if not all(isinstance(field, Field) for field in fields):
        raise UsageError('Give schema= as {"action": {"dtype": "float32", "shape": [7]}, ...}.')
    plain = [
        replace(f, dtype=np.dtype(f.dtype), shape=tuple(f.shape), encoded=False, video=False)
        for f in fields
    ]
    return _checked(with_guessed_roles(plain))


def fields_like(step: Mapping[str, Array]) -> list[Field]:
    fields = with_guessed_roles(Field(name, v.dtype, v.shape) for name, v in step.items())
    for field in filter(_is_misshapen_camera, fields):
        raise UsageError(
            f"{field.name} is {field.dtype_name} {shape_text(field.shape)}, and a camera must be "
            "uint8 RGB, height x width x 3. Convert it, or declare it in schema= to store it as "
            "numbers."
        )
    return _checked(fields)


def with_vectors(fields: Iterable[Field]) -> tuple[Schema, list[Note]]:
    return with_evident_vectors(fields, _USUAL_VECTORS)


def instruction_of(fields: Iterable[Field]) -> Field:
    return next((field for field in fields if field.role is Role.INSTRUCTION), TASK)


def _described(name: str, entry: Any) -> Field:
    try:
        described = {"role": Role.OTHER.value, **entry}
        names = described.get("names")
        if described["dtype"] in _IMAGE_DTYPES:
            described |= {"dtype": "uint8", "role": Role.CAMERA.value}
        elif isinstance(names, list | tuple) and all(isinstance(item, str) for item in names):
            described["dimension_names"] = names
        if described["dtype"] != "string":
            described["dtype"] = np.dtype(described["dtype"]).name
        field = Field.from_json(name, described)
    except (KeyError, TypeError, ValueError) as error:
        raise UsageError(
            f"The schema's entry for {name} is not understood ({type(error).__name__}: {error}). "
            'Give it as {"dtype": "float32", "shape": [7]}.'
        ) from error
    if field.dimension_names and len(field.dimension_names) != field.size:
        if len(field.shape) > 1:
            return replace(field, dimension_names=None)
        raise UsageError(f"{name} has {field.size} dimensions. Give it as many names.")
    return field


def _is_misshapen_camera(field: Field) -> bool:
    if field.role in (Role.CAMERA, Role.DEPTH) or not _CAMERA_WORD.search(field.name):
        return False
    sizes = sorted(field.known_shape)
    image = len(sizes) == 3 and sizes[0] == 3 and sizes[1] >= SMALLEST_IMAGE
    return image and (field.dtype != np.uint8 or field.shape[2] != 3)


def _checked(fields: list[Field]) -> list[Field]:
    if all(field.role is Role.INSTRUCTION for field in fields):
        raise UsageError("There is nothing to record. Give at least one field besides the task.")
    for field in fields:
        if field.dtype.kind not in "biufO" or any(size < 0 for size in field.known_shape):
            problem = "cannot be stored. Use numbers or text"
        elif field.size * field.dtype.itemsize > MAX_BLOCK_BYTES:
            problem = f"is past the limit of {MAX_BLOCK_BYTES >> 20} MiB a step. Make it smaller"
        elif field.role is Role.CAMERA and not _is_rgb(field):
            problem = "is not a camera's form. Use uint8 RGB of a fixed height x width x 3"
        elif field.role is Role.INSTRUCTION and not (field.is_text and field.size == 1):
            problem = "is not an instruction's form. Use one text a step"
        elif field.name == TASK.name and instruction_of(fields) is TASK:
            problem = "has the name of the instruction. Rename it"
        else:
            continue
        raise UsageError(f"{field.name}, {field.dtype_name} {shape_text(field.shape)}, {problem}.")
    return fields


def _is_rgb(field: Field) -> bool:
    return field.dtype == np.uint8 and field.shape[2:] == (3,) and not field.varies
