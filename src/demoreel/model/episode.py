"""One demonstration: columns that share a step clock."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from demoreel.model.column import Column
from demoreel.model.notes import Note


@dataclass(frozen=True)
class Origin:
    """Where an episode lies in its source."""

    episode: int
    """Its number in the source, before any selection."""
    file: str
    """Relative to the source's folder."""
    record: int | None = None
    """Its position in that file, where a file holds several."""


class Episode(Mapping[str, Column]):
    """A read-only mapping from field name to column. Nothing is read until it is indexed."""

    def __init__(
        self,
        length: int,
        columns: Mapping[str, Callable[[], Column]],
        attrs: Callable[[], Mapping[str, Any]],
        origin: Origin,
        final: Mapping[str, Any] | None = None,
        notes: Iterable[Note] = (),
    ) -> None:
        self.length = length
        self.origin = origin
        self.final: Mapping[str, Any] = final or {}
        """The observation after the last action, by field, where the source has one."""
        self.notes = tuple(notes)
        self._openers = columns
        self._read_attrs = attrs
        self._open: dict[str, Column] = {}

    @cached_property
    def attrs(self) -> Mapping[str, Any]:
        """What the source says of the episode as a whole. Values may be arrays, or columns."""
        return self._read_attrs()

    def with_columns(self, columns: Mapping[str, Column]) -> Episode:
        """The same episode, with these columns added or replaced."""
        names = dict.fromkeys([*self, *columns])
        openers = {n: partial((columns if n in columns else self).__getitem__, n) for n in names}
        return Episode(self.length, openers, self._read_attrs, self.origin, self.final, self.notes)

    def __getitem__(self, name: str) -> Column:
        if name not in self._open:
            if name not in self._openers:
                raise KeyError(f"{name!r} is not in this episode, which has: {', '.join(self)}")
            self._open[name] = self._openers[name]()
        return self._open[name]

    def __contains__(self, name: object) -> bool:
        return name in self._openers

    def __iter__(self) -> Iterator[str]:
        return iter(self._openers)

    def __len__(self) -> int:
        """The number of fields, as for any mapping. `length` is the number of steps."""
        return len(self._openers)

    def __repr__(self) -> str:
        return f"<Episode {self.origin.episode}: {self.length} steps, {len(self)} fields>"
