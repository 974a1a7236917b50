"""Read saved episodes back from their folders."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from demoreel.jobs.recording.tracks import Form, open_track
from demoreel.model.column import ArrayColumn, Column
from demoreel.model.episode import Episode, Origin
from demoreel.model.errors import DamagedDataError, Place
from demoreel.model.field import TEXT, Field
from demoreel.model.labels import Labels
from demoreel.model.schema import Schema
from demoreel.sidecar.attributes import decode_attributes
from demoreel.storage.durable import read_own_json
from demoreel.storage.source_file import stamp_files

COMPLETION_RECORD = "episode.json"
ADOPTED = "-adopted"
"""This marks the name of a video or images that were given as files, and so were not encoded."""
BULK = "attributes.bin"


@dataclass(frozen=True)
class Saved:
    length: int
    files: Mapping[str, str]
    """Each field has a file, whose suffix is the `Form`."""
    tasks: Sequence[tuple[str | None, int]]
    """Each run of steps has one instruction, or none."""
    splits: Sequence[str]
    attrs: Sequence[str]
    final: Sequence[str]
    """`AttributeEncoder` has encoded `attrs` and `final`."""
    labels: Mapping[str, Any] | None = None

    def write(self, folder: Path) -> None:
        (folder / COMPLETION_RECORD).write_text(json.dumps(asdict(self)), encoding="ascii")

    @classmethod
    def read(cls, folder: Path) -> Saved:
        try:
            return cls(**read_own_json(folder / COMPLETION_RECORD))
        except TypeError as error:
            raise DamagedDataError(
                Place(folder / COMPLETION_RECORD),
                "the file is missing or damaged",
                "Move its folder away to go on without this episode.",
            ) from error


@dataclass(frozen=True)
class RecordedSource:
    """This source reads the episodes in `folders`."""

    folders: Sequence[Path]
    schema: Schema
    instruction: str

    def episode(self, number: int) -> Episode:
        folder = self.folders[number]
        saved, place = Saved.read(folder), Place(folder, number)
        columns: dict[str, Callable[[], Column]] = {}
        for name, field in self.schema.items():
            if file := saved.files.get(name):
                form = Form(file.rpartition(".")[2])
                where = Place(folder / file, number, name)
                columns[name] = partial(open_track, folder / file, form, field, saved.length, where)
            elif name == self.instruction:
                columns[name] = partial(_tasks, field, saved.tasks, place.within(name))
        attrs, final = (partial(_decoded, part, folder) for part in (saved.attrs, saved.final))
        labels = partial(Labels.from_json, saved.labels or {})
        return Episode(saved.length, columns, attrs, Origin(number, ""), final, labels=labels)

    def stored_bytes(self, numbers: Sequence[int]) -> list[int]:
        return [sum(path.stat().st_size for path in self.folders[n].iterdir()) for n in numbers]

    def lengths(self, numbers: Sequence[int], most_bytes: int) -> list[int] | None:
        return [Saved.read(self.folders[number]).length for number in numbers]

    def find_damage(self, numbers: Sequence[int]) -> list[DamagedDataError]:
        return []

    def fingerprint(self, numbers: Sequence[int]) -> str:
        return stamp_files(self.folders[number] / COMPLETION_RECORD for number in numbers)


def _tasks(field: Field, runs: Sequence[tuple[str | None, int]], place: Place) -> Column:
    texts = np.array([text or "" for text, _ in runs], TEXT)
    steps = np.repeat(texts, [count for _, count in runs])
    return ArrayColumn(field, steps.reshape(-1, *field.known_shape), place)


def _decoded(encoded: Sequence[str], folder: Path) -> dict[str, Any]:
    def read(offset: int, size: int) -> bytes:
        with (folder / BULK).open("rb") as bulk:
            bulk.seek(offset)
            return bulk.read(size)

    return decode_attributes(encoded[0], encoded[1], read, Place(folder / BULK))
