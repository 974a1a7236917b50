"""Pair the fields of one dataset with those of another."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from demoreel.contract.outputs import holds_exactly
from demoreel.edit.pairing import pair_fields
from demoreel.model.dataset import Dataset
from demoreel.model.field import Field, Role
from demoreel.model.label_columns import language_fields
from demoreel.model.provenance import BLANK_ROLES, Placement
from demoreel.model.schema import Schema


@dataclass(frozen=True)
class FieldSlice:
    """A slice is a whole field, or some of its dimensions once it is flattened."""

    field: Field
    span: tuple[int, int] | None = None

    @property
    def size(self) -> int:
        return self.span[1] - self.span[0] if self.span else self.field.size

    def __str__(self) -> str:
        return self.field.name + ("[{}:{}]".format(*self.span) if self.span else "")


@dataclass(frozen=True)
class Pair:
    a: FieldSlice
    b: FieldSlice
    rounded_to: np.dtype[Any] | None = None
    """This is set where one side is rounded for trainers, and another pair is exact."""

    @property
    def is_camera(self) -> bool:
        fields = (self.a.field, self.b.field)
        colour = all(field.dtype == np.uint8 and field.shape[2:] == (3,) for field in fields)
        return colour and any(field.role is Role.CAMERA for field in fields)


@dataclass(frozen=True)
class FieldPairing:
    pairs: Sequence[Pair]
    only_a: Sequence[Field]
    only_b: Sequence[Field]
    blank_a: Collection[str]
    """B lacks these placeholders of A, which makes no difference as long as they are blank."""
    blank_b: Collection[str]


Naming = Mapping[str, Sequence[FieldSlice]]
"""A naming says where a dataset holds each field, by its own names or by its source's."""


def match_fields(a: Dataset, b: Dataset) -> FieldPairing:
    """Pair fields by the sidecars, then by name, by role and by their place in a vector."""
    pairs = _best_match(_namings(a), _namings(b))
    for rule in (_by_name, _as_in_a_merge, _by_vector, _by_only_camera):
        pairs += rule(_Sides(a.schema, b.schema, pairs))
    left = _Sides(a.schema, b.schema, pairs)
    only_a, blank_a = _without_placeholders(a, left.only_a)
    only_b, blank_b = _without_placeholders(b, left.only_b)
    return FieldPairing(_with_rounding(pairs), only_a, only_b, blank_a, blank_b)


def match_written(a: Dataset, b: Dataset, placements: Sequence[Placement]) -> FieldPairing:
    """Pair the fields of a source, as the user sees it, with those that were written from it.

    The writer's placements only say where to look. Every dimension of every source field must be
    found, whether or not they mention it, and so must every place that they name.
    """
    source = a.provenance
    # Once an edit has written a primary value, its copy no longer has a say in a round trip.
    outdated = {c.target for c, p in source.copies() if p.target in source.edited} if source else ()
    placed = _placed(b.schema, placements)
    own, *earlier = _namings(a, outdated)
    pairs = _best_match([own, *earlier], [placed])
    sides = _Sides(a.schema, b.schema, pairs)
    pairs += [
        pair for field in sides.only_a for pair in _match({field.name: own[field.name]}, placed)
    ]
    pairs += _Sides(a.schema, b.schema, pairs).alike(lambda f: f.role is Role.INSTRUCTION)
    found: Counter[str] = Counter()
    for piece in {pair.a for pair in pairs}:
        found[piece.field.name] += piece.size
    reached = {pair.b.field.name for pair in pairs}
    absent = {place.field for place in placements if place.target not in reached}
    lost = [
        field
        for name, field in a.schema.items()
        if name in absent or (name not in outdated and found.get(name, -1) < field.size)
    ]
    only_a, blank = _without_placeholders(a, lost)
    pairs = _with_rounding(pairs)
    if source and earlier:
        rounded = {p.target for c, p in source.copies() if c.target in outdated}
        pairs = [
            replace(pair, rounded_to=pair.a.field.dtype)
            if pair.a.field.name in rounded and pair.rounded_to is None
            else pair
            for pair in pairs
        ]
    return FieldPairing(pairs, only_a, (), blank, ())


