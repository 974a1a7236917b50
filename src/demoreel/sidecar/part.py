"""Write a part's temporary files for the sidecar, and then make tables of them."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, TextIO

import numpy as np
import pyarrow as pa

from demoreel.contract.completion import WrittenEpisode, WrittenPart
from demoreel.contract.writer import Finished
from demoreel.model.column import block_ranges
from demoreel.model.dataset import Dataset
from demoreel.model.episode import Episode, Origin
from demoreel.sidecar.attributes import AttributeEncoder
from demoreel.sidecar.matching import digested_fields, digests_of
from demoreel.sidecar.overflow import COUNTERS, OverflowColumns, column_name, table_name
from demoreel.sidecar.reader import ATTRIBUTE_FILE, EPISODE_TABLE, SIDECAR_FOLDER
from demoreel.sidecar.source import stored_entry
from demoreel.storage.cloning import read_pieces
from demoreel.storage.parquet import ParquetFile, storable_text

_LINES, _BULK = _PART_FILES = ("attributes.jsonl", "attributes.bin")
_ROW_GROUP_BYTES = 4 << 20
_ROW_BYTES = 256
_EPISODES_SCHEMA = pa.schema(
    [
        ("episode_index", pa.int64()),
        ("length", pa.int64()),
        ("source_dataset", pa.string()),
        ("source_episode", pa.int64()),
        ("source_file", pa.string()),
        ("source_record", pa.int64()),
        ("source_first_step", pa.int64()),
        ("source_stride", pa.float64()),
        ("mirrored", pa.bool_()),
        ("attrs", pa.string()),
        ("attr_types", pa.string()),
        ("final", pa.string()),
        ("final_types", pa.string()),
        ("attr_offset", pa.int64()),
        ("step_row", pa.int64()),
        ("step_fields", pa.list_(pa.string())),
        ("labels", pa.string()),
        ("digests", pa.string()),
    ]
)


class Encoded(NamedTuple):
    """This is one episode's entry, as a part's temporary files hold it."""

    attributes: Sequence[str]
    """These are the values and types of the attributes, then of the final observation."""
    bulk: Sequence[int]
    """Their bulk starts and stops at these offsets."""
    batch_sizes: Sequence[int]
    """Step batches of these sizes follow the bulk."""
    step_fields: Sequence[str]
    labels: str
    digests: str
    origin: dict[str, Any] | None
    """In a change in place, this is where the episode first came from."""


class SidecarPart:
    """`encode` may fail or be in vain. Only what is then passed to `keep` counts."""

    def __init__(self, steps: OverflowColumns, lines: TextIO, bulk: BinaryIO) -> None:
        self._steps = steps
        self._lines = lines
        self._bulk = bulk
        self._digested = digested_fields(steps.source_schema, steps.placements)

    def encode(
        self, episode: Episode, previous: tuple[Dataset, int, bool] | None = None
    ) -> Encoded:
        """Encode an episode's entry.

        Args:
            previous: For a change in place: the dataset as it is stored, this episode's number
                there, and whether its values stay the same, so that they need not be read.
        """
        entry = stored_entry(*previous[:2]) if previous else None
        digests = entry.parsed("digests") if entry and previous and previous[2] else {}
        digests = digests or digests_of(episode, self._digested)
        origin = vars(_continued(entry.origin, episode.origin)) if entry else None
        start = self._bulk.tell()
        encoder = AttributeEncoder(self._bulk)
        encoded = [*encoder.encode(episode.attrs), *encoder.encode(episode.final)]
        stop = self._bulk.tell()
        names = [field.name for field in self._steps.overflow if field.name in episode]
        names += self._steps.binary_texts(episode)
        sizes = []
        if names or self._steps.overflow:
            step_bytes = sum(episode[name].step_bytes for name in names)
            for first, last in block_ranges(episode.length, step_bytes):
                batch = self._steps.batch(episode, slice(first, last))
                sizes.append(self._bulk.write(batch.serialize()))
        labels = json.dumps(episode.labels.to_json()) if episode.labels else "{}"
        listed = json.dumps(digests, sort_keys=True)
        return Encoded(encoded, (start, stop), sizes, names, labels, listed, origin)

    def keep(self, encoded: Encoded) -> None:
        self._lines.write(json.dumps(encoded) + "\n")


def _continued(first: Origin, since: Origin) -> Origin:
    """Return an episode's first origin, with the steps that edits have taken since."""
    return replace(
        first,
        first_step=first.first_step + int(since.first_step * first.stride),
        stride=first.stride * since.stride,
        mirrored=since.mirrored,
    )


