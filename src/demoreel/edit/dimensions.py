"""Choosing and reordering the dimensions of a field."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from demoreel.edit.auxiliary_files import forget_layout
from demoreel.edit.converting import without_provenance
from demoreel.edit.derived import Rule, derive
from demoreel.edit.mapped import recorded
from demoreel.edit.naming import Names, by_field, find_dimensions
from demoreel.model.column import Array
from demoreel.model.dataset import Dataset
from demoreel.model.embodiment import Group, remembering, with_unique_names
from demoreel.model.errors import UsageError
from demoreel.model.field import Field, Role
from demoreel.model.schema import Schema


def select_dimensions(dataset: Dataset, dimensions: Names) -> Dataset:
    """Keep these dimensions of their fields, in the order given.

    For example, `select_dimensions(data, "action[right_arm,right_gripper]")` keeps one arm.

    Args:
        dimensions: Fields with indices, slices, or the names of dimensions or groups. Where
            `action` or `state` joins several fields, those that are not named leave the vector.
    """
    schema = dataset.schema
    found = find_dimensions(schema, dimensions, Role.ACTION, "--dims")
    chosen = by_field(found)
    if len(list(itertools.groupby(dimension.field for dimension in found))) > len(chosen):
        raise UsageError(
            f"--dims cannot interleave {' and '.join(chosen)}. Name one field after the other."
        )
    rules = [
        Rule.by_step(_taken(schema[name], positions), [name], partial(_take, positions))
        for name, positions in chosen.items()
        if positions != list(range(schema[name].size))
    ]
    result = derive(dataset, rules)
    for rule in rules:
        result = without_provenance(forget_layout(result, rule.field.name))
    vectors = dict(result.schema.vectors)
    for role, vector in vectors.items():
        if role.value not in schema and f"{role}[" in "".join(dimensions):
            parts = tuple(name for name in chosen if name in vector.parts)
            vectors[role] = replace(vector, parts=parts or vector.parts, chosen_by_user=True)
    result = replace(result, schema=Schema(result.schema.values(), vectors))
    edit = {"edit": "select_dimensions", "fields": list(chosen), "dimensions": chosen}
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


def _take(positions: Sequence[int], block: Array) -> Array:
    return block.reshape(len(block), -1)[:, positions]
