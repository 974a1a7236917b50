"""`demoreel.json` and the `sidecar` folder: where an output came from. See docs/sidecar.md."""

from __future__ import annotations

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from demoreel.contract.options import WriteOptions
from demoreel.contract.receipt import SkippedEpisode
from demoreel.contract.writer import Finished
from demoreel.model.dataset import Dataset
from demoreel.model.field import Field
from demoreel.model.notes import Note
from demoreel.model.provenance import Placement, Provenance
from demoreel.model.related import related_groups
from demoreel.model.wording import number_ranges
from demoreel.storage.durable import write_readable_json
from demoreel.storage.parquet import ParquetFile, storable_text
from demoreel.storage.source_file import unreadable
from demoreel.version import __version__

SIDECAR_VERSION = 1
SIDECAR_FILE = "demoreel.json"
SIDECAR_FOLDER = "sidecar"
CHECKSUM_TABLE = f"{SIDECAR_FOLDER}/files.parquet"
EPISODE_TABLE = f"{SIDECAR_FOLDER}/episodes.parquet"
ATTRIBUTE_FILE = f"{SIDECAR_FOLDER}/attributes.bin"
SIDE_FILES = f"{SIDECAR_FOLDER}/source/"

_FILES_SCHEMA = pa.schema([("path", pa.string()), ("bytes", pa.int64()), ("sha256", pa.string())])
_USERS_OPTIONS = ("codec", "quality", "jpeg_quality", "images", "names")


@dataclass(frozen=True)
class SideFiles:
    """The finish task that copies a source's side files."""

    files: Mapping[str, Path]
    name = "sidecar side files"
    reads = ()

    def run(self, root: Path) -> Finished:
        names = [SIDE_FILES + name for name in self.files]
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
    source = Provenance(
        dataset.name, dataset.format, dataset.schema, dataset.attrs, tuple(placements)
    )
    earlier = dataset.provenance if options.native else None
    content = {
        "version": SIDECAR_VERSION,
        "written_by": f"demoreel {__version__}",
        "format": format,
        "options": {name: getattr(options, name) for name in _USERS_OPTIONS},
        "fps": dataset.fps,
        "robot": dataset.robot,
        "splits": {name: number_ranges(members) for name, members in splits.items()},
        **_describe_source(source),
        "earlier": earlier and _describe_earlier(earlier),
        "edits": list(dataset.edits),
        "notes": [asdict(note) for note in notes],
        "skipped": [asdict(episode) for episode in skipped],
    }
    if related := _related(dataset, skipped):
        content["related"] = related
    write_readable_json(root / SIDECAR_FILE, content)


def _related(dataset: Dataset, skipped: Sequence[SkippedEpisode]) -> list[str]:
    absent = {episode.episode for episode in skipped}
    written = (position for position, n in enumerate(dataset.numbers) if n not in absent)
    numbers = {position: number for number, position in enumerate(written)}
    groups = related_groups(dataset, numbers)
    return [number_ranges(map(numbers.__getitem__, group)) for group in groups if group[1:]]


def _describe_earlier(earlier: Provenance) -> dict[str, Any]:
    added = {"added": sorted(earlier.placeholders), "added_splits": sorted(earlier.added_splits)}
    return _describe_source(earlier) | added


def _describe_source(source: Provenance) -> dict[str, Any]:
    return {
        "fields": [_describe(field, source.placements) for field in source.schema.values()],
        "vectors": {role.value: vector.parts for role, vector in source.schema.vectors.items()},
        "source": {"name": source.name, "format": source.format, "attrs": dict(source.attrs)},
    }


def _describe(field: Field, placements: Sequence[Placement]) -> dict[str, Any]:
    stored = [
        {"kind": placement.kind, "name": placement.target, "span": placement.span}
        for placement in placements
        if placement.field == field.name
    ]
    return {"name": field.name, **field.to_json(), "encoded": field.encoded, "stored": stored}
