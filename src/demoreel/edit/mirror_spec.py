"""Describe what a mirror does to fields and words, and read that from a TOML file."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from demoreel.edit.fields import matching
from demoreel.edit.naming import holds_numbers
from demoreel.model.errors import UsageError
from demoreel.model.field import Field, Role, shape_text
from demoreel.model.schema import Schema
from demoreel.storage.user_files import UserPath, check_version, read_toml

SPEC_VERSION = 1

_SPEC_KEYS = ("version", "plane", "swap", "keep", "words", "fields")
_FIELD_KEYS = ("order", "signs", "layout", "plane")

PLANES = {"yz": "x", "xz": "y", "xy": "z"}
"""Each plane reverses one axis."""

KINDS = (
    *("position", "rotation_vector", "quaternion_xyzw", "quaternion_wxyz", "euler_xyz"),
    *("rotation_6d", "rotation_6d_interleaved", "rotation_matrix", "keep", "negate"),
)

_EULER = re.compile(r"euler_([xyz]{3})", re.IGNORECASE)

_ENDINGS = ("", "most", "ward", "wards", "hand", "handed")
_OPPOSITES = {
    **{f"left{ending}": f"right{ending}" for ending in _ENDINGS},
    **{f"right{ending}": f"left{ending}" for ending in _ENDINGS},
    **{
        f"{word}{gap}clockwise": "clockwise"
        for word in ("anti", "counter")
        for gap in ("", "-", " ")
    },
    "clockwise": "counterclockwise",
}


class Mirroring(NamedTuple):
    """Value i becomes `signs[i]` times the value `order[i]`."""

    order: tuple[int, ...]
    signs: tuple[int, ...]


@dataclass(frozen=True)
class MirrorSpec:
    """A spec says how one dataset mirrors, under its fields' full names."""

    name: str
    partners: Mapping[str, str]
    """These fields change places, and are listed both ways."""
    values: Mapping[str, Mirroring]
    kept: frozenset[str] = frozenset()
    words: tuple[tuple[str, str], ...] = ()
    """These pairs of words are swapped, besides the built-in ones."""

    def with_copies(self, copies: Mapping[str, str], schema: Schema) -> MirrorSpec:
        """Extend what is said of a field to its full-precision copy, and the other way round."""
        pairs = [
            (a, b) for a, b in copies.items() if a in schema and schema[a].size == schema[b].size
        ]
        other = dict(pairs) | {b: a for a, b in pairs}
        partners = {other[a]: other[b] for a, b in self.partners.items() if {a, b} <= other.keys()}
        values = {
            other[name]: rule
            for name, rule in self.values.items()
            if name in other and (name not in self.partners or other[name] in partners)
        }
        return replace(
            self,
            partners={**partners, **self.partners},
            values={**values, **self.values},
            kept=self.kept.union(other[name] for name in self.kept if name in other),
        )


def read_spec(path: UserPath, schema: Schema) -> MirrorSpec:
    content = read_toml(path)
    check_version(content, SPEC_VERSION, path)
    try:
        return _resolve(Path(path).name, content, schema)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from error


def _resolve(name: str, content: dict[str, Any], schema: Schema) -> MirrorSpec:
    _check_keys(content, _SPEC_KEYS)
    partners: dict[str, str] = {}
    for pair in _pairs(content, "swap"):
        first, second = (schema.find(item, Role.CAMERA) for item in pair)
        if first is second or partners.keys() & {first.name, second.name}:
            raise UsageError(f"swap names {first.name} or {second.name} twice. Name each once.")
        check_partners(first, second)
        partners |= {first.name: second.name, second.name: first.name}

    values: dict[str, Mirroring] = {}
    for key, table in _tables(content.get("fields", {}), ""):
        found = schema.find(key)
        mirroring = _mirroring(found, {"plane": content.get("plane")} | table)
        for each in (found.name, partners.get(found.name, found.name)):
            if values.setdefault(each, mirroring) != mirroring:
                raise UsageError(f"{each} gets two rules. Fields that swap share one.")
    kept = frozenset(n for item in _list(content, "keep", str) for n in matching(schema, item))
    if both := sorted(kept & {*partners, *values}):
        raise UsageError(f"{both[0]} is both kept and mirrored. Choose one.")
    words = _pairs(content, "words")
    listed = ["left", "right", *(word.lower() for pair in words for word in pair)]
    if len(set(listed)) < len(listed) or not all(listed):
        raise UsageError("words must name each word once, and left and right are built in.")
    return MirrorSpec(name, partners, values, kept, tuple((a, b) for a, b in words))


def check_partners(first: Field, second: Field) -> None:
    if (first.shape, first.dtype) != (second.shape, second.dtype):
        sizes = [f"{f.name} ({shape_text(f.shape)} {f.dtype_name})" for f in (first, second)]
        raise UsageError(
            f"{' and '.join(sizes)} cannot change places. Give them one size first, or drop them."
        )


def _check_keys(table: Mapping[str, Any], known: tuple[str, ...]) -> None:
    if unknown := [key for key in table if key not in known]:
        raise UsageError(f"{unknown[0]!r} is not known here. Use: {', '.join(known)}.")


