"""Extend a format's writer, so that a trainer's files appear together with the data.

Each part also stores the state and the action. The statistics are then one more finish task, so
the source is read once, and an interrupted run resumes like any other write.
"""

from __future__ import annotations

import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from demoreel.contract.completion import WrittenPart
from demoreel.contract.writer import (
    Added,
    Advance,
    Finished,
    FinishTask,
    Numbering,
    PartWriter,
    Writer,
)
from demoreel.model.column import Array
from demoreel.model.dataset import Dataset
from demoreel.model.episode import Episode
from demoreel.model.errors import DamagedDataError, DemoreelError, Place
from demoreel.model.field import Role
from demoreel.model.notes import Note
from demoreel.model.schema import Schema
from demoreel.trainers.record import RECORD, Record
from demoreel.trainers.rules import size_of
from demoreel.trainers.splits import divide
from demoreel.trainers.trainer import EpisodeTest, Steps, Trainer, TrainingData, Written

_VECTORS_FILE = "trainer.float32"
_VALUE_BYTES = 4


@dataclass(frozen=True)
class Preparation:
    trainer: Trainer
    dataset: Dataset
    tests: Sequence[EpisodeTest]
    home: Path
    path: Path


def unsettled(notes: Sequence[Note]) -> list[Note]:
    """Return the notes without the format's advice on its trainers, which the setup replaces."""
    return [note for note in notes if note.topic != "trainers"]


class PreparingWriter:
    def __init__(self, preparation: Preparation, inner: Writer) -> None:
        self._preparation, self._inner = preparation, inner
        self.placements, self.notes = inner.placements, unsettled(inner.notes)
        splits = {name: list(members) for name, members in preparation.dataset.splits.items()}
        self.versions = f"{inner.versions} {preparation.trainer.name} {splits}"

    def estimate_step_bytes(self, episode: Episode) -> float:
        return self._inner.estimate_step_bytes(episode)

    @contextmanager
    def open_part(self, folder: Path) -> Iterator[PartWriter]:
        with self._inner.open_part(folder) as inner, (folder / _VECTORS_FILE).open("wb") as file:
            yield _Part(self._preparation, inner, file)

    def number(self, parts: Sequence[WrittenPart]) -> Numbering:
        return _Numbering(self._preparation, self._inner, parts)


@dataclass(frozen=True)
class _Part:
    preparation: Preparation
    inner: PartWriter
    file: BinaryIO

    def add(self, episode: Episode, advance: Advance) -> Added:
        trainer, dataset = self.preparation.trainer, self.preparation.dataset
        for test in self.preparation.tests:
            if problem := test.problem(episode):
                text = f"this episode does not suit {trainer.title}: {problem}"
                raise DamagedDataError(_place(dataset, episode), text, f"{test.remedy}.")
        rows = finite_steps(dataset, episode)
        added = self.inner.add(episode, advance)
        self.file.write(rows.tobytes())
        return added


def _place(dataset: Dataset, episode: Episode) -> Place:
    return Place(dataset.folder / episode.origin.file, episode.origin.episode)


def finite_steps(dataset: Dataset, episode: Episode) -> Array:
    """Return each step's state and action, as one row of float32.

    Raises:
        DamagedDataError: If a value is NaN or infinite.
    """
    parts = [*dataset.schema.parts(Role.STATE), *dataset.schema.parts(Role.ACTION)]
    place, nothing = _place(dataset, episode), np.empty((episode.length, 0), np.float32)
    return np.hstack([nothing, *(_finite(episode, part.name, place) for part in parts)])


def _finite(episode: Episode, name: str, place: Place) -> Array:
    with np.errstate(over="ignore"):
        rows = np.asarray(episode[name][:], np.float32).reshape(episode.length, -1)
    if not (finite := np.isfinite(rows).all(axis=1)).all():
        raise DamagedDataError(
            place.within(name).at(int(finite.argmin())),
            "a value is NaN or infinite, which would make the loss NaN",
            "Leave such episodes out with --skip-bad.",
        )
    return rows


class _Rows(NamedTuple):
    file: Path
    first_row: int
    length: int


@dataclass(frozen=True)
class _Statistics:
    compute: Callable[[TrainingData], Any]
    schema: Schema
    episodes: Sequence[_Rows]
    name = "trainer's statistics"

    @property
    def reads(self) -> set[Path]:
        return {episode.file for episode in self.episodes}

    def run(self, root: Path) -> Finished:
        lengths = [episode.length for episode in self.episodes]
        return Finished([], self.compute(TrainingData(self.schema, lengths, self._steps)))

    def _steps(self) -> Iterator[Steps]:
        state = size_of(self.schema, Role.STATE)
        width = state + size_of(self.schema, Role.ACTION)
        for file, first_row, length in self.episodes:
            offset = first_row * width * _VALUE_BYTES
            rows = np.fromfile(file, np.float32, length * width, offset=offset).reshape(-1, width)
            yield Steps(rows[:, :state], rows[:, state:])


class _Numbering:
    def __init__(
        self, preparation: Preparation, writer: Writer, parts: Sequence[WrittenPart]
    ) -> None:
        self._preparation, self._placements = preparation, writer.placements
        self._inner = writer.number(parts)
        dataset, compute = preparation.dataset, preparation.trainer.statistics
        stored = {}
        for part in parts:
            row = 0
            for episode in part.episodes:
                stored[episode.position] = _Rows(part.folder / _VECTORS_FILE, row, episode.length)
                row += episode.length
        division = divide(dataset.splits, len(dataset))
        self._lengths = [episode.length for episode in stored.values()]
        self._training = [stored[p] for p in division.training if p in stored]
        self._validation = sum(position in stored for position in division.validation)
        if not self._training:
            raise DemoreelError(
                f"{dataset.path}: every training episode was skipped, so none is left to train "
                "on. Run the command without --skip-bad to see why."
            )
        own = [_Statistics(compute, dataset.schema, self._training)] if compute else []
        self.tasks: list[FinishTask] = [*own, *self._inner.tasks]

    def commit(
        self, root: Path, results: Mapping[str, Any], splits: Mapping[str, Sequence[int]]
    ) -> Sequence[Note]:
        notes, preparation = self._inner.commit(root, results, splits), self._preparation
        written = Written(
            preparation.dataset,
            self._placements,
            root,
            preparation.home,
            preparation.path,
            [episode.length for episode in self._training],
            self._validation,
            results.get(_Statistics.name),
            min(self._lengths),
            max(self._lengths),
        )
        setup = preparation.trainer.configure(written)
        command = shlex.join(setup.command)
        record = Record(preparation.trainer.name, command, len(self._lengths), setup.settings)
        for name, text in {**setup.files, RECORD: record.to_text()}.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text, encoding="ascii")
        return [*unsettled(notes), *setup.notes]
