"""Parts, number, finish and commit, inside a staging folder that this process holds."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from demoreel.contract.options import WriteOptions
from demoreel.contract.receipt import Receipt
from demoreel.contract.writer import FinishTask
from demoreel.jobs.executor import Executor
from demoreel.jobs.journal import Journal
from demoreel.jobs.observer import Observer
from demoreel.jobs.plan import Part
from demoreel.jobs.report import Report, episode_notes
from demoreel.jobs.tasks import Finish, Job, WritePart, seal
from demoreel.model.errors import DamagedDataError, DemoreelError
from demoreel.sidecar.spool import SidecarTables
from demoreel.sidecar.writer import CHECKSUM_TABLE, SIDECAR_FILE, SideFiles, write_sidecar


class Steps:
    def __init__(self, job: Job, journal: Journal, executor: Executor, observer: Observer) -> None:
        self._job = job
        self._journal = journal
        self._executor = executor
        self._observer = observer
        self._root = journal.staging.output

    def run(self, parts: Sequence[Part], options: WriteOptions, planned: Report) -> Report:
        """Build the output in staging, and complete the plan's report."""
        reused = self._write_parts(parts)
        receipts = self._receipts(parts)
        numbering = self._job.writer.number(receipts)
        tasks: list[FinishTask] = [
            *numbering.tasks,
            SidecarTables(receipts, self._job.side_steps),
            SideFiles(self._job.dataset.side_files),
        ]
        unfinished = [task for task in tasks if self._journal.finish_receipt(task) is None]
        if self._journal.forget_finishing_if_unable(unfinished):
            return self.run(parts, options, planned)
        self._finish(unfinished, len(tasks))

        self._journal.refresh()
        finished = {task.name: self._journal.finish_receipt(task) for task in tasks}
        results = {name: receipt["result"] for name, receipt in finished.items()}
        splits = self._output_splits(receipts)
        closing_notes = numbering.commit(self._root, results, splits)
        report = replace(
            planned,
            episodes=sum(len(receipt.episodes) for receipt in receipts),
            steps=sum(episode.length for receipt in receipts for episode in receipt.episodes),
            splits={name: len(members) for name, members in splits.items()},
            notes=[*planned.notes, *episode_notes(receipts), *closing_notes],
            skipped=[episode for receipt in receipts for episode in receipt.skipped],
            parts_reused=reused,
        )
        checksums = {
            name: sums for done in finished.values() for name, sums in done["files"].items()
        }
        return replace(report, bytes=self._add_sidecar(report, options, splits, checksums))

    def run_share(self, parts: Sequence[Part], planned: Report) -> Report:
        """Write some of the plan's parts, while other processes may be writing the rest."""
        reused = self._write_parts(parts)
        receipts = self._all_receipts(parts)
        episodes = [episode for receipt in receipts for episode in receipt.episodes]
        return replace(
            planned,
            episodes=len(episodes),
            steps=sum(episode.length for episode in episodes),
            bytes=sum(sum(receipt.file_sizes.values()) for receipt in receipts),
            splits={},
            notes=[*planned.notes, *episode_notes(receipts)],
            skipped=[episode for receipt in receipts for episode in receipt.skipped],
            parts_reused=reused,
            parts_left=self._journal.count_unwritten(),
        )

    def _write_parts(self, parts: Sequence[Part]) -> int:
        """Returns how many were already there."""
        missing = self._journal.unfinished(parts)
        total = sum(part.stored_bytes for part in parts)
        self._observer.begin("converting", total, total - sum(p.stored_bytes for p in missing))
        tasks = [WritePart(part, self._journal.part_folder(part)) for part in missing]
        for _ in self._executor.run(tasks, self._observer.advance):
            pass
        return len(parts) - len(missing)

    def _all_receipts(self, parts: Sequence[Part]) -> list[Receipt]:
        self._journal.refresh()
        receipts = list(filter(None, map(self._journal.receipt, parts)))
        if len(receipts) < len(parts):
            raise DemoreelError(
                f"Something else removed files from {self._journal.staging.folder}."
            )
        return receipts

    def _receipts(self, parts: Sequence[Part]) -> list[Receipt]:
        receipts = self._all_receipts(parts)
        source = self._job.dataset.folder
        skipped = [episode for receipt in receipts for episode in receipt.skipped]
        for episode in skipped:
            # An earlier run with --skip-bad may have passed over what this one must not.
            if episode.damaged and not self._job.skip_bad:
                raise DamagedDataError(episode.place(source), episode.problem)
        if not any(receipt.episodes for receipt in receipts):
            self._journal.staging.clear()
            remedy = "Restore the dataset from a good copy."
            if self._job.dataset.edits and not any(episode.damaged for episode in skipped):
                remedy = "Check that the edits, such as --trim, leave some steps."
            raise DemoreelError(
                f"{skipped[0].place(source)}: {skipped[0].problem}. In all, no episode is usable, "
                f"so nothing was written. {remedy}"
            )
        return receipts

    def _finish(self, tasks: Sequence[FinishTask], total: int) -> None:
        """Part files go as soon as they have served, so the disk never holds the output twice."""
        self._journal.begin_finishing()
        self._observer.begin("finishing", total, total - len(tasks))
        readers = Counter(path for task in tasks for path in task.reads)
        wrapped = [
            Finish(task, self._root, self._journal.finish_receipt_path(task)) for task in tasks
        ]
        for done in self._executor.run(wrapped, self._observer.advance):
            for path in done.task.reads:
                readers[path] -= 1
                if not readers[path]:
                    path.unlink()

    def _output_splits(self, receipts: Sequence[Receipt]) -> dict[str, list[int]]:
        positions = [episode.position for receipt in receipts for episode in receipt.episodes]
        numbers = {position: number for number, position in enumerate(positions)}
        splits = {
            name: sorted(numbers[position] for position in members if position in numbers)
            for name, members in self._job.dataset.splits.items()
        }
        return {name: members for name, members in splits.items() if members}

    def _add_sidecar(
        self,
        report: Report,
        options: WriteOptions,
        splits: dict[str, list[int]],
        checksums: dict[str, Any],
    ) -> int:
        """Returns the size of the whole output."""
        for name in (SIDECAR_FILE, CHECKSUM_TABLE):
            (self._root / name).unlink(missing_ok=True)
        for path in self._root.rglob("*"):
            if (name := str(path.relative_to(self._root))) not in checksums and path.is_file():
                checksums[name] = seal(path)
        write_sidecar(
            self._root,
            dataset=self._job.dataset,
            format=report.format,
            options=options,
            placements=report.fields,
            splits=splits,
            notes=report.notes,
            skipped=report.skipped,
            checksums=checksums,
        )
        own = [seal(self._root / name) for name in (SIDECAR_FILE, CHECKSUM_TABLE)]
        return sum(size for size, _ in [*checksums.values(), *own])
