"""`demoreel.json` and the `sidecar` folder: where an output came from. See docs/sidecar.md."""

from __future__ import annotations

import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa

from demoreel.contract.attributes import SPOOL_FILES, collect_attributes
from demoreel.contract.options import WriteOptions
from demoreel.contract.receipt import Receipt, SkippedEpisode, WrittenEpisode
from demoreel.contract.writer import Finished, FinishTask
from demoreel.model.dataset import Dataset
from demoreel.model.field import Field
from demoreel.model.notes import Note
from demoreel.model.provenance import Placement
from demoreel.model.wording import number_ranges
from demoreel.storage.durable import write_readable_json
from demoreel.storage.parquet import ParquetFile, storable_text
from demoreel.storage.source_file import unreadable
from demoreel.version import __version__

SIDECAR_VERSION = 1
SIDECAR_FILE = "demoreel.json"
SIDECAR_FOLDER = "sidecar"
CHECKSUM_TABLE = f"{SIDECAR_FOLDER}/files.parquet"

_FILES_SCHEMA = pa.schema([("path", pa.string()), ("bytes", pa.int64()), ("sha256", pa.string())])
_EPISODES_SCHEMA = pa.schema(
    [
        ("episode_index", pa.int64()),
        ("length", pa.int64()),
        ("source_episode", pa.int64()),
        ("source_file", pa.string()),
        ("source_record", pa.int64()),
        ("attrs", pa.string()),
        ("attr_types", pa.string()),
        ("attr_offset", pa.int64()),
    ]
)
_USERS_OPTIONS = ("codec", "quality", "jpeg_quality", "images", "names")
_ROW_GROUP_BYTES = 4 << 20
_ROW_BYTES = 256


def sidecar_tasks(dataset: Dataset, receipts: Sequence[Receipt]) -> list[FinishTask]:
    return [_EpisodeTable(receipts), _SideFiles(dataset.side_files)]


@dataclass(frozen=True)
class _EpisodeTable:
    receipts: Sequence[Receipt]
    name = "sidecar episodes"

    @property
    def reads(self) -> list[Path]:
        return [receipt.folder / name for receipt in self.receipts for name in SPOOL_FILES]

    def run(self, root: Path) -> Finished:
        names = [f"{SIDECAR_FOLDER}/episodes.parquet", f"{SIDECAR_FOLDER}/attributes.bin"]
        with (
            ParquetFile(root / names[0], _EPISODES_SCHEMA) as table,
            (root / names[1]).open("wb") as bulk,
        ):
            rows, size = [], 0
            for index, (episode, (values, types, offset)) in enumerate(self._attributes(bulk)):
                origin = episode.origin
                source = (origin.episode, storable_text(origin.file), origin.record)
                rows.append((index, episode.length, *source, values, types, offset))
                size += len(values) + len(types) + _ROW_BYTES
                if size > _ROW_GROUP_BYTES:
                    table.write_rows(rows)
                    rows, size = [], 0
            table.write_rows(rows)
            if not bulk.tell():
                (root / names.pop()).unlink()
        return Finished(names)

    def _attributes(self, bulk: BinaryIO) -> Iterator[tuple[WrittenEpisode, tuple[str, str, int]]]:
        for receipt in self.receipts:
            yield from zip(receipt.episodes, collect_attributes(receipt.folder, bulk), strict=True)


@dataclass(frozen=True)
class _SideFiles:
    files: Mapping[str, Path]
    name = "sidecar side files"
    reads = ()

    def run(self, root: Path) -> Finished:
        names = [f"{SIDECAR_FOLDER}/source/{name}" for name in self.files]
        for name, source in zip(names, self.files.values(), strict=True):
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            try:
                original = source.open("rb")
            except OSError as error:
                raise unreadable(source, error) from error
            with original, (root / name).open("wb") as copy:
                shutil.copyfileobj(original, copy)
        return Finished(names)


def write_sidecar(
    root: Path,
    *,
    dataset: Dataset,
    format: str,
    options: WriteOptions,
    placements: Sequence[Placement],
    splits: Mapping[str, Sequence[int]],
    notes: Sequence[Note],
    skipped: Sequence[SkippedEpisode],
    checksums: Mapping[str, tuple[int, str]],
) -> None:
    with ParquetFile(root / CHECKSUM_TABLE, _FILES_SCHEMA) as table:
        table.write_rows([(storable_text(name), *checksums[name]) for name in sorted(checksums)])
    content = {
        "version": SIDECAR_VERSION,
        "written_by": f"demoreel {__version__}",
        "format": format,
        "options": {name: getattr(options, name) for name in _USERS_OPTIONS},
        "fps": dataset.fps,
        "robot": dataset.robot,
        "splits": {name: number_ranges(members) for name, members in splits.items()},
        "fields": [_describe(field, placements) for field in dataset.schema.values()],
        "edits": list(dataset.edits),
        "notes": [{"kind": note.kind, "text": note.text} for note in notes],
        "skipped": [asdict(episode) for episode in skipped],
        "source": {"name": dataset.name, "format": dataset.format, "attrs": dict(dataset.attrs)},
    }
    write_readable_json(root / SIDECAR_FILE, content)


def _describe(field: Field, placements: Sequence[Placement]) -> dict[str, Any]:
    stored = [
        {"kind": placement.kind, "name": placement.target, "span": placement.span}
        for placement in placements
        if placement.field == field.name
    ]
    return {"name": field.name, **field.to_json(), "stored": stored}
