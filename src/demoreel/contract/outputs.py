"""What writers share in planning: safe names, and source fields as the target's arrays."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from demoreel.model.column import Column
from demoreel.model.episode import Episode
from demoreel.model.field import Field
from demoreel.model.notes import Note
from demoreel.model.provenance import Placement
from demoreel.model.views import JoinedColumn, RelabelledColumn

_UNSAFE = re.compile(r"[/\\\x00-\x1f\x7f-\x9f\ud800-\udfff]|^\.+|^$")
_OBSERVATION = re.compile(r"^(observations?|obs)[/.](images?[/.](?=.))?|^images?[/.](?=.)")
_LONGEST = 200


def safe_level(name: str) -> str:
    """One level of a path, in a folder or an HDF5 file. It cannot lead elsewhere, or hide."""
    return _UNSAFE.sub("_", name).encode()[:_LONGEST].decode(errors="ignore")


def short_name(field: Field) -> str:
    """`top` for `observation.images.top` or `observations/images/top`. One safe level."""
    return safe_level(re.sub("[/.]", "_", _OBSERVATION.sub("", field.name)))


class UniqueNames:
    """Hands out distinct names. They may be folder names, so case does not tell two apart."""

    def __init__(self, reserved: Iterable[str] = ()) -> None:
        self._taken = {name.casefold() for name in reserved}

    def __contains__(self, name: str) -> bool:
        return name.casefold() in self._taken

    def claim(self, wanted: str) -> str:
        name, copy = wanted, 1
        while name in self:
            copy += 1
            name = f"{wanted}_{copy}"
        self._taken.add(name.casefold())
        return name


@dataclass(frozen=True)
class Output:
    """One of the target's arrays, under the name that the target's reader will give it."""

    field: Field
    parts: tuple[Field, ...]

    @classmethod
    def renamed(cls, name: str, source: Field) -> Output:
        return cls(replace(source, name=name), (source,))

    @classmethod
    def joined(
        cls, name: str, parts: Sequence[Field], dtype: Any, shape: tuple[int, ...] | None = None
    ) -> Output:
        """Flattened, joined and cast. A vector, unless `shape` says otherwise."""
        shape = (sum(part.size for part in parts),) if shape is None else shape
        names = parts[0].dimension_names if len(parts) == 1 else None
        return cls(Field(name, np.dtype(dtype), shape, parts[0].role, names), tuple(parts))

    @property
    def rounded(self) -> list[Field]:
        """The parts that this dtype may change. Each needs an exact twin elsewhere."""
        return [part for part in self.parts if not holds_exactly(self.field.dtype, part.dtype)]

    def is_in(self, episode: Episode) -> bool:
        return all(part.name in episode for part in self.parts)

    def column(self, episode: Episode) -> Column:
        columns = [episode[part.name] for part in self.parts]
        first = self.parts[0]
        if len(columns) == 1 and (first.dtype, first.shape) == (self.field.dtype, self.field.shape):
            return RelabelledColumn(self.field, columns[0])
        return JoinedColumn(self.field, columns)

    def placements(self, kind: str, form: str) -> Iterator[Placement]:
        start = 0
        for part in self.parts:
            span = (start, start + part.size) if len(self.parts) > 1 else None
            yield Placement(part.name, self.field.name, kind, form, span)
            start += part.size


def holds_exactly(target: np.dtype[Any], source: np.dtype[Any]) -> bool:
    """NumPy calls int64 to float64 safe, though it rounds."""
    wide_integer = source.kind in "iu" and source.itemsize == 8 and target.kind == "f"
    return bool(np.can_cast(source, target)) and not wide_integer


def kept_beside(field: Field, target: str, reason: str) -> tuple[Placement, Note]:
    """For a field that the target cannot hold. The placement alone has it put in the sidecar."""
    text = f"{target} cannot hold {field.name} ({reason}); it is kept beside the data, in "
    placement = Placement(field.name, field.name, "sidecar", "in sidecar/steps")
    return placement, Note("warning", f"{text}sidecar/steps")
