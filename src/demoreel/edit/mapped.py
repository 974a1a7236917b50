"""What edits are built from: changed or repeated episodes, and the record of what was done."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from demoreel.edit.auxiliary_files import without_statistics
from demoreel.model.dataset import Dataset
from demoreel.model.episode import Episode
from demoreel.model.errors import DamagedDataError
from demoreel.model.label_columns import PROPORTIONS, with_labels_shown
from demoreel.model.notes import Note
from demoreel.model.wrapping import WrappedSource, source_number

ANY_BYTES = 1 << 62
"""For `EpisodeSource.lengths`: count whatever it costs."""


def source_numbers(dataset: Dataset) -> list[int]:
    return [source_number(dataset.source, number) for number in dataset.numbers]


def map_episodes(dataset: Dataset, change: Callable[[Episode], Episode]) -> Dataset:
    """`change` must pickle and keep the length. The caller updates the schema to match."""
    return replace(dataset, source=_MappedSource(dataset.source, change))


@dataclass(frozen=True)
class _MappedSource(WrappedSource):
    change: Callable[[Episode], Episode]

    def episode(self, number: int) -> Episode:
        return self.change(self.inner.episode(number))


@dataclass(frozen=True)
class StampedSource(WrappedSource):
    """Keeps a write from resuming with parts that an edit made from other arguments."""

    stamp: str

    def fingerprint(self, numbers: Sequence[int]) -> str:
        return hashlib.sha256((self.stamp + self.inner.fingerprint(numbers)).encode()).hexdigest()


def repeat_episodes(dataset: Dataset, positions: Sequence[int]) -> Dataset:
    """Return the episodes at these positions, which may recur. A repeat gets a new number."""
    originals: dict[int, int] = {}
    numbers: list[int] = []
    moved: dict[int, list[int]] = {}
    unused = max(dataset.numbers, default=0) + 1
    for position in positions:
        number = dataset.numbers[position]
        if position in moved:
            originals[unused] = number
            number, unused = unused, unused + 1
        moved.setdefault(position, []).append(len(numbers))
        numbers.append(number)
    splits = {
        name: tuple(sorted(new for old in members for new in moved.get(old, ())))
        for name, members in dataset.splits.items()
    }
    return replace(
        dataset,
        source=_RepeatedSource(dataset.source, originals),
        numbers=tuple(numbers),
        opened=dataset.opened or dataset.numbers,
        splits={name: members for name, members in splits.items() if members},
    )


@dataclass(frozen=True)
class _RepeatedSource(WrappedSource):
    originals: Mapping[int, int]

    def episode(self, number: int) -> Episode:
        return self.inner.episode(self.originals.get(number, number))

    def stored_bytes(self, numbers: Sequence[int]) -> list[int]:
        return self.inner.stored_bytes(self._inner_numbers(numbers))

    def lengths(self, numbers: Sequence[int], most_bytes: int) -> list[int] | None:
        return self.inner.lengths(self._inner_numbers(numbers), most_bytes)

    def find_damage(self, numbers: Sequence[int]) -> list[DamagedDataError]:
        return self.inner.find_damage(list(dict.fromkeys(self._inner_numbers(numbers))))

    def fingerprint(self, numbers: Sequence[int]) -> str:
        return self.inner.fingerprint(self._inner_numbers(numbers))

    def recordings(self, numbers: Sequence[int]) -> list[Hashable]:
        return super().recordings(self._inner_numbers(numbers))

    def source_number(self, number: int) -> int:
        return super().source_number(self.originals.get(number, number))

    def _inner_numbers(self, numbers: Sequence[int]) -> list[int]:
        return [self.originals.get(number, number) for number in numbers]


def recorded(dataset: Dataset, edit: Mapping[str, Any], notes: Iterable[Note] = ()) -> Dataset:
    """Finish an edit that changes episodes. `edit` describes it in JSON values."""
    added = [note for note in dict.fromkeys(notes) if note not in dataset.notes]
    edited = replace(dataset.with_edit(edit), notes=(*dataset.notes, *added))
    return without_summaries(with_labels_shown(edited))


def without_summaries(dataset: Dataset) -> Dataset:
    """Leave out the files that summarise the episodes as they were. Writers make their own."""
    return without_statistics(without_proportions(dataset))


def without_proportions(dataset: Dataset) -> Dataset:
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
