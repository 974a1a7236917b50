"""Define the tasks of a write. Each can be repeated until it leaves a completion record."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Protocol, TypeVar

from demoreel.contract.completion import SkippedEpisode, WrittenEpisode, WrittenPart
from demoreel.contract.updating import Change, EpisodeChange, Updater
from demoreel.contract.writer import FinishTask, PartWriter, Writer
from demoreel.jobs.plan import Part
from demoreel.model.dataset import Dataset
from demoreel.model.errors import DamagedDataError
from demoreel.sidecar.overflow import OverflowColumns
from demoreel.sidecar.part import SidecarPart, open_sidecar_part
from demoreel.storage.durable import replace_json, seal, sync, unique_sibling

COMPLETION_RECORD = "receipt.json"

Tick = Callable[[float, float], None]
"""A tick reports further work, and further steps, as done."""
Task = TypeVar("Task", bound=Callable[[Any, Tick], None])
"""A task is called with the executor's job, which is whatever all its tasks share."""


@dataclass(frozen=True)
class Job:
    """A job holds what every task of one write shares. A worker receives it once."""

    dataset: Dataset
    writer: Writer
    skip_bad: bool
    change: Change | None = None
    """In a change in place, this says how each episode differs from what is stored."""
    updater: Updater | None = None

    @property
    def versions(self) -> str:
        return self.writer.versions

    @property
    def overflow_columns(self) -> OverflowColumns:
        return OverflowColumns(self.dataset.schema, self.writer.placements)


@dataclass(frozen=True)
class WritePart:
    part: Part
    folder: Path

    def __call__(self, job: Job, tick: Tick) -> None:
        # A node may die between finishing a task and saying so.
        if (self.folder / COMPLETION_RECORD).exists():
            tick(self.part.stored_bytes, 0)
            return
        draft = unique_sibling(self.folder)
        draft.mkdir()
        with (
            job.writer.open_part(draft) as writer,
            open_sidecar_part(draft, job.overflow_columns) as sidecar,
        ):
            positions = range(self.part.start, self.part.stop)
            outcomes = [self._add(job, position, writer, sidecar, tick) for position in positions]
        sizes = {}
        for path in sorted(draft.iterdir()):
            sizes[path.name] = path.stat().st_size
            if sizes[path.name]:
                sync(path)
        written = [outcome for outcome in outcomes if isinstance(outcome, WrittenEpisode)]
        skipped = [outcome for outcome in outcomes if isinstance(outcome, SkippedEpisode)]
        record = WrittenPart(self.folder, written, skipped, sizes)
        # A completion record lost in a power cut only costs the part again.
        replace_json(draft / COMPLETION_RECORD, record.to_json(), durable=False)
        try:
            draft.rename(self.folder)
        except OSError:
            # Another run of this plan got there first.
            if not (self.folder / COMPLETION_RECORD).exists():
                raise
            shutil.rmtree(draft)

    def _add(
        self, job: Job, position: int, writer: PartWriter, sidecar: SidecarPart, tick: Tick
    ) -> WrittenEpisode | SkippedEpisode:
        number = job.dataset.numbers[position]
        work = self.part.stored_bytes / (self.part.stop - self.part.start)
        left = 1.0

        def advance(fraction: float) -> None:
            nonlocal left
            left -= fraction
            tick(fraction * work, fraction * episode.length)

        try:
            episode = job.dataset[position]
            if not episode.length:
                return SkippedEpisode(
                    number, episode.origin.file, None, None, "it has no steps", False
                )
            change = job.change.episodes[position] if job.change else EpisodeChange()
            previous = None
            if job.change and change.previous is not None:
                previous = (job.change.stored, change.previous, change.same_content)
            entry = sidecar.encode(episode, previous)
            add = partial(job.updater.add, writer, position) if job.updater else writer.add
            detail, notes = add(episode, advance)
            # Finding the notes of an episode that is not written would open its videos.
            notes = [*(() if job.updater and change.unchanged else episode.notes), *notes]
        except DamagedDataError as damage:
            if not job.skip_bad:
                raise
            place = damage.place.relative_to(job.dataset.folder)
            file = str(place.file) if place.file else None
            return SkippedEpisode(number, file, place.field, place.step, damage.problem, True)
        finally:
            tick(left * work, 0)
        sidecar.keep(entry)
        return WrittenEpisode(position, episode.origin, episode.length, tuple(notes), detail)


@dataclass(frozen=True)
class Finish:
    task: FinishTask
    root: Path
    record: Path

    def __call__(self, job: Job, tick: Tick) -> None:
        files, result = self.task.run(self.root)
        checksums = {name: seal(self.root / name) for name in files}
        replace_json(self.record, {"files": checksums, "result": result})
        tick(1, 0)


class Executor(Protocol):
    """An executor runs a write's tasks. Every executor runs the same ones."""

    def run(self, tasks: Sequence[Task], tick: Tick) -> Iterator[Task]:
        """Start tasks in order, and yield each as it completes. The first failure is raised."""