def _without_placeholders(
    dataset: Dataset, unpaired: Sequence[Field]
) -> tuple[list[Field], list[str]]:
    """Return the unpaired fields that are a difference, and those that are one unless blank."""
    placeholders = dataset.provenance.placeholders if dataset.provenance else frozenset()
    labels = language_fields(dataset.schema).values()
    return (
        [f for f in unpaired if f.name not in placeholders and f.name not in labels],
        [f.name for f in unpaired if f.name in placeholders and f.role in BLANK_ROLES],
    )


def _namings(dataset: Dataset, ignored: Collection[str] = ()) -> list[Naming]:
    own = {name: [FieldSlice(field)] for name, field in dataset.schema.items()}
    if dataset.provenance is None:
        return [own]
    placements = (p for p in dataset.provenance.placements if p.target not in ignored)
    return [own, _placed(dataset.schema, placements)]


def _placed(schema: Schema, placements: Iterable[Placement]) -> Naming:
    naming: dict[str, list[FieldSlice]] = {}
    for placement in placements:
        field, span = schema.get(placement.target), placement.span
        if field and placement.field and (span is None or 0 <= span[0] < span[1] <= field.size):
            pieces = naming.setdefault(placement.field, [])
            if FieldSlice(field, span) not in pieces:
                pieces.append(FieldSlice(field, span))
    return naming


def _best_match(a: Sequence[Naming], b: Sequence[Naming]) -> list[Pair]:
    """Return the pairs under the two namings with which most fields find a partner."""

    def reach(pairs: list[Pair]) -> int:
        return len({p.a.field.name for p in pairs}) + len({p.b.field.name for p in pairs})

    return max((list(_match(left, right)) for left, right in product(a, b)), key=reach)


def _match(a: Naming, b: Naming) -> Iterator[Pair]:
    """Pair every copy on either side with the other side's most exact one."""
    for name in filter(b.__contains__, a):
        best_a, best_b = max(a[name], key=_precision), max(b[name], key=_precision)
        pairs = [*(Pair(best_a, s) for s in b[name]), *(Pair(s, best_b) for s in a[name])]
        yield from (pair for pair in dict.fromkeys(pairs) if _fit(pair.a, pair.b, loosely=True))


def _precision(piece: FieldSlice) -> tuple[int, bool, bool]:
    dtype = piece.field.dtype
    return dtype.itemsize, dtype.kind in "iu", piece.span is None


def _fit(a: FieldSlice, b: FieldSlice, loosely: bool = False) -> bool:
    """Compare shapes, ignoring axes of size one. With `loosely`, one side may be flattened."""
    if a.field.is_text != b.field.is_text:
        return False
    if a.field.varies or b.field.varies:
        return a.span is None and b.span is None
    left, right = ([size for size in s.field.shape if size != 1] for s in (a, b))
    flat = bool(a.span or b.span) or (loosely and min(len(left), len(right)) <= 1)
    return a.size == b.size and (flat or left == right)


