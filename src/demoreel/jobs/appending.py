"""Fit new episodes to a stored dataset, so that its files can stay."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from demoreel.contract.format import Target
from demoreel.contract.outputs import Output, sample_episodes
from demoreel.contract.updating import EpisodeChange
from demoreel.edit.auxiliary_files import without_statistics
from demoreel.edit.derived import Rule, derive
from demoreel.edit.mapped import without_proportions
from demoreel.edit.merging import merge, merged_splits, without_leaks
from demoreel.jobs.changes import Changed
from demoreel.jobs.preparing import prepare_dataset
from demoreel.jobs.round_trip import restore
from demoreel.model.column import Column
from demoreel.model.dataset import Dataset
from demoreel.model.errors import DamagedDataError
from demoreel.model.field import Field
from demoreel.model.notes import Note
from demoreel.model.provenance import BLANK_ROLES, is_blank
from demoreel.model.schema import Schema
from demoreel.model.views import ConstantColumn, JoinedColumn, RelabelledColumn
from demoreel.model.wording import some_of


def appended(
    stored: Dataset, sources: Sequence[Dataset], target: Target, allow_missing: bool, skip_bad: bool
) -> Changed:
    """Return the change that adds the sources' episodes. No stored episode is compared."""
    if damage := stored.source.find_damage(stored.numbers):
        remedy = "Nothing can be added to it until that is fixed: see demoreel repair."
        raise DamagedDataError(damage[0].place, damage[0].problem, remedy)
    for source in () if skip_bad else filter(len, sources):
        if damage := source.source.find_damage(source.numbers):
            raise damage[0]
    sources = [_converted_alike(source, stored) for source in sources]
    unfilled = _unfilled_placeholders(stored, sources)
    # The writer supplies these again, for the new episodes as it did for the stored ones.
    supplied = {name for name in unfilled if stored.schema[name].role not in BLANK_ROLES}
    blank = [stored.schema[name] for name in stored.schema if name in unfilled - supplied]
    members = [
        derive(stored, [], supplied),
        *(derive(s, [Rule(f, (_any_field(s),), _blank) for f in blank]) for s in sources),
    ]
    split_notes: list[Note] = []
    merged = replace(_merge(members, allow_missing), splits=merged_splits(members))
    merged = without_leaks(merged, split_notes, fixed=len(stored))
    fields = dict(merged.schema)
    same = {}
    for name, old in stored.schema.items():
        if name in fields and (old.dtype, old.shape) == (fields[name].dtype, fields[name].shape):
            fields[name] = replace(fields[name], encoded=old.encoded, video=old.video)
            same[name] = name
    provenance = stored.provenance
    dataset = replace(
        merged,
        schema=Schema(fields.values(), merged.schema.vectors),
        name=stored.name,
        format=stored.format,
        attrs=stored.attrs,
        robot=stored.robot or merged.robot,
        side_files=without_proportions(stored).side_files,
        notes=(*merged.notes, *split_notes, *_notes(sources)),
        provenance=provenance and provenance.after_writing(provenance.placeholders - unfilled),
    )
    dataset = prepare_dataset(without_statistics(dataset), target.name)
    whole = len(same) + len(supplied) == len(stored.schema)
    changes = [EpisodeChange(number, None, same, whole, True) for number in stored.numbers]
    return dataset, [changes[n] if n < len(changes) else EpisodeChange() for n in dataset.numbers]


def _merge(members: Sequence[Dataset], allow_missing: bool) -> Dataset:
    """Merge only the episodes, since the dataset keeps its own metadata, files and splits."""
    bare = [replace(each, side_files={}, attrs={}, splits={}) for each in members]
    return merge(bare, allow_missing=allow_missing)


def _notes(sources: Sequence[Dataset]) -> Iterator[Note]:
    if names := sorted({name for source in sources for name in source.side_files}):
        yield Note("note", f"the sources' auxiliary files are not added: {some_of(names)}")


def _converted_alike(source: Dataset, stored: Dataset) -> Dataset:
    """Map a source's fields as the dataset's own source was mapped, if it has the same ones."""
    origin = stored.provenance
    if origin is None or source.schema.keys() == stored.schema.keys():
        return source
    given = restore(source, source.provenance) if source.provenance else source
    parts: dict[str, list[Field]] = {}
    for place in sorted(origin.placements, key=lambda place: place.span or (0, 0)):
        if place.purpose != "placeholder" and place.target in stored.schema:
            old, new = origin.schema[place.field], given.schema.get(place.field)
            if new is None or (old.dtype, old.shape) != (new.dtype, new.shape):
                return source
            parts.setdefault(place.target, []).append(new)
    for role, vector in given.schema.vectors.items():
        usual = origin.schema.vectors.get(role)
        if vector.chosen_by_user and (usual is None or usual.parts != vector.parts):
            return source
    rules = [_rule(stored.schema[name], fields) for name, fields in parts.items()]
    mapped = derive(given, rules, {field.name for fields in parts.values() for field in fields})
    vectors = {
        role: vector
        for role, vector in stored.schema.vectors.items()
        if parts.keys() >= set(vector.parts)
    }
    return replace(mapped, schema=Schema(mapped.schema.values(), vectors), provenance=None)


def _rule(stored: Field, parts: Sequence[Field]) -> Rule:
    first, names = parts[0], tuple(part.name for part in parts)
    is_same = len(parts) == 1 and (first.dtype, first.shape) == (stored.dtype, stored.shape)
    # A field that an edit has resized since is left for the merge to refuse.
    if is_same or first.is_text or sum(part.size for part in parts) != stored.size:
        return Rule(replace(first, name=stored.name), names[:1], RelabelledColumn)
    joined = Output.joined(stored.name, parts, stored.dtype, stored.known_shape)
    return Rule(joined.field, names, JoinedColumn)


def _unfilled_placeholders(stored: Dataset, sources: Sequence[Dataset]) -> frozenset[str]:
    """Return the fields that the writer supplied, and for which no source has values either."""
    names = stored.provenance.placeholders if stored.provenance else frozenset()
    if not names:
        return names
    # A merge makes a field optional if a source has no partner for it.
    schemas = [_merge([stored[:1], source[:1]], True).schema for source in sources]
    names = frozenset(n for n in names if all(n in s and s[n].optional for s in schemas))
    samples = list(sample_episodes(stored, 8))
    return frozenset(
        name
        for name in names
        if stored.schema[name].role not in BLANK_ROLES
        or all(is_blank(episode[name]) for episode in samples if name in episode)
    )


def _any_field(dataset: Dataset) -> str:
    fields = sorted(dataset.schema.values(), key=lambda field: (field.optional, field.size))
    return fields[0].name


def _blank(field: Field, like: Column) -> Column:
    return ConstantColumn(field, "" if field.is_text else 0, len(like), like.place)
