"""Keeping full-precision copies in step with the values that trainers read."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from demoreel.edit.naming import Dimension
from demoreel.model.dataset import Dataset
from demoreel.model.notes import Note


def with_copies(dataset: Dataset, dimensions: Sequence[Dimension]) -> dict[Dimension, Dimension]:
    """Map the dimensions, and those that hold the same values, to the ones that were given."""
    found = {dimension: dimension for dimension in dimensions}
    named = set(dimensions)
    for copy, primary in _same_values(dataset):
        if primary in named:
            found.setdefault(copy, primary)
        if copy in named:
            found.setdefault(primary, copy)
    return found


def full_precision_copies(dataset: Dataset) -> dict[str, str]:
    """Return the fields that repeat another field whole, each with that field's name."""
    pairs = dataset.provenance.copies() if dataset.provenance else ()
    in_vectors = {part for vector in dataset.schema.vectors.values() for part in vector.parts}
    return {
        copy.target: primary.target
        for copy, primary in pairs
        if primary.span is None and primary.target in dataset.schema
        if copy.target not in in_vectors
    }


def stale_copy_notes(dataset: Dataset, name: str) -> list[Note]:
    """Warn that an edit replaces the field `name` and cannot do the same to its copies."""
    size = dataset.schema[name].size if name in dataset.schema else 0
    copies = with_copies(dataset, [Dimension(name, index) for index in range(size)])
    others = sorted({copy.field for copy in copies} - {name})
    text = f"{', '.join(others)} still holds the earlier values of {name}; compute or drop it too"
    return [Note("warning", text)] if others else []


def _same_values(dataset: Dataset) -> Iterator[tuple[Dimension, Dimension]]:
    schema = dataset.schema
    numeric = {name for name, field in schema.items() if not (field.varies or field.is_text)}
    for copy, primary in dataset.provenance.copies() if dataset.provenance else ():
        if primary.kind == "column" and {copy.target, primary.target} <= numeric:
            start, stop = primary.span or (0, schema[primary.target].size)
            if stop <= schema[primary.target].size and stop - start == schema[copy.target].size:
                for index in range(stop - start):
                    yield Dimension(copy.target, index), Dimension(primary.target, start + index)
