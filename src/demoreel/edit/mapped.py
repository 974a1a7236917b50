"""A dataset whose episodes pass through a function as they are read."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from demoreel.model.dataset import Dataset, EpisodeSource
from demoreel.model.episode import Episode
from demoreel.model.errors import DamagedDataError


def map_episodes(dataset: Dataset, change: Callable[[Episode], Episode]) -> Dataset:
    """`change` must pickle and keep the length. The caller updates the schema to match."""
    return replace(dataset, source=_MappedSource(dataset.source, change))


@dataclass(frozen=True)
class _MappedSource:
    inner: EpisodeSource
    change: Callable[[Episode], Episode]

    def episode(self, number: int) -> Episode:
        return self.change(self.inner.episode(number))

    def stored_bytes(self, numbers: Sequence[int]) -> list[int]:
        return self.inner.stored_bytes(numbers)

    def lengths(self, numbers: Sequence[int], most_bytes: int) -> list[int] | None:
        return self.inner.lengths(numbers, most_bytes)

    def find_damage(self, numbers: Sequence[int]) -> list[DamagedDataError]:
        return self.inner.find_damage(numbers)

    def fingerprint(self, numbers: Sequence[int]) -> str:
        return self.inner.fingerprint(numbers)
