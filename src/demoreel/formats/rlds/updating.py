"""Change RLDS in place. A shard stays unless one of its records changes or leaves."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any

from demoreel.contract.completion import WrittenPart
from demoreel.contract.label_text import labels_text
from demoreel.contract.options import WriteOptions
from demoreel.contract.updating import Change, FilePlan
from demoreel.contract.writer import Added, Advance, PartWriter
from demoreel.formats.rlds.conventions import LABEL_LEAVES
from demoreel.formats.rlds.detect import FEATURES_FILE, INFO_FILE
from demoreel.formats.rlds.features import Leaf, read_features
from demoreel.formats.rlds.layout import EPISODE_ID, FILE_PATH, Feature
from demoreel.formats.rlds.metadata import read_dataset_info
from demoreel.formats.rlds.numbering import (
    SHARD_BYTES,
    PartRecord,
    RldsNumbering,
    ShardRecord,
    framed_size,
    part_records,
)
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
        info = read_dataset_info(folder / INFO_FILE)
        features = read_features(folder / FEATURES_FILE)
        if features.unsupported:
            raise DemoreelError(
                f"{folder} has features that demoreel cannot read, and a change would lose them: "
                f"{some_of(list(features.unsupported))}. Write an edited copy."
            )
        self.shards: list[Shard] = []
        """This lists the shard of each stored episode."""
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
        records = (PartRecord(Path(), 0, 0, *self._label_detail(episode)) for episode in dataset)
        plan = _Numbering(self, dict(enumerate(records))).file_plan()
        used = {self.shards[e.previous] for e in episodes if e.previous is not None}
        deleted = (self.change.name_of(shard.path) for shard in set(self.shards) - used)
        return replace(plan, deleted=frozenset(deleted))

    def add(self, part: PartWriter, position: int, episode: Episode, advance: Advance) -> Added:
        if position in self.kept:
            return Added([0, *self._label_detail(episode)], ())
        supplied = {EPISODE_ID: episode.origin.episode, FILE_PATH: episode.origin.file}
        return part.add(episode.changed(attrs=lambda: {**supplied, **episode.attrs}), advance)

    def number(self, parts: Sequence[WrittenPart]) -> _Numbering:
        return _Numbering(self, part_records(parts, self.kept))

    def _label_detail(self, episode: Episode) -> list[Any]:
        labels = self.writer.layout.plan.labels(episode)
        return [labels.success, labels_text(labels)]


def _forms(leaves: Sequence[Leaf]) -> set[Leaf]:
    return {replace(leaf, description=None) for leaf in leaves}


class _Numbering(RldsNumbering):
    def __init__(self, updater: RldsUpdater, episodes: Mapping[int, PartRecord]) -> None:
        self._updater = updater
        self._kept: dict[str, str] = {}
        super().__init__(updater.writer.description, episodes)

    def file_plan(self) -> FilePlan:
        return FilePlan(self._kept)

    def _runs(self, records: Mapping[int, ShardRecord]) -> Iterator[list[int]]:
        """Yield each shard's episodes. Those that shared a shard go on doing so."""
        for home, members in groupby(records, self._home):
            run: list[int] = []
            size = 0
            for position in members:
                if home is None and size >= SHARD_BYTES:
                    yield run
                    run, size = [], 0
                run.append(position)
                size += self._episodes[position].entries_size
            yield run

    def _home(self, position: int) -> Shard | None:
        previous = self._updater.change.episodes[position].previous
        return None if previous is None else self._updater.shards[previous]

    def _add_shard(self, name: str, records: Mapping[int, ShardRecord]) -> None:
        change, home = self._updater.change, self._home(next(iter(records)))
        numbers = [change.episodes[position].previous for position in records]
        if (
            home
            and numbers == list(range(home.first_episode, home.first_episode + home.episodes))
            and all(record.file == home.path and not record.labels for record in records.values())
            and change.name_of(home.path) not in self._kept.values()
        ):
            self._kept[name] = change.name_of(home.path)
        else:
            super()._add_shard(name, records)

    def _record(self, position: int) -> ShardRecord:
        number = self._updater.change.episodes[position].previous
        if position not in self._updater.kept or number is None:
            return super()._record(position)
        file, record = self._updater.shards[number].locate(number)
        sizes = range(record.size, -1, -1)
        size = next(size for size in sizes if framed_size(size) <= record.size + FRAMING_BYTES)
        stored = self._episodes[position]._replace(
            file=file.path, offset=record.offset - HEADER_BYTES, entries_size=size
        )
        return stored.with_labels([k for k in self._labels if k not in self._updater.stored_labels])
