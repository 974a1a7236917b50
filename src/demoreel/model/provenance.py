"""What a converted dataset was made from, and where each of those fields went."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from demoreel.model.schema import Schema

_LAST_LEVEL = re.compile(r"[^/.]*$")


@dataclass(frozen=True)
class Placement:
    """Where a source field goes in the output. A field may have several."""

    field: str
    target: str
    """The name that the output's reader gives it."""
    kind: str
    """`column`, `video`, `jpeg`, `images` (files that need not be JPEG), `task` or `sidecar`."""
    form: str
    """How it is stored, in words."""
    span: tuple[int, int] | None = None
    """The dimensions it fills, where the target joins several fields."""


@dataclass(frozen=True)
class Provenance:
    name: str
    format: str
    schema: Schema
    attrs: Mapping[str, Any]
    placements: tuple[Placement, ...]
    added: frozenset[str] = frozenset()
    """The fields that the writer supplied, such as RLDS's `is_first`."""
    added_splits: frozenset[str] = frozenset()

    def original_names(self) -> dict[str, str]:
        """By the name of the field that holds each whole. Exact twins are not among them."""
        first = {placement.field: placement for placement in reversed(self.placements)}
        return {p.target: p.field for p in first.values() if p.span is None}

    def after_renaming(self, moves: Mapping[str, str]) -> Provenance:
        """Where just the last level of a name changes, the original's changes with it."""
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


def _levels(name: str) -> tuple[str, str]:
    """All but the last level, and the last."""
    path = _LAST_LEVEL.sub("", name)
    return path, name[len(path) :]
