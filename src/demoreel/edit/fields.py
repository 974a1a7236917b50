"""Drop, rename and join fields, and choose the parts of the state and the action."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

import numpy as np

from demoreel.contract.outputs import holds_exactly
from demoreel.edit.auxiliary_files import follow_names, forget_layout
from demoreel.edit.derived import Rule, derive, with_vectors
from demoreel.edit.labels import labels_follow_names
from demoreel.edit.mapped import edit_record, recorded
from demoreel.edit.naming import (
    Names,
    by_field,
    dimension_ranges,
    find_dimensions,
    holds_numbers,
    listed,
)
from demoreel.model.column import Array
from demoreel.model.dataset import Dataset
from demoreel.model.embodiment import Group, remembering, with_unique_names
from demoreel.model.errors import UsageError
from demoreel.model.field import Field, Role
from demoreel.model.notes import Note, without_topic
from demoreel.model.schema import Schema, Vector, can_join
from demoreel.model.views import JoinedColumn, RelabelledColumn
from demoreel.model.wording import counted, some_of


def drop(dataset: Dataset, fields: Names) -> Dataset:
    """Leave out fields.

    Args:
        dataset: The dataset to edit.
        fields: Whole names, endings such as `"cam_low"`, or patterns such as `"next_obs/*"`.

    Returns:
        The dataset without those fields.

    Raises:
        UsageError: If a name fits no field or several, or no field would be left.

    Example:
        ```python
        import demoreel
        from demoreel import edit

        data = demoreel.open("build/demo/rlds", fps=10)
        assert "reward" not in edit.drop(data, "reward,is_*").schema
        ```
    """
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
    summary = f"Dropped {counted(len(names), 'field')}: {some_of(names)}"
    return recorded(dropped, edit_record("drop", summary, dropped=names), notes)


def matching(schema: Schema, item: str) -> list[str]:
    patterned = [name for name in schema if item not in schema and fnmatchcase(name, item)]
    return patterned or [schema.find(item).name]


def rename(dataset: Dataset, names: Mapping[str, str]) -> Dataset:
    """Rename fields all at once, so that two may change places.

    Args:
        dataset: The dataset to edit.
        names: The new name for each old one. Where the old name is an ending, a new name without
            `.` or `/` replaces just that ending.

    Returns:
        The dataset with the new names.

    Raises:
        UsageError: If an old name is not a field, or two fields would get one name.

    Example:
        ```python
        import demoreel
        from demoreel import edit

        data = demoreel.open("build/demo/rlds", fps=10)
        assert "observation/front" in edit.rename(data, {"image": "front"}).schema
        ```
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
    summary = "Renamed " + some_of([f"{old} to {new}" for old, new in moves.items()])
    return recorded(renamed(dataset, moves), edit_record("rename", summary, names=moves))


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
    return follow_names(with_vectors(moved, vectors), moves)


def shared_facts(fields: Sequence[Field], *keys: str) -> dict[str, Any]:
    """Return those of these attributes on which all the fields agree."""
    values = {key: {getattr(field, key) for field in fields} for key in keys}
    return {key: found.pop() for key, found in values.items() if len(found) == 1}


def join(dataset: Dataset, name: str, fields: Names) -> Dataset:
    """Replace fields by one vector.

    Args:
        dataset: The dataset to edit.
        name: The vector's name.
        fields: The fields to flatten and join, in order.

    Returns:
        The dataset with the vector in place of its parts.

    Raises:
        UsageError: If a part is not numbers of a fixed shape, or the name is taken.

    Example:
        ```python
        import demoreel
        from demoreel import edit

        data = demoreel.open("build/demo/rlds", fps=10)
        assert edit.join(data, "flags", ["is_first", "is_last"]).schema["flags"].shape == (2,)
        ```
    """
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
    shared = shared_facts(parts, "role", "unit", "frame", "delta")
    optional = any(field.optional for field in parts)
    joined = Field(name, dtype, (size,), optional=optional, **shared).joining(parts)
    result = derive(dataset, [Rule(joined, names, JoinedColumn)], names)
    vectors = dict(result.schema.vectors)
    for role, vector in dataset.schema.vectors.items():
        if set(vector.parts) & set(names) and not joined.optional:
            merged = dict.fromkeys(name if part in names else part for part in vector.parts)
            vectors[role] = Vector(tuple(merged), vector.chosen_by_user)
    result = with_vectors(result, vectors)
    result = follow_names(result, dict.fromkeys(names))
    summary = f"Joined {some_of(names)} into {name}"
    return recorded(result, edit_record("join", summary, fields=[name], parts=list(names)), notes)


def set_action(dataset: Dataset, fields: Names) -> Dataset:
    """Say which fields a writer flattens and joins into the action.

    Args:
        dataset: The dataset to edit.
        fields: The parts in order, each by its whole name or by an ending that only it has.

    Returns:
        The dataset with that action. The fields themselves stay as they are.

    Raises:
        UsageError: If a part is not numbers of a fixed shape in every episode.

    Example:
        ```python
        import demoreel
        from demoreel import edit

        data = demoreel.open("build/demo/rlds", fps=10)
        data = edit.set_action(data, "action,reward")
        assert len(data.schema.parts(demoreel.Role.ACTION)) == 2
        ```
    """
    return _set_vector(dataset, Role.ACTION, fields)


