"""Changing RLDS in place. A shard stays unless one of its records changes or leaves."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Any

from demoreel.contract.label_text import labels_text
from demoreel.contract.options import WriteOptions
from demoreel.contract.receipt import Receipt
from demoreel.contract.updating import Change, FilePlan
from demoreel.contract.writer import Added, Advance, PartWriter
from demoreel.formats.rlds.conventions import LABEL_LEAVES, LABELS_LEAF, SUCCESS_LEAF
from demoreel.formats.rlds.features import Leaf, read_features
from demoreel.formats.rlds.folder import FEATURES_FILE, INFO_FILE
from demoreel.formats.rlds.layout import EPISODE_ID, FILE_PATH, Feature
from demoreel.formats.rlds.metadata import DEFAULT_TEMPLATE, read_dataset_info, shard_name
from demoreel.formats.rlds.numbering import (
    SHARD_BYTES,
    RldsNumbering,
    ShardRecord,
    ShardTask,
    framed_size,
)
from demoreel.formats.rlds.part import RECORDS, label_entry
from demoreel.formats.rlds.shard import Shard
from demoreel.formats.rlds.tfrecord import FRAMING_BYTES, HEADER_BYTES
from demoreel.formats.rlds.writer import RldsWriter
from demoreel.model.episode import Episode
from demoreel.model.errors import DemoreelError
from demoreel.model.notes import Note
from demoreel.model.wording import some_of


class RldsUpdater:
    def __init__(self, change: Change, options: WriteOptions) -> None:
        self.change, folder = change, change.stored.path
        info, features = (
            read_dataset_info(folder / INFO_FILE),
            read_features(folder / FEATURES_FILE),
        )
        if features.unsupported:
            raise DemoreelError(
                f"{folder} has features that demoreel cannot read, and a change would lose them: "
                f"{some_of(list(features.unsupported))}. Write an edited copy."
            )
        self.shards: list[Shard] = []
        """The shard of each stored episode."""
        for split in info.splits:
            for name, length in zip(split.shard_names, split.shard_lengths, strict=True):
                self.shards += [Shard(folder, name, len(self.shards), length)] * length
        self.stored_labels = [leaf for leaf in features.leaves if leaf in LABEL_LEAVES]
        stored = [leaf for leaf in features.leaves if leaf not in LABEL_LEAVES]
        # A quality applies only to the frames that cannot be copied.
        copying = options if options.lossless else replace(options, quality=None, jpeg_quality=None)
        self.writer = writer = RldsWriter(change.dataset, copying)
        fields = [
            replace(f, images=replace(f.images, jpeg_level=options.jpeg_level))
            if f.images and f.images.jpeg_level
            else f
            for f in writer.layout.fields
        ]
        # Episodes that lack these two get them, as they do in a conversion.
        planned = {leaf.key for leaf in writer.layout.leaves}
        added = [Feature(leaf) for leaf in stored if leaf.key in {EPISODE_ID, FILE_PATH} - planned]
        writer.layout = replace(
            writer.layout, fields=tuple(fields), attributes=(*writer.layout.attributes, *added)
        )
        writer.description = replace(
            writer.description,
            folder=change.name_of(folder),
            info=info.content,
            leaves=writer.layout.leaves,
        )
        fits = _forms(writer.layout.leaves) == _forms(stored)
        self.kept = {p for p, episode in enumerate(change.episodes) if fits and episode.unchanged}
        if not fits:
            text = "every RLDS record must have the same features, so all shards are rewritten"
            writer.notes.append(Note("note", text))

    def plan_files(self) -> FilePlan:
        dataset, episodes = self.change.dataset, self.change.episodes
        details = {p: [0, *self._label_detail(dataset[p])] for p in range(len(dataset))}
        plan = _Numbering(
            self, {p: (Path(), 0, detail) for p, detail in details.items()}
        ).file_plan()
        used = {self.shards[e.previous] for e in episodes if e.previous is not None}
        deleted = (self.change.name_of(shard.path) for shard in set(self.shards) - used)
        return replace(plan, deleted=frozenset(deleted))

    def add(self, part: PartWriter, position: int, episode: Episode, advance: Advance) -> Added:
        if position in self.kept:
            return Added([0, *self._label_detail(episode)], ())
        supplied = {EPISODE_ID: episode.origin.episode, FILE_PATH: episode.origin.file}
        return part.add(episode.changed(attrs=lambda: {**supplied, **episode.attrs}), advance)

    def number(self, receipts: Sequence[Receipt]) -> _Numbering:
        spooled = {}
        for receipt in receipts:
            offset = 0
            for episode in receipt.episodes:
                spooled[episode.position] = (receipt.folder / RECORDS, offset, episode.detail)
                offset += 0 if episode.position in self.kept else framed_size(episode.detail[0])
        return _Numbering(self, spooled)

    def _label_detail(self, episode: Episode) -> list[Any]:
        labels = self.writer.layout.plan.labels(episode)
        return [labels.success, labels_text(labels)]


def _forms(leaves: Sequence[Leaf]) -> set[Leaf]:
    return {replace(leaf, description=None) for leaf in leaves}


@dataclass(frozen=True)
class _MixedShard(ShardTask):
    @property
    def reads(self) -> set[Path]:
        """Return only the parts' files, since those are deleted once they have served."""
        return {path for path in super().reads if path.name == RECORDS}


