"""Applying edits to some episodes, and keeping the others as they are."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from demoreel.edit.mapped import recorded, source_numbers
from demoreel.edit.selection import Numbers, select
from demoreel.model.dataset import Dataset, EpisodeSource
from demoreel.model.episode import Episode
from demoreel.model.errors import DamagedDataError, UsageError
from demoreel.model.field import Field
from demoreel.model.wording import number_ranges
from demoreel.model.wrapping import WrappedSource, recordings, source_number


def only(dataset: Dataset, episodes: Numbers, change: Callable[[Dataset], Dataset]) -> Dataset:
    """Edit some episodes, and keep the rest unchanged and in their places.

    Args:
        dataset: The dataset to edit.
        episodes: Source numbers, such as `"20-39"`.
        change: A function that edits a dataset of just those episodes. It may leave some out.

    Raises:
        UsageError: If the edits give those episodes other fields, meanings or fps than the rest.

    Example:
        `only(data, "20-39", lambda part: rename(part, {"top": "wrist", "wrist": "top"}))`
    """
    chosen = select(dataset, source_episodes=episodes)
    edited = change(chosen)
    if len(chosen) == len(dataset):
        return edited
    if problem := next(_differences(dataset, edited), None):
        raise UsageError(
            f"With --only, the edited episodes must still fit the others, but {problem}. "
            "Make that edit in a command of its own, without --only."
        )
    pieces: dict[int, list[int]] = {}
    for number, source in zip(edited.numbers, source_numbers(edited), strict=True):
        pieces.setdefault(source, []).append(number)
    wanted, unused = set(chosen.numbers), max(dataset.opened or dataset.numbers) + len(dataset)
    numbers: list[int] = []
    inside: dict[int, int] = {}
    moved: list[range] = []
    for number, source in zip(dataset.numbers, source_numbers(dataset), strict=True):
        first = len(numbers)
        if number not in wanted:
            numbers.append(number)
        for piece in pieces.pop(source, ()) if number in wanted else ():
            numbers.append(number if len(numbers) == first else (unused := unused + 1))
            inside[numbers[-1]] = piece
        moved.append(range(first, len(numbers)))
    splits = {name: tuple(n for p in old for n in moved[p]) for name, old in dataset.splits.items()}
    combined = replace(
        dataset,
        source=_PartlyEditedSource(dataset.source, edited.source, inside),
        numbers=tuple(numbers),
        opened=dataset.opened or dataset.numbers,
        provenance=edited.provenance if edited.provenance == dataset.provenance else None,
        splits={name: members for name, members in splits.items() if members},
        side_files={
            name: file for name, file in dataset.side_files.items() if name in edited.side_files
        },
    )
    edits = list(edited.edits[len(chosen.edits) :])
    edit = {"edit": "only", "episodes": number_ranges(source_numbers(chosen)), "edits": edits}
    return recorded(combined, edit, edited.notes)


def _differences(dataset: Dataset, edited: Dataset) -> Iterator[str]:
    def described(field: Field) -> object:
        groups = [replace(group, recorded=None) for group in field.groups]
        return field.dtype, field.shape, field.role, groups

    if edited.fps != dataset.fps:
        yield "their fps differs"
    if edited.schema.vectors != dataset.schema.vectors:
        yield "their state or action has other fields"
    if edited.splits.keys() - dataset.splits.keys():
        yield "they have other splits"
    for name in sorted(dataset.schema.keys() ^ edited.schema.keys()):
        yield f"only {'the others' if name in dataset.schema else 'they'} have {name}"
    for name, field in dataset.schema.items():
        if described(field) != described(edited.schema[name]):
            yield f"their {name} has another shape, type or meaning"


@dataclass(frozen=True)
class _PartlyEditedSource(WrappedSource):
    edited: EpisodeSource
    inside: Mapping[int, int]
    """The number in `edited` of each episode that comes from there."""

    def episode(self, number: int) -> Episode:
        source, own = self._locate(number)
        return source.episode(own)

    def stored_bytes(self, numbers: Sequence[int]) -> list[int]:
        return self._in_order(numbers, *(s.stored_bytes(own) for s, own in self._parted(numbers)))

    def lengths(self, numbers: Sequence[int], most_bytes: int) -> list[int] | None:
        kept, edited = (
            s.lengths(own, most_bytes) if own else [] for s, own in self._parted(numbers)
        )
        return None if kept is None or edited is None else self._in_order(numbers, kept, edited)

    def find_damage(self, numbers: Sequence[int]) -> list[DamagedDataError]:
        return [error for s, own in self._parted(numbers) if own for error in s.find_damage(own)]

    def fingerprint(self, numbers: Sequence[int]) -> str:
        parts = [(own, source.fingerprint(own)) for source, own in self._parted(numbers) if own]
        return hashlib.sha256(ascii(parts).encode()).hexdigest()

    def recordings(self, numbers: Sequence[int]) -> list[Hashable]:
        return self._in_order(numbers, *(recordings(s, own) for s, own in self._parted(numbers)))

    def source_number(self, number: int) -> int:
        return source_number(*self._locate(number))

    def _locate(self, number: int) -> tuple[EpisodeSource, int]:
        return (self.edited, self.inside[number]) if number in self.inside else (self.inner, number)

    def _parted(self, numbers: Sequence[int]) -> list[tuple[EpisodeSource, list[int]]]:
        kept = [number for number in numbers if number not in self.inside]
        return [
            (self.inner, kept),
            (self.edited, [self.inside[n] for n in numbers if n in self.inside]),
        ]

    def _in_order(self, numbers: Sequence[int], *parts: Sequence[Any]) -> list[Any]:
        values = list(map(iter, parts))
        return [next(values[number in self.inside]) for number in numbers]
