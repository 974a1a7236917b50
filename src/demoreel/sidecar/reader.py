"""Find a dataset's sidecar, and read its files. docs/sidecar.md describes them."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from demoreel.contract.auxiliary_files import is_known
from demoreel.model.episode import Origin
from demoreel.model.errors import DamagedDataError, Place
from demoreel.model.field import Field, Role
from demoreel.model.provenance import Placement, Provenance
from demoreel.model.schema import Schema, Vector
from demoreel.sidecar.attributes import decode_attributes
from demoreel.sidecar.overflow import table_name
from demoreel.storage.containment import is_plain_relative, stays_inside
from demoreel.storage.parquet_rows import ParquetRows, footer_of, read_table
from demoreel.storage.source_file import SourceFile, read_json_object
from demoreel.storage.staging import beside_file

SIDECAR_VERSION = 2
SIDECAR_FILE = "demoreel.json"
SIDECAR_FOLDER = "sidecar"
CHECKSUM_TABLE = f"{SIDECAR_FOLDER}/files.parquet"
EPISODE_TABLE = f"{SIDECAR_FOLDER}/episodes.parquet"
ATTRIBUTE_FILE = f"{SIDECAR_FOLDER}/attributes.bin"
AUXILIARY_FILES = f"{SIDECAR_FOLDER}/source/"

_VERSION_FOLDER = re.compile(r"\d+\.\d+\.\d+")
_ORIGIN_COLUMNS = (
    *("source_episode", "source_file", "source_record", "source_dataset"),
    *("source_first_step", "source_stride", "mirrored"),
)


class ListedFile(NamedTuple):
    path: Path
    size: int
    sha256: str


def with_short_suffix(name: str) -> str:
    """Return a table's name in a dataset whose tools take every `.parquet` for an episode."""
    is_ours = name.startswith(f"{SIDECAR_FOLDER}/") and not name.startswith(AUXILIARY_FILES)
    return re.sub(r"\.parquet$", ".pq", name) if is_ours else name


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
    """This folder holds `demoreel.json`."""
    data_file: Path | None = None
    """This is the dataset, if it is one file that lies outside `root`."""

    @classmethod
    def find(cls, dataset: Path) -> Sidecar | None:
        places = [cls(dataset)]
        if dataset.is_file():
            places = [cls(beside_file(dataset), dataset), cls(dataset.parent)]
        elif _VERSION_FOLDER.fullmatch(dataset.name):
            places.append(cls(dataset.parent))
        return next((place for place in places if (place.root / SIDECAR_FILE).is_file()), None)

    def __getstate__(self) -> dict[str, Any]:
        return {"root": self.root, "data_file": self.data_file}

    @cached_property
    def content(self) -> dict[str, Any]:
        content = read_json_object(self.root / SIDECAR_FILE)
        if content.get("version") not in range(1, SIDECAR_VERSION + 1):
            raise DamagedDataError(
                Place(self.root / SIDECAR_FILE),
                f"it is of version {content.get('version')}, and this release reads up to "
                f"{SIDECAR_VERSION}",
                "Upgrade demoreel.",
            )
        return content

    @property
    def count(self) -> int:
        """Return the number of entries in the episode table."""
        return footer_of(self.file(EPISODE_TABLE)).rows

    def stored_name(self, name: str) -> str:
        """Return the name under which one of the sidecar's own files is stored here."""
        return with_short_suffix(name) if self._has_short_suffix else name

    @cached_property
    def _has_short_suffix(self) -> bool:
        usual, short = (self.root / n for n in (EPISODE_TABLE, with_short_suffix(EPISODE_TABLE)))
        return not usual.is_file() and short.is_file()

    def file(self, name: str) -> SourceFile:
        name = self.stored_name(name)
        file = SourceFile.find(self.root / name)
        if file is None:
            raise DamagedDataError(Place(self.root / name), "the file is missing")
        return file

    @cached_property
    def listed_files(self) -> dict[str, ListedFile]:
        """Return the files that have checksums, by name. Users may delete the table."""
        file = SourceFile.find(self.root / self.stored_name(CHECKSUM_TABLE))
        with malformed_as_damage(Place(self.root / CHECKSUM_TABLE)):
            rows = _rows(file, ("path", "bytes", "sha256")) if file else ()
            return {name: ListedFile(self._locate(name), *sums) for name, *sums in rows}

    def auxiliary_files(self) -> tuple[dict[str, Path], dict[str, Path]]:
        """Return the stored auxiliary files that may travel on, and those that may not.

        Version 1 stored every file that lay beside its source, private ones included.
        """
        names = self.content.get("auxiliary_files")
        if names is None:
            listed = (name for name in self.listed_files if name.startswith(AUXILIARY_FILES))
            names = [name.removeprefix(AUXILIARY_FILES) for name in listed]
        paths = {name: self._locate(AUXILIARY_FILES + name) for name in names}
        there = {n: p for n, p in paths.items() if p.is_file() and stays_inside(self.root, p)}
        private = {
            n: p for n, p in there.items() if self.content["version"] == 1 and not is_known(n)
        }
        return {name: path for name, path in there.items() if name not in private}, private

    def own_files(self) -> list[str]:
        """Return the names, relative to `root`, of the sidecar's files that may be published."""
        steps = sorted({f"{SIDECAR_FOLDER}/{table_name(row)}" for row in range(self.count)})
        stored = (AUXILIARY_FILES + name for name in self.auxiliary_files()[0])
        names = [SIDECAR_FILE, CHECKSUM_TABLE, EPISODE_TABLE, ATTRIBUTE_FILE, *steps, *stored]
        return [name for name in map(self.stored_name, names) if (self.root / name).is_file()]

    def provenance(self, schema: Schema, described: Mapping[str, Any]) -> Provenance:
        """Parse the description of a source whose fields went into those of `schema`."""
        fields = [
            replace(Field.from_json(str(entry["name"]), entry), encoded=entry["encoded"])
            for entry in described["fields"]
        ]
        in_vectors = {part for vector in schema.vectors.values() for part in vector.parts}
        placements = []
        for entry in described["fields"]:
            for index, at in enumerate(entry["stored"]):
                span = None if at["span"] is None else (int(at["span"][0]), int(at["span"][1]))
                # Version 1 gives no purposes. Its writers listed the primary value first.
                is_copy = index and not span and at["name"] not in in_vectors
                purpose = at.get("purpose", "copy" if is_copy else "primary")
                placements.append(
                    Placement(entry["name"], str(at["name"]), at["kind"], "", span, purpose)
                )
        placements += map(Placement.placeholder, described.get("added", ()))
        vectors = {Role(role): Vector(tuple(v)) for role, v in described["vectors"].items()}
        source = described["source"]
        return Provenance(
            str(source["name"]),
            str(source["format"]),
            Schema(fields, vectors),
            dict(source["attrs"]),
            tuple(placements),
            frozenset(described.get("added_splits", ())),
            frozenset(described.get("edited", ())),
        )

    def origins(self) -> list[Origin]:
        with malformed_as_damage(Place(self.root / EPISODE_TABLE)):
            return [Origin(*row) for row in _rows(self.file(EPISODE_TABLE), _ORIGIN_COLUMNS)]

    def _locate(self, name: str) -> Path:
        if not is_plain_relative(name):
            raise ValueError(f"it lists {name}, which lies outside the dataset")
        # The dataset's file may have been renamed along with this folder.
        return self.data_file if self.data_file and "/" not in name else self.root / name


