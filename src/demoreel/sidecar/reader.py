"""Finding a dataset's sidecar, telling whether it still fits the data, and reading it."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from demoreel.model.dataset import Dataset
from demoreel.model.episode import Origin
from demoreel.model.errors import DamagedDataError, Place
from demoreel.model.field import Field, Role
from demoreel.model.provenance import Placement, Provenance
from demoreel.model.schema import Schema, Vector
from demoreel.sidecar.writer import CHECKSUM_TABLE, EPISODE_TABLE, SIDECAR_FILE, SIDECAR_VERSION
from demoreel.storage.containment import is_plain_relative
from demoreel.storage.parquet_rows import read_table
from demoreel.storage.source_file import SourceFile, read_json_object
from demoreel.storage.staging import beside_file

_METADATA = (".json", ".zarray", ".zattrs")
_LARGEST_HASHED = 1 << 20
_VERSION_FOLDER = re.compile(r"\d+\.\d+\.\d+")
_ORIGIN_COLUMNS = (
    *("source_episode", "source_file", "source_record", "source_dataset"),
    *("source_first_step", "source_stride", "mirrored"),
)


@contextmanager
def malformed_as_damage(place: Place) -> Iterator[None]:
    try:
        yield
    except (AttributeError, LookupError, OverflowError, RecursionError, TypeError, ValueError) as e:
        raise DamagedDataError(
            place,
            f"the sidecar is malformed ({type(e).__name__}: {e})",
            f"Restore it from a good copy, or delete {SIDECAR_FILE} to read the data without it.",
        ) from e


@dataclass(frozen=True)
class Sidecar:
    root: Path
    """The folder that holds `demoreel.json`."""
    data_file: Path | None = None
    """The dataset, where it is one file that lies outside `root`."""

    @classmethod
    def find(cls, dataset: Path) -> Sidecar | None:
        places = [cls(dataset)]
        if dataset.is_file():
            places = [cls(beside_file(dataset), dataset), cls(dataset.parent)]
        elif _VERSION_FOLDER.fullmatch(dataset.name):
            places.append(cls(dataset.parent))
        return next((place for place in places if (place.root / SIDECAR_FILE).is_file()), None)

    @cached_property
    def content(self) -> dict[str, Any]:
        content = read_json_object(self.root / SIDECAR_FILE)
        if content.get("version") != SIDECAR_VERSION:
            raise DamagedDataError(
                Place(self.root / SIDECAR_FILE),
                f"it is of version {content.get('version')}, and this release reads "
                f"{SIDECAR_VERSION}",
                "Upgrade demoreel.",
            )
        return content

    def file(self, name: str) -> SourceFile:
        file = SourceFile.find(self.root / name)
        if file is None:
            raise DamagedDataError(Place(self.root / name), "the file is missing")
        return file

    def listed_files(self) -> dict[str, tuple[Path, int, str]]:
        """By name: where each file should be, its size and its SHA-256."""
        with malformed_as_damage(Place(self.root / CHECKSUM_TABLE)):
            table = read_table(self.file(CHECKSUM_TABLE)).select(["path", "bytes", "sha256"])
            rows = zip(*(column.to_pylist() for column in table.columns), strict=True)
            return {name: (self._locate(name), size, digest) for name, size, digest in rows}

    def provenance(self, described: Mapping[str, Any] | None = None) -> Provenance:
        """Of the dataset's own source, or of the earlier one that is `described`."""
        content = described or self.content
        with malformed_as_damage(Place(self.root / SIDECAR_FILE)):
            fields = [
                replace(Field.from_json(str(entry["name"]), entry), encoded=entry["encoded"])
                for entry in content["fields"]
            ]
            placements = [
                Placement(entry["name"], str(at["name"]), at["kind"], "", _span(at["span"]))
                for entry in content["fields"]
                for at in entry["stored"]
            ]
            vectors = {Role(role): Vector(tuple(v)) for role, v in content["vectors"].items()}
            source = content["source"]
            return Provenance(
                str(source["name"]),
                str(source["format"]),
                Schema(fields, vectors),
                dict(source["attrs"]),
                (*placements, *map(Placement.placeholder, content.get("added", ()))),
                frozenset(content.get("added_splits", ())),
            )

    def origins(self) -> list[Origin]:
        with malformed_as_damage(Place(self.root / EPISODE_TABLE)):
            table = read_table(self.file(EPISODE_TABLE), _ORIGIN_COLUMNS).select(_ORIGIN_COLUMNS)
            rows = zip(*(column.to_pylist() for column in table.columns), strict=True)
            return [Origin(*row) for row in rows]

    def _locate(self, name: str) -> Path:
        if not is_plain_relative(name):
            raise ValueError(f"it lists {name}, which lies outside the dataset")
        # The dataset's file may have been renamed along with this folder.
        return self.data_file if self.data_file and "/" not in name else self.root / name


def first_changed_file(files: Mapping[str, tuple[Path, int, str]]) -> str | None:
    """By size, and for metadata by content. An absent data file is for the reader to report."""
    for name, (path, size, digest) in files.items():
        file = SourceFile.find(path)
        if file is None:
            continue
        if file.size != size:
            return name
        hashed = name.endswith(_METADATA) and size <= _LARGEST_HASHED
        if hashed and hashlib.sha256(file.read(0, size)).hexdigest() != digest:
            return name
    return None


def source_origins(dataset: Dataset) -> list[Origin] | None:
    """Where each episode lay in what the dataset was converted from, if its sidecar says."""
    merged = any(edit["edit"] == "merge" for edit in dataset.edits)
    sidecar = Sidecar.find(dataset.path) if dataset.provenance and not merged else None
    origins = sidecar.origins() if sidecar else []
    if not all(0 <= number < len(origins) for number in dataset.numbers):
        return None
    return [origins[number] for number in dataset.numbers]


def _span(span: Any) -> tuple[int, int] | None:
    return None if span is None else (int(span[0]), int(span[1]))
