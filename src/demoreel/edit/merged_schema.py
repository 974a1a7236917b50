"""Find the fields of a merge, and make each source fit them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np

from demoreel.contract.outputs import UniqueNames
from demoreel.edit.conforming import common_groups
from demoreel.edit.derived import Rule, derive
from demoreel.edit.fields import join, shared_facts
from demoreel.edit.labels import labels_follow_names
from demoreel.edit.naming import full_precision_copies, is_image
from demoreel.edit.pairing import pair_fields
from demoreel.model.column import Array
from demoreel.model.dataset import Dataset
from demoreel.model.errors import UsageError
from demoreel.model.field import Field, Role, shape_text
from demoreel.model.label_columns import language_fields
from demoreel.model.notes import Note
from demoreel.model.schema import Schema, Vector
from demoreel.model.views import RelabelledColumn
from demoreel.model.wording import some_of


def with_matching_vectors(sources: dict[str, Dataset]) -> dict[str, Dataset]:
    """Join the parts of the state or the action where the sources divide it differently."""
    for role in (Role.STATE, Role.ACTION):
        vectors = {
            k: d.schema.vectors[role] for k, d in sources.items() if role in d.schema.vectors
        }
        if len({len(vector.parts) for vector in vectors.values()}) < 2:
            continue
        for label, vector in vectors.items():
            if len(vector.parts) > 1:
                schema = sources[label].schema
                name = UniqueNames(set(schema) - set(vector.parts)).claim(role.value)
                sources[label] = join(sources[label], name, vector.parts)
    return sources


def merged_schema(
    sources: Mapping[str, Dataset], allow_missing: bool
) -> tuple[Schema, dict[str, dict[str, str]], list[Note]]:
    """Return the merge's schema, the new name of each source's fields by label, and notes."""
    members: dict[str, dict[str, Field]] = {}
    vectors: dict[Role, Vector] = {}
    names: dict[str, dict[str, str]] = {}
    copies = {label: full_precision_copies(dataset) for label, dataset in sources.items()}
    for label, dataset in sources.items():
        # A copy may have the original's name, but the partner is the field that trainers read.
        known = [
            replace(next(iter(held.values())), name=name)
            for name, held in members.items()
            if name in copies[label] or any(f.name not in copies[k] for k, f in held.items())
        ]
        paired = pair_fields(Schema(known, vectors), dataset.schema)
        # Where it is the copy that has a partner, the rounded field adds nothing.
        spare = {m: copy for copy, m in copies[label].items() if copy in paired and m not in paired}
        names[label] = {n: paired.get(n, n) for n in dataset.schema if n not in spare}
        for name, new in names[label].items():
            members.setdefault(new, {})[label] = dataset.schema[name]
        for role, vector in dataset.schema.vectors.items():
            parts = tuple(names[label][spare.get(part, part)] for part in vector.parts)
            vectors.setdefault(role, replace(vector, parts=parts))

    parts = tuple(part for vector in vectors.values() for part in vector.parts)
    fields, notes, partial_fields = [], [], []
    for name, held in members.items():
        vital = name in parts or next(iter(held.values())).role is Role.CAMERA
        field, found = _common_field(name, held, vital)
        notes += found
        lacking = [label for label in sources if label not in held]
        # An episode without labels gets an empty language column, as in lerobot's own files.
        if lacking and not language_fields(Schema([field])):
            if vital and not allow_missing:
                alike = ", ".join(f.name for f in sources[lacking[0]].schema.with_role(field.role))
                raise UsageError(
                    f"The sources cannot be merged: {name} is not in {some_of(lacking)}, whose "
                    f"{field.role} fields are: {alike or 'none'}. Pair it "
                    "with --rename OLD=NEW, leave it out with --drop, or pass --allow-missing."
                )
            field = replace(field, optional=True)
            partial_fields.append(name)
        fields.append(field)
    if partial_fields:
        text = f"only some of the sources have {', '.join(partial_fields)}"
        notes.append(Note("warning", f"{text}, so other episodes lack them"))
    moves = {(old, new) for moved in names.values() for old, new in moved.items() if old != new}
    if moves:
        paired_text = ", ".join(f"{old} with {new}" for old, new in sorted(moves))
        notes.append(Note("assumption", f"the merge pairs {paired_text} (override: --rename)"))
    whole = {r: v for r, v in vectors.items() if not set(v.parts) & set(partial_fields)}
    return Schema(fields, whole), names, notes


def conformed(dataset: Dataset, names: Mapping[str, str], schema: Schema) -> Dataset:
    changed = [old for old, new in names.items() if dataset.schema[old] != schema[new]]
    rules = [_conforming_rule(dataset.schema[old], schema[names[old]]) for old in changed]
    gone = [*changed, *(name for name in dataset.schema if name not in names)]
    return derive(labels_follow_names(dataset, names), rules, gone) if gone else dataset


def _common_field(name: str, members: Mapping[str, Field], vital: bool) -> tuple[Field, list[Note]]:
    """Describe a field that several sources have. Unless it is `vital`, its shape may vary."""
    fields = list(members.values())
    first = fields[0]

    def refuse(what: str, show: Callable[[Field], object], remedy: str) -> UsageError:
        seen = {show(field): label for label, field in members.items()}
        listed = ", ".join(f"{value} in {label}" for value, label in seen.items())
        return UsageError(f"The sources cannot be merged: {what} of {name} is {listed}. {remedy}")

    leave = f"Leave it out with --drop {name}."
    dtypes = {field.dtype for field in fields}
    if len(dtypes) > 1 and any(field.is_text or is_image(field) for field in fields):
        raise refuse("the dtype", lambda field: field.dtype_name, leave)
    for key, what in (("unit", "the unit"), ("frame", "the frame"), ("delta", "the delta flag")):
        if len({getattr(field, key) for field in fields} - {None}) > 1:
            raise refuse(what, attrgetter(key), f"Convert one of them first. {leave}")

    notes = []
    shapes = {field.shape for field in fields}
    shape = first.shape
    if len({_squeezed(field) for field in fields}) > 1:
        if vital or len({len(each) for each in shapes}) > 1:
            remedy = "Give them one size with --resize HxW." if is_image(first) else leave
            raise refuse("the shape", lambda field: shape_text(field.shape), remedy)
        shape = tuple(s[0] if len(set(s)) == 1 else None for s in zip(*shapes, strict=True))
        notes.append(Note("note", f"{name} has a different shape in each source, so it varies"))
    labels = [field.dimension_names for field in fields if field.dimension_names]
    notes += _label_notes(name, labels) if None not in shape else []
    facts = ("unit", "frame", "delta")
    agreed: dict[str, Any] = dict.fromkeys(facts) | shared_facts(fields, *facts)
    merged = replace(
        first,
        name=name,
        dtype=np.result_type(*dtypes),
        shape=shape,
        dimension_names=labels[0] if labels and None not in shape else None,
        groups=common_groups(fields) if None not in shape else (),
        optional=any(field.optional for field in fields),
        encoded=all(field.encoded and field.shape[2:] == shape[2:] for field in fields),
        video=all(field.video for field in fields),
        **agreed,
    )
    return merged, notes


def _squeezed(field: Field) -> tuple[int | None, ...]:
    """Return the shape without a last axis of 1, which LeRobot adds to scalars and depth."""
    return field.shape[:-1] if field.shape[-1:] == (1,) and not field.varies else field.shape


def _label_notes(name: str, labels: list[tuple[str, ...]]) -> Iterator[Note]:
    for other in dict.fromkeys(labels):
        if _order(labels[0], other):
            yield Note("note", f"the dimensions of {name} are put in the first source's order")
        elif moved := [a for a, b in zip(labels[0], other, strict=False) if a != b and a in other]:
            raise UsageError(
                f"The sources cannot be merged: {some_of(moved)} lies at another place of {name} "
                "in each, among different names. Choose the shared dimensions with --dims, or "
                "give them the same names with --embodiment FILE."
            )
        elif other != labels[0]:
            text = (
                f"the dimensions of {name} are called {', '.join(labels[0])} in one source and "
                f"{', '.join(other)} in another; they are paired by position"
            )
            yield Note("warning", text)


def _order(wanted: tuple[str, ...] | None, held: tuple[str, ...] | None) -> list[int] | None:
    """Return where each wanted dimension lies, if these are the same names in another order."""
    if not (wanted and held) or wanted == held or sorted(wanted) != sorted(set(held)):
        return None
    return [held.index(label) for label in wanted] if len(held) == len(wanted) else None


def _conforming_rule(source: Field, merged: Field) -> Rule:
    order = _order(merged.dimension_names, source.dimension_names)
    if order and source.shape == (len(order),):
        return Rule.by_step(merged, [source.name], partial(np.take, indices=order, axis=1))
    if (source.dtype, source.shape) == (merged.dtype, merged.shape):
        return Rule(merged, (source.name,), RelabelledColumn)
    return Rule.by_step(merged, [source.name], partial(_conformed, merged))


def _conformed(field: Field, block: Array | list[Array]) -> Array | list[Array]:
    if field.varies:
        return [np.asarray(step, field.dtype) for step in block]
    return np.reshape(block, (len(block), *field.known_shape))
