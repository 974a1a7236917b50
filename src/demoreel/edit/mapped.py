"""Provide what edits are built from: changed or spliced episodes, and the record of an edit."""

from __future__ import annotations

import hashlib
import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from demoreel.edit.auxiliary_files import without_statistics
from demoreel.model.dataset import Dataset, EpisodeSource
from demoreel.model.episode import Episode
from demoreel.model.errors import DamagedDataError
from demoreel.model.label_columns import PROPORTIONS, with_labels_shown
from demoreel.model.notes import Note
from demoreel.model.wrapping import WrappedSource, recordings, source_number

ANY_BYTES = 1 << 62
"""This budget makes `EpisodeSource.lengths` count whatever it costs."""

Piece = tuple[int, EpisodeSource | None, int]
"""A piece is the position that it stands for, a source or None for the same, and a number there."""


def source_numbers(dataset: Dataset) -> list[int]:
    return [source_number(dataset.source, number) for number in dataset.numbers]


def map_episodes(dataset: Dataset, change: Callable[[Episode], Episode]) -> Dataset:
    """Change each episode with a function that pickles and keeps its length. The schema stays."""
    return replace(dataset, source=_MappedSource(dataset.source, change))


@dataclass(frozen=True)
class _MappedSource(WrappedSource):
    change: Callable[[Episode], Episode]

    def episode(self, number: int) -> Episode:
        return self.change(self.inner.episode(number))


@dataclass(frozen=True)
class StampedSource(WrappedSource):
    """This source adds a stamp to the fingerprint, so that stale parts are never reused."""

    stamp: str

    def fingerprint(self, numbers: Sequence[int]) -> str:
        return hashlib.sha256((self.stamp + self.inner.fingerprint(numbers)).encode()).hexdigest()


def stamped(dataset: Dataset, stamp: str) -> Dataset:
    """Make the fingerprint depend on what an edit has read, so that no stale result is reused."""
    return replace(dataset, source=StampedSource(dataset.source, stamp))


def edit_record(name: str, summary: str, **arguments: Any) -> dict[str, Any]:
    """Return an entry for `Dataset.edits`. The summary tells the report's reader what changed."""
    return {"edit": name, **arguments, "summary": f"{summary}."}


def summaries(edits: Iterable[Mapping[str, Any]]) -> str:
    return " ".join(edit["summary"] for edit in edits if "summary" in edit)


def recorded(dataset: Dataset, edit: Mapping[str, Any], notes: Iterable[Note] = ()) -> Dataset:
    """Finish an edit that changes episodes. `edit` describes it in JSON values."""
    added = [note for note in dict.fromkeys(notes) if note not in dataset.notes]
    edited = replace(dataset.with_edit(edit), notes=(*dataset.notes, *added))
    return without_statistics(without_proportions(with_labels_shown(edited)))


def without_proportions(dataset: Dataset) -> Dataset:
    """Leave out the subtasks' proportions, which every writer computes again."""
    files = {k: path for k, path in dataset.side_files.items() if k not in PROPORTIONS.values()}
    return replace(dataset, side_files=files)


def known_lengths(dataset: Dataset, numbers: Sequence[int]) -> list[int | None]:
    """Return each episode's length, or None where it is corrupt: reading it will say how."""
    try:
        counted = dataset.source.lengths(numbers, ANY_BYTES)
        return [*(counted or (dataset.source.episode(number).length for number in numbers))]
    except DamagedDataError:
        if len(numbers) == 1:
            return [None]
    half = len(numbers) // 2
    return known_lengths(dataset, numbers[:half]) + known_lengths(dataset, numbers[half:])


class Router(ABC):
    """A router passes each request on to the source that holds the episode."""

    @abstractmethod
    def locate(self, number: int) -> tuple[EpisodeSource, int]:
        """Return the source of an episode, and its number there."""

    def episode(self, number: int) -> Episode:
        source, own = self.locate(number)
        return source.episode(own)

    def stored_bytes(self, numbers: Sequence[int]) -> list[int]:
        return self._gather(numbers, lambda source, own: source.stored_bytes(own))

    def lengths(self, numbers: Sequence[int], most_bytes: int) -> list[int] | None:
        found = self._gather(
            numbers, lambda source, own: source.lengths(own, most_bytes * len(own) // len(numbers))
        )
        return found if len(found) == len(numbers) else None

    def recordings(self, numbers: Sequence[int]) -> list[Hashable]:
        return self._gather(numbers, recordings)

    def find_damage(self, numbers: Sequence[int]) -> list[DamagedDataError]:
        found = (s.find_damage(list(dict.fromkeys(own))) for s, _, own in self._by_source(numbers))
        return list({str(damage): damage for each in found for damage in each}.values())

    def fingerprint(self, numbers: Sequence[int]) -> str:
        parts = [(own, source.fingerprint(own)) for source, _, own in self._by_source(numbers)]
        return hashlib.sha256(ascii(parts).encode()).hexdigest()

    def _gather(self, numbers: Sequence[int], ask: Callable[..., Any]) -> list[Any]:
        """Ask each source about its episodes, and return the answers in order, or none at all."""
        answers: dict[int, Any] = {}
        for source, outer, own in self._by_source(numbers):
            if (answer := ask(source, own)) is None:
                return []
            answers.update(zip(outer, answer, strict=True))
        return [answers[number] for number in numbers]

    def _by_source(
        self, numbers: Sequence[int]
    ) -> Iterable[tuple[EpisodeSource, list[int], list[int]]]:
        groups: dict[int, tuple[EpisodeSource, list[int], list[int]]] = {}
        for number in numbers:
            source, own = self.locate(number)
            _, here, there = groups.setdefault(id(source), (source, [], []))
            here.append(number)
            there.append(own)
        return groups.values()


@dataclass(frozen=True)
class _SplicedSource(Router, WrappedSource):
    routes: Mapping[int, tuple[EpisodeSource | None, int]]

    def locate(self, number: int) -> tuple[EpisodeSource, int]:
        source, own = self.routes.get(number, (None, number))
        return source or self.inner, own

    def source_number(self, number: int) -> int:
        return source_number(*self.locate(number))


def splice(dataset: Dataset, pieces: Iterable[Piece]) -> Dataset:
    """Return a dataset of these pieces, each in the splits of the episode that it stands for.

    The first piece for a position keeps that episode's number, and further ones get new numbers.
    """
    routes: dict[int, tuple[EpisodeSource | None, int]] = {}
    numbers: list[int] = []
    moved: dict[int, list[int]] = {}
    unused = itertools.count(max([-1, *dataset.numbers, *dataset.opened]) + 1)
    for position, source, own in pieces:
        number = next(unused) if position in moved else dataset.numbers[position]
        if source or own != number:
            routes[number] = source, own
        moved.setdefault(position, []).append(len(numbers))
        numbers.append(number)
    splits = {
        name: tuple(sorted(new for old in members for new in moved.get(old, ())))
        for name, members in dataset.splits.items()
    }
    return replace(
        dataset,
        source=_SplicedSource(dataset.source, routes),
        numbers=tuple(numbers),
        opened=dataset.opened or dataset.numbers,
        splits={name: members for name, members in splits.items() if members},
    )
