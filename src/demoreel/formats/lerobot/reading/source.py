"""A LeRobot dataset's episodes, by their `episode_index`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from demoreel.formats.lerobot import paths
from demoreel.formats.lerobot.clock import is_regular
from demoreel.formats.lerobot.labels import read_scores
from demoreel.formats.lerobot.names import INDEX_COLUMNS, TASK
from demoreel.formats.lerobot.reading.catalog import Catalog
from demoreel.formats.lerobot.reading.features import depth_values, feature_info
from demoreel.formats.lerobot.reading.table import EpisodeRows, TaskColumn, locate_rows
from demoreel.formats.lerobot.reading.videos import Pairing, pair_frames, stated_colours
from demoreel.media.image_column import ImageColumn, SwappedColumn
from demoreel.media.video_column import DepthVideoColumn, VideoColumn
from demoreel.model.column import Array, Column
from demoreel.model.episode import Episode, Origin
from demoreel.model.errors import DamagedDataError, Place
from demoreel.model.field import Field, Role
from demoreel.model.label_columns import label_attrs
from demoreel.model.labels import Labels
from demoreel.model.notes import Note
from demoreel.model.schema import Schema
from demoreel.storage.parquet_column import image_files
from demoreel.storage.source_file import SourceFile, is_remote, stamp_files

_MOST_FILES_OPENED = 500
"""Beyond this many, or remotely, planning only looks whether the files are there."""

_Pairings = Callable[[str], Pairing]


class LeRobotSource:
    def __init__(
        self,
        catalog: Catalog,
        schema: Schema,
        bgr: frozenset[str],
        trusts_statistics: bool,
        score_files: Sequence[Path],
    ) -> None:
        self._score_files = score_files
        self.catalog = catalog
        self._info = catalog.info
        self._schema = schema
        self._bgr = bgr
        self._offers_colours = trusts_statistics and self._info.is_v3
        self._videos = [field.name for field in schema.values() if field.video]
        stated = sum(catalog.stated_lengths(catalog.numbers))
        self.lengths_are_sure = stated == self._info.content.get("total_frames")
        """Where both of its statements agree, the metadata is held against the rows."""

    def episode(self, number: int) -> Episode:
        name = self.catalog.data_name(number)
        rows = EpisodeRows(self.catalog.path(name), number, self._info.is_v3)
        self._check_length(rows.length, rows.place)
        pairings = cache(partial(self._pairing, rows))
        columns = {
            field.name: partial(self._column, field, rows, pairings)
            for field in self._schema.values()
            if not field.optional or field.name in rows
        }
        attrs, notes = partial(self._attrs, rows, number), partial(self._notes, rows, pairings)
        labels = partial(self._labels, number, rows.length)
        return Episode(rows.length, columns, attrs, Origin(number, name), dict, notes, labels)

    def stored_bytes(self, numbers: Sequence[int]) -> list[int]:
        """An episode's share of a file goes by its steps."""
        files = {number: self._file_names(number) for number in numbers}
        everyone = self.catalog.numbers if self._info.is_v3 else numbers
        lengths = dict(zip(everyone, self.catalog.stated_lengths(everyone), strict=True))
        steps: Counter[str] = Counter()
        for number, length in lengths.items():
            steps.update(dict.fromkeys(files.get(number) or self._file_names(number), length))
        wanted = {name for names in files.values() for name in names}
        found = {name: SourceFile.find(self._info.root / name) for name in wanted}
        each = {
            name: file.size / max(steps[name], 1) if file else 0 for name, file in found.items()
        }
        return [round(lengths[n] * sum(each[name] for name in files[n])) for n in numbers]

    def lengths(self, numbers: Sequence[int], most_bytes: int) -> list[int] | None:
        if self.lengths_are_sure:
            return self.catalog.stated_lengths(numbers)
        return [self._count_rows(number) for number in numbers] if most_bytes else None

    def find_damage(self, numbers: Sequence[int]) -> list[DamagedDataError]:
        names = {name for number in numbers for name in self._file_names(number)}
        thorough = len(names) <= _MOST_FILES_OPENED and not is_remote(self._info.root)
        absent = {name for name in names if SourceFile.find(self._info.root / name) is None}
        return [
            damage
            for number in numbers
            if thorough or absent.intersection(self._file_names(number))
            for damage in self._damage(number)
        ]

    def fingerprint(self, numbers: Sequence[int]) -> str:
        names = dict.fromkeys(name for number in numbers for name in self._file_names(number))
        files = [self._info.root / name for name in (paths.INFO, *names)]
        tables = [self.catalog.task_file, *self.catalog.episode_files, *self._score_files]
        return stamp_files([*files, *tables], sorted(self._bgr))

    def _file_names(self, number: int) -> list[str]:
        spans = (self.catalog.video(number, key) for key in self._videos)
        return [self.catalog.data_name(number), *(span.name for span in spans if span)]

    def _count_rows(self, number: int) -> int:
        path = self.catalog.data_path(number)
        return len(locate_rows(path, number, self._info.is_v3)[1])

    def _check_length(self, found: int, place: Place) -> None:
        (stated,) = self.catalog.stated_lengths([place.episode or 0])
        if found != stated and self.lengths_are_sure:
            raise DamagedDataError(
                place,
                f"the table has {found:,} rows where the metadata lists {stated:,}",
                "Leave the episode out with --skip-bad, or go by the rows with `demoreel repair`.",
                "length-mismatch",
            )

    def _damage(self, number: int) -> Iterator[DamagedDataError]:
        path = self.catalog.data_path(number)
        try:
            length = self._count_rows(number)
            self._check_length(length, Place(path, number))
        except DamagedDataError as error:
            yield error
            return
        for key in self._videos:
            try:
                pairing = pair_frames(
                    self._info.root,
                    self.catalog.video(number, key),
                    Place(None, number, key),
                    length,
                    self._info.fps,
                    lambda: EpisodeRows(path, number, self._info.is_v3).timestamps,
                )
                yield from filter(None, [pairing.damage])
            except DamagedDataError as error:
                yield error

    def _pairing(self, rows: EpisodeRows, key: str) -> Pairing:
        span, place = self.catalog.video(rows.place.episode or 0, key), rows.place.within(key)
        root, fps = self._info.root, self._info.fps
        return pair_frames(root, span, place, rows.length, fps, lambda: rows.timestamps)

    def _column(self, field: Field, rows: EpisodeRows, pairings: _Pairings) -> Column:
        entry = self._info.features.get(field.name, {})
        swapped = field.name in self._bgr
        if field.video:
            pairing = pairings(field.name)
            if field.role is Role.DEPTH:
                values, _ = depth_values(feature_info(entry))
                return DepthVideoColumn(field, pairing.clip(), pairing.place, values)
            colours = partial(self._colours, rows.place.episode or 0, field.name)
            column = VideoColumn(field, pairing.clip(colours), pairing.place)
            return SwappedColumn(column) if swapped else column
        if field.encoded:
            place = rows.place.within(field.name)
            files = image_files(rows.run, field.name, place)
            return rows.in_order(ImageColumn(field, files, place, swapped))
        if field.name == TASK or (field.is_text and entry.get("dtype", "").startswith("int")):
            name = "task_index" if field.name == TASK else field.name
            numbers = rows.column(replace(field, dtype=np.dtype(np.int64)), name)
            return TaskColumn(field, numbers, lambda: self.catalog.tasks)
        return rows.column(field)

    def _colours(self, number: int, key: str) -> Array | None:
        if not self._offers_colours:
            return None
        return stated_colours(self.catalog.episode_file(number), number, key)

    def _has_own_clock(self, rows: EpisodeRows) -> bool:
        return "timestamp" not in self._schema and not is_regular(rows.timestamps, self._info.fps)

    def _attrs(self, rows: EpisodeRows, number: int) -> dict[str, Any]:
        clock = {"timestamp": rows.timestamps} if self._has_own_clock(rows) else {}
        return {**self.catalog.attrs(number), **clock}

    def _labels(self, number: int, length: int) -> Labels:
        """Return the scores and the other values. `with_labels` reads the rest in any format."""
        attrs = self.catalog.attrs(number)
        parsed = label_attrs(attrs)
        values = {name: value for name, value in attrs.items() if name not in parsed}
        return Labels(values=values, scores=dict(read_scores(self._score_files, number, length)))

    def _notes(self, rows: EpisodeRows, pairings: _Pairings) -> Iterator[Note]:
        yield from rows.notes
        if self._has_own_clock(rows):
            yield Note(
                "warning",
                "timestamp is not frame_index / fps; it is kept as an attribute",
                "irregular-timestamps",
            )
        for name in rows.run.footer.schema.names:
            if name not in self._schema and name not in INDEX_COLUMNS:
                yield Note(
                    "warning",
                    f"{name} is left out: {paths.INFO} does not describe it",
                    "feature-mismatch",
                )
        for key in self._videos:
            with suppress(DamagedDataError):
                yield from pairings(key).notes
