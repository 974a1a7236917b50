"""Change a dataset in place: write what differs, then commit it in one transaction."""

from __future__ import annotations

import filecmp
import os
import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from demoreel.contract.auxiliary_files import (
    BEFORE_EDIT,
    is_prepared,
    is_read_by_trainers,
    refers_to_episodes,
)
from demoreel.contract.format import Format, Target
from demoreel.contract.options import WriteOptions
from demoreel.contract.outputs import sample_episodes
from demoreel.contract.updating import Change, EpisodeChange, FilePlan
from demoreel.formats.registry import find_target, own_target
from demoreel.jobs.changes import has_same_numbers
from demoreel.jobs.destination import dataset_files, format_at, format_of, markers_at
from demoreel.jobs.estimate import estimate_output
from demoreel.jobs.journal import Journal
from demoreel.jobs.local import LocalExecutor
from demoreel.jobs.observer import Observer
from demoreel.jobs.plan import cut_parts, fingerprint
from demoreel.jobs.preparing import prepare_options
from demoreel.jobs.processes import usable_cpus
from demoreel.jobs.report import FileChanges, Report
from demoreel.jobs.steps import Steps, linked_view
from demoreel.jobs.tasks import Job
from demoreel.model.dataset import Dataset
from demoreel.model.errors import DamagedDataError, DemoreelError, UsageError
from demoreel.model.notes import UNREAD, Note, without_topic
from demoreel.model.wording import some_of
from demoreel.sidecar.checksums import check_source
from demoreel.sidecar.reader import SIDECAR_FILE, SIDECAR_FOLDER, Sidecar
from demoreel.storage import transaction
from demoreel.storage.cloning import copy_file
from demoreel.storage.source_file import is_remote
from demoreel.storage.staging import Staging


@dataclass(frozen=True)
class Update:
    """This is a change to `stored`, whose lock the caller holds unless it is a dry run."""

    staging: Staging
    stored: Dataset
    dataset: Dataset
    """This is what the files are to hold, in the order that the format stores it."""
    episodes: Sequence[EpisodeChange]
    options: WriteOptions
    command: str | None = None
    """`Staging.outcome` finds the report under this text, which by default is the plan."""
    workers: int | None = None
    skip_bad: bool = False
    dry_run: bool = False
    verify: Callable[[Report], None] | None = None
    also_delete: tuple[Path, ...] = ()


def staging_for(stored: Dataset) -> Staging:
    """Return the staging of the file or folder that a write of this dataset would have named."""
    path = stored.path
    if is_remote(path):
        raise UsageError(f"{path} is remote, so it cannot change in place. Write an edited copy.")
    if stored.inputs:
        raise UsageError(
            f"{path} holds several datasets or loose files, and only one dataset can change in "
            "place. Name one, or write an edited copy."
        )
    sidecar = Sidecar.find(path)
    is_inside = sidecar and stored.provenance and sidecar.root == path.parent
    root = (path.parent if is_inside else path).resolve()
    return Staging(root, single_file=root.is_file())


def target_for(stored: Dataset) -> tuple[Format, Target]:
    try:
        name = own_target(stored)
    except UsageError:
        raise UsageError(
            f"{stored.path} is {stored.format} data, which demoreel reads but does not write, so "
            "it cannot change in place. Convert it first."
        ) from None
    return format_of(name), find_target(name)


def run_update(update: Update, observer: Observer) -> Report:
    staging, dataset = update.staging, update.dataset
    format, target = target_for(update.stored)
    if not dataset:
        raise UsageError(f"{staging.destination}: no episode would be left, so nothing changed.")
    own = check_updatable(update.stored, staging)
    # The transaction checks the other folders, once it is known which of them change.
    transaction.check_permissions(staging.home, [staging.home / SIDECAR_FILE])
    untouched = _untouched_files(update)
    carried = {n: p for n, p in dataset.side_files.items() if p not in untouched}
    # The user's other files stay where they are, so no note need say that they are not carried.
    dataset = replace(
        dataset, side_files=carried, notes=without_topic(dataset.notes, "other-files")
    )
    options = prepare_options(update.options, dataset, target.name, staging.destination)
    options = replace(options, numbers=_kept_numbers(update) if target.keeps_numbers else ())
    change = Change(staging.home, update.stored, dataset, update.episodes)
    updater = None if options.single_file else target.make_updater(change, options)
    writer = updater.writer if updater else target.load_writer()(dataset, options)
    job = Job(dataset, writer, update.skip_bad, change=change, updater=updater)
    parts = cut_parts(dataset)
    notes = list(writer.notes)
    if updater is None:
        text = f"{target.name} data cannot take this change file by file, so all of it is rewritten"
        notes.append(Note("note", text))
    planned = Report(
        destination=staging.destination,
        format=target.name,
        episodes=len(dataset),
        steps=None,
        bytes=None,
        splits={name: len(members) for name, members in dataset.splits.items()},
        fields=writer.placements,
        notes=notes,
        parts=len(parts),
        dry_run=update.dry_run,
    )
    observer.announce(notes)
    if update.dry_run:
        return _dry_run(update, job, own, planned)

    plan = fingerprint(dataset, target.name, options, writer.versions)
    stamp = update.stored.source.fingerprint(update.stored.numbers)
    journal = Journal(staging, f"{plan} in place of {stamp}", parts, update.command)
    try:
        journal.adopt()
        count = min(update.workers or usable_cpus(), len(parts))
        with LocalExecutor(job, count) as executor:
            steps = Steps(job, journal, executor, observer)
            report = steps.run(parts, options, planned)
        if cut_parts(dataset) != parts:
            staging.clear()
            raise DemoreelError(
                f"{dataset.path} changed while it was being read, so nothing was written. "
                "Run the same command again once nothing else is writing there."
            )
        if update.verify:
            _verify(update.verify, report, staging, steps.file_plan)
        # No link to a file of the dataset may outlive a kill after the commit.
        shutil.rmtree(staging.folder / "view", ignore_errors=True)
        files, renames = _settle(update, own, steps.file_plan, format)
        report = replace(
            report,
            files=files,
            bytes=sum(files.written.values()),
            notes=[*report.notes, *_check_stored(update, renames)],
        )
        journal.publish(report, renames)
    except DemoreelError:
        # The dataset is as it was, and the next command is unlikely to be this one.
        staging.clear()
        raise
    return report


