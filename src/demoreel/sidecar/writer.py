"""Write `demoreel.json` and the checksums, as the last step of an output."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pyarrow as pa

from demoreel.contract.auxiliary_files import refers_to_episodes
from demoreel.contract.completion import SkippedEpisode
from demoreel.contract.options import WriteOptions
from demoreel.model.dataset import Dataset
from demoreel.model.notes import Note
from demoreel.model.provenance import Placement, Provenance
from demoreel.model.wording import number_ranges
from demoreel.model.wrapping import related_groups
from demoreel.sidecar.auxiliary import copy_auxiliary_files
from demoreel.sidecar.precedence import record_reading
from demoreel.sidecar.reader import (
    AUXILIARY_FILES,
    CHECKSUM_TABLE,
    SIDECAR_FILE,
    SIDECAR_VERSION,
    Sidecar,
    with_short_suffix,
)
from demoreel.storage.durable import seal, sync, write_readable_json
from demoreel.storage.parquet import ParquetFile, storable_text
from demoreel.version import __version__

_FILES_SCHEMA = pa.schema([("path", pa.string()), ("bytes", pa.int64()), ("sha256", pa.string())])
_COUNTS_PARQUET_FILES = "meta/episodes.jsonl"
"""Beside this file, lerobot 0.3.3 stops recording if `.parquet` files outnumber the episodes."""
_USERS_OPTIONS = ("codec", "quality", "jpeg_quality", "images", "names")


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
    written: Dataset | None = None,
    kept: Collection[str] = (),
) -> int:
    """Complete the output under `root`, and return its size in bytes.

    Args:
        checksums: The sizes and SHA-256s that are known. Other files under `root` are hashed.
        written: The output as its format's reader gives it, if all of it lies under `root`.
        kept: The names of the files that a change in place leaves as they are.
    """
    home = None if options.single_file else written.path if written else root
    renumbered = dataset.edited or bool(skipped) or _closes_gaps(dataset, options, written)
    copy_auxiliary_files(dataset.side_files, root, home, options.native, renumbered)
    if _COUNTS_PARQUET_FILES in kept or (root / _COUNTS_PARQUET_FILES).exists():
        checksums = _with_tables_renamed(root, checksums)
    table = Sidecar(root).stored_name(CHECKSUM_TABLE)
    files = _write_checksums(root, table, checksums)
    absent = {episode.episode for episode in skipped}
    positions = [position for position, n in enumerate(dataset.numbers) if n not in absent]
    source = Provenance(
        dataset.name, dataset.format, dataset.schema, dataset.attrs, tuple(placements)
    )
    earlier = dataset.provenance if options.native else None
    stored = (name for name in sorted(files) if name.startswith(AUXILIARY_FILES))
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
        "auxiliary_files": [name.removeprefix(AUXILIARY_FILES) for name in stored],
        "written_back": [name for name in dataset.side_files if home and (home / name).exists()],
    }
    if written:
        samples = [(dataset[positions[index]], written[index]) for index in (0, -1)]
        content["added"] = sorted(written.schema.keys() - {place.target for place in placements})
        content["as_read"] = record_reading(written, samples)
    if options.numbers:
        content["numbers"] = [options.numbers[position] for position in positions]
    rows = {position: row for row, position in enumerate(positions)}
    if groups := [group for group in related_groups(dataset, rows) if group[1:]]:
        content["related"] = [number_ranges(rows[member] for member in group) for group in groups]
    write_readable_json(root / SIDECAR_FILE, content)
    own = [root / SIDECAR_FILE, root / table]
    for path in own:
        sync(path)
    return sum(size for size, _ in files.values()) + sum(path.stat().st_size for path in own)


def _closes_gaps(dataset: Dataset, options: WriteOptions, written: Dataset | None) -> bool:
    """Say whether a copy's episodes have other numbers than auxiliary files know them by."""
    if options.numbers or not any(map(refers_to_episodes, dataset.side_files)):
        return False
    if list(dataset.numbers) != list(range(len(dataset))):
        return True
    by_file = any(name.startswith("instructions/") for name in dataset.side_files)
    if not (written and options.native and by_file):
        return False
    # Where the files' numbers repeat, as those of mirror images do, only their names show a gap.
    return _file_numbers(dataset) != _file_numbers(written)


def _file_numbers(dataset: Dataset) -> list[list[str]]:
    return [re.findall(r"\d+", Path(episode.origin.file).stem)[-1:] for episode in dataset]


def _with_tables_renamed(
    root: Path, checksums: Mapping[str, tuple[int, str]]
) -> dict[str, tuple[int, str]]:
    for name in checksums:
        if name != with_short_suffix(name) and (root / name).exists():
            (root / name).replace(root / with_short_suffix(name))
    return {with_short_suffix(name): sums for name, sums in checksums.items()}


def _write_checksums(
    root: Path, table_name: str, known: Mapping[str, tuple[int, str]]
) -> dict[str, tuple[int, str]]:
    files = dict(known)
    for path in root.rglob("*"):
        name = str(path.relative_to(root))
        if name not in files and name not in (SIDECAR_FILE, table_name) and path.is_file():
            files[name] = seal(path)
    with ParquetFile(root / table_name, _FILES_SCHEMA) as table:
        table.write_rows([(storable_text(name), *files[name]) for name in sorted(files)])
    return files


def _describe_earlier(earlier: Provenance) -> dict[str, Any]:
    return _describe_source(earlier) | {
        "added": sorted(earlier.placeholders),
        "added_splits": sorted(earlier.added_splits),
        "edited": sorted(earlier.edited),
    }


def _describe_source(source: Provenance) -> dict[str, Any]:
    fields = {
        name: {"name": name, **field.to_json(), "encoded": field.encoded, "stored": []}
        for name, field in source.schema.items()
    }
    for place in source.placements:
        if place.field in fields:
            at = {"kind": place.kind, "name": place.target, "span": place.span}
            fields[place.field]["stored"].append(at | {"purpose": place.purpose})
    return {
        "fields": list(fields.values()),
        "vectors": {role.value: vector.parts for role, vector in source.schema.vectors.items()},
        "source": {"name": source.name, "format": source.format, "attrs": dict(source.attrs)},
    }
