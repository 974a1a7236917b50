"""Which field of one dataset is which of another."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from demoreel.contract.outputs import holds_exactly, short_name
from demoreel.model.dataset import Dataset
from demoreel.model.field import Field, Role
from demoreel.model.provenance import Placement
from demoreel.model.schema import Schema

_ONE_OF_A_KIND = (Role.INSTRUCTION, Role.REWARD, Role.DONE, Role.CAMERA, Role.DEPTH)


@dataclass(frozen=True)
class Strand:
    """A field, or some of its dimensions once it is flattened."""

    field: Field
    span: tuple[int, int] | None = None

    @property
    def size(self) -> int:
        return self.span[1] - self.span[0] if self.span else self.field.size

    def __str__(self) -> str:
        return self.field.name + ("[{}:{}]".format(*self.span) if self.span else "")


@dataclass(frozen=True)
class Pair:
    a: Strand
    b: Strand
    rounded_to: np.dtype[Any] | None = None
    """Set where one side is a trainer's narrower copy, and another pair checks its exact twin."""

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
    a_is_derived: bool
    """Whether A was converted from the other's data, so that it may hold what a writer added."""
    b_is_derived: bool


Naming = Mapping[str, Sequence[Strand]]
"""Where a dataset holds each field, under its own names or under its source's."""


def pair_fields(a: Dataset, b: Dataset) -> FieldPairing:
    """By the sidecars, then by name, then by role."""
    a_names, b_names, pairs = _best_match(_namings(a), _namings(b))
    for rule in (_by_name, _by_short_name, _by_vector, _by_role):
        pairs += rule(_Sides(a.schema, b.schema, pairs))
    left = _Sides(a.schema, b.schema, pairs)
    return FieldPairing(
        _with_rounding(pairs),
        [field for field in left.only_a if field.name not in _added(a)],
        [field for field in left.only_b if field.name not in _added(b)],
        a_is_derived=a_names > 0 or (b.provenance is None and a.provenance is not None),
        b_is_derived=b_names > 0 or (a.provenance is None and b.provenance is not None),
    )


def pair_as_placed(a: Dataset, b: Dataset, placements: Sequence[Placement]) -> FieldPairing:
    """For a `b` that was just written from `a`. Every place that is named must be there."""
    placed = _placed(b.schema, placements)
    pairs = list(_match(_namings(a)[0], placed))
    found = {(pair.a.field.name, pair.b.field.name) for pair in pairs}
    lost = {p.field for p in placements if (p.field, p.target) not in found}
    only_a = [field for name, field in a.schema.items() if name in lost or name not in placed]
    return FieldPairing(_with_rounding(pairs), only_a, (), a_is_derived=False, b_is_derived=True)


def _added(dataset: Dataset) -> frozenset[str]:
    return dataset.provenance.placeholders if dataset.provenance else frozenset()


def _namings(dataset: Dataset) -> list[Naming]:
    own = {name: [Strand(field)] for name, field in dataset.schema.items()}
    if dataset.provenance is None:
        return [own]
    return [own, _placed(dataset.schema, dataset.provenance.placements)]


def _placed(schema: Schema, placements: Iterable[Placement]) -> Naming:
    naming: dict[str, list[Strand]] = {}
    for placement in placements:
        field, span = schema.get(placement.target), placement.span
        if field and placement.field and (span is None or 0 <= span[0] < span[1] <= field.size):
            strands = naming.setdefault(placement.field, [])
            if Strand(field, span) not in strands:
                strands.append(Strand(field, span))
    return naming


def _best_match(a: Sequence[Naming], b: Sequence[Naming]) -> tuple[int, int, list[Pair]]:
    """The two namings under which most fields find a partner, and those pairs."""
    matches = [(i, j, list(_match(a[i], b[j]))) for i, j in product(range(len(a)), range(len(b)))]

    def reach(match: tuple[int, int, list[Pair]]) -> int:
        return len({p.a.field.name for p in match[2]}) + len({p.b.field.name for p in match[2]})

    return max(matches, key=reach)


def _match(a: Naming, b: Naming) -> Iterator[Pair]:
    """Every copy on either side is set against the other side's most exact one."""
    for name in filter(b.__contains__, a):
        best_a, best_b = max(a[name], key=_precision), max(b[name], key=_precision)
        pairs = [*(Pair(best_a, s) for s in b[name]), *(Pair(s, best_b) for s in a[name])]
        yield from (pair for pair in dict.fromkeys(pairs) if _fit(pair.a, pair.b, loosely=True))


