"""Read the records in an RLDS dataset's shards as one numbered run of episodes."""

from __future__ import annotations

import hashlib
import json
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from demoreel.contract.label_text import parse_labels
from demoreel.formats.rlds.columns import CharacterCodeColumn, count_items, open_column, stored_keys
from demoreel.formats.rlds.conventions import (
    LABEL_LEAVES,
    LABELS_LEAF,
    STEPS,
    SUCCESS_LEAF,
    holds_character_codes,
    is_per_step,
    item_field,
)
from demoreel.formats.rlds.example import Example
from demoreel.formats.rlds.features import Features, Leaf
from demoreel.formats.rlds.metadata import DatasetInfo
from demoreel.formats.rlds.shard import Shard
from demoreel.formats.rlds.tfrecord import FRAMING_BYTES, MalformedError
from demoreel.media.image_column import SwappedColumn
from demoreel.model.column import BLOCK_BYTES, ArrayColumn, Column
from demoreel.model.episode import Episode, Origin
from demoreel.model.errors import DamagedDataError, Place
from demoreel.model.field import Field
from demoreel.model.labels import Labels
from demoreel.model.notes import UNREAD, Note
from demoreel.storage.source_file import SourceFile, is_remote

_ALWAYS_SCANNED_EPISODES = 5_000
# Counting a record's steps reads about this much of it, around its features' headers.
_COUNTING_BYTES = 256 << 10
_REQUESTS_AT_ONCE = 64
# Up to this size, a local dataset has its checksums verified while its steps are counted.
_CHECKED_WHEN_COUNTED_BYTES = 256 << 20
_INVALID = ("invalid", "episode_metadata/invalid")


