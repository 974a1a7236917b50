"""Values that a conversion stored twice: as trainers read them, and exactly."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from demoreel.edit.naming import Dimension
from demoreel.model.dataset import Dataset
from demoreel.model.notes import Note


def with_twins(dataset: Dataset, dimensions: Sequence[Dimension]) -> dict[Dimension, Dimension]:
    """The dimensions and their other copies, each with the named one that it stands for."""
    found = {dimension: dimension for dimension in dimensions}
    named = set(dimensions)
    for copies in _copies(dataset):
        for dimension in filter(named.__contains__, copies):
            for copy in copies:
                found.setdefault(copy, dimension)
    return found


def exact_twins(dataset: Dataset) -> dict[str, str]:
    """The fields that repeat another one whole, each with that other."""
    schema, source = dataset.schema, dataset.provenance
    if source is None:
        return {}
    mains = {original: name for name, original in source.original_names().items() if name in schema}
    vital = {*mains.values(), *(part for v in schema.vectors.values() for part in v.parts)}
    return {
        place.target: mains[place.field]
        for place in source.placements
        if place.field in mains and place.span is None and place.target not in vital
    }


def stale_copy_notes(dataset: Dataset, name: str) -> list[Note]:
    """For an edit that replaces the field `name` and cannot do the same to its copies."""
    size = dataset.schema[name].size if name in dataset.schema else 0
    copies = with_twins(dataset, [Dimension(name, index) for index in range(size)])
    others = sorted({copy.field for copy in copies} - {name})
    text = f"{', '.join(others)} still holds the earlier values of {name}; compute or drop it too"
    return [Note("warning", text)] if others else []


def _copies(dataset: Dataset) -> Iterator[list[Dimension]]:
    schema, source = dataset.schema, dataset.provenance
    if source is None:
        return
    in_vectors = {part for vector in schema.vectors.values() for part in vector.parts}
    for field in source.schema.values():
        if field.varies or field.is_text:
            continue
        starts = {
            place.target: place.span[0] if place.span else 0
            for place in source.placements
            if place.field == field.name and place.kind == "column" and place.target in schema
            if not (schema[place.target].varies or schema[place.target].is_text)
            if schema[place.target].size >= (place.span[1] if place.span else field.size)
        }
        # A field that went into both the state and the action is two things from then on.
        if len(starts) > 1 and len(in_vectors.intersection(starts)) < 2:
            for index in range(field.size):
                yield [Dimension(name, start + index) for name, start in starts.items()]
