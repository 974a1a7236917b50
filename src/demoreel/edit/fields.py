"""Dropping, renaming and joining fields."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from fnmatch import fnmatchcase

import numpy as np

from demoreel.contract.outputs import holds_exactly
from demoreel.edit.auxiliary_files import follow_names
from demoreel.edit.derived import Rule, derive
from demoreel.edit.labels import labels_follow_names
from demoreel.edit.mapped import recorded
from demoreel.edit.naming import Names, holds_numbers, listed
from demoreel.model.dataset import Dataset
from demoreel.model.errors import UsageError
from demoreel.model.field import Field
from demoreel.model.notes import Note
from demoreel.model.schema import Schema, Vector
from demoreel.model.views import JoinedColumn, RelabelledColumn


def drop(dataset: Dataset, fields: Names) -> Dataset:
    """Leave out fields, named whole, by an ending (`cam_low`) or by a pattern (`next_obs/*`)."""
    names = list(
        dict.fromkeys(n for item in listed(fields) for n in matching(dataset.schema, item))
    )
    if not names or len(names) == len(dataset.schema):
        raise UsageError("--drop needs at least one field, and must leave at least one.")
    notes = [
        Note(
            "warning",
            f"the {role} no longer includes {', '.join(lost)}"
            if len(lost) < len(vector.parts)
            else f"the dataset no longer has its {role}",
        )
        for role, vector in dataset.schema.vectors.items()
        if (lost := [part for part in vector.parts if part in names])
    ]
    gone = dict.fromkeys(names)
    dropped = follow_names(derive(labels_follow_names(dataset, gone), [], names), gone)
    return recorded(dropped, {"edit": "drop", "dropped": names}, notes)


def matching(schema: Schema, item: str) -> list[str]:
    patterned = [name for name in schema if item not in schema and fnmatchcase(name, item)]
    return patterned or [schema.find(item).name]


def rename(dataset: Dataset, names: Mapping[str, str]) -> Dataset:
    """Rename fields, all at once, so two may change places.

    Where the old name is an ending, a new name of one level replaces just that ending:
    `{"top": "front"}` turns `observation.images.top` into `observation.images.front`.
    """
    moves: dict[str, str] = {}
    for old, new in names.items():
        found = dataset.schema.find(old).name
        if not new.strip() or not new.isprintable() or found in moves:
            raise UsageError(f"--rename needs one new name for {found}, as in {old}=NEW.")
        moves[found] = new if set(new) & set("./") else found.removesuffix(old) + new
    after = [moves.get(name, name) for name in dataset.schema]
    if taken := [name for name in moves.values() if after.count(name) > 1]:
        raise UsageError(f"--rename would give two fields the name {taken[0]}. Drop or rename one.")
    return recorded(renamed(dataset, moves), {"edit": "rename", "names": moves})


def renamed(dataset: Dataset, moves: Mapping[str, str]) -> Dataset:
    rules = [
        Rule(replace(dataset.schema[old], name=new), (old,), RelabelledColumn)
        for old, new in moves.items()
    ]
    moved = derive(labels_follow_names(dataset, moves), rules, moves)
    vectors = {
        role: replace(vector, parts=tuple(moves.get(part, part) for part in vector.parts))
        for role, vector in dataset.schema.vectors.items()
    }
    return follow_names(replace(moved, schema=Schema(moved.schema.values(), vectors)), moves)


def join(dataset: Dataset, name: str, fields: Names) -> Dataset:
    """Replace `fields` by one vector called `name`: flattened, and joined in this order."""
    parts = [dataset.schema.find(part) for part in listed(fields)]
    names = tuple(field.name for field in parts)
    if not parts or (name in dataset.schema and name not in names):
        raise UsageError(f"Joining needs at least one part, and a name that {name} does not have.")
    dtype = np.result_type(*(field.dtype for field in parts))
    for field in parts:
        if not holds_numbers(field):
            raise UsageError(f"{field.name} cannot be joined: parts are numbers of a fixed shape.")
    notes = [
        Note("warning", f"{field.name} is {dtype} in {name}, which may round it")
        for field in parts
        if not holds_exactly(dtype, field.dtype)
    ]
    size = sum(field.size for field in parts)
    shared = {
        key: values.pop()
        for key in ("role", "unit", "frame", "delta")
        if len(values := {getattr(field, key) for field in parts}) == 1
    }
    optional = any(field.optional for field in parts)
    joined = Field(name, dtype, (size,), optional=optional, **shared).joining(parts)
    result = derive(dataset, [Rule(joined, names, JoinedColumn)], names)
    vectors = dict(result.schema.vectors)
    for role, vector in dataset.schema.vectors.items():
        if set(vector.parts) & set(names) and not joined.optional:
            merged = dict.fromkeys(name if part in names else part for part in vector.parts)
            vectors[role] = Vector(tuple(merged), vector.chosen_by_user)
    result = replace(result, schema=Schema(result.schema.values(), vectors))
    result = follow_names(result, dict.fromkeys(names))
    return recorded(result, {"edit": "join", "fields": [name], "parts": list(names)}, notes)
