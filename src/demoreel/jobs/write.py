"""Run one write, from the early checks to the rename that makes the output appear."""

from __future__ import annotations

import errno
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from demoreel.contract.options import WriteOptions
from demoreel.contract.writer import Writer
from demoreel.formats.registry import find_writer
from demoreel.jobs.destination import (
    check_location,
    check_replaceable,
    format_of,
    replacement,
    users_files_note,
)
from demoreel.jobs.estimate import estimate_output
from demoreel.jobs.journal import Journal
from demoreel.jobs.local import LocalExecutor
from demoreel.jobs.observer import Observer
from demoreel.jobs.plan import Part, Shard, cut_parts, fingerprint
from demoreel.jobs.processes import usable_cpus
from demoreel.jobs.report import Report
from demoreel.jobs.steps import Steps
from demoreel.jobs.tasks import Executor, Job
from demoreel.jobs.watching import watch_of
from demoreel.model.dataset import Dataset
from demoreel.model.errors import DamagedDataError, DemoreelError, UsageError
from demoreel.model.notes import Note
from demoreel.model.wording import byte_size, some_of
from demoreel.sidecar.checksums import check_source
from demoreel.storage.source_file import SourceChangedError, source_changed
from demoreel.storage.staging import Staging, finish_pending_change, free_bytes

_OUT_OF_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_AMPLE_SPACE = 100
"""With this many times the source's size free, the output's is not worth estimating."""


@dataclass(frozen=True)
class Request:
    """The dataset and the options have been through `jobs.preparing`."""

    dataset: Dataset
    destination: Path
    format: str
    options: WriteOptions
    workers: int | None = None
    """The default is as many as the machine or the cluster has CPUs."""
    overwrite: bool = False
    skip_bad: bool = False
    dry_run: bool = False
    verify: Callable[[Report], None] | None = None
    """This is given the finished output before it is published. If it raises, the output is
    discarded.
    """
    shard: Shard | None = None
    on_ray: bool = False
    ray_address: str | None = None
    staging: Staging | None = None
    """The caller passes the destination's staging if it holds the lock already."""
    in_place: bool = False
    """This allows the dataset to be read from the destination, which is then rewritten."""
    command: str | None = None
    """`Staging.outcome` finds the report under this text, which by default is the plan."""
    also_delete: tuple[Path, ...] = ()
    """These are deleted in the same transaction, as a recorder's episodes are."""
    extend: Callable[[Writer], Writer] | None = None
    """This wraps the format's writer, to add files that appear together with the dataset."""


def run_write(request: Request, observer: Observer) -> Report:
    started = time.monotonic()
    dataset = request.dataset
    staging = request.staging or Staging(request.destination, request.options.single_file)
    make_writer = find_writer(request.format)
    if not dataset:
        raise UsageError(f"{dataset.path}: there are no episodes to write.")
    try:
        finish_pending_change(request.destination)
        for source in () if request.in_place else dataset.inputs or [dataset.path]:
            check_location(request.destination, source)
        if request.dry_run or request.shard or not staging.has_work:
            check_replaceable(request.destination, request.overwrite)
        parts = cut_parts(dataset)
        writer = make_writer(dataset, request.options)
        writer = request.extend(writer) if request.extend else writer
        job = Job(dataset, writer, request.skip_bad)
        plan = fingerprint(dataset, request.format, request.options, writer.versions)
        journal = Journal(staging, plan, parts, request.command)
        if request.shard:
            parts = request.shard.of(parts)
        planned = _plan(request, job, parts)
        observer.announce([*planned.notes, *_check_space(planned, journal)])
        if request.dry_run:
            journal.check_resumable(request.overwrite)
            return planned

        def build() -> Report:
            with _executor(request, job, parts, staging) as executor:
                built = Steps(job, journal, executor, observer).run(parts, request.options, planned)
            watch_of(dataset.source).check()
            if cut_parts(dataset) != parts:
                raise source_changed(dataset.path)
            if not request.in_place:
                checked = check_source(dataset, always=bool(request.verify), skip_bad=job.skip_bad)
                built = replace(built, notes=[*built.notes, *checked])
            if request.verify:
                _verify(request.verify, built, staging)
            return built

        if request.shard:
            with (
                journal.joined(request.overwrite),
                _noting_kept_parts(journal),
                _executor(request, job, parts, staging) as executor,
            ):
                report = Steps(job, journal, executor, observer).run_shard(parts, planned)
        else:
            with staging.locked():
                report = _build_and_publish(build, journal, request)
    except OSError as error:
        raise write_failure(error, staging) from error
    return replace(report, seconds=time.monotonic() - started)


