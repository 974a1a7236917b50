"""From the parts' records to shards, split by split, and then the files that describe them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, groupby
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from demoreel.contract.receipt import Receipt
from demoreel.contract.writer import Finished
from demoreel.formats.rlds.conventions import LABELS_LEAF, SUCCESS_LEAF
from demoreel.formats.rlds.features import Leaf, describe_features
from demoreel.formats.rlds.folder import FEATURES_FILE, INFO_FILE, METADATA_FILE
from demoreel.formats.rlds.metadata import DEFAULT_TEMPLATE, shard_name, with_splits
from demoreel.formats.rlds.part import RECORDS, label_entry
from demoreel.formats.rlds.tfrecord import (
    FRAMING_BYTES,
    HEADER_BYTES,
    delimited_header,
    write_record,
)
from demoreel.model.notes import Note
from demoreel.storage.durable import write_readable_json

SHARD_BYTES = 128 << 20
_COPIED_AT_ONCE = 1 << 20


@dataclass(frozen=True)
class Description:
    """All of the output that is known before its records are."""

    folder: str
    """The version folder, relative to the output's root."""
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
    """The entries to add. Which labels are features shows only once all parts are written."""

    @property
    def size(self) -> int:
        return framed_size(self.entries_size + len(self.labels))

    def copy(self, part: BinaryIO, shard: BinaryIO) -> None:
        if not self.labels:
            shard.writelines(_pieces(part, self.offset, self.size))
            return
        start = self.offset + HEADER_BYTES + len(delimited_header(1, self.entries_size))
        header = delimited_header(1, self.entries_size + len(self.labels))
        pieces = chain([header], _pieces(part, start, self.entries_size), [self.labels])
        write_record(shard, self.size - FRAMING_BYTES, pieces)


def framed_size(entries_size: int) -> int:
    return FRAMING_BYTES + len(delimited_header(1, entries_size)) + entries_size


def _pieces(file: BinaryIO, offset: int, size: int) -> Iterator[bytes]:
    file.seek(offset)
    return (file.read(min(_COPIED_AT_ONCE, size - at)) for at in range(0, size, _COPIED_AT_ONCE))


@dataclass(frozen=True)
class ShardTask:
    name: str
    records: Sequence[ShardRecord]

    @property
    def reads(self) -> set[Path]:
        return {record.file for record in self.records}

    def run(self, root: Path) -> Finished:
        (root / self.name).parent.mkdir(parents=True, exist_ok=True)
        with (root / self.name).open("wb") as shard:
            for path, records in groupby(self.records, lambda record: record.file):
                with path.open("rb") as part:
                    for record in records:
                        record.copy(part, shard)
        return Finished([self.name])


class RldsNumbering:
    def __init__(self, description: Description, receipts: Sequence[Receipt]) -> None:
        self._description = description
        details = [episode.detail for receipt in receipts for episode in receipt.episodes]
        # Every record must hold every feature, and an outcome is never made up.
        labels = [SUCCESS_LEAF] if all(success is not None for _, success, _ in details) else []
        labels += [LABELS_LEAF] if any(text for _, _, text in details) else []
        labels = [new for new in labels if all(new.key != old.key for old in description.leaves)]
        self._leaves = [*description.leaves, *labels]
        records = {}
        for receipt in receipts:
            path, offset = receipt.folder / RECORDS, 0
            for episode in receipt.episodes:
                size, success, text = episode.detail
                entries = b"".join(label_entry(leaf, success, text) for leaf in labels)
                records[episode.position] = ShardRecord(path, offset, size, entries)
                offset += framed_size(size)
        self._count = len(records)
        self._splits: list[dict[str, Any]] = []
        self.tasks: list[ShardTask] = []
        for split, members in description.splits.items():
            if held := [records[position] for position in members if position in records]:
                self._add_split(split, held)

    def commit(
        self, root: Path, results: Mapping[str, Any], splits: Mapping[str, Sequence[int]]
    ) -> Sequence[Note]:
        described = self._description
        folder = root / described.folder
        for name, source in described.label_files.items():
            (folder / name).write_bytes(source.read_bytes())
        write_readable_json(
            folder / METADATA_FILE, with_splits(described.metadata, self._count, splits)
        )
        write_readable_json(folder / FEATURES_FILE, describe_features(self._leaves))
        write_readable_json(folder / INFO_FILE, {**described.info, "splits": self._splits})
        return []

    def _add_split(self, split: str, records: list[ShardRecord]) -> None:
        """Shards of about equal size, since the trainers draw from all of them in turn."""
        total = sum(record.size for record in records)
        count, before = -(-total // SHARD_BYTES), 0
        shards: dict[int, list[ShardRecord]] = {}
        for record in records:
            shards.setdefault(before * count // total, []).append(record)
            before += record.size
        for index, held in enumerate(shards.values()):
            name = shard_name(
                DEFAULT_TEMPLATE, self._description.info["name"], split, index, len(shards)
            )
            self.tasks.append(ShardTask(str(Path(self._description.folder, name)), held))
        self._splits.append(
            {
                "name": split,
                "shardLengths": [str(len(held)) for held in shards.values()],
                "numBytes": str(total - FRAMING_BYTES * len(records)),
                "filepathTemplate": DEFAULT_TEMPLATE,
            }
        )
