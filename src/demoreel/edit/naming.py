"""Find fields and dimensions by the names that users give, such as `top` or `action[0:6]`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from demoreel.contract.roles import is_mask
from demoreel.model.dataset import Dataset
from demoreel.model.embodiment import joined_groups
from demoreel.model.errors import UsageError
from demoreel.model.field import Field, Role
from demoreel.model.notes import Note
from demoreel.model.schema import Schema
from demoreel.model.wording import consecutive_runs, some_of

Names = str | Iterable[str]
"""Names are given as a list, or as text with commas between them."""

_ITEM = re.compile(r"(?:[^,\[]|\[[^\]]*\]?)+")
_INDEXED = re.compile(r"(.+?)\s*\[([^\[\]]*)\]")
_INDEX = re.compile(r"-?[0-9]{1,18}")
_SLICE = re.compile(r"(-?[0-9]{1,18})?\s*:\s*(-?[0-9]{1,18})?")


class Dimension(NamedTuple):
    field: str
    position: int
    """The position counts through the field's flattened step."""


def listed(names: Names) -> list[str]:
    """Return the names as a list. Commas inside brackets do not separate them."""
    if not isinstance(names, str):
        return list(names)
    return [item.strip() for item in _ITEM.findall(names) if item.strip()]


def last_level(field: Field) -> str:
    return re.split(r"[/.]", field.name)[-1]


def is_image(field: Field) -> bool:
    """Return whether a field holds images: a camera's, depth or masks."""
    return field.role in (Role.CAMERA, Role.DEPTH) or field.encoded or field.video or is_mask(field)


def holds_numbers(field: Field) -> bool:
    """Return whether a field holds numbers of a fixed shape that are not an image."""
    return not (field.is_text or field.varies or is_image(field))


def action_names(schema: Schema) -> list[str]:
    state = schema.parts(Role.STATE)
    parts = [field for field in schema.parts(Role.ACTION) if field not in state]
    return [field.name for field in dict.fromkeys([*schema.with_role(Role.ACTION), *parts])]


def find_images(schema: Schema, cameras: Names | None, option: str) -> list[Field]:
    images = [field for field in schema.values() if is_image(field)]
    if not images:
        raise UsageError(f"{option} needs a camera, and this dataset has none.")
    names = ["all"] if cameras is None else listed(cameras)
    if names == ["all"]:
        return images
    if not names:
        raise UsageError(f"{option} needs the names of cameras, or all.")
    found = (Schema(images).find(name, Role.CAMERA) for name in names)
    return list(dict.fromkeys(found))


def find_dimensions(schema: Schema, names: Names, role: Role, option: str) -> list[Dimension]:
    """Return the dimensions in the order named. `action` and `state` name the joined vectors."""
    found = []
    for item in listed(names):
        match = _INDEXED.fullmatch(item)
        name, indices = (match[1], match[2]) if match and item not in schema else (item, None)
        fields = _fields_called(schema, name, role, option)
        for field in fields:
            if not holds_numbers(field):
                raise UsageError(
                    f"{option} cannot take {field.name}: it needs numbers of a fixed shape, "
                    "and not an image."
                )
        every = [Dimension(field.name, index) for field in fields for index in range(field.size)]
        if indices is None:
            found += every
            continue
        labels = [label for f in fields for label in f.dimension_names or [""] * f.size]
        groups = joined_groups([(field.groups, field.size) for field in fields])
        spans = {group.name: range(group.start, group.stop) for group in groups}
        for text in map(str.strip, indices.split(",")):
            chosen = spans.get(text) if text not in labels else None
            found += [every[i] for i in chosen or _indices(text, len(every), labels, item, option)]
    if not found:
        raise UsageError(f"{option} needs a field, such as action or action[0:6].")
    return list(dict.fromkeys(found))


def by_field(dimensions: Iterable[Dimension]) -> dict[str, list[int]]:
    grouped: dict[str, list[int]] = {}
    for field, position in dimensions:
        grouped.setdefault(field, []).append(position)
    return grouped


def parse_slice(text: str) -> slice | None:
    match = _SLICE.fullmatch(text.strip())
    return slice(*(int(end) if end else None for end in match.groups())) if match else None


def _fields_called(schema: Schema, name: str, role: Role, option: str) -> list[Field]:
    names_vector = name in ("action", "state") and name not in schema
    if names_vector and Role(name) in schema.vectors:
        return schema.parts(Role(name))
    if name in schema or schema.ending_in(name):
        return [schema.find(name, role)]
    problem = f"this dataset declares no {name}" if names_vector else f"{name!r} is not a field"
    choices = ", ".join(field.name for field in schema.values() if holds_numbers(field))
    raise UsageError(f"{option}: {problem}. Choose from: {choices}.")


def _indices(text: str, size: int, labels: list[str], item: str, option: str) -> Sequence[int]:
    if text and text in labels[:size]:
        return [labels.index(text)]
    if _INDEX.fullmatch(text) and -size <= int(text) < size:
        return [int(text) % size]
    span = parse_slice(text)
    if span and range(size)[span] and all(abs(end or 0) <= size for end in (span.start, span.stop)):
        return range(size)[span]
    named = f", or their names ({', '.join(filter(None, labels))})" if any(labels) else ""
    raise UsageError(
        f"{option} cannot read {text!r} in {item}. Give dimensions from 0 to {size - 1}, "
        f"or slices such as 0:{size}{named}."
    )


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
    in_vectors = vector_parts(dataset.schema)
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


def vector_parts(schema: Schema) -> list[str]:
    """Return the names of the fields that make up the state and the action."""
    return [part for vector in schema.vectors.values() for part in vector.parts]


def dimensions_list(schema: Schema, chosen: Mapping[str, Sequence[int]]) -> str:
    return some_of([dimensions_text(schema[name], indices) for name, indices in chosen.items()])


def dimensions_text(field: Field, dimensions: Sequence[int]) -> str:
    """Return text such as `action[0:3,6]`, or the field's name alone for all of it."""
    is_whole = len(dimensions) == field.size
    return field.name if is_whole else f"{field.name}[{dimension_ranges(dimensions)}]"


def dimension_ranges(dimensions: Sequence[int]) -> str:
    runs = consecutive_runs(dimensions)
    return ",".join(f"{run.start}:{run.stop}" if run[1:] else str(run.start) for run in runs)