def _kept_numbers(update: Update) -> tuple[int, ...]:
    """Return the episodes' numbers if those have gaps and no episode leaves or moves."""
    numbers = list(update.stored.numbers)
    previous = [episode.previous for episode in update.episodes]
    if numbers == list(range(len(numbers))) or previous[: len(numbers)] != numbers:
        return ()
    return (*numbers, *(numbers[-1] + 1 + n for n in range(len(previous) - len(numbers))))


def _check_stored(update: Update, change: transaction.Change) -> list[Note]:
    """Raise rather than give new checksums to values from a file that fails its own."""
    stored, staging = update.stored, update.staging
    if update.verify:
        return check_source(stored, always=True)
    rewritten = set(map(staging.final_path, transaction.files_below(staging.output)))
    # Deleting a corrupt episode is a remedy, though another episode may take its file's name.
    staying = {episode.previous for episode in update.episodes}
    if not staying.issuperset(stored.numbers):
        files = {
            number: _file_of(stored, position) for position, number in enumerate(stored.numbers)
        }
        rewritten -= set(files.values()) - {files[n] for n in staying if n is not None}
    only = rewritten.intersection(change.delete)
    notes = check_source(stored, skip_bad=update.skip_bad, only=only)
    return [note for note in notes if note.kind == "warning"]


def _file_of(dataset: Dataset, position: int) -> Path:
    try:
        return dataset.folder / dataset[position].origin.file
    except DamagedDataError as damage:
        return damage.place.file or dataset.path


def check_updatable(stored: Dataset, staging: Staging) -> set[Path]:
    """Return the dataset's files, or raise if replacing them would lose or double anything."""
    root, (format, target) = staging.destination, target_for(stored)
    if format_at(root) is not format or (root.is_file() and not target.file_suffixes):
        raise UsageError(
            f"{root} is not a whole dataset in the layout that demoreel writes, so it cannot "
            "change in place. Name the dataset's own folder, or write an edited copy."
        )
    if (staging.home / SIDECAR_FILE).exists() and stored.provenance is None:
        raise DemoreelError(
            f"{staging.home / SIDECAR_FILE} cannot be used, and a change would replace it. "
            "Restore it from a good copy, or delete it to go on without what it holds."
        )
    own = dataset_files(root, format)
    # Where no schema is declared, each episode may hold arrays of its own.
    episodes = list(sample_episodes(stored, len(stored) if format.episode_suffixes else 1))
    if format.episode_suffixes and root.is_dir():
        files = {stored.folder.resolve() / episode.origin.file for episode in episodes}
        _check_episode_files(stored, root, files, own)
    for notes in (stored.notes, *(episode.notes for episode in episodes)):
        if note := next((note for note in notes if note.topic == UNREAD), None):
            raise DemoreelError(
                f"{root} holds data that demoreel does not read, and a change in place would lose "
                f"it ({note.text}). Write an edited copy."
            )
    return own


def _check_episode_files(stored: Dataset, root: Path, files: set[Path], own: set[Path]) -> None:
    """Raise unless a write of `stored` would replace just the files that it is read from."""
    format, target = target_for(stored)
    others = {path for path in own - files if path.suffix.lower() in format.episode_suffixes}
    if others and stored.path.is_file():
        raise UsageError(
            f"{stored.path} is only one file of the dataset in {root}, so it cannot change in "
            "place. Name the folder, or write an edited copy."
        )
    if strays := sorted(files - own):
        raise UsageError(
            f"{strays[0]} is not named as demoreel names such files, so the dataset cannot change "
            "in place. Write an edited copy."
        )
    if target.file_suffixes and len(files) > 1:
        raise UsageError(
            f"{root} holds {some_of(sorted(file.name for file in files))}, which a change in place "
            "would join into one file. Name one of them, or write an edited copy."
        )


