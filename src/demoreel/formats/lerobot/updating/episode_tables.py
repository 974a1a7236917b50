"""Read the stored episode table of either version, and write the changed one."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, groupby
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from demoreel.formats.lerobot import paths
from demoreel.formats.lerobot.metadata import write_lines
from demoreel.formats.lerobot.reading.catalog import Catalog, as_damage, json_lines
from demoreel.stats.summary import STATISTICS
from demoreel.storage.parquet import ParquetFile
from demoreel.storage.parquet_rows import read_table
from demoreel.storage.source_file import SourceFile

Entry = Mapping[str, Any]
"""An entry holds one feature's statistics, by name."""


@dataclass
class Row:
    """A row is that of the stored episode `previous`, with these values written over it."""

    previous: int | None
    cells: dict[str, Any] = field(default_factory=dict)
    stats: dict[str, Entry] = field(default_factory=dict)


def rising_numbers(wanted: Sequence[int | None]) -> list[int]:
    """Return file numbers that are the wanted ones wherever they can be, and always rise.

    lerobot reads data files in the order of their names. When it goes on recording, it starts
    at the number after the last episode's, whatever file has that.
    """
    return list(accumulate(wanted, lambda last, n: max(last + 1, n or 0), initial=-1))[1:]


def fitted(entry: Entry, like: Entry | None) -> Entry:
    """Return the entry with only the statistics that the stored one has, as lerobot pools them."""
    return {name: entry[name] for name in like if name in entry} if like else entry


class V3Table:
    def __init__(self, catalog: Catalog) -> None:
        self._info = catalog.info
        files = filter(None, map(SourceFile.find, catalog.episode_files))
        self._files = {file.path: read_table(file) for file in files}
        with as_damage(catalog.episode_files[0]):
            self._table = pa.concat_tables(self._files.values(), promote_options="permissive")
        self._names = frozenset(self._table.column_names)
        self._rows = {n: row for row, n in enumerate(self._table["episode_index"].to_pylist())}

    def names(self, number: int | None) -> Iterable[str]:
        return self._table.column_names  # type: ignore[no-any-return]

    def _cell(self, number: int, name: str) -> Any:
        return self._table[name][self._rows[number]].as_py() if name in self._names else None

    def file_number(self, number: int | None, kind: str) -> int | None:
        """Return the number of the episode's file of that kind, such as `data`."""
        if number is None or f"{kind}/file_index" not in self._names:
            return None
        chunk, file = (self._cell(number, f"{kind}/{n}_index") or 0 for n in ("chunk", "file"))
        return int(chunk * self._info.chunks_size + file)

    def file_cells(self, kind: str, number: int) -> dict[str, int]:
        chunk, file = divmod(number, self._info.chunks_size)
        return {f"{kind}/chunk_index": chunk, f"{kind}/file_index": file}

    def stats(self, number: int, key: str) -> Entry:
        cells = {name: self._cell(number, f"stats/{key}/{name}") for name in (*STATISTICS, "count")}
        return {name: value for name, value in cells.items() if value is not None}

    def write(self, root: Path, rows: Sequence[Row], is_stale: Callable[[str], bool]) -> list[Path]:
        """Write the table's files that differ from the stored ones, and return those that stay."""
        # New episodes join the file of the one before them.
        homes = [self.file_number(row.previous, paths.EPISODE_FOLDER) for row in rows]
        for index in range(1, len(homes)):
            homes[index] = homes[index - 1] if homes[index] is None else homes[index]
        runs = [list(run) for _, run in groupby(range(len(rows)), homes.__getitem__)]
        numbers = rising_numbers([homes[run[0]] for run in runs])
        for run, number in zip(runs, numbers, strict=True):
            for index in run:
                rows[index].cells |= self.file_cells(paths.EPISODE_FOLDER, number)
        table, kept = self._updated(rows, is_stale), []
        for run, number in zip(runs, numbers, strict=True):
            chunk, file = divmod(number, self._info.chunks_size)
            name = paths.EPISODES.format(chunk_index=chunk, file_index=file)
            share, stored = table.slice(run[0], len(run)), self._files.get(self._info.root / name)
            if stored is not None and stored.equals(share):
                kept.append(self._info.root / name)
            else:
                with ParquetFile(root / name, table.schema, ["episode_index"]) as output:
                    output.write_batches(share.to_batches())
        return kept

    def _updated(self, rows: Sequence[Row], is_stale: Callable[[str], bool]) -> pa.Table:
        declared = {name.rpartition("/")[2] for name in self._names if name.startswith("stats/")}
        changes: dict[str, dict[int, Any]] = {n: {} for n in self._table.column_names}
        for index, row in enumerate(rows):
            stats = {
                f"stats/{key}/{name}": value
                for key, entry in row.stats.items()
                for name, value in entry.items()
                if name in declared
            }
            for name, value in (row.cells | stats).items():
                changes.setdefault(name, {})[index] = value
        sources = [None if row.previous is None else self._rows[row.previous] for row in rows]
        columns = {
            name: self._column(name, sources, cells)
            for name, cells in changes.items()
            # A new column of statistics is of use only if every episode has them.
            if name in self._names or not name.startswith("stats/") or len(cells) == len(rows)
            if not is_stale(name)
        }
        same = list(columns) == self._table.column_names
        return pa.table(columns, metadata=self._table.schema.metadata if same else None)

    def _column(self, name: str, sources: list[int | None], cells: Mapping[int, Any]) -> pa.Array:
        values = list(cells.values())
        if name.startswith("stats/") and not name.endswith("/count"):
            values = [np.asarray(value, np.float64).tolist() for value in values]
        new = pa.array(values)
        old = self._table[name].combine_chunks() if name in self._names else new[:0]
        try:
            both = pa.concat_arrays([old, new.cast(old.type)])
        except pa.ArrowException:
            # The stored type is too narrow, such as that of a column that was empty throughout.
            pair = [pa.table({name: array}) for array in (old, new)]
            both = pa.concat_tables(pair, promote_options="permissive")[name].combine_chunks()
        taken: list[int | None] = list(sources) if len(old) else [None] * len(sources)
        for position, index in enumerate(cells, len(old)):
            taken[index] = position
        return both.take(pa.array(taken, pa.int64()))