class _Numbering(RldsNumbering):
    def __init__(self, updater: RldsUpdater, spooled: dict[int, tuple[Path, int, Any]]) -> None:
        self._updater, self._spooled, self._count = updater, spooled, len(spooled)
        self._description = description = updater.writer.description
        details = [detail for _, _, detail in spooled.values()]
        self._labels = [SUCCESS_LEAF] * all(success is not None for _, success, _ in details)
        self._labels += [LABELS_LEAF] * any(text for _, _, text in details)
        self._labels = [
            new for new in self._labels if all(new.key != old.key for old in description.leaves)
        ]
        self._leaves = [*description.leaves, *self._labels]
        self._splits, self.tasks = [], []
        self._kept: dict[str, str] = {}
        for split, members in description.splits.items():
            if positions := [position for position in members if position in spooled]:
                self._add_shards(split, list(self._runs(positions)))

    def file_plan(self) -> FilePlan:
        return FilePlan(self._kept)

    def _runs(self, positions: Sequence[int]) -> Iterator[list[int]]:
        """Yield each shard's episodes. Those that shared a shard go on doing so."""
        for home, members in groupby(positions, self._home):
            run: list[int] = []
            size = 0
            for position in members:
                if home is None and size >= SHARD_BYTES:
                    yield run
                    run, size = [], 0
                run.append(position)
                size += self._spooled[position][2][0]
            yield run

    def _home(self, position: int) -> Shard | None:
        previous = self._updater.change.episodes[position].previous
        return None if previous is None else self._updater.shards[previous]

    def _add_shards(self, split: str, runs: Sequence[Sequence[int]]) -> None:
        change, described, size = self._updater.change, self._description, 0
        for index, run in enumerate(runs):
            name = shard_name(DEFAULT_TEMPLATE, described.info["name"], split, index, len(runs))
            name, records = Path(described.folder, name).as_posix(), list(map(self._record, run))
            size += sum(record.size - FRAMING_BYTES for record in records)
            home, numbers = self._home(run[0]), [change.episodes[p].previous for p in run]
            if (
                home
                and numbers == list(range(home.first_episode, home.first_episode + home.episodes))
                and all(record.file == home.path and not record.labels for record in records)
                and change.name_of(home.path) not in self._kept.values()
            ):
                self._kept[name] = change.name_of(home.path)
            else:
                self.tasks.append(_MixedShard(name, records))
        self._splits.append(
            {
                "name": split,
                "shardLengths": [str(len(run)) for run in runs],
                "numBytes": str(size),
                "filepathTemplate": DEFAULT_TEMPLATE,
            }
        )

    def _record(self, position: int) -> ShardRecord:
        path, offset, (size, success, text) = self._spooled[position]
        labels, number = self._labels, self._updater.change.episodes[position].previous
        if position in self._updater.kept and number is not None:
            file, record = self._updater.shards[number].locate(number)
            path, offset = file.path, record.offset - HEADER_BYTES
            sizes = range(record.size, -1, -1)
            size = next(size for size in sizes if framed_size(size) <= record.size + FRAMING_BYTES)
            labels = [leaf for leaf in labels if leaf not in self._updater.stored_labels]
        return ShardRecord(
            path, offset, size, b"".join(label_entry(k, success, text) for k in labels)
        )
