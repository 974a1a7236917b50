"""Check the tables as lerobot meets them, which is by position."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Generator, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from demoreel.contract.checks import Measured
from demoreel.contract.findings import Finding, found
from demoreel.formats.lerobot import paths
from demoreel.formats.lerobot.reading.catalog import Catalog, as_damage
from demoreel.formats.lerobot.reading.info import Info
from demoreel.formats.lerobot.reading.table import locate_rows
from demoreel.model.column import Array
from demoreel.model.errors import DemoreelError, Place
from demoreel.model.field import Field, Role
from demoreel.model.wording import number_ranges
from demoreel.storage.parquet_column import ParquetColumn
from demoreel.storage.parquet_footer import close_copy
from demoreel.storage.parquet_rows import (
    ParquetRows,
    footer_of,
    parquet_errors,
    read_table,
)
from demoreel.storage.source_file import SourceFile

_IMAGE = pa.struct([("bytes", pa.binary()), ("path", pa.string())])
MAGIC = b"PAR1"
_COUNTERS = ("episode_index", "index", "task_index")


def data_files(info: Info) -> list[Path]:
    """Return every data file that lerobot loads, in its order."""
    return sorted(info.root.glob(f"{info.data_path.partition('/')[0]}/*/*.parquet"))


def is_unfinished(path: Path) -> bool:
    """Tell whether the file starts as Parquet and has no footer."""
    file = SourceFile.find(path)
    if file is None or file.size < len(MAGIC) or file.read(0, len(MAGIC)) != MAGIC:
        return False
    return file.size < 3 * len(MAGIC) or file.read(file.size - len(MAGIC), len(MAGIC)) != MAGIC


def unfinished_files(info: Info, listed: Collection[Path]) -> Iterator[Finding]:
    for path in data_files(info):
        if path not in listed and is_unfinished(path):
            text = "the table was never closed, as when a recording is killed before finalize()"
            yield found("unfinished-recording", text, Place(path))


def close_table(info: Info, file: SourceFile, copy: Path) -> None:
    """Copy the data file that a killed lerobot left open, and give it a footer.

    lerobot writes the features in the order of info.json, and a row group for each episode.
    """
    fields, sizes = [], []
    with as_damage(file.path):
        for name, entry in info.features.items():
            dtype, shape = entry["dtype"], tuple(map(int, entry["shape"]))
            if dtype == "image":
                fields.append((name, _IMAGE))
                sizes += [1, 1]
            elif dtype == "language" or min(shape, default=0) < 1:
                raise ValueError(f"it has no footer, and the rows of {name} differ in size")
            elif dtype != "video":
                kind = pa.string() if dtype == "string" else pa.from_numpy_dtype(np.dtype(dtype))
                for _ in () if shape == (1,) else shape:
                    kind = pa.list_(kind)
                fields.append((name, kind))
                sizes.append(math.prod(shape))
        close_copy(file, pa.schema(fields), sizes, copy)


def integers(path: Path, names: Sequence[str]) -> dict[str, Array]:
    """Read those of these columns that the file has."""
    file = SourceFile.find(path)
    if file is None:
        raise DemoreelError(f"{path} is missing.")
    table = read_table(file, names)
    with parquet_errors(Place(path)):
        arrays = {name: table[name].combine_chunks() for name in table.column_names}
        flat = {n: a.flatten() if hasattr(a, "value_lengths") else a for n, a in arrays.items()}
        return {name: np.asarray(a.cast("int64").fill_null(-1)) for name, a in flat.items()}


def of_episodes(catalog: Catalog, numbers: Sequence[int]) -> Iterator[Finding]:
    """Check each episode's rows. What cannot be read is reported when the episode is read."""
    is_v3 = catalog.info.is_v3
    declared = dict(zip(numbers, catalog.declared_lengths(numbers), strict=True))
    for path, members in groupby(numbers, catalog.data_path):
        with suppress(DemoreelError):
            located = {number: locate_rows(path, number, is_v3) for number in members}
            for number, (_, rows) in located.items():
                if len(rows) != declared[number]:
                    text = f"the table has {len(rows):,} rows where the metadata lists"
                    yield found(
                        "length-mismatch", f"{text} {declared[number]:,}", Place(path, number)
                    )
            file, rows = located[number]
            if len(rows) and not is_v3:
                yield from _of_own_file(file, number)


def _of_own_file(file: SourceFile, number: int) -> Iterator[Finding]:
    place = Place(file.path, number, "episode_index")
    rows = ParquetRows(file, 0, footer_of(file).rows, place)
    field = Field("episode_index", np.dtype(np.int64), ())
    ids = np.asarray(ParquetColumn(field, rows, field.name, place)[:])
    if (ids != number).any():
        yield found("wrong-index", f"its rows say episode {ids[ids != number][0]}", place)