class V2Table:
    """v2.0 has no statistics of single episodes, and gets none."""

    def __init__(self, catalog: Catalog) -> None:
        self._root = catalog.info.root
        self._lines: dict[str, dict[int, Any]] = {}
        for name in (paths.V2_EPISODES, paths.V2_EPISODE_STATS):
            if file := SourceFile.find(self._root / name):
                with as_damage(file.path):
                    self._lines[name] = {int(r["episode_index"]): r for r in json_lines(file)}

    def names(self, number: int | None) -> Iterable[str]:
        return () if number is None else list(self._lines[paths.V2_EPISODES][number])

    def file_number(self, number: int | None, kind: str) -> int | None:
        return number

    def file_cells(self, kind: str, number: int) -> dict[str, int]:
        return {}

    def stats(self, number: int, key: str) -> Entry:
        return self._stats(number).get(key) or {}

    def write(self, root: Path, rows: Sequence[Row], is_stale: Callable[[str], bool]) -> list[Path]:
        """Write the tables that differ from the stored ones, and return those that stay."""
        stored = self._lines[paths.V2_EPISODES]
        tables = {
            paths.V2_EPISODES: [
                ({} if row.previous is None else stored[row.previous]) | row.cells for row in rows
            ]
        }
        for row, line in zip(rows, tables[paths.V2_EPISODES], strict=True):
            for name in [name for name, value in row.cells.items() if value is None]:
                del line[name]
        if paths.V2_EPISODE_STATS in self._lines:
            usual = self._stats(min(self._lines[paths.V2_EPISODE_STATS], default=0))
            like = next(iter(usual.values()), None)
            tables[paths.V2_EPISODE_STATS] = lines = []
            for index, row in enumerate(rows):
                new = {key: fitted(entry, usual.get(key, like)) for key, entry in row.stats.items()}
                stats = {
                    key: entry
                    for key, entry in (self._stats(row.previous) | new).items()
                    if not is_stale(f"stats/{key}/")
                }
                lines.append({"episode_index": index, "stats": stats})
        kept = []
        for name, lines in tables.items():
            if lines == list(self._lines[name].values()):
                kept.append(self._root / name)
            else:
                write_lines(root / name, lines)
        return kept

    def _stats(self, number: int | None) -> dict[str, Entry]:
        line = self._lines.get(paths.V2_EPISODE_STATS, {}).get(-1 if number is None else number)
        return dict(line["stats"]) if line else {}