class _Sides:
    def __init__(self, a: Schema, b: Schema, pairs: Sequence[Pair]) -> None:
        self.a, self.b, self.pairs = a, b, pairs
        paired_a, paired_b = {p.a.field.name for p in pairs}, {p.b.field.name for p in pairs}
        self.only_a = [field for name, field in a.items() if name not in paired_a]
        self.only_b = [field for name, field in b.items() if name not in paired_b]

    def alike(self, key: Callable[[Field], object], again: bool = False) -> list[Pair]:
        """Pair the fields that fit and alone share a key. With `again`, one may have a partner."""
        groups: dict[object, tuple[list[Field], list[Field]]] = {}
        for side, fields in enumerate(
            (self.a.values(), self.b.values()) if again else (self.only_a, self.only_b)
        ):
            for field in fields:
                groups.setdefault(key(field), ([], []))[side].append(field)
        free_a, free_b = set(self.only_a), set(self.only_b)
        return [
            Pair(FieldSlice(a), FieldSlice(b))
            for shared, (left, right) in groups.items()
            if shared and (len(left) == len(right) == 1 or (again and 1 in (len(left), len(right))))
            for a, b in product(left, right)
            if (a in free_a or b in free_b) and _fit(FieldSlice(a), FieldSlice(b))
        ]


def _by_name(sides: _Sides) -> list[Pair]:
    """Pair by name, allowing for LeRobot's dots and for its copies under `extra.`."""
    pairs = sides.alike(lambda field: re.sub(r"^extra\.", "", field.name.replace("/", ".")), True)
    shared = sides.a.keys() & sides.b.keys()
    return [
        pair
        for pair in pairs
        if pair.a.field.name == pair.b.field.name
        or not {pair.a.field.name, pair.b.field.name} & shared
        or pair.a.field.dtype == pair.b.field.dtype
    ]


def _as_in_a_merge(sides: _Sides) -> list[Pair]:
    names = pair_fields(Schema(sides.only_a), Schema(sides.only_b))
    pairs = (Pair(FieldSlice(sides.a[a]), FieldSlice(sides.b[b])) for b, a in names.items())
    return [pair for pair in pairs if _fit(pair.a, pair.b)]


def _by_vector(sides: _Sides) -> list[Pair]:
    """Pair the overlapping parts of two actions, or of two states, of one size."""
    pairs = []
    for role in sorted(sides.a.vectors.keys() & sides.b.vectors.keys()):
        left, right = (_laid_out(schema, role) for schema in (sides.a, sides.b))
        if left[-1][2] != right[-1][2]:
            continue
        for (a, a_start, a_stop), (b, b_start, b_stop) in product(left, right):
            start, stop = max(a_start, b_start), min(a_stop, b_stop)
            if start < stop and (a in sides.only_a or b in sides.only_b):
                ours = _part(a, start - a_start, stop - a_start)
                pairs.append(Pair(ours, _part(b, start - b_start, stop - b_start)))
    return pairs


def _laid_out(schema: Schema, role: Role) -> list[tuple[Field, int, int]]:
    parts = [schema[name] for name in schema.vectors[role].parts]
    stops = np.cumsum([part.size for part in parts]).tolist()
    return [(part, stop - part.size, stop) for part, stop in zip(parts, stops, strict=True)]


def _part(field: Field, start: int, stop: int) -> FieldSlice:
    return FieldSlice(field, None if stop - start == field.size else (start, stop))


def _by_only_camera(sides: _Sides) -> list[Pair]:
    return sides.alike(lambda field: field.role in (Role.CAMERA, Role.DEPTH) and field.role)


def _with_rounding(pairs: Sequence[Pair]) -> list[Pair]:
    def holds(target: FieldSlice, source: FieldSlice) -> bool:
        return holds_exactly(target.field.dtype, source.field.dtype)

    def is_copied(piece: FieldSlice, exact: set[FieldSlice]) -> bool:
        return piece in exact or FieldSlice(piece.field) in exact

    exact_a = {pair.a for pair in pairs if holds(pair.b, pair.a)}
    exact_b = {pair.b for pair in pairs if holds(pair.a, pair.b)}
    marked = []
    for pair in pairs:
        if not holds(pair.b, pair.a) and is_copied(pair.a, exact_a):
            pair = replace(pair, rounded_to=pair.b.field.dtype)
        elif not holds(pair.a, pair.b) and is_copied(pair.b, exact_b):
            pair = replace(pair, rounded_to=pair.a.field.dtype)
        marked.append(pair)
    return marked
