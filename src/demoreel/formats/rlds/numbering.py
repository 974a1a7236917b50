"""Join the parts' records into shards, split by split, and write the files that describe them."""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, groupby
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from demoreel.contract.completion import WrittenPart
from demoreel.contract.writer import Finished
from demoreel.formats.rlds.conventions import LABELS_LEAF, SUCCESS_LEAF
from demoreel.formats.rlds.detect import FEATURES_FILE, INFO_FILE, METADATA_FILE
from demoreel.formats.rlds.features import Leaf, describe_features
from demoreel.formats.rlds.metadata import DEFAULT_TEMPLATE, shard_name, with_splits
from demoreel.formats.rlds.part import RECORDS, label_entry
from demoreel.formats.rlds.tfrecord import (
    FRAMING_BYTES,
    HEADER_BYTES,
    delimited_header,
    write_record,
)
from demoreel.model.notes import Note
from demoreel.storage.cloning import read_pieces
from demoreel.storage.durable import write_readable_json

SHARD_BYTES = 128 << 20


@dataclass(frozen=True)
class Description:
    """This holds all that is known of the output before its records are."""

    folder: str
    """This is the version folder, relative to the output's root."""
    info: Mapping[str, Any]
    leaves: Sequence[Leaf]
    metadata: Mapping[str, Any]
    label_files: Mapping[str, Path]
    splits: Mapping[str, Sequence[int]]


class ShardRecord(NamedTuple):
    file: Path
    offset: int
    entries_size: int
    labels: bytes
    """Return the entries to add. Which labels are features is known only after the last part."""

    @property
    def size(self) -> int:
        return framed_size(self.entries_size + len(self.labels))

    def copy(self, part: BinaryIO, shard: BinaryIO) -> None:
        if not self.labels:
            shard.writelines(read_pieces(part, self.offset, self.size))
            return
        start = self.offset + HEADER_BYTES + len(delimited_header(1, self.entries_size))
        header = delimited_header(1, self.entries_size + len(self.labels))
        pieces = chain([header], read_pieces(part, start, self.entries_size), [self.labels])
        write_record(shard, self.size - FRAMING_BYTES, pieces)


class PartRecord(NamedTuple):
    """This locates an episode's record in a part's file, and holds the labels not yet in it."""

    file: Path
    offset: int
    entries_size: int
    success: bool | None
    labels: str

    def with_labels(self, leaves: Sequence[Leaf]) -> ShardRecord:
        entries = b"".join(label_entry(leaf, self.success, self.labels) for leaf in leaves)
        return ShardRecord(self.file, self.offset, self.entries_size, entries)


def part_records(parts: Sequence[WrittenPart], kept: Container[int] = ()) -> dict[int, PartRecord]:
    """Return the records by position. Those that a change in place keeps take no room."""
    records = {}
    for part in parts:
        path, offset = part.folder / RECORDS, 0
        for episode in part.episodes:
            records[episode.position] = record = PartRecord(path, offset, *episode.detail)
            offset += 0 if episode.position in kept else framed_size(record.entries_size)
    return records


def framed_size(entries_size: int) -> int:
    return FRAMING_BYTES + len(delimited_header(1, entries_size)) + entries_size


@dataclass(frozen=True)
class ShardTask:
    name: str
    records: Sequence[ShardRecord]

    @property
    def reads(self) -> set[Path]:
        """Return only the parts' files, since those are deleted once they have served."""
        return {record.file for record in self.records if record.file.name == RECORDS}

    def run(self, root: Path) -> Finished:
        (root / self.name).parent.mkdir(parents=True, exist_ok=True)
        with (root / self.name).open("wb") as shard:
            for path, records in groupby(self.records, lambda record: record.file):
                with path.open("rb") as part:
                    for record in records:
                        record.copy(part, shard)
        return Finished([self.name])


class RldsNumbering:
    def __init__(self, description: Description, episodes: Mapping[int, PartRecord]) -> None:
        """Plan the shards for the episodes, which are given by position."""
        self._description, self._episodes = description, episodes
        # Every record must hold every feature, and an outcome is never made up.
        labels = [SUCCESS_LEAF] if all(e.success is not None for e in episodes.values()) else []
        labels += [LABELS_LEAF] if any(episode.labels for episode in episodes.values()) else []
        self._labels = [
            leaf for leaf in labels if all(leaf.key != o.key for o in description.leaves)
        ]
        self._splits: list[dict[str, Any]] = []
        self.tasks: list[ShardTask] = []
        for split, members in description.splits.items():
            if records := {p: self._record(p) for p in members if p in episodes}:
                self._add_split(split, records)

    def commit(
        self, root: Path, results: Mapping[str, Any], splits: Mapping[str, Sequence[int]]
    ) -> Sequence[Note]:
        described = self._description
        folder = root / described.folder
        for name, source in described.label_files.items():
            (folder / name).write_bytes(source.read_bytes())
        write_readable_json(
            folder / METADATA_FILE, with_splits(described.metadata, len(self._episodes), splits)
        )
        leaves = [*described.leaves, *self._labels]
        write_readable_json(folder / FEATURES_FILE, describe_features(leaves))
        write_readable_json(folder / INFO_FILE, {**described.info, "splits": self._splits})
        return []

    def _add_split(self, split: str, records: Mapping[int, ShardRecord]) -> None:
        runs, described = list(self._runs(records)), self._description
        for index, run in enumerate(runs):
            name = shard_name(DEFAULT_TEMPLATE, described.info["name"], split, index, len(runs))
            self._add_shard(Path(described.folder, name).as_posix(), {p: records[p] for p in run})
        self._splits.append(
            {
                "name": split,
                "shardLengths": [str(len(run)) for run in runs],
                "numBytes": str(sum(record.size - FRAMING_BYTES for record in records.values())),
                "filepathTemplate": DEFAULT_TEMPLATE,
            }
        )

    def _record(self, position: int) -> ShardRecord:
        return self._episodes[position].with_labels(self._labels)

    def _runs(self, records: Mapping[int, ShardRecord]) -> Iterable[list[int]]:
        """Return each shard's episodes. Sizes are even, since trainers draw from all in turn."""
        total = sum(record.size for record in records.values())
        count, before = -(-total // SHARD_BYTES), 0
        shards: dict[int, list[int]] = {}
        for position, record in records.items():
            shards.setdefault(before * count // total, []).append(position)
            before += record.size
        return shards.values()

    def _add_shard(self, name: str, records: Mapping[int, ShardRecord]) -> None:
        self.tasks.append(ShardTask(name, list(records.values())))