class Entry:
    """An entry is one row of the episode table, read a cell at a time."""

    def __init__(self, sidecar: Sidecar, row: int, number: int) -> None:
        self._sidecar = sidecar
        self.row = row
        file = sidecar.file(EPISODE_TABLE)
        self.place = Place(file.path, number)
        self._rows = ParquetRows(file, row, 1, self.place)

    def __getitem__(self, name: str) -> Any:
        return self._rows.read(name, 0, 1)[0].as_py()

    @property
    def origin(self) -> Origin:
        return Origin(*(self[name] for name in _ORIGIN_COLUMNS))

    def parsed(self, name: str) -> dict[str, Any]:
        """Return a JSON object from a column that version 1 does not have."""
        with malformed_as_damage(self.place):
            return dict(json.loads(self[name])) if name in self._rows.footer.names else {}

    def decoded(self, values: str, types: str) -> dict[str, Any]:
        with malformed_as_damage(self.place):
            return decode_attributes(self[values], self[types], self._bulk, self.place)

    def steps(self, length: int) -> ParquetRows:
        file = self._sidecar.file(f"{SIDECAR_FOLDER}/{table_name(self.row)}")
        with malformed_as_damage(self.place):
            if length != self["length"]:
                raise ValueError(f"it lists {self['length']} steps, and there are {length}")
            return ParquetRows(file, int(self["step_row"]), length, self.place)

    def _bulk(self, offset: int, size: int) -> bytes:
        if not size:
            return b""
        file = self._sidecar.file(ATTRIBUTE_FILE)
        start = self["attr_offset"] + offset
        if not 0 <= start <= start + size <= file.size:
            raise DamagedDataError(
                Place(file.path, self.place.episode), "the file is cut short", code="truncated-file"
            )
        return file.read(start, size)


def parse_rows(text: str, count: int) -> Sequence[int]:
    """Parse inclusive ranges of rows, such as `0-9,15`."""
    runs = [[int(end) for end in run.split("-")] for run in text.split(",") if run]
    if not all(0 <= run[0] <= run[-1] < count for run in runs):
        raise ValueError("it names an episode that is not there")
    ranges = [range(run[0], run[-1] + 1) for run in runs]
    return ranges[0] if len(ranges) == 1 else tuple(sorted(set().union(*ranges)))


def _rows(file: SourceFile, names: Sequence[str]) -> Iterator[tuple[Any, ...]]:
    table = read_table(file, names).select(names)
    return zip(*(column.to_pylist() for column in table.columns), strict=True)
