"""The fields of a merge, and each source made to fit them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from demoreel.contract.outputs import UniqueNames
from demoreel.edit.common_field import common_field, conforming_rule
from demoreel.edit.derived import derive
from demoreel.edit.fields import join
from demoreel.edit.pairing import pair_fields
from demoreel.edit.twins import exact_twins
from demoreel.model.dataset import Dataset
from demoreel.model.errors import UsageError
from demoreel.model.field import Field, Role
from demoreel.model.notes import Note
from demoreel.model.schema import Schema, Vector
from demoreel.model.wording import some_of


def with_matching_vectors(sources: dict[str, Dataset]) -> dict[str, Dataset]:
    """Where one source has the action whole and another in parts, the parts are joined."""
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
    """Also each source's fields' new names, by label."""
    members: dict[str, dict[str, Field]] = {}
    vectors: dict[Role, Vector] = {}
    names: dict[str, dict[str, str]] = {}
    twins = {label: exact_twins(dataset) for label, dataset in sources.items()}
    for label, dataset in sources.items():
        # A twin may have the original's name, but the partner is the field that trainers read.
        known = [
            replace(next(iter(held.values())), name=name)
            for name, held in members.items()
            if name in twins[label] or any(f.name not in twins[k] for k, f in held.items())
        ]
        paired = pair_fields(Schema(known, vectors), dataset.schema)
        # Where it is the twin that has a partner, the rounded copy adds nothing.
        spare = {m: twin for twin, m in twins[label].items() if twin in paired and m not in paired}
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
        field, found = common_field(name, held, vital)
        notes += found
        if lacking := [label for label in sources if label not in held]:
            if vital and not allow_missing:
                raise UsageError(
                    f"The sources cannot be merged: {name} is not in {some_of(lacking)}, whose "
                    f"{field.role} fields are: {_same_role(sources[lacking[0]], field)}. Pair it "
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


def _same_role(dataset: Dataset, field: Field) -> str:
    return ", ".join(other.name for other in dataset.schema.with_role(field.role)) or "none"


def conformed(dataset: Dataset, names: Mapping[str, str], schema: Schema) -> Dataset:
    changed = [old for old, new in names.items() if dataset.schema[old] != schema[new]]
    rules = [conforming_rule(dataset.schema[old], schema[names[old]]) for old in changed]
    gone = [*changed, *(name for name in dataset.schema if name not in names)]
    return derive(dataset, rules, gone) if gone else dataset