@contextmanager
def open_sidecar_part(folder: Path, steps: OverflowColumns) -> Iterator[SidecarPart]:
    with (
        (folder / _LINES).open("w", encoding="ascii") as lines,
        (folder / _BULK).open("wb") as bulk,
    ):
        yield SidecarPart(steps, lines, bulk)


class _PartEntry(NamedTuple):
    number: int
    episode: WrittenEpisode
    encoded: Encoded
    file: BinaryIO


@dataclass(frozen=True)
class SidecarTables:
    parts: Sequence[WrittenPart]
    steps: OverflowColumns
    name = "sidecar episodes"

    @property
    def reads(self) -> list[Path]:
        return [part.folder / name for part in self.parts for name in _PART_FILES]

    def run(self, root: Path) -> Finished:
        used = {name for entry in self._entries() for name in entry.encoded.step_fields}
        used.update(field.name for field in self.steps.overflow)
        positions = [i for i, field in enumerate(self.steps.fields) if field.name in used]
        names = [EPISODE_TABLE, ATTRIBUTE_FILE]
        with (
            ParquetFile(root / EPISODE_TABLE, _EPISODES_SCHEMA) as table,
            (root / ATTRIBUTE_FILE).open("wb") as bulk,
        ):
            rows, size = [], 0
            for entry, step_row in self._with_steps_written(root, positions, names):
                rows.append(_row(entry, bulk.tell(), step_row))
                start, stop = entry.encoded.bulk
                bulk.writelines(read_pieces(entry.file, start, stop - start))
                size += sum(map(len, [*entry.encoded.attributes, entry.encoded.labels]), _ROW_BYTES)
                if size > _ROW_GROUP_BYTES:
                    table.write_rows(rows)
                    rows, size = [], 0
            table.write_rows(rows)
            if not bulk.tell():
                (root / names.pop(1)).unlink()
        return Finished(names)

    def _entries(self) -> Iterator[_PartEntry]:
        number = 0
        for part in self.parts:
            with (
                (part.folder / _LINES).open(encoding="ascii") as lines,
                (part.folder / _BULK).open("rb") as file,
            ):
                for episode, line in zip(part.episodes, lines, strict=True):
                    yield _PartEntry(number, episode, Encoded(*json.loads(line)), file)
                    number += 1

    def _with_steps_written(
        self, root: Path, positions: Sequence[int], names: list[str]
    ) -> Iterator[tuple[_PartEntry, int | None]]:
        """Yield each entry with its first row in a step table, whose name is added to `names`."""
        columns = [(name, pa.int64()) for name in COUNTERS]
        for position in positions:
            name = column_name(self.steps.fields[position].name)
            columns.append((name, self.steps.schema.field(position).type))
        for name, entries in groupby(self._entries(), lambda entry: table_name(entry.number)):
            with ExitStack() as stack:
                table, row = None, 0
                for entry in entries:
                    if not entry.encoded.batch_sizes:
                        yield entry, None
                        continue
                    if table is None:
                        names.append(f"{SIDECAR_FOLDER}/{name}")
                        table = ParquetFile(root / names[-1], pa.schema(columns))
                        stack.enter_context(table)
                    self._write_steps(entry, table, positions)
                    yield entry, row
                    row += entry.episode.length

    def _write_steps(self, entry: _PartEntry, table: ParquetFile, positions: Sequence[int]) -> None:
        entry.file.seek(entry.encoded.bulk[1])
        step = 0
        for size in entry.encoded.batch_sizes:
            batch = pa.ipc.read_record_batch(entry.file.read(size), self.steps.schema)
            counters = [np.full(len(batch), entry.number), np.arange(step, step + len(batch))]
            table.write_columns([*counters, *map(batch.column, positions)])
            step += len(batch)


def _row(entry: _PartEntry, bulk_offset: int, step_row: int | None) -> list[Any]:
    origin = Origin(**entry.encoded.origin) if entry.encoded.origin else entry.episode.origin
    return [
        *(entry.number, entry.episode.length),
        *(origin.dataset and storable_text(origin.dataset), origin.episode),
        *(storable_text(origin.file), origin.record, origin.first_step, origin.stride),
        *(origin.mirrored, *entry.encoded.attributes, bulk_offset, step_row),
        list(map(storable_text, entry.encoded.step_fields)),
        *(entry.encoded.labels, entry.encoded.digests),
    ]
