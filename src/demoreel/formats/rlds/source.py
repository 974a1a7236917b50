"""The shards of an RLDS dataset as one numbered run of episodes."""

from __future__ import annotations

import hashlib
import json
from bisect import bisect_right
from collections.abc import Sequence
from pathlib import Path

from demoreel.formats.rlds.dataset_info import DatasetInfo
from demoreel.formats.rlds.episodes import EpisodeReader
from demoreel.formats.rlds.shard import Shard
from demoreel.formats.rlds.tfrecord import FRAMING_BYTES
from demoreel.model.episode import Episode
from demoreel.model.errors import DamagedDataError
from demoreel.storage.source_file import SourceFile, is_remote

_ALWAYS_SCANNED_EPISODES = 5_000


class RldsSource:
    """Stored order: splits as listed, then shard, then record."""

    def __init__(self, folder: Path, info: DatasetInfo, reader: EpisodeReader) -> None:
        self._reader = reader
        self._shards: list[Shard] = []
        self._split_sizes: list[tuple[list[Shard], int | None]] = []
        self.splits: dict[str, range] = {}
        self.count = 0
        for split in info.splits:
            first, shards = self.count, []
            for name, length in zip(split.shard_names, split.shard_lengths, strict=True):
                shards.append(Shard(folder, name, self.count, length))
                self.count += length
            self.splits[split.name] = range(first, self.count)
            self._shards += shards
            self._split_sizes.append((shards, split.payload_bytes))
        self._firsts = [shard.first_episode for shard in self._shards]

    def episode(self, number: int) -> Episode:
        return self._reader.read(self._shard_of(number), number)

    def stored_bytes(self, numbers: Sequence[int]) -> list[int]:
        sizes = {}
        for shard, members in self._by_shard(numbers).items():
            sizes.update(dict.fromkeys(members, _size(shard) // shard.episodes))
        return [sizes[number] for number in numbers]

    def lengths(self, numbers: Sequence[int], most_bytes: int) -> list[int] | None:
        by_shard = self._by_shard(numbers)
        known = {shard: shard.recall_lengths() for shard in by_shard}
        unknown = [
            n for shard, members in by_shard.items() for n in members if n not in known[shard]
        ]
        if sum(self.stored_bytes(unknown)) > most_bytes:
            return None
        for shard, members in self._by_shard(unknown).items():
            known[shard].update({number: self.episode(number).length for number in members})
            shard.remember_lengths(known[shard])
        lengths = {number: length for found in known.values() for number, length in found.items()}
        return [lengths[number] for number in numbers]

    def find_damage(self, numbers: Sequence[int]) -> list[DamagedDataError]:
        """Walks record headers. A large or remote split of the stated size is spared."""
        by_shard = self._by_shard(numbers)
        found = []
        for shards, payload_bytes in self._split_sizes:
            touched = [shard for shard in shards if shard in by_shard]
            costly = sum(shard.episodes for shard in touched) > _ALWAYS_SCANNED_EPISODES or any(
                is_remote(shard.folder) for shard in touched[:1]
            )
            if costly and (
                sum(_size(shard) - FRAMING_BYTES * shard.episodes for shard in shards)
                == payload_bytes
            ):
                continue
            found += [shard.find_damage(by_shard[shard]) for shard in touched]
        return [damage for damage in found if damage is not None]

    def fingerprint(self, numbers: Sequence[int]) -> str:
        stamps = []
        for shard in self._by_shard(numbers):
            file = SourceFile.find(shard.path)
            stamps.append([shard.first_episode, shard.episodes, file.stamp if file else None])
        content = json.dumps([stamps, sorted(self._reader.bgr)])
        return hashlib.sha256(content.encode()).hexdigest()

    def _shard_of(self, number: int) -> Shard:
        return self._shards[bisect_right(self._firsts, number) - 1]

    def _by_shard(self, numbers: Sequence[int]) -> dict[Shard, list[int]]:
        members: dict[int, list[int]] = {}
        for number in numbers:
            members.setdefault(bisect_right(self._firsts, number) - 1, []).append(number)
        return {self._shards[index]: found for index, found in members.items()}


def _size(shard: Shard) -> int:
    file = SourceFile.find(shard.path)
    return file.size if file else 0
