"""The statistics that v3.0's episode table states for each camera."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np

from demoreel.model.column import Array
from demoreel.model.errors import DamagedDataError
from demoreel.model.field import Field
from demoreel.stats.colours import are_possible
from demoreel.stats.summary import STATISTICS
from demoreel.storage.parquet_column import integers_of, numbers_of
from demoreel.storage.parquet_rows import read_table
from demoreel.storage.source_file import SourceFile

_NUMBERS = Field("", np.dtype(np.float64), ())


def stated_colours(table: Path, number: int, key: str) -> Array | None:
    """Statistics x channels, or None unless the table has all of them, and pixels could."""
    file = SourceFile.find(table)
    rows, values = _read(file, key) if file else ({}, ())
    return values[rows[number]] if number in rows else None


@lru_cache(maxsize=16)
def _read(file: SourceFile, key: str) -> tuple[Mapping[int, int], Sequence[Array]]:
    names = [f"stats/{key}/{name}" for name in STATISTICS]
    try:
        table = read_table(file, ["episode_index", *names])
        columns = [numbers_of(table[name].combine_chunks(), _NUMBERS) for name in names]
        values = np.stack([column.reshape(len(table), 3) for column in columns], axis=1)
        numbers = integers_of(table["episode_index"]).tolist()
    except (DamagedDataError, KeyError, ValueError):
        return {}, ()
    with np.errstate(all="ignore"):
        possible = np.flatnonzero(are_possible(values)).tolist()
    return {numbers[row]: row for row in possible}, list(values)