class RldsSource:
    """The episodes are in stored order: by split as listed, then by shard, then by record."""

    def __init__(self, folder: Path, info: DatasetInfo, reader: EpisodeReader) -> None:
        self._reader = reader
        self._is_remote = is_remote(folder)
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
        sizes = self.stored_bytes(unknown)
        if sum(min(size, _COUNTING_BYTES) for size in sizes) > most_bytes:
            return None
        is_small = sum(sizes) <= min(most_bytes, _CHECKED_WHEN_COUNTED_BYTES)
        count = partial(self._count, checked=is_small and not self._is_remote)
        uncounted = list(self._by_shard(unknown).items())
        for start in range(0, len(uncounted), _REQUESTS_AT_ONCE):
            group = dict(uncounted[start : start + _REQUESTS_AT_ONCE])
            # Records are found one after another, so only different shards can be searched at once.
            self._map(lambda shard: shard.locate(shard.first_episode), group)
            members = [number for each in group.values() for number in each]
            counts = dict(zip(members, self._map(count, members), strict=True))
            for shard, each in group.items():
                known[shard].update({number: counts[number] for number in each})
                shard.remember_lengths(known[shard])
        lengths = {number: length for found in known.values() for number, length in found.items()}
        return [lengths[number] for number in numbers]

    def find_damage(self, numbers: Sequence[int]) -> list[DamagedDataError]:
        """Walk the records' headers. A large or remote split of the declared size is spared."""
        by_shard = self._by_shard(numbers)
        found = []
        for shards, payload_bytes in self._split_sizes:
            touched = [shard for shard in shards if shard in by_shard]
            episodes = sum(shard.episodes for shard in touched)
            costly = self._is_remote or episodes > _ALWAYS_SCANNED_EPISODES
            if costly and (
                sum(_size(shard) - FRAMING_BYTES * shard.episodes for shard in shards)
                == payload_bytes
            ):
                continue
            found += self._map(lambda shard: shard.find_damage(by_shard[shard]), touched)
        return [damage for damage in found if damage is not None]

    def fingerprint(self, numbers: Sequence[int]) -> str:
        stamps = []
        for shard in self._by_shard(numbers):
            file = SourceFile.find(shard.path)
            stamps.append([shard.first_episode, shard.episodes, file.stamp if file else None])
        content = json.dumps([stamps, sorted(self._reader.bgr)])
        return hashlib.sha256(content.encode()).hexdigest()

    def _count(self, number: int, checked: bool) -> int:
        """Count an episode's steps. An unchecked record is checked later, when it is read."""
        if not checked:
            with suppress(MalformedError):
                example = Example(*self._shard_of(number).locate(number))
                if steps := self._reader.count_steps(example):
                    return steps
        return self.episode(number).length

    def _map(self, work: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
        """Return the result for each item. Remote requests wait side by side."""
        if not self._is_remote:
            return list(map(work, items))
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
            return list(pool.map(work, items))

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


class EpisodeReader:
    """This reads any record by the dataset's schema."""

    def __init__(
        self, features: Features, pairs: Sequence[tuple[Leaf, Field]], bgr: frozenset[str]
    ) -> None:
        self.bgr = bgr
        self._pairs = pairs
        once = [leaf for leaf in features.leaves if not is_per_step(leaf)]
        self._attr_leaves = [leaf for leaf in once if leaf not in LABEL_LEAVES]
        self._label_leaves = [leaf for leaf in once if leaf in LABEL_LEAVES]
        step_leaves = [leaf for leaf in features.leaves if is_per_step(leaf)]
        self._step_counters = sorted(step_leaves, key=lambda leaf: leaf.key != f"{STEPS}is_first")
        self._declared = {key for leaf in features.leaves for key in stored_keys(leaf)}
        self._unsupported = tuple(features.unsupported)

    def read(self, shard: Shard, number: int) -> Episode:
        place = Place(shard.path, number)
        with _as_damage(place):
            example = shard.open(number)
            length = self.count_steps(example)
        columns = {
            field.name: partial(self._column, example, leaf, field, length, place)
            for leaf, field in self._pairs
            if not (leaf.optional and _is_left_out(example, leaf))
        }
        return Episode(
            length,
            columns,
            attrs=partial(self._attrs, example, place),
            origin=Origin(number, shard.name, number - shard.first_episode),
            notes=lambda: [*self._undeclared(example), *self._invalidity(example, place)],
            labels=partial(self._labels, example, length, place),
        )

    def count_steps(self, example: Example) -> int:
        for leaf in self._step_counters:
            if not _is_left_out(example, leaf):
                length = count_items(example, leaf)
                if length is not None:
                    return length
        raise MalformedError("nothing in the record tells how many steps it has")

    def _column(
        self, example: Example, leaf: Leaf, field: Field, length: int, episode: Place
    ) -> Column:
        place = Place(episode.file, episode.episode, field.name)
        if not is_per_step(leaf):
            once = np.array([_attr(example, leaf, place)], field.dtype)
            return ArrayColumn(field, np.repeat(once, length, axis=0), place)
        with _as_damage(place):
            if holds_character_codes(leaf):
                codes = open_column(example, leaf, item_field(leaf), length, place)
                return CharacterCodeColumn(field, codes)
            column = open_column(example, leaf, field, length, place)
        return SwappedColumn(column) if field.name in self.bgr else column

    def _attrs(self, example: Example, place: Place) -> dict[str, Any]:
        return {
            leaf.key: _attr(example, leaf, place.within(leaf.key))
            for leaf in self._attr_leaves
            if not _is_left_out(example, leaf)
        }

    def _labels(self, example: Example, length: int, place: Place) -> Labels:
        found = {leaf: _attr(example, leaf, place) for leaf in self._label_leaves}
        success = bool(found[SUCCESS_LEAF]) if SUCCESS_LEAF in found else None
        return parse_labels(found.get(LABELS_LEAF), length, place, success)

    def _invalidity(self, example: Example, place: Place) -> list[Note]:
        marks = [leaf for leaf in self._attr_leaves if leaf.key in _INVALID and leaf.dtype == bool]
        return [
            Note("warning", f"an episode marked `{leaf.key}` is kept like any other")
            for leaf in marks
            if not _is_left_out(example, leaf) and np.any(_attr(example, leaf, place))
        ]

    def _undeclared(self, example: Example) -> list[Note]:
        keys = sorted(example.keys - self._declared)
        return [
            Note(
                "warning", f"{key} is left out: records hold it, but features.json does not", UNREAD
            )
            for key in keys
            if not key.startswith(self._unsupported)
        ]


def _is_left_out(example: Example, leaf: Leaf) -> bool:
    return leaf.optional and stored_keys(leaf)[0] not in example.keys


def _attr(example: Example, leaf: Leaf, place: Place) -> Any:
    """Return an episode-level value. A long sequence, or one of images, stays a lazy column."""
    with _as_damage(place):
        if not leaf.sequences:
            return open_column(example, leaf, item_field(leaf), 1, place)[0]
        length = count_items(example, leaf)
        column = open_column(
            example, leaf, item_field(leaf), 1 if length is None else length, place
        )
    lazy = column.field.encoded or len(column) * column.step_bytes > BLOCK_BYTES
    return column if lazy else column[:]


@contextmanager
def _as_damage(place: Place) -> Iterator[None]:
    try:
        yield
    except MalformedError as error:
        raise error.at(place) from error
