"""From the parts' records to shards, split by split, and then the files that describe them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from demoreel.contract.receipt import Receipt
from demoreel.contract.writer import Finished
from demoreel.formats.rlds.folder import FEATURES_FILE, INFO_FILE, METADATA_FILE
from demoreel.formats.rlds.metadata import DEFAULT_TEMPLATE, shard_name, with_splits
from demoreel.formats.rlds.part import RECORDS
from demoreel.formats.rlds.tfrecord import FRAMING_BYTES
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
    features: Mapping[str, Any]
    metadata: Mapping[str, Any]
    label_files: Mapping[str, Path]
    splits: Mapping[str, Sequence[int]]


class _Record(NamedTuple):
    file: Path
    offset: int
    size: int


@dataclass(frozen=True)
class _Shard:
    name: str
    records: Sequence[_Record]

    @property
    def reads(self) -> set[Path]:
        return {record.file for record in self.records}

    def run(self, root: Path) -> Finished:
        (root / self.name).parent.mkdir(parents=True, exist_ok=True)
        with (root / self.name).open("wb") as shard:
            for path, records in groupby(self.records, lambda record: record.file):
                with path.open("rb") as part:
                    for record in records:
                        part.seek(record.offset)
                        for start in range(0, record.size, _COPIED_AT_ONCE):
                            shard.write(part.read(min(_COPIED_AT_ONCE, record.size - start)))
        return Finished([self.name])


class RldsNumbering:
    def __init__(self, description: Description, receipts: Sequence[Receipt]) -> None:
        self._description = description
        records = {}
        for receipt in receipts:
            path, offset = receipt.folder / RECORDS, 0
            for episode in receipt.episodes:
                records[episode.position] = _Record(path, offset, episode.detail)
                offset += episode.detail
        self._count = len(records)
        self._splits: list[dict[str, Any]] = []
        self.tasks: list[_Shard] = []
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
        write_readable_json(folder / FEATURES_FILE, described.features)
        write_readable_json(folder / INFO_FILE, {**described.info, "splits": self._splits})
        return []

    def _add_split(self, split: str, records: list[_Record]) -> None:
        """Shards of about equal size, since the trainers draw from all of them in turn."""
        total = sum(record.size for record in records)
        count, before = -(-total // SHARD_BYTES), 0
        shards: dict[int, list[_Record]] = {}
        for record in records:
            shards.setdefault(before * count // total, []).append(record)
            before += record.size
        for index, held in enumerate(shards.values()):
            name = shard_name(
                DEFAULT_TEMPLATE, self._description.info["name"], split, index, len(shards)
            )
            self.tasks.append(_Shard(str(Path(self._description.folder, name)), held))
        self._splits.append(
            {
                "name": split,
                "shardLengths": [str(len(held)) for held in shards.values()],
                "numBytes": str(total - FRAMING_BYTES * len(records)),
                "filepathTemplate": DEFAULT_TEMPLATE,
            }
        )
