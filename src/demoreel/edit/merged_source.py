"""The episodes of several sources, one source after another."""

from __future__ import annotations

import hashlib
from bisect import bisect_right
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace

from demoreel.model.dataset import EpisodeSource
from demoreel.model.episode import Episode
from demoreel.model.errors import DamagedDataError
from demoreel.model.related import recordings


@dataclass(frozen=True)
class Member:
    source: EpisodeSource
    numbers: Sequence[int]
    label: str
    folder: str
    """Its own folder, relative to the shared one."""
    identity: str
    """The same for members that were opened from the same files."""


@dataclass(frozen=True)
class MergedSource:
    members: Sequence[Member]
    starts: Sequence[int]

    def episode(self, number: int) -> Episode:
        index = bisect_right(self.starts, number) - 1
        member = self.members[index]
        episode = member.source.episode(member.numbers[number - self.starts[index]])
        origin = episode.origin
        return episode.changed(
            origin=replace(
                origin,
                dataset="/".join(filter(None, (member.label, origin.dataset))),
                file="/".join(filter(None, (member.folder, origin.file))),
            )
        )

    def stored_bytes(self, numbers: Sequence[int]) -> list[int]:
        sizes: dict[int, int] = {}
        for member, outer, inner in self._by_member(numbers):
            sizes.update(zip(outer, member.source.stored_bytes(inner), strict=True))
        return [sizes[number] for number in numbers]

    def lengths(self, numbers: Sequence[int], most_bytes: int) -> list[int] | None:
        lengths: dict[int, int] = {}
        for member, outer, inner in self._by_member(numbers):
            counted = member.source.lengths(inner, most_bytes * len(outer) // len(numbers))
            if counted is None:
                return None
            lengths.update(zip(outer, counted, strict=True))
        return [lengths[number] for number in numbers]

    def recordings(self, numbers: Sequence[int]) -> list[Hashable]:
        keys: dict[int, Hashable] = {}
        for member, outer, inner in self._by_member(numbers):
            own = ((member.identity, key) for key in recordings(member.source, inner))
            keys.update(zip(outer, own, strict=True))
        return [keys[number] for number in numbers]

    def find_damage(self, numbers: Sequence[int]) -> list[DamagedDataError]:
        members = self._by_member(numbers)
        return [damage for each, _, inner in members for damage in each.source.find_damage(inner)]

    def fingerprint(self, numbers: Sequence[int]) -> str:
        members = self._by_member(numbers)
        prints = [(inner, member.source.fingerprint(inner)) for member, _, inner in members]
        return hashlib.sha256(repr(prints).encode()).hexdigest()

    def _by_member(self, numbers: Sequence[int]) -> Iterator[tuple[Member, list[int], list[int]]]:
        """Each member that is needed, with the numbers here and the numbers there."""
        groups: dict[int, list[int]] = {}
        for number in numbers:
            groups.setdefault(bisect_right(self.starts, number) - 1, []).append(number)
        for index, outer in groups.items():
            member = self.members[index]
            inner = [member.numbers[number - self.starts[index]] for number in outer]
            yield member, outer, inner