def set_state(dataset: Dataset, fields: Names) -> Dataset:
    """Say which fields a writer flattens and joins into the state.

    Args:
        dataset: The dataset to edit.
        fields: The parts in order, each by its whole name or by an ending that only it has.

    Returns:
        The dataset with that state. The fields themselves stay as they are.

    Raises:
        UsageError: If a part is not numbers of a fixed shape in every episode.

    Example:
        ```python
        import demoreel
        from demoreel import edit

        data = demoreel.open("build/demo/rlds", fps=10)
        data = edit.set_state(data, ["state", "is_first"])
        assert len(data.schema.parts(demoreel.Role.STATE)) == 2
        ```
    """
    return _set_vector(dataset, Role.STATE, fields)


def _set_vector(dataset: Dataset, role: Role, parts: Names) -> Dataset:
    fields = [dataset.schema.find(name, role) for name in listed(parts)]
    if not fields:
        raise UsageError(f"--{role} needs at least one field, such as --{role} a,b.")
    for field in fields:
        if not can_join(field) or field.role in (Role.CAMERA, Role.DEPTH):
            raise UsageError(
                f"--{role} cannot take {field.name}: a part must be numbers of a fixed shape, in "
                "every episode, and not an image. Leave it out."
            )
    names = tuple(field.name for field in fields)
    vectors = {**dataset.schema.vectors, role: Vector(names, chosen_by_user=True)}
    before = dataset.schema.vectors.get(role)
    if before is not None and before.parts != names:
        for part in before.parts:
            dataset = forget_layout(dataset, part)
    summary = f"Built the {role} from {some_of(names)}"
    return replace(
        dataset.with_edit(edit_record(f"set_{role}", summary, parts=list(names))),
        schema=Schema(dataset.schema.values(), vectors),
        notes=without_topic(dataset.notes, role.value),
    )


def select_dimensions(dataset: Dataset, dimensions: Names) -> Dataset:
    """Keep some dimensions of their fields, in the order given.

    Args:
        dataset: The dataset to edit.
        dimensions: Fields with indices, slices, or the names of dimensions or groups, such as
            `"action[right_arm,right_gripper]"`. Where `action` or `state` joins several fields,
            those that are not named leave the vector.

    Returns:
        The dataset with the narrowed or reordered fields.

    Raises:
        UsageError: If a dimension does not exist, or the dimensions of two fields are interleaved.

    Example:
        ```python
        import demoreel
        from demoreel import edit

        data = demoreel.open("build/demo/rlds", fps=10)
        assert edit.select_dimensions(data, "action[1]").schema["action"].shape == (1,)
        ```
    """
    schema = dataset.schema
    found = find_dimensions(schema, dimensions, Role.ACTION, "--dims")
    chosen = by_field(found)
    if len(list(itertools.groupby(dimension.field for dimension in found))) > len(chosen):
        raise UsageError(
            f"--dims cannot interleave {' and '.join(chosen)}. Name one field after the other."
        )
    rules = [
        Rule.by_step(_taken(schema[name], positions), [name], partial(_take_dimensions, positions))
        for name, positions in chosen.items()
        if positions != list(range(schema[name].size))
    ]
    result = derive(dataset, rules)
    for rule in rules:
        result = replace(forget_layout(result, rule.field.name), provenance=None)
    vectors = dict(result.schema.vectors)
    for role, vector in vectors.items():
        if role.value not in schema and f"{role}[" in "".join(dimensions):
            parts = tuple(name for name in chosen if name in vector.parts)
            vectors[role] = replace(vector, parts=parts or vector.parts, chosen_by_user=True)
    result = with_vectors(result, vectors)
    kept = [f"{name}[{dimension_ranges(indices)}]" for name, indices in chosen.items()]
    summary = "Kept the dimensions " + some_of(kept)
    edit = edit_record("select_dimensions", summary, fields=list(chosen), dimensions=chosen)
    return recorded(result, edit)


def _taken(field: Field, positions: Sequence[int]) -> Field:
    owners = [g for g in remembering(field.groups, field.size) for _ in range(g.size)]
    groups: list[Group] = []
    for group, run in itertools.groupby(positions, owners.__getitem__):
        indices = [position - group.start for position in run]
        groups.append(group.take(indices, groups[-1].stop if groups else 0))
        if groups[-1].recorded is None:
            raise UsageError(
                f"--dims cannot take part of {group.name} after its form was converted. Keep it "
                "whole, or choose the dimensions first."
            )
    names = tuple(field.labels[position] for position in positions)
    taken = replace(field, shape=(len(positions),), dimension_names=field.dimension_names and names)
    return taken.with_groups(with_unique_names(groups))


def _take_dimensions(positions: Sequence[int], block: Array) -> Array:
    return block.reshape(len(block), -1)[:, positions]
