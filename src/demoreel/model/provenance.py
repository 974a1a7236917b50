"""What a converted dataset was made from, and where each of those fields went."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from demoreel.model.schema import Schema


@dataclass(frozen=True)
class Placement:
    """Where a source field goes in the output. A field may have several."""

    field: str
    target: str
    """The name that the output's reader gives it."""
    kind: str
    """`column`, `video`, `images`, `task` or `sidecar`."""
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
