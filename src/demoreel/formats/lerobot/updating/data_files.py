"""Describe what the stored files keep, and write data files that mix stored rows with new ones."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from demoreel.contract.updating import EpisodeChange
from demoreel.contract.writer import Finished
from demoreel.formats.lerobot.data_table import DataTable
from demoreel.formats.lerobot.names import INDEX_COLUMNS
from demoreel.formats.lerobot.part_files import PIXELS, ROWS, NumberedEpisode, files_of
from demoreel.formats.lerobot.reading.catalog import Catalog, as_damage
from demoreel.formats.lerobot.reading.table import EpisodeRows
from demoreel.formats.lerobot.statistics import as_json
from demoreel.model.column import Array, ArrayColumn, block_ranges
from demoreel.model.errors import DamagedDataError, Place
from demoreel.model.field import Field
from demoreel.stats.summary import summarise_array
from demoreel.storage.parquet import ParquetFile
from demoreel.storage.parquet_rows import footer_of
from demoreel.storage.source_file import SourceFile

_ROW_NUMBERS = Field("", np.dtype(np.int64), ())


@dataclass(frozen=True)
class Kept:
    """This says what the stored files already hold of the episode at `position`."""

    position: int
    change: EpisodeChange
    rows: bool
    videos: dict[str, str]
    """This has the stored name of each camera whose file stays."""


def stored_schema(catalog: Catalog, number: int) -> pa.Schema:
    file = SourceFile.find(catalog.data_path(number))
    if file is None:
        raise DamagedDataError(Place(catalog.data_path(number), number), "the file is missing")
    return footer_of(file).schema


@dataclass(frozen=True)
class StoredRows:
    """This says where an episode's rows can be copied from."""

    path: Path
    number: int
    shares_file: bool
    task_columns: Mapping[str, Sequence[tuple[int, int]]]
    """These columns get new task numbers, given as each number with its count of steps."""


class _CastingFile(ParquetFile):
    """lerobot loads all data files as one table, so a new file has the types of the others."""

    def write_batches(self, batches: Sequence[pa.RecordBatch]) -> None:
        super().write_batches(cast(pa.Table.from_batches(batches), self.schema).to_batches())


def cast(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """Cast only the columns that differ, since Arrow's cast corrupts nested nulls."""
    columns = [(table[field.name], field.type) for field in schema]
    arrays = [column if column.type == kind else column.cast(kind) for column, kind in columns]
    return pa.Table.from_arrays(arrays, schema=schema)


@dataclass(frozen=True)
class DataFile:
    """This finish task writes one data file. It returns the statistics that change."""

    name: str
    schema: pa.Schema
    table: DataTable
    episodes: Sequence[tuple[NumberedEpisode, StoredRows | None]]

    @property
    def reads(self) -> set[Path]:
        return files_of((e.written for e, rows in self.episodes if rows is None), ROWS, PIXELS)

    def run(self, root: Path) -> Finished:
        stats = {}
        new = self.table.open_episodes([e for e, rows in self.episodes if rows is None])
        with _CastingFile(root / self.name, self.schema, searched=INDEX_COLUMNS) as file:
            for episode, rows in self.episodes:
                if rows is None:
                    self.table.write(opened := next(new), file)
                    summaries = self.table.number_summaries(opened)
                else:
                    summaries = self._copy(episode, rows, file)
                length = episode.written.length
                stats[episode.index] = {k: as_json(v, length) for k, v in summaries.items()}
        return Finished([self.name], list(stats.items()))

    def _copy(
        self, episode: NumberedEpisode, stored: StoredRows, file: ParquetFile
    ) -> dict[str, Array]:
        rows = EpisodeRows(stored.path, stored.number, stored.shares_file)
        counters = {
            "episode_index": np.full(rows.length, episode.index),
            "index": np.arange(rows.length) + episode.first_row,
            **{
                key: np.array(runs)[:, 0].repeat(np.array(runs)[:, 1])
                for key, runs in stored.task_columns.items()
            },
        }
        replaced = {key: pa.array(values) for key, values in counters.items()}
        replaced |= self.table.label_arrays(episode.written)
        order = rows.in_order(ArrayColumn(_ROW_NUMBERS, np.arange(rows.run.count), rows.place))
        footer = rows.run.footer
        for start, stop in block_ranges(rows.length, footer.file.size // footer.rows):
            steps = np.asarray(order.read_range(start, stop), np.int64)
            first, last = int(steps.min()), int(steps.max())
            columns = {
                name: replaced[name][start:stop]
                if name in replaced
                else rows.run.read(name, first, last + 1).take(steps - first)
                for name in self.schema.names
            }
            with as_damage(stored.path):
                file.write_batches([pa.record_batch(columns)])
        return {key: summarise_array(values[:, np.newaxis]) for key, values in counters.items()}
