"""Plan which of a LeRobot dataset's files stay after a change, and write the others."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from itertools import accumulate, groupby
from pathlib import Path
from typing import Any

import pyarrow as pa

from demoreel.contract.updating import Change, FilePlan
from demoreel.contract.writer import FinishTask
from demoreel.formats.lerobot import paths
from demoreel.formats.lerobot.data_table import DataTable
from demoreel.formats.lerobot.labels import find_scores
from demoreel.formats.lerobot.layout import Kind
from demoreel.formats.lerobot.metadata import (
    write_auxiliary_files,
    write_tasks,
)
from demoreel.formats.lerobot.modality import updated_modality
from demoreel.formats.lerobot.names import INDEX_COLUMNS, TASK
from demoreel.formats.lerobot.numbering import NumberedDataset
from demoreel.formats.lerobot.part_files import PartEpisode, VideoFile
from demoreel.formats.lerobot.reading.catalog import Catalog, is_extra_column
from demoreel.formats.lerobot.target import Target
from demoreel.formats.lerobot.updating.data_files import DataFile, Kept, StoredRows, stored_schema
from demoreel.formats.lerobot.updating.episode_tables import Row, V2Table, V3Table, rising_numbers
from demoreel.formats.lerobot.updating.info import updated_info
from demoreel.formats.lerobot.updating.statistics import ImageStatistics, Statistics
from demoreel.formats.lerobot.updating.task_numbers import Runs, number_tasks, read_runs
from demoreel.formats.lerobot.v3_files import data_runs, video_runs
from demoreel.model.errors import DamagedDataError
from demoreel.model.label_columns import PROPORTIONS
from demoreel.model.notes import Note
from demoreel.storage.durable import write_readable_json
from demoreel.storage.source_file import read_json_object

_TASK_INDEX = "task_index"
_METADATA = (paths.INFO, paths.STATS, paths.V2_EPISODE_STATS, *PROPORTIONS.values())


class UpdateNumbering(NumberedDataset):
    def __init__(
        self,
        change: Change,
        catalog: Catalog,
        target: Target,
        kept: Sequence[Kept],
        episodes: Sequence[PartEpisode],
    ) -> None:
        super().__init__(target, episodes)
        self._change, self._catalog, self._info, self._kept = change, catalog, catalog.info, kept
        self._previous = [entry.change.previous for entry in kept]
        self._table = (V3Table if target.is_v3 else V2Table)(catalog)
        self._blank_line = {} if target.is_v3 else self.labels.episode_line({})
        self._rows = [Row(previous) for previous in self._previous]
        self._data_names: list[str] = []
        self.kept: dict[str, str] = {}
        self._image_features = ImageStatistics(
            target, {i: e for i, e in enumerate(episodes) if any(e.sampled)}
        )
        self.tasks: list[FinishTask] = [self._image_features]
        self._plan_data(self._plan_tasks())
        for camera, key in enumerate(target.cameras):
            self._plan_video(camera, key)

    def file_plan(self) -> FilePlan:
        stored = self._change.stored
        names = {self._catalog.data_name(number) for number in stored.numbers}
        keys = [name for name, field in stored.schema.items() if field.video]
        spans = (self._catalog.video(number, key) for key in keys for number in stored.numbers)
        names |= {span.name for span in spans if span}
        written = {task.name for task in self.tasks}
        deleted = frozenset(names - written - set(self.kept.values()))
        tables = [*self._catalog.episode_files, *find_scores(self._catalog)[0]]
        names |= {*map(self._change.name_of, [*tables, self._catalog.task_file]), *_METADATA}
        names |= {*self.target.side_files, *[paths.MODALITY] * self._has_generated_modality}
        return FilePlan(self.kept, deleted, frozenset(names))

    @property
    def _has_generated_modality(self) -> bool:
        """Say whether demoreel made the modality file, in which case edits have not updated it."""
        stored, path = self._change.stored, self._info.root / paths.MODALITY
        is_users = paths.MODALITY in stored.side_files or not stored.provenance
        return not is_users and path.is_file() and not path.is_symlink()

    def _plan_tasks(self) -> dict[int, dict[str, list[tuple[int, int]]]]:
        """Number the tasks, and return the columns of kept rows whose numbers change."""
        stored, layout = self._change.stored, self.target.layout
        names = {_TASK_INDEX: layout.task.name if layout.task else None}
        names |= {feature.key: feature.field.name for feature in layout.of_kind(Kind.ANNOTATION)}
        old = self._catalog.tasks
        numbers = {text: n for n, text in old.items()}
        is_regular = sorted(numbers.values()) == list(range(len(old)))
        same = all(
            kept.change.same_fields.get(name or "") == (TASK if key == _TASK_INDEX else key)
            for kept in self._kept
            for key, name in names.items()
            if kept.change.previous is not None
        )
        columns: dict[int, dict[str, tuple[Runs, Runs]]] = {}
        if is_regular and same and set(self._previous).issuperset(stored.numbers):
            tasks = [old[number] for number in range(len(old))]
        else:
            before = {number: self._stored_runs(number, names) for number in stored.numbers}
            for index, kept in enumerate(self._kept):
                if (previous := kept.change.previous) is not None:
                    after, source = self._change.dataset[kept.position], before[previous]
                    columns[index] = {k: (source[k], read_runs(after, n)) for k, n in names.items()}
            pairs = [pair for episode in columns.values() for pair in episode.values()]
            tasks = number_tasks(old, (r for e in before.values() for r in e.values()), pairs)
        written = (text for episode in self.episodes for text, _ in episode.task_steps)
        self.task_numbers = {t: n for n, t in enumerate(dict.fromkeys([*tasks, *written]))}
        renumbered: dict[int, dict[str, list[tuple[int, int]]]] = {}
        for index, episode in columns.items():
            texts = [text for _, runs in episode.values() for text, _ in runs]
            if any(was != runs for was, runs in episode.values()):
                self._rows[index].cells["tasks"] = list(dict.fromkeys(texts))
            for key, (was, runs) in episode.items():
                new = [(self.task_numbers[text], steps) for text, steps in runs]
                if len(numbers) < len(old) or new != [(numbers.get(t), n) for t, n in was]:
                    renumbered.setdefault(index, {})[key] = new
        return renumbered

    def _stored_runs(self, number: int, keys: Iterable[str]) -> dict[str, Runs]:
        with suppress(DamagedDataError):
            episode = self._change.stored.source.episode(number)
            return {key: read_runs(episode, TASK if key == _TASK_INDEX else key) for key in keys}
        return {key: [] for key in keys}

    def _files(
        self,
        homes: Sequence[int | None],
        stays: Callable[[int], bool],
        cut: Callable[[Sequence[PartEpisode]], Iterable[range]],
    ) -> Iterator[tuple[int, range]]:
        """Yield each file's number and episodes. Episodes that shared a file go on doing so."""
        if not self.target.is_v3:
            return ((index, range(index, index + 1)) for index in range(len(homes)))
        runs: list[range] = []
        for (_, whole), group in groupby(range(len(homes)), lambda i: (homes[i], stays(i))):
            indices = list(group)
            first, stop = indices[0], indices[-1] + 1
            pieces = [range(len(indices))] if whole else cut(self.episodes[first:stop])
            runs += [range(first + piece.start, first + piece.stop) for piece in pieces]
        return zip(rising_numbers([homes[run.start] for run in runs]), runs, strict=True)

    def _name(self, number: int, key: str | None = None) -> str:
        return self._info.file_name(number, *divmod(number, self._info.chunks_size), key)

    def _plan_data(self, renumbered: Mapping[int, Mapping[str, list[tuple[int, int]]]]) -> None:
        stored, is_v3 = self._change.stored, self.target.is_v3
        lengths = stored.source.lengths(stored.numbers, 1 << 62) or []
        old_rows = dict(zip(stored.numbers, accumulate(lengths, initial=0), strict=False))
        members: dict[str, list[int]] = {}
        for number in stored.numbers:
            members.setdefault(self._catalog.data_name(number), []).append(number)
        homes = [self._table.file_number(previous, "data") for previous in self._previous]
        for number, run in self._files(homes, lambda _: False, data_runs):
            self._data_names.append(name := self._name(number))
            for index in run:
                self._rows[index].cells |= self._row_cells(index, number)
            if (
                not self.labels.language
                and members.get(name) == list(run) == self._previous[run.start : run.stop]
                and old_rows[run.start] == self.first_rows[run.start]
                and all(self._kept[index].rows and index not in renumbered for index in run)
            ):
                self.kept[name] = name
                continue
            episodes = []
            for index in run:
                rows, previous = None, self._previous[index]
                if self._kept[index].rows and previous is not None:
                    path = self._catalog.data_path(previous)
                    rows = StoredRows(path, previous, is_v3, renumbered.get(index, {}))
                episodes.append((self.numbered(index), rows))
            table = self.data_table(run)
            self.tasks.append(DataFile(name, self._schema(table), table, episodes))

    def _schema(self, table: DataTable) -> pa.Schema:
        """Return a data file's schema. While any stored row stays, the stored types do too."""
        if self._last_kept is None:
            return table.schema
        schema = stored_schema(self._catalog, self._last_kept)
        if not self.labels.language:
            return schema
        # `datasets` trusts a description in the metadata only if it has every column.
        return pa.schema([*schema, *self.labels.data_columns], table.schema.metadata)

    @cached_property
    def _last_kept(self) -> int | None:
        return next((kept.change.previous for kept in reversed(self._kept) if kept.rows), None)

    def _row_cells(self, index: int, file: int) -> dict[str, Any]:
        episode, change = self.episodes[index], self._kept[index].change
        cells: dict[str, Any] = {"episode_index": index}
        if change.previous is None or not self._kept[index].rows:
            cells["tasks"] = [text for text, _ in episode.task_steps]
        cells["length"] = episode.length
        if self.target.is_v3:
            first, stop = self.first_rows[index : index + 2]
            cells |= {"dataset_from_index": first, "dataset_to_index": stop}
            cells |= self._table.file_cells("data", file)
        if change.same_labels:
            blank = self._blank_line.items()
            return cells | {k: v for k, v in blank if k not in self._table.names(change.previous)}
        # A label that was taken away must leave its cell.
        cells |= dict.fromkeys(filter(is_extra_column, self._table.names(change.previous)))
        if not self.target.is_v3:
            return cells | self.labels.episode_line(episode.labels)
        names = [name for name, _ in self.labels.episode_columns]
        return cells | dict(zip(names, self.labels.episode_cells(episode.labels), strict=True))

    def _plan_video(self, camera: int, key: str) -> None:
        field = self.target.layout.of_kind(Kind.VIDEO)[camera].field
        olds = [kept.videos.get(key) for kept in self._kept]
        homes = [
            self._table.file_number(kept.change.previous, f"videos/{old or field.name}")
            for kept, old in zip(self._kept, olds, strict=True)
        ]
        cut = partial(video_runs, camera=camera, fps=self.target.fps)
        for number, run in self._files(homes, lambda index: bool(olds[index]), cut):
            name, kind = self._name(number, key), f"videos/{key}"
            for index in run:
                old, previous = olds[index], self._previous[index]
                if old and previous is not None and (span := self._catalog.video(previous, old)):
                    self.kept[name], start, stop = span
                else:
                    first = self.first_rows[index] - self.first_rows[run.start]
                    start, stop = ((first + n) / self.target.fps for n in (0, self.lengths[index]))
                if self.target.is_v3:
                    times = {f"{kind}/from_timestamp": start, f"{kind}/to_timestamp": stop}
                    self._rows[index].cells |= self._table.file_cells(kind, number) | times
            if name not in self.kept:
                settings = self.target.cameras[key].settings
                members = self.episodes[run.start : run.stop]
                self.tasks.append(VideoFile(name, camera, settings, members))

    def commit(
        self, root: Path, results: Mapping[str, Any], splits: Mapping[str, Sequence[int]]
    ) -> list[Note]:
        stats = self._statistics(root, results)
        keys = {*self.target.layout.keys, *INDEX_COLUMNS}
        videos = set(self.target.cameras)

        def is_stale(column: str) -> bool:
            kind, _, key = column.rpartition("/")[0].partition("/")
            return key not in {"stats": keys, "videos": videos}.get(kind, (key,))

        unchanged = self._table.write(root, self._rows, is_stale)
        if dict(enumerate(self.task_numbers)) == self._catalog.tasks:
            unchanged.append(self._catalog.task_file)
        else:
            write_tasks(root, self.task_numbers, self.target.is_v3)
        write_auxiliary_files(root, self.target, self.episodes)
        if self._has_generated_modality:
            before = read_json_object(self._info.root / paths.MODALITY)
            schemas = self._change.stored.schema, self._change.dataset.schema
            if modality := updated_modality(before, self.target.layout, *schemas):
                write_readable_json(root / paths.MODALITY, modality)
        ours = self.info(splits)
        info = updated_info(self._info, self._change.stored, self.target, self._kept, ours)
        for name, content in {paths.STATS: stats, paths.INFO: info}.items():
            if not (path := self._info.root / name).is_file():
                continue
            if content == read_json_object(path):
                unchanged.append(path)
            else:
                write_readable_json(root / name, content)
        self.kept |= {name: name for name in map(self._change.name_of, unchanged)}
        fresh = {key: stats[key] for key in keys.intersection(stats) if "min" in stats[key]}
        return self.notes(splits, fresh)

    def _statistics(self, root: Path, results: Mapping[str, Any]) -> dict[str, Any]:
        for task in self.tasks:
            for index, entries in results[task.name] or ():
                self._rows[index].stats |= entries
        path = self._info.root / paths.STATS
        files = [(self._info.root if n in self.kept else root) / n for n in self._data_names]
        statistics = Statistics(
            self._change, self.target, self._table, self._kept, self._rows, self.lengths
        )
        return statistics.update(read_json_object(path) if path.is_file() else None, files)