def _executor(
    request: Request, job: Job, parts: list[Part], staging: Staging
) -> AbstractContextManager[Executor]:
    if request.on_ray:
        from demoreel.jobs.ray_cluster import RayExecutor

        return RayExecutor(job, staging.folder, request.ray_address, request.workers)
    return LocalExecutor(job, max(min(request.workers or usable_cpus(), len(parts)), 1))


def _verify(verify: Callable[[Report], None], built: Report, staging: Staging) -> None:
    try:
        verify(replace(built, destination=staging.staged_dataset))
    except DemoreelError:
        staging.clear()
        raise


def _plan(request: Request, job: Job, parts: list[Part]) -> Report:
    """Check what can be checked early, and say what the output will be."""
    dataset = job.dataset
    numbers = dataset.numbers
    if request.shard:
        numbers = [number for part in parts for number in numbers[part.start : part.stop]]
    damage = dataset.source.find_damage(numbers) if numbers else []
    if damage and not request.skip_bad:
        first = damage[0]
        more = f" (other corrupt files: {len(damage) - 1:,})" if len(damage) > 1 else ""
        raise DamagedDataError(first.place, first.problem + more, first.remedy)
    # Damage inside episodes is listed with them, once they have been skipped.
    warnings = [
        Note("warning", f"{found.place.relative_to(dataset.folder)}: {found.problem}")
        for found in damage
        if request.dry_run or found.place.episode is None
    ]
    if request.dry_run and damage:
        warnings.append(Note("warning", "the counts include episodes that will be skipped"))
    side_files = []
    if dataset.side_files:
        side_files = [Note("note", f"auxiliary files carried: {some_of(list(dataset.side_files))}")]
    stored_bytes = sum(part.stored_bytes for part in parts)
    estimate = None
    may_not_fit = free_bytes(request.destination) < stored_bytes * _AMPLE_SPACE
    if (request.dry_run or may_not_fit) and not request.shard:
        estimate = estimate_output(dataset, job.writer, request.dry_run, job.skip_bad)
    return Report(
        destination=request.destination,
        format=request.format,
        episodes=len(numbers),
        steps=estimate.steps if estimate else None,
        bytes=estimate.bytes if estimate else None,
        splits={name: len(members) for name, members in dataset.splits.items()},
        fields=job.writer.placements,
        notes=[*job.writer.notes, *(estimate.notes if estimate else ()), *side_files, *warnings],
        parts=len(parts),
        dry_run=request.dry_run,
    )


def _check_space(planned: Report, journal: Journal) -> list[Note]:
    """Refuse a disk that is clearly too small, and warn of a doubtful one."""
    free = free_bytes(planned.destination)
    if planned.bytes is None or free >= planned.bytes * 1.5 or journal.has_progress:
        return []
    needed = byte_size(planned.bytes)
    text = f"the output needs about {needed} of disk space, and {byte_size(free)} is free"
    if free < planned.bytes / 2 and not planned.dry_run:
        raise DemoreelError(f"{planned.destination}: {text}. Free some, or choose another disk.")
    return [Note("warning", text)]


def _build_and_publish(build: Callable[[], Report], journal: Journal, request: Request) -> Report:
    staging, destination = journal.staging, request.destination
    if report := journal.published_report():
        staging.clear()
        return replace(report, parts_reused=report.parts)
    try:
        check_replaceable(destination, request.overwrite)
        journal.check_resumable(request.overwrite)
        journal.adopt()
        with _noting_kept_parts(journal):
            report = build()
            # Hours may have passed since the first look.
            check_replaceable(destination, request.overwrite)
            change = replacement(staging, format_of(request.format))
            notes = [*report.notes, *users_files_note(destination, change.delete)]
            report = replace(report, notes=notes)
            journal.publish(report, replace(change, delete={*change.delete, *request.also_delete}))
    except BaseException:
        if not journal.has_progress:
            staging.clear()
        raise
    return report


@contextmanager
def _noting_kept_parts(journal: Journal) -> Iterator[None]:
    try:
        yield
    except SourceChangedError:
        journal.staging.clear()  # A part may hold some of each source.
        raise
    except DemoreelError as error:
        if isinstance(error, DamagedDataError):
            journal.mark_damage()
        if journal.has_progress:
            error.args = (f"{error} {_kept(journal.staging)}",)
        raise


def write_failure(error: OSError, staging: Staging) -> DemoreelError:
    if error.errno in _OUT_OF_SPACE:
        text = f"there is no room on the disk ({error.strerror}). Free some space"
    else:
        culprit = f": {error.filename}" if error.filename else ""
        text = f"{error.strerror or error}{culprit}. Check the path and its permissions"
    kept = f" {_kept(staging)}" if staging.folder.is_dir() else ""
    return DemoreelError(
        f"{staging.destination} cannot be written: {text}, then run the same command again.{kept}"
    )


def _kept(staging: Staging) -> str:
    return f"The finished parts are kept in {staging.folder}, and the next run resumes from them."
