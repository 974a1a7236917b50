"""The base of every source that changes another one's episodes."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from demoreel.model.dataset import EpisodeSource
from demoreel.model.episode import Episode
from demoreel.model.errors import DamagedDataError
from demoreel.model.related import recordings


@dataclass(frozen=True)
class WrappedSource:
    """Passes everything on. A subclass overrides what it changes."""

    inner: EpisodeSource

    def episode(self, number: int) -> Episode:
        return self.inner.episode(number)

    def stored_bytes(self, numbers: Sequence[int]) -> list[int]:
        return self.inner.stored_bytes(numbers)

    def lengths(self, numbers: Sequence[int], most_bytes: int) -> list[int] | None:
        return self.inner.lengths(numbers, most_bytes)

    def find_damage(self, numbers: Sequence[int]) -> list[DamagedDataError]:
        return self.inner.find_damage(numbers)

    def fingerprint(self, numbers: Sequence[int]) -> str:
        return self.inner.fingerprint(numbers)

    def recordings(self, numbers: Sequence[int]) -> list[Hashable]:
        return recordings(self.inner, numbers)

    def source_number(self, number: int) -> int:
        return source_number(self.inner, number)


def source_number(source: EpisodeSource, number: int) -> int:
    """`number` itself, unless an edit made this episode as a further copy or piece of another."""
    return source.source_number(number) if isinstance(source, WrappedSource) else number
