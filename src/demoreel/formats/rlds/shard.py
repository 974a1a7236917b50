"""Locate and open the records of one shard, and find what is wrong with it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

from demoreel.formats.rlds.example import Example
from demoreel.formats.rlds.tfrecord import (
    FRAMING_BYTES,
    HEADER_BYTES,
    MalformedError,
    Record,
    Scan,
    scan,
    verify,
)
from demoreel.model.errors import DamagedDataError, Place
from demoreel.model.wording import counted
from demoreel.storage import index_cache
from demoreel.storage.source_file import SourceFile

_RECORDS = "tfrecord"
_LENGTHS = "steps"
_RECENT_SHARDS = 4096
_RECENT_EXAMPLES = 512


@dataclass(frozen=True)
class Shard:
    folder: Path
    name: str
    first_episode: int
    episodes: int

    @cached_property
    def path(self) -> Path:
        return self.folder / self.name

    def locate(self, number: int) -> tuple[SourceFile, Record]:
        """Return the record of the episode with that number in the dataset."""
        file = SourceFile.find(self.path)
        if file is None:
            raise DamagedDataError(Place(self.path, number), "the shard is missing")
        records, obstacle = _records(file, self.episodes)
        if number - self.first_episode >= len(records):
            obstacle = obstacle or MalformedError(
                f"the shard is cut short: it holds {counted(len(records), 'record')} "
                f"where dataset_info.json lists {self.episodes:,}",
                "truncated-file",
            )
            raise obstacle.at(Place(self.path, number))
        return file, records[number - self.first_episode]

    def open(self, number: int) -> Example:
        """Return an episode's example, once its record has passed its checksums."""
        return _checked_example(*self.locate(number))

    def find_damage(self, numbers: list[int]) -> DamagedDataError | None:
        """Return why one of these episodes cannot be located, or else any surplus after them."""
        try:
            for number in numbers:
                self.locate(number)
        except DamagedDataError as damage:
            return damage
        file = SourceFile.find(self.path)
        if file is None:
            return None
        records, obstacle = _records(file, self.episodes)
        if len(records) > self.episodes or (len(records) == self.episodes and obstacle):
            return DamagedDataError(
                Place(self.path),
                f"the shard goes on after the {counted(self.episodes, 'record')} that "
                "dataset_info.json lists",
                "Restore both files from one good copy, or add --skip-bad to leave the "
                "surplus out.",
            )
        return None

    def recall_lengths(self) -> dict[int, int]:
        """Return the step counts found earlier, by episode number."""
        file = SourceFile.find(self.path)
        known = index_cache.recall(file, _LENGTHS) if file else None
        return {self.first_episode + record: length for record, length in known or []}

    def remember_lengths(self, lengths: dict[int, int]) -> None:
        if file := SourceFile.find(self.path):
            known = [[number - self.first_episode, length] for number, length in lengths.items()]
            index_cache.remember(file, _LENGTHS, known)


@lru_cache(maxsize=_RECENT_EXAMPLES)
def _checked_example(file: SourceFile, record: Record) -> Example:
    """Checking a record and finding its images costs a pass over it, which is made only once.

    Training from a remote file keeps the result on disk, so that it can then fetch single images.
    """
    kind, verified = f"record-{record.offset}", _verified(file)
    if file.is_cached_on_disk and (index := index_cache.recall(file, kind)):
        return Example(file, record, index)
    if record.offset in verified:
        return Example(file, record)
    with file.fetched(record.offset - HEADER_BYTES, record.size + FRAMING_BYTES):
        verify(file, record)
        example = Example(file, record)
        if file.is_cached_on_disk:
            index_cache.remember(file, kind, example.index())
    verified.add(record.offset)
    return example


@lru_cache(maxsize=_RECENT_SHARDS)
def _verified(file: SourceFile) -> set[int]:
    return set()


@lru_cache(maxsize=_RECENT_SHARDS)
def _records(file: SourceFile, expected: int) -> Scan:
    known = index_cache.recall(file, _RECORDS)
    if known is not None and len(known) == expected:
        return Scan([Record(*record) for record in known], None)
    found = scan(file, expected + 1)
    if found.obstacle is None and len(found.records) == expected:
        index_cache.remember(file, _RECORDS, found.records)
    return found
