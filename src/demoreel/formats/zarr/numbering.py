"""Turn part files into chunks under their final row numbers, in a folder or one zip file."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, chain
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from demoreel.contract.completion import WrittenPart
from demoreel.contract.writer import Finished, FinishTask
from demoreel.formats.zarr.archive import write_archive
from demoreel.formats.zarr.detect import ENDS
from demoreel.formats.zarr.layout import SUCCESS_ARRAY, ArrayPlan, ZarrLayout, whole_array
from demoreel.formats.zarr.part import block_values, part_file_name, read_blocks
from demoreel.model.field import TEXT
from demoreel.model.notes import Note

_TASK_BYTES = 64 << 20
_TASK_CHUNKS = 1024

Entry = tuple[str, bytes]


@dataclass(frozen=True)
class _PartFile:
    path: Path
    rows: range


@dataclass(frozen=True)
class Chunks:
    """This task writes a run of one array's chunks."""

    plan: ArrayPlan
    are_final: bool
    rows: range
    files: Sequence[_PartFile]

    @property
    def name(self) -> str:
        return f"chunks from {self.plan.chunk_key(self.rows.start // self.plan.chunk_rows)}"

    @property
    def reads(self) -> list[Path]:
        return [source.path for source in self.files]

    def run(self, root: Path) -> Finished:
        return Finished(_write_files(root, self.entries()))

    def entries(self) -> Iterator[Entry]:
        blocks = chain.from_iterable(
            read_blocks(s.path, s.rows.start, self.rows) for s in self.files
        )
        chunks = (data for _, data in blocks) if self.are_final else self._cut(blocks)
        for index, data in enumerate(chunks, self.rows.start // self.plan.chunk_rows):
            yield self.plan.chunk_key(index), data

    def _cut(self, blocks: Iterable[tuple[range, bytes]]) -> Iterator[bytes]:
        plan, filled = self.plan, 0
        chunk = np.empty((plan.chunk_rows, *plan.shape), plan.dtype)
        for rows, data in blocks:
            wanted = slice(max(self.rows.start - rows.start, 0), self.rows.stop - rows.start)
            values = block_values(plan, len(rows), data)[wanted]
            while len(values):
                count = min(len(values), len(chunk) - filled)
                chunk[filled : filled + count] = values[:count]
                values, filled = values[count:], (filled + count) % len(chunk)
                if not filled:
                    yield plan.encode(chunk)
        if filled:
            chunk[filled:] = "" if plan.dtype == TEXT else 0
            yield plan.encode(chunk)


@dataclass(frozen=True)
class _Archive:
    file_name: str
    runs: Sequence[Chunks]
    metadata: Sequence[Entry]
    name = "zip file"

    @property
    def reads(self) -> set[Path]:
        return {path for run in self.runs for path in run.reads}

    def run(self, root: Path) -> Finished:
        root.mkdir(parents=True, exist_ok=True)
        with (root / self.file_name).open("wb") as file:
            write_archive(file, chain(*(run.entries() for run in self.runs), self.metadata))
        return Finished([self.file_name])


class ZarrNumbering:
    def __init__(
        self, layout: ZarrLayout, archive: str | None, parts: Sequence[WrittenPart]
    ) -> None:
        episodes = [episode for part in parts for episode in part.episodes]
        self._unfit = sorted({key for episode in episodes for key in episode.detail})
        steps = [sum(episode.length for episode in part.episodes) for part in parts]
        counts = [len(part.episodes) for part in parts]
        runs: list[Chunks] = []
        arrays: list[Entry] = []
        for position, planned in enumerate(layout.arrays):
            if planned.key in self._unfit:
                continue
            ends = list(accumulate(steps if position < len(layout.steps) else counts))
            files = [
                _PartFile(part.folder / part_file_name(position), range(start, stop))
                for part, start, stop in zip(parts, [0, *ends], ends, strict=False)
                if start < stop
            ]
            plan = replace(planned, chunk_rows=min(planned.chunk_rows, ends[-1]))
            runs += _runs(plan, planned.chunk_rows == 1, files)
            arrays += _array_entries(plan, plan.describe(ends[-1]))
        episode_ends = np.cumsum([episode.length for episode in episodes], dtype=np.int64)
        # Last, so that a write that was cut short cannot pass for a whole one.
        last = whole_array(ENDS, episode_ends, {}), episode_ends
        for plan, values in (*layout.constants, last):
            rows = np.atleast_1d(values)
            scalar: dict[str, Any] = {} if values.ndim else {"shape": [], "chunks": []}
            arrays.append((plan.chunk_key(0), plan.encode(rows)))
            arrays += _array_entries(plan, plan.describe(len(rows)) | scalar)
        self._metadata = [*_group_entries(layout, arrays), *arrays]
        self.tasks: Sequence[FinishTask] = runs
        if archive:
            self.tasks, self._metadata = [_Archive(archive, runs, self._metadata)], []

    def commit(
        self, root: Path, results: Mapping[str, Any], splits: Mapping[str, Sequence[int]]
    ) -> Sequence[Note]:
        _write_files(root, self._metadata)
        text = "is stored in the sidecar, since some episodes have no value that fits the array"
        return [Note("warning", f"{key} {text}") for key in self._unfit if key != SUCCESS_ARRAY]


def _runs(plan: ArrayPlan, are_final: bool, files: Sequence[_PartFile]) -> Iterator[Chunks]:
    chunks = min(max(_TASK_BYTES // (plan.chunk_rows * plan.row_bytes), 1), _TASK_CHUNKS)
    total, size, first = files[-1].rows.stop, chunks * plan.chunk_rows, 0
    for start in range(0, total, size):
        rows = range(start, min(start + size, total))
        while files[first].rows.stop <= start:
            first += 1
        last = first
        while files[last].rows.stop < rows.stop:
            last += 1
        yield Chunks(plan, are_final, rows, files[first : last + 1])


def _array_entries(plan: ArrayPlan, described: Mapping[str, Any]) -> list[Entry]:
    attributes = [(f"{plan.key}/.zattrs", _json(plan.attributes))] if plan.attributes else []
    return [*attributes, (f"{plan.key}/.zarray", _json(described))]


def _group_entries(layout: ZarrLayout, arrays: Iterable[Entry]) -> Iterator[Entry]:
    groups = {group for key, _ in arrays for group in PurePosixPath(key).parent.parents}
    for group in sorted({*groups, PurePosixPath("data")}):
        yield str(group / ".zgroup"), _json({"zarr_format": 2})
        if attributes := layout.groups.get("/".join(group.parts)):
            yield str(group / ".zattrs"), _json(attributes)


def _json(content: Mapping[str, Any]) -> bytes:
    return json.dumps(content, indent=4, sort_keys=True).encode()


def _write_files(root: Path, entries: Iterable[Entry]) -> list[str]:
    keys, folder = [], None
    for key, data in entries:
        path = root / key
        if path.parent != folder:
            folder = path.parent
            folder.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        keys.append(key)
    return keys