def _replaceable(update: Update, own: set[Path], plan: FilePlan | None) -> set[Path]:
    """Return the files that the change accounts for. A stray one is neither read nor deleted."""
    home = update.staging.home
    if plan and plan.used is not None:
        ours = {home / SIDECAR_FILE, *(home / name for name in plan.used)}
        inside = [path for path in own if home in path.parents]
        ours |= {path for path in inside if is_prepared(path.relative_to(home).as_posix())}
        own = {path for path in own if path in ours or home / SIDECAR_FOLDER in path.parents}
    return (own | set(_auxiliary_files(update).values())) - _untouched_files(update)


def _auxiliary_files(update: Update) -> dict[str, Path]:
    """Return the stored auxiliary files that lie where trainers or people read them."""
    home, files = update.staging.home, update.stored.side_files
    inside = {name: path for name, path in files.items() if home in path.parents}
    return {n: path for n, path in inside.items() if home / SIDECAR_FOLDER not in path.parents}


def _untouched_files(update: Update) -> set[Path]:
    """Return the auxiliary files that still hold, and that no writer writes."""
    same_steps = has_same_numbers(update.stored, update.dataset, update.episodes)
    return {
        path
        for name, path in _auxiliary_files(update).items()
        if update.dataset.side_files.get(name) == path
        and (same_steps if refers_to_episodes(name) else not is_read_by_trainers(name))
    }


def _settle(
    update: Update, own: set[Path], plan: FilePlan | None, format: Format
) -> tuple[FileChanges, transaction.Change]:
    """Drop the staged files that are already there, and return what is left to do."""
    staging = update.staging
    kept = {
        staging.home / old: staging.home / new for new, old in (plan.kept if plan else {}).items()
    }
    going = _replaceable(update, own, plan) - kept.keys()
    markers = [*markers_at(staging.destination)]
    if plan is None:
        markers += map(staging.final_path, format.markers(staging.staged_dataset))
    written = {}
    for staged in sorted(transaction.files_below(staging.output)):
        path = staging.final_path(staged)
        if path in going and path.name != SIDECAR_FILE and filecmp.cmp(staged, path, shallow=False):
            staged.unlink()
            going.remove(path)
            kept[path] = path
        else:
            written[path] = staged.stat().st_size
    moves = {old: new for old, new in kept.items() if old != new}
    files = _describe(staging, written, going - written.keys(), kept)
    return files, transaction.Change({*going, *update.also_delete}, moves, markers)


def _dry_run(update: Update, job: Job, own: set[Path], planned: Report) -> Report:
    """Report what would change. A rewritten file is taken to keep its size."""
    home, plan = update.staging.home, job.updater.plan_files() if job.updater else None
    kept = {home / old: home / new for new, old in (plan.kept if plan else {}).items()}
    going = _replaceable(update, own, plan) - kept.keys()
    auxiliary = _auxiliary_files(update)
    going -= {path for n, path in auxiliary.items() if update.dataset.side_files.get(n) == path}
    deleted = {home / name for name in plan.deleted} if plan else set()
    deleted |= {
        path for n, path in auxiliary.items() if BEFORE_EDIT + n in update.dataset.side_files
    }
    written = {path: path.stat().st_size for path in sorted(going - deleted)}
    new = [position for position, e in enumerate(update.episodes) if e.previous is None]
    added = update.dataset.subset(new, {})
    estimate = estimate_output(added, job.writer, True, job.skip_bad) if new else None
    files = _describe(update.staging, written, deleted, kept)
    return replace(
        planned, files=files, bytes=sum(written.values()) + (estimate.bytes if estimate else 0)
    )


def _describe(
    staging: Staging,
    written: Mapping[Path, int],
    deleted: Iterable[Path],
    kept: Mapping[Path, Path],
) -> FileChanges:
    folder = staging.destination if staging.destination.is_dir() else staging.destination.parent

    def name(path: Path) -> str:
        return path.relative_to(folder).as_posix()

    return FileChanges(
        written={name(path): size for path, size in written.items()},
        deleted={name(path): path.lstat().st_size for path in sorted(deleted)},
        renamed={name(old): name(new) for old, new in kept.items() if old != new},
        kept=len(kept),
        kept_bytes=sum(path.stat().st_size for path in kept),
    )


def _verify(
    verify: Callable[[Report], None], report: Report, staging: Staging, plan: FilePlan | None
) -> None:
    if plan is None:
        verify(replace(report, destination=staging.staged_dataset))
        return
    verify(replace(report, destination=linked_view(staging, plan, _link_or_copy)))


def _link_or_copy(original: Path, path: Path) -> None:
    try:
        os.link(original.resolve(), path)
    except OSError:
        copy_file(original, path)
