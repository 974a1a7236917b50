"""Define the base of every source that changes another one's episodes."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

from demoreel.model.dataset import Dataset, EpisodeSource
from demoreel.model.episode import Episode
from demoreel.model.errors import DamagedDataError


@dataclass(frozen=True)
class WrappedSource:
    """This source passes everything on. A subclass overrides what it changes."""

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
    """Return `number`, unless an edit made this episode as a further copy or piece of another."""
    return source.source_number(number) if isinstance(source, WrappedSource) else number


def recordings(source: EpisodeSource, numbers: Sequence[int]) -> list[Hashable]:
    """Return a key for each episode, which its pieces and its mirror image share.

    No episode is read. A source that knows of related episodes has a method of this name.
    """
    known = getattr(source, "recordings", None)
    return list(known(numbers) if known else numbers)


def related_groups(dataset: Dataset, positions: Iterable[int]) -> list[list[int]]:
    """Group the positions by their recording. Each is in one group, most often alone."""
    keys = recordings(dataset.source, dataset.numbers)
    groups: dict[Hashable, list[int]] = {}
    for position in positions:
        groups.setdefault(keys[position], []).append(position)
    return list(groups.values())
