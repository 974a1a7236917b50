"""Record what a converted dataset was made from, and where each of those fields went."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from demoreel.model.column import Column
from demoreel.model.field import Role
from demoreel.model.schema import Schema

Purpose = Literal["primary", "copy", "placeholder"]
BLANK_ROLES = (Role.INSTRUCTION, Role.REWARD)
"""A placeholder with one of these roles is empty or zero until someone fills it."""

_LAST_LEVEL = re.compile(r"[^/.]*$")


@dataclass(frozen=True)
class Placement:
    """A placement says where a source field goes in the output. A field may have several."""

    field: str
    target: str
    """The output's reader gives it this name."""
    kind: str
    """This is `column`, `video`, `jpeg`, `images` (files of any codec), `task` or `sidecar`."""
    form: str
    """This says in words how it is stored."""
    span: tuple[int, int] | None = None
    """It fills these dimensions, where the target joins several fields."""
    purpose: Purpose = "primary"
    """Trainers read a `primary`. A `copy` repeats the whole field at full precision, because its
    primary is rounded or joined. A `placeholder` has no source field: the format required it."""

    @classmethod
    def placeholder(cls, target: str) -> Placement:
        """Describe a field that a writer supplied, such as RLDS's `is_first` or an empty task."""
        return cls("", target, "column", "supplied by the writer", purpose="placeholder")


@dataclass(frozen=True)
class Provenance:
    """This describes the dataset that one was converted from. Targets are the result's fields."""

    name: str
    format: str
    schema: Schema
    attrs: Mapping[str, Any]
    placements: tuple[Placement, ...]
    added_splits: frozenset[str] = frozenset()
    """The writer supplied these splits, because its format must have one."""
    edited: frozenset[str] = frozenset()
    """An edit has written these targets since the conversion."""
    files_may_differ: bool = False
    """This is true if something may have filled a placeholder without clearing its mark."""

    @property
    def placeholders(self) -> frozenset[str]:
        return frozenset(p.target for p in self.placements if p.purpose == "placeholder")

    def primary(self, field: str) -> Placement | None:
        """Return the place where trainers read a source field."""
        found = (p for p in self.placements if p.field == field and p.purpose == "primary")
        return next(found, None)

    def copies(self) -> list[tuple[Placement, Placement]]:
        """Return each full-precision copy, with the primary value that it repeats."""
        copies = (p for p in self.placements if p.purpose == "copy")
        return [(copy, primary) for copy in copies if (primary := self.primary(copy.field))]

    def original_names(self) -> dict[str, str]:
        """Return the source's name for each field that is one source field's primary value."""
        primaries = filter(None, map(self.primary, self.schema))
        return {p.target: p.field for p in primaries if p.span is None}

    def after_writing(self, names: Iterable[str]) -> Provenance:
        """Return the provenance once an edit has given these fields new values."""
        written = frozenset(names)
        kept = (p for p in self.placements if p.purpose != "placeholder" or p.target not in written)
        return replace(self, placements=tuple(kept), edited=self.edited | written)

    def after_renaming(self, moves: Mapping[str, str]) -> Provenance:
        """Rename the source's fields too, where only the last level of a name changes."""
        originals, targets, names = self.original_names(), {}, {}
        for old, new in moves.items():
            (path, level), (new_path, new_level) = _levels(old), _levels(new)
            original_path, original_level = _levels(originals.get(old, ""))
            if old in originals and path == new_path and level == original_level:
                targets[old], names[originals[old]] = new, original_path + new_level
        if len({names.get(name, name) for name in self.schema}) < len(self.schema):
            return self
        fields = [replace(f, name=names.get(f.name, f.name)) for f in self.schema.values()]
        vectors = {
            role: replace(vector, parts=tuple(names.get(part, part) for part in vector.parts))
            for role, vector in self.schema.vectors.items()
        }
        placements = tuple(
            replace(p, field=names.get(p.field, p.field), target=targets.get(p.target, p.target))
            for p in self.placements
        )
        return replace(self, schema=Schema(fields, vectors), placements=placements)


def is_blank(column: Column) -> bool:
    """Say whether a column holds only empty text or zeros."""
    blank = "" if column.field.is_text else 0
    blocks = column if column.field.varies else column.blocks()
    return not any(np.any(np.asarray(block) != blank) for block in blocks)


def shared_provenance(sources: Sequence[Provenance]) -> Provenance | None:
    """Return the provenance of a merge, or None unless its sources were converted alike.

    A field stays a placeholder only if it is one in every source.
    """

    def mapping(source: Provenance) -> object:
        filled = [p for p in source.placements if p.purpose != "placeholder"]
        return source.format, source.schema, filled

    first = sources[0]
    if any(mapping(source) != mapping(first) for source in sources):
        return None
    written = {n for s in sources for n in s.edited | (first.placeholders - s.placeholders)}
    differ = any(source.files_may_differ for source in sources)
    return replace(first.after_writing(written), files_may_differ=differ)


def _levels(name: str) -> tuple[str, str]:
    """Split a name before its last level."""
    path = _LAST_LEVEL.sub("", name)
    return path, name[len(path) :]
