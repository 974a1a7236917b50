"""Write parts, number, finish and commit, inside a staging folder that this process holds."""

from __future__ import annotations

import os
import shutil
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from demoreel.contract.completion import WrittenPart
from demoreel.contract.options import WriteOptions
from demoreel.contract.reader import ReadOptions
from demoreel.contract.updating import FilePlan
from demoreel.contract.writer import FinishTask
from demoreel.formats.registry import find_format
from demoreel.jobs.journal import Journal
from demoreel.jobs.observer import Observer
from demoreel.jobs.plan import Part
from demoreel.jobs.report import Report, episode_notes
from demoreel.jobs.tasks import Executor, Finish, Job, WritePart
from demoreel.model.dataset import Dataset
from demoreel.model.errors import DamagedDataError, DemoreelError
from demoreel.sidecar.part import SidecarTables
from demoreel.sidecar.reader import Sidecar
from demoreel.sidecar.writer import write_sidecar
from demoreel.storage.staging import Staging
from demoreel.storage.transaction import files_below


class Steps:
    def __init__(self, job: Job, journal: Journal, executor: Executor, observer: Observer) -> None:
        self._job = job
        self._journal = journal
        self._executor = executor
        self._observer = observer
        self._root = journal.staging.output
        self.file_plan: FilePlan | None = None
        """After a change in place has run, this says which of the stored files it keeps."""

    def run(self, parts: Sequence[Part], options: WriteOptions, planned: Report) -> Report:
        """Build the output in staging, and complete the plan's report."""
        reused = self._write_parts(parts)
        records = self._records(parts)
        updating = self._job.updater and self._job.updater.number(records)
        numbering = updating or self._job.writer.number(records)
        tasks: list[FinishTask] = [
            *numbering.tasks,
            SidecarTables(records, self._job.overflow_columns),
        ]
        unfinished = [task for task in tasks if self._journal.finish_record(task) is None]
        if self._journal.forget_finishing_if_unable(unfinished):
            return self.run(parts, options, planned)
        self._finish(unfinished, len(tasks))

        self._journal.refresh()
        finished = {task.name: self._journal.finish_record(task) for task in tasks}
        results = {name: record["result"] for name, record in finished.items()}
        splits = self._output_splits(records)
        closing_notes = numbering.commit(self._root, results, splits)
        self.file_plan = updating.file_plan() if updating else None
        report = replace(
            planned,
            episodes=sum(len(record.episodes) for record in records),
            steps=sum(episode.length for record in records for episode in record.episodes),
            splits={name: len(members) for name, members in splits.items()},
            notes=[*planned.notes, *episode_notes(records), *closing_notes],
            skipped=[episode for record in records for episode in record.skipped],
            parts_reused=reused,
        )
        checksums = {
            name: sums for done in finished.values() for name, sums in done["files"].items()
        }
        size = write_sidecar(
            self._root,
            dataset=self._job.dataset,
            format=report.format,
            options=options,
            placements=report.fields,
            splits=splits,
            notes=report.notes,
            skipped=report.skipped,
            checksums=self._kept_checksums() | checksums,
            written=self._as_written(report.episodes),
            kept=self.file_plan.kept if self.file_plan else (),
        )
        return replace(report, bytes=size)

    def run_shard(self, parts: Sequence[Part], planned: Report) -> Report:
        """Write some of the plan's parts, while other processes may be writing the rest."""
        reused = self._write_parts(parts)
        records = self._all_records(parts)
        episodes = [episode for record in records for episode in record.episodes]
        return replace(
            planned,
            episodes=len(episodes),
            steps=sum(episode.length for episode in episodes),
            bytes=sum(sum(record.file_sizes.values()) for record in records),
            splits={},
            notes=[*planned.notes, *episode_notes(records)],
            skipped=[episode for record in records for episode in record.skipped],
            parts_reused=reused,
            parts_left=self._journal.count_unwritten(),
        )

    def _write_parts(self, parts: Sequence[Part]) -> int:
        """Write the missing parts, and return how many were already there."""
        missing = self._journal.unfinished(parts)
        total = sum(part.stored_bytes for part in parts)
        self._observer.begin("converting", total, total - sum(p.stored_bytes for p in missing))
        tasks = [WritePart(part, self._journal.part_folder(part)) for part in missing]
        for _ in self._executor.run(tasks, self._observer.advance):
            pass
        return len(parts) - len(missing)

    def _all_records(self, parts: Sequence[Part]) -> list[WrittenPart]:
        self._journal.refresh()
        records = list(filter(None, map(self._journal.record, parts)))
        if len(records) < len(parts):
            raise DemoreelError(
                f"Something else removed files from {self._journal.staging.folder}."
            )
        return records

    def _records(self, parts: Sequence[Part]) -> list[WrittenPart]:
        records = self._all_records(parts)
        source = self._job.dataset.folder
        skipped = [episode for record in records for episode in record.skipped]
        for episode in skipped:
            # An earlier run with --skip-bad may have passed over what this one must not.
            if episode.damaged and not self._job.skip_bad:
                raise DamagedDataError(episode.place(source), episode.problem)
        if not any(record.episodes for record in records):
            self._journal.staging.clear()
            remedy = "Restore the dataset from a good copy."
            if self._job.dataset.edited and not any(episode.damaged for episode in skipped):
                remedy = "Check that the edits, such as --trim, leave some steps."
            raise DemoreelError(
                f"{skipped[0].place(source)}: {skipped[0].problem}. In all, no episode is usable, "
                f"so nothing was written. {remedy}"
            )
        return records

    def _finish(self, tasks: Sequence[FinishTask], total: int) -> None:
        """Run the tasks, deleting each part file after its last use to save disk space."""
        self._journal.begin_finishing()
        self._observer.begin("finishing", total, total - len(tasks))
        readers = Counter(path for task in tasks for path in task.reads)
        wrapped = [
            Finish(task, self._root, self._journal.finish_record_path(task)) for task in tasks
        ]
        for done in self._executor.run(wrapped, self._observer.advance):
            for path in done.task.reads:
                readers[path] -= 1
                if not readers[path]:
                    path.unlink()

    def _output_splits(self, records: Sequence[WrittenPart]) -> dict[str, list[int]]:
        positions = [episode.position for record in records for episode in record.episodes]
        numbers = {position: number for number, position in enumerate(positions)}
        splits = {
            name: sorted(numbers[position] for position in members if position in numbers)
            for name, members in self._job.dataset.splits.items()
        }
        return {name: members for name, members in splits.items() if members}

    def _as_written(self, count: int) -> Dataset | None:
        """Return the output as its format's reader gives it."""
        staging = self._journal.staging
        if self.file_plan is None:
            return _open(staging.staged_dataset)
        # A hard link changes a file's ctime, so it is only for readers that refuse the other kind.
        for link in (os.symlink, os.link):
            with suppress(DemoreelError, OSError):
                view = linked_view(staging, self.file_plan, link)
                if len(written := _open(view)) == count:
                    return replace(written, path=self._root / written.path.relative_to(view))
        # The file system has no links. The sidecar then records less, as version 1 did.
        return None

    def _kept_checksums(self) -> dict[str, tuple[int, str]]:
        """Return the stored checksums of the files that stay, which are not read again."""
        change = self._job.change
        sidecar = Sidecar.find(change.stored.path) if change and change.stored.provenance else None
        listed = sidecar.listed_files if sidecar else {}
        kept = self.file_plan.kept if self.file_plan else {}
        return {new: listed[old][1:3] for new, old in kept.items() if old in listed}


def _open(path: Path) -> Dataset:
    return find_format(path).open_dataset(path, ReadOptions())


def linked_view(staging: Staging, plan: FilePlan, link: Callable[[Path, Path], None]) -> Path:
    """Return a folder in which the staged files and those that stay make up the result."""
    view = staging.folder / "view" / staging.destination.name
    shutil.rmtree(view.parent, ignore_errors=True)
    files = {view / new: staging.home / old for new, old in plan.kept.items()}
    files |= {view / p.relative_to(staging.output): p for p in files_below(staging.output)}
    for folder in sorted({path.parent for path in files}):
        folder.mkdir(parents=True, exist_ok=True)
    for path, original in files.items():
        # Readers pass over an auxiliary file that is a link, and modality.json gives the groups.
        (shutil.copyfile if path.suffix == ".json" else link)(original, path)
    return view