def of_feature(field: Field, entry: Mapping[str, Any], place: Place) -> Iterator[Finding]:
    names = entry.get("names")
    if (
        field.role is Role.CAMERA
        and isinstance(names, list)
        and list(entry.get("shape") or ())[2:] == [3]
    ):
        if names[2:] not in (["channel"], ["channels"]):
            text = "its third axis is not named channels, so policies take its height for them"
            yield found("feature-mismatch", text, place, "warning")
    elif isinstance(names, list) and any(isinstance(name, list) for name in names):
        yield found("note", "its names are a list inside a list", place)
    if field.role in (Role.ACTION, Role.STATE) and field.dtype == np.float64:
        yield found("note", "it is float64, which lerobot loads as float32", place)


def stray_files(catalog: Catalog) -> Iterator[Finding]:
    info, numbers = catalog.info, catalog.numbers
    listed = set(map(catalog.data_path, numbers))
    text = "no episode is listed in this file"
    if info.is_v3:
        yield from unfinished_files(info, listed)
    for path in data_files(info):
        if path not in listed and not (info.is_v3 and is_unfinished(path)):
            code = "stray-rows" if info.is_v3 else "stray-file"
            yield found(code, f"{text}, but lerobot loads it" if info.is_v3 else text, Place(path))
    keys = [key for key, entry in info.features.items() if entry["dtype"] == "video"]
    names = {span.name for key in keys for n in numbers if (span := catalog.video(n, key))}
    for path in sorted(info.root.glob(f"{info.video_path.partition('/')[0]}/*/*/*.mp4")):
        if str(path.relative_to(info.root)) not in names:
            yield found("stray-file", text, Place(path))


def of_tasks(catalog: Catalog) -> Iterator[Finding]:
    place, file = Place(catalog.task_file), SourceFile.find(catalog.task_file)
    with suppress(DemoreelError):
        tasks, declared = catalog.tasks, catalog.info.content.get("total_tasks")
        if declared is not None and declared != len(tasks):
            text = f"{paths.INFO} counts {declared} tasks, and the table has {len(tasks):,}"
            yield found("wrong-count", text, place, "warning")
        if file and catalog.info.is_v3:
            if list(tasks) != list(range(len(tasks))):
                yield found("task-table", "its rows are not in task_index order from 0", place)
            described = (footer_of(file).schema.metadata or {}).get(b"pandas", b"")
            if not re.search(rb'"index_columns":\s*\[\s*"', described):
                yield found("task-table", "it does not mark the text as pandas's index", place)


def of_layout(catalog: Catalog, measured: Measured) -> Generator[Finding, None, Array | None]:
    """Check the order of v3.0's rows, and return their task numbers if all could be read."""
    if not catalog.info.is_v3:
        return None
    members: dict[Path, list[int]] = {}
    for number in catalog.numbers:
        members.setdefault(catalog.data_path(number), []).append(number)
    position, latest, tasks, is_valid = 0, -1, [], measured.is_whole
    for path in sorted(members) if measured.is_whole else ():
        columns = integers(path, _COUNTERS)
        ids, index = columns["episode_index"], columns.get("index")
        if (strays := np.setdiff1d(ids, members[path])).size:
            text = f"it has rows of episodes not listed there: {number_ranges(strays.tolist(), 8)}"
            yield found("stray-rows", text, Place(path))
            is_valid = False
        elif (back := np.diff(ids, prepend=latest) < 0).any():
            text = "its rows come after those of a later episode"
            yield found("row-order", text, Place(path, int(ids[back.argmax()])))
            is_valid = False
        elif is_valid and index is not None and len(index) == len(ids):
            for row in np.flatnonzero(index != np.arange(position, position + len(ids)))[:1]:
                text = f"row {position + row:,} of the dataset has the index {index[row]:,}"
                yield found("wrong-index", text, Place(path, int(ids[row]), "index"))
        position, latest = position + len(ids), int(ids[-1])
        tasks.append(columns.get("task_index", np.empty(0)))
    yield from _of_episode_table(catalog, measured if is_valid else None)
    return np.concatenate(tasks) if is_valid else None


def _of_episode_table(catalog: Catalog, measured: Measured | None) -> Iterator[Finding]:
    latest, names = -1, ("episode_index", "dataset_from_index", "dataset_to_index")
    for path in catalog.episode_files:
        with suppress(DemoreelError):
            columns = integers(path, names)
            ids = columns["episode_index"]
            if (back := np.diff(ids, prepend=latest) < 0).any():
                text = "its row in the episode table comes after a later episode's"
                yield found("row-order", text, Place(path, int(ids[back.argmax()])))
            latest = int(ids.max(initial=latest))
            if measured is None:
                continue
            rows = np.searchsorted(measured.numbers, ids)
            stops = np.cumsum(measured.lengths)[rows]
            for name, true in zip(names[1:], (stops - measured.lengths[rows], stops), strict=True):
                declared = columns.get(name, np.full(len(ids), -1))
                for row in np.flatnonzero(declared != true):
                    text = f"{name} is {declared[row]:,}, and should be {true[row]:,}"
                    yield found("wrong-index", text, Place(path, int(ids[row])))