def _list(table: Mapping[str, Any], key: str, *kinds: type) -> list[Any]:
    items = table.get(key, [])
    items = [items] if isinstance(items, str) else items
    if not isinstance(items, list) or not all(type(item) in kinds for item in items):
        raise UsageError(f"{key} must be a list, with each item of type {kinds[0].__name__}.")
    return items


def _pairs(table: Mapping[str, Any], key: str) -> list[list[str]]:
    pairs = _list(table, key, list)
    if not all(len(pair) == 2 and all(isinstance(item, str) for item in pair) for pair in pairs):
        raise UsageError(f'{key} must list pairs, as in {key} = [["a", "b"]].')
    return pairs


def _tables(tables: Any, prefix: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each field's table. TOML nests `[fields.observation.state]`, which is one name here."""
    if not isinstance(tables, dict):
        raise UsageError(f"fields.{prefix.rstrip('.')} must be a table, as in [fields.action].")
    own = {key: value for key, value in tables.items() if not isinstance(value, dict)}
    if own or (prefix and not tables):
        yield prefix.rstrip("."), own
    for key in tables:
        if key not in own:
            yield from _tables(tables[key], f"{prefix}{key}.")


def _mirroring(found: Field, table: dict[str, Any]) -> Mirroring:
    name, size = found.name, found.size
    _check_keys(table, _FIELD_KEYS)
    if not holds_numbers(found):
        raise UsageError(f"{name} takes no rule: only numbers of a fixed shape do.")
    if table.keys() == {"plane"} or {"layout", "signs"} <= table.keys():
        raise UsageError(f"{name} needs an order, or either signs or a layout.")
    order = _list(table, "order", int) if "order" in table else list(range(size))
    signs = _list(table, "signs", int, float) if "signs" in table else [1] * size
    if "layout" in table:
        signs = _layout_signs(_list(table, "layout", str), table["plane"])
    if len(signs) != size or sorted(order) != list(range(size)) or not set(signs) <= {1, -1}:
        raise UsageError(
            f"{name} has {size} values, and its rule has {len(signs)} signs and an order of "
            f"{len(order)}. An order names each of 0 to {size - 1} once. Signs are 1 or -1."
        )
    for place, source in enumerate(order):
        if order[source] != place or signs[source] != signs[place]:
            raise UsageError(
                f"mirroring {name} twice would not give back value {place}. Values must change "
                "places in pairs that have the same sign."
            )
    if -1 in signs and found.dtype.kind not in "if":
        raise UsageError(f"{name} is {found.dtype_name}, which cannot change sign.")
    return Mirroring(tuple(order), tuple(map(int, signs)))


def _layout_signs(layout: list[str], plane: Any) -> list[int]:
    plane = "".join(sorted(str(plane).lower()))
    if set(layout) <= {"keep", "negate"}:
        plane = next(iter(PLANES))
    if plane not in PLANES:
        raise UsageError(f'a layout needs a plane: {", ".join(PLANES)}. plane = "xz" reverses y.')
    signs = []
    for kind in layout:
        if (found := reflection_signs(kind, plane)) is None:
            raise UsageError(f"a layout cannot hold {kind!r}. Use: {', '.join(KINDS)}.")
        signs += found
    return signs


def reflection_signs(kind: str, plane: str) -> list[int] | None:
    """Return the sign that each value takes in a mirror, or None for an unknown kind.

    With M the reflection, a position p becomes M p and a rotation R becomes M R M. In every form
    that only changes signs, so mirroring twice is exact.
    """
    along = [-1 if axis == PLANES[plane] else 1 for axis in "xyz"]
    # A turn keeps its sense only about the plane's normal.
    about = [-sign for sign in along]
    if euler := _EULER.fullmatch(kind):
        return [about["xyz".index(axis)] for axis in euler[1].lower()]
    matrix = [row * column for row in along for column in along]
    return {
        "position": along,
        "rotation_vector": about,
        "quaternion_xyzw": [*about, 1],
        "quaternion_wxyz": [1, *about],
        # The signs are symmetric, so two rows and two columns, end to end, have the same ones.
        "rotation_6d": matrix[:6],
        "rotation_6d_interleaved": [row * column for row in along for column in along[:2]],
        "rotation_matrix": matrix,
        "keep": [1],
        "negate": [-1],
    }.get(kind)


class WordSwap:
    """Swap whole words and keep their case. `_` and `-` end a word, so `left_arm` changes."""

    def __init__(self, more: Iterable[tuple[str, str]] = ()) -> None:
        pairs = [(first.lower(), second.lower()) for first, second in more]
        self._other = _OPPOSITES | dict(pairs) | {second: first for first, second in pairs}
        words = "|".join(map(re.escape, sorted(self._other, key=len, reverse=True)))
        self._pattern = re.compile(rf"(?<![^\W\d_])(?:{words})(?![^\W\d_])", re.IGNORECASE)

    def __call__(self, text: str) -> str:
        return self._pattern.sub(self._swapped, text)

    def _swapped(self, match: re.Match[str]) -> str:
        word, other = match[0], self._other.get(match[0].lower(), match[0])
        if word.isupper():
            return other.upper()
        return other.capitalize() if word[0].isupper() else other


other_side = WordSwap()