def _precision(strand: Strand) -> tuple[int, bool, bool]:
    dtype = strand.field.dtype
    return dtype.itemsize, dtype.kind in "iu", strand.span is None


def _fit(a: Strand, b: Strand, loosely: bool = False) -> bool:
    """Formats add and drop axes of size one, and `loosely` lets them flatten."""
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
        """Fields that fit and that alone share a key. `again` lets one of the two be paired."""
        groups: dict[object, tuple[list[Field], list[Field]]] = {}
        for side, fields in enumerate(
            (self.a.values(), self.b.values()) if again else (self.only_a, self.only_b)
        ):
            for field in fields:
                groups.setdefault(key(field), ([], []))[side].append(field)
        free_a, free_b = set(self.only_a), set(self.only_b)
        return [
            Pair(Strand(a), Strand(b))
            for shared, (left, right) in groups.items()
            if shared and (len(left) == len(right) == 1 or (again and 1 in (len(left), len(right))))
            for a, b in product(left, right)
            if (a in free_a or b in free_b) and _fit(Strand(a), Strand(b))
        ]


def _by_name(sides: _Sides) -> list[Pair]:
    """LeRobot writes `/` as `.`, and has twins under `extra.`, which only one side may have."""
    pairs = sides.alike(lambda field: re.sub(r"^extra\.", "", field.name.replace("/", ".")), True)
    shared = sides.a.keys() & sides.b.keys()
    return [
        pair
        for pair in pairs
        if pair.a.field.name == pair.b.field.name
        or not {pair.a.field.name, pair.b.field.name} & shared
        or pair.a.field.dtype == pair.b.field.dtype
    ]


def _by_short_name(sides: _Sides) -> list[Pair]:
    return sides.alike(lambda field: (field.role, short_name(field)))


def _by_vector(sides: _Sides) -> list[Pair]:
    """The overlaps of the parts of two actions, or of two states, of one size."""
    pairs = []
    for role in sorted(sides.a.vectors.keys() & sides.b.vectors.keys()):
        left, right = (_laid_out(schema, role) for schema in (sides.a, sides.b))
        if left[-1][2] != right[-1][2]:
            continue
        for (a, a_start, a_stop), (b, b_start, b_stop) in product(left, right):
            start, stop = max(a_start, b_start), min(a_stop, b_stop)
            if start < stop and (a in sides.only_a or b in sides.only_b):
                pairs.append(
                    Pair(
                        _part(a, start - a_start, stop - a_start),
                        _part(b, start - b_start, stop - b_start),
                    )
                )
    return pairs


def _laid_out(schema: Schema, role: Role) -> list[tuple[Field, int, int]]:
    parts = [schema[name] for name in schema.vectors[role].parts]
    stops = np.cumsum([part.size for part in parts]).tolist()
    return [(part, stop - part.size, stop) for part, stop in zip(parts, stops, strict=True)]


def _part(field: Field, start: int, stop: int) -> Strand:
    return Strand(field, None if stop - start == field.size else (start, stop))


def _by_role(sides: _Sides) -> list[Pair]:
    return sides.alike(lambda field: field.role in _ONE_OF_A_KIND and field.role)


def _with_rounding(pairs: Sequence[Pair]) -> list[Pair]:
    def holds(target: Strand, source: Strand) -> bool:
        return holds_exactly(target.field.dtype, source.field.dtype)

    def twinned(strand: Strand, exact: set[Strand]) -> bool:
        return strand in exact or Strand(strand.field) in exact

    exact_a = {pair.a for pair in pairs if holds(pair.b, pair.a)}
    exact_b = {pair.b for pair in pairs if holds(pair.a, pair.b)}
    marked = []
    for pair in pairs:
        if not holds(pair.b, pair.a) and twinned(pair.a, exact_a):
            pair = replace(pair, rounded_to=pair.b.field.dtype)
        elif not holds(pair.a, pair.b) and twinned(pair.b, exact_b):
            pair = replace(pair, rounded_to=pair.a.field.dtype)
        marked.append(pair)
    return marked
