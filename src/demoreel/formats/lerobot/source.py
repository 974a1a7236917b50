"""Read a LeRobot dataset's episodes, by their `episode_index`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from demoreel.formats.lerobot import paths
from demoreel.formats.lerobot.clock import is_regular
from demoreel.formats.lerobot.labels import read_scores
from demoreel.formats.lerobot.names import ANNOTATION, INDEX_COLUMNS, TASK
from demoreel.formats.lerobot.reading.catalog import Catalog
from demoreel.formats.lerobot.reading.features import depth_values, feature_info
from demoreel.formats.lerobot.reading.images import image_files
from demoreel.formats.lerobot.reading.table import JsonColumn, TableRows
from demoreel.formats.lerobot.reading.tasks import (
    LISTED_TASKS,
    numbered_tasks,
    task_column,
    task_notes,
    unused_tasks,
)
from demoreel.formats.lerobot.reading.videos import Pairing, declared_colours, pair_frames
from demoreel.media.image_column import ImageColumn, SwappedColumn
from demoreel.model.column import Array, Column
from demoreel.model.episode import Episode, Origin
from demoreel.model.errors import DamagedDataError, Place
from demoreel.model.field import Field, Role
from demoreel.model.label_columns import label_attrs
from demoreel.model.labels import Labels
from demoreel.model.notes import Note
from demoreel.model.schema import Schema
from demoreel.storage.source_file import is_remote, stamp_files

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
        as_json: Collection[str],
        given_notes: Collection[Note],
    ) -> None:
        self._given_notes = given_notes
        self._as_json = as_json
        self._score_files = score_files
        self.catalog = catalog
        self._info = catalog.info
        self._schema = schema
        self._bgr = bgr
        self._offers_colours = trusts_statistics and self._info.is_v3 and not catalog.found.notes
        self._videos = [field.name for field in schema.values() if field.video]
        declared = sum(catalog.declared_lengths(catalog.numbers))
        self.lengths_are_sure = declared == self._info.content.get("total_frames")
        """The rows are checked against the metadata only if its two counts of steps agree."""

    def episode(self, number: int) -> Episode:
        name = self.catalog.data_name(number)
        rows = self.catalog.rows(number)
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
        """Return each episode's bytes, dividing a shared file by steps."""
        files = {number: self._file_names(number) for number in numbers}
        everyone = self.catalog.numbers if self._info.is_v3 else numbers
        lengths = dict(zip(everyone, self.catalog.declared_lengths(everyone), strict=True))
        steps: Counter[str] = Counter()
        for number, length in lengths.items():
            steps.update(dict.fromkeys(files.get(number) or self._file_names(number), length))
        wanted = {name for names in files.values() for name in names}
        each = {
            name: (self.catalog.stored_size(name) or 0) / max(steps[name], 1) for name in wanted
        }
        return [round(lengths[n] * sum(each[name] for name in files[n])) for n in numbers]

    def lengths(self, numbers: Sequence[int], most_bytes: int) -> list[int] | None:
        if self.lengths_are_sure:
            return self.catalog.declared_lengths(numbers)
        return [self.catalog.count_rows(number) for number in numbers] if most_bytes else None

    def find_damage(self, numbers: Sequence[int]) -> list[DamagedDataError]:
        names = {name for number in numbers for name in self._file_names(number)}
        thorough = len(names) <= _MOST_FILES_OPENED and not is_remote(self._info.root)
        absent = {name for name in names if self.catalog.stored_size(name) is None}
        return [
            damage
            for number in numbers
            if thorough
            or self.catalog.found.unplaced
            or absent.intersection(self._file_names(number))
            for damage in self._damage(number)
        ]

    def fingerprint(self, numbers: Sequence[int]) -> str:
        names = dict.fromkeys(name for number in numbers for name in self._file_names(number))
        files = self.catalog.stamped_files(names)
        tables = [self.catalog.task_file, *self.catalog.episode_files, *self._score_files]
        return stamp_files([*files, *tables], sorted(self._bgr))

    def _file_names(self, number: int) -> list[str]:
        spans = (self.catalog.video(number, key) for key in self._videos)
        return [self.catalog.data_name(number), *(span.name for span in spans if span)]

    def _check_length(self, found: int, place: Place) -> None:
        (declared,) = self.catalog.declared_lengths([place.episode or 0])
        if found != declared and self.lengths_are_sure:
            raise DamagedDataError(
                place,
                f"the table has {found:,} rows where the metadata lists {declared:,}",
                "Leave the episode out with --skip-bad, or go by the rows with `demoreel repair`.",
                "length-mismatch",
            )

    def _damage(self, number: int) -> Iterator[DamagedDataError]:
        path = self.catalog.data_path(number)
        try:
            length = self.catalog.count_rows(number)
            self._check_length(length, Place(path, number))
        except DamagedDataError as error:
            yield error
            return
        for key in self._videos:
            try:
                rows = partial(self.catalog.rows, number)
                pairing = pair_frames(self.catalog, Place(None, number, key), length, rows)
                yield from filter(None, [pairing.damage])
            except DamagedDataError as error:
                yield error

    def _pairing(self, rows: TableRows, key: str) -> Pairing:
        return pair_frames(self.catalog, rows.place.within(key), rows.length, lambda: rows)

    def _column(self, field: Field, rows: TableRows, pairings: _Pairings) -> Column:
        entry = self._info.features.get(field.name, {})
        swapped = field.name in self._bgr
        if field.video:
            pairing = pairings(field.name)
            if field.role is Role.DEPTH:
                from demoreel.media.video_column import DepthVideoColumn

                values, _ = depth_values(feature_info(entry))
                return DepthVideoColumn(field, pairing.clip(), pairing.place, values)
            column = self._camera(field, pairing)
            return SwappedColumn(column) if swapped else column
        place = rows.place.within(field.name)
        if field.encoded:
            column = ImageColumn(field, image_files(self.catalog, rows, field.name), place, swapped)
            is_folder = field.name in self.catalog.found.image_folders
            return column if is_folder else rows.in_order(column)
        if field.name == TASK:
            return task_column(self.catalog, rows, field)
        if field.name in self._as_json:
            return rows.in_order(JsonColumn(field, rows.run, place))
        if (
            field.is_text
            and field.name.startswith(ANNOTATION)
            and entry.get("dtype", "")[:3] == "int"
        ):
            return numbered_tasks(self.catalog, rows, field, field.name)
        return rows.column(field)

    def _camera(self, field: Field, pairing: Pairing) -> Column:
        # Only decoding needs FFmpeg, whose import would be a tenth of what `info` takes.
        from demoreel.media.video_column import TurnedColumn, VideoColumn

        colours = partial(self._colours, pairing.place.episode or 0, field.name)
        if not any(pairing.turn):
            return VideoColumn(field, pairing.clip(colours), pairing.place)
        size = field.shape[1::-1] if pairing.turn.transposed else field.shape[:2]
        stored = replace(field, shape=(*size, 3))
        return TurnedColumn(stored, pairing.clip(), pairing.place, pairing.turn)

    def _colours(self, number: int, key: str) -> Array | None:
        if not self._offers_colours:
            return None
        return declared_colours(self.catalog.episode_file(number), number, key)

    def _has_own_clock(self, rows: TableRows) -> bool:
        return "timestamp" not in self._schema and not is_regular(rows.timestamps, self._info.fps)

    def _attrs(self, rows: TableRows, number: int) -> dict[str, Any]:
        clock = {"timestamp": rows.timestamps} if self._has_own_clock(rows) else {}
        listed = {LISTED_TASKS: tasks} if (tasks := unused_tasks(self.catalog, rows)) else {}
        return {**self.catalog.attrs(number), **clock, **listed}

    def _labels(self, number: int, length: int) -> Labels:
        """Return the scores and the other values. `with_labels` reads the rest in any format."""
        attrs = self.catalog.attrs(number)
        parsed = label_attrs(attrs)
        values = {name: value for name, value in attrs.items() if name not in parsed}
        return Labels(values=values, scores=dict(read_scores(self._score_files, number, length)))

    def _notes(self, rows: TableRows, pairings: _Pairings) -> Iterator[Note]:
        yield from rows.notes
        yield from task_notes(self.catalog, rows)
        if self._has_own_clock(rows):
            yield Note(
                "warning",
                "timestamp is not frame_index / fps; it is kept as an attribute",
                "irregular-timestamps",
            )
        for name in rows.names:
            if name not in self._schema and name not in (*INDEX_COLUMNS, *self._info.features):
                yield Note(
                    "warning",
                    f"{name} is left out: {paths.INFO} does not describe it",
                    "feature-mismatch",
                )
        for key in self._videos:
            with suppress(DamagedDataError):
                yield from (note for note in pairings(key).notes if note not in self._given_notes)
