"""Change a dataset in place, or append to it."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

from demoreel.api.arguments import check_count
from demoreel.api.paths import PathLike, Paths, listed_sources
from demoreel.api.reading import as_dataset, open
from demoreel.api.writing import concluded, verify_output
from demoreel.contract.options import WriteOptions
from demoreel.jobs.appending import appended
from demoreel.jobs.changes import Changed, edited
from demoreel.jobs.destination import check_location
from demoreel.jobs.report import Report
from demoreel.jobs.update import Update, run_update, staging_for, target_for
from demoreel.jobs.write import write_failure
from demoreel.model.dataset import Dataset
from demoreel.model.errors import UsageError
from demoreel.options import IN_PLACE, given_options
from demoreel.reporting.progress import StderrProgress
from demoreel.reporting.terminal import tell
from demoreel.sidecar.checksums import check_source
from demoreel.sidecar.reader import Sidecar
from demoreel.storage.durable import json_digest
from demoreel.storage.staging import Staging

_QUALITIES = ("quality", "jpeg_quality")


def update(
    dataset: Dataset,
    *,
    quality: str | None = None,
    jpeg_quality: int | None = None,
    workers: int | None = None,
    skip_bad: bool = False,
    verify: bool = False,
    dry_run: bool = False,
    quiet: bool = False,
) -> Report:
    """Save an edited dataset over the one that it was opened from, rewriting only what differs.

    The change is atomic, and the same call resumes after an interruption. Open the dataset
    again afterwards, since `dataset` describes the old files.

    Args:
        dataset: A dataset that was opened and then edited.
        quality: The quality of frames that have to be encoded. By default it is the dataset's
            own.
        jpeg_quality: A quality from 1 to 100, for frames that have to become JPEG.
        workers: The number of processes. By default there is one for each usable CPU.
        skip_bad: Delete corrupt episodes and list them, instead of stopping.
        verify: Read the result back and compare it before anything is replaced.
        dry_run: Change nothing. The report's `files` say what would be rewritten and deleted.
        quiet: Show no progress. Notes are still logged.

    Returns:
        A report, whose `files` list what was written, renamed and deleted.

    Raises:
        UsageError: The dataset is remote, merged, or in a format that demoreel does not write.
        DemoreelError: The dataset is corrupt, locked or not writable.

    Example:
        ```python
        import demoreel

        demoreel.write("build/demo/lerobot", "updated")
        report = demoreel.update(demoreel.edit.delete(demoreel.open("updated"), [3]))
        print(report.episodes, report.files.written)
        ```
    """
    running = given_options(locals(), IN_PLACE)
    if not isinstance(dataset, Dataset):
        raise UsageError("update takes an edited dataset. Make it with demoreel.open(path).")
    staging_for(dataset)
    command = [dataset.edits, dataset.fps, dataset.robot]
    return update_with(dataset.path, lambda: dataset, command, **running)


def update_with(
    source: PathLike, edit: Callable[[], Dataset], command: Any, **running: Any
) -> Report:
    """Do as `update` does with the dataset that `edit` returns.

    `edit` is called under the lock, and not at all if a run of the same `command`, which holds
    JSON values, was killed after it had made its change.
    """
    skip_bad = running.get("skip_bad", False)
    return _run(
        source,
        lambda stored: edited(stored, edit(), target_for(stored)[1], skip_bad),
        command,
        **running,
    )


def append(
    destination: PathLike,
    sources: Dataset | Paths | Sequence[Dataset | PathLike],
    *,
    allow_missing: bool = False,
    quality: str | None = None,
    jpeg_quality: int | None = None,
    workers: int | None = None,
    skip_bad: bool = False,
    verify: bool = False,
    dry_run: bool = False,
    quiet: bool = False,
) -> Report:
    """Add episodes of any format to a dataset.

    Fields are paired as `demoreel.edit.merge` pairs them, and episodes without a split join
    `train`. The change is atomic, and the same call resumes after an interruption.

    Args:
        destination: The dataset to add to.
        sources: A dataset, a path or a glob, or a list of these.
        allow_missing: Accept a camera or an action that only one side has.
        quality: The quality of frames that have to be encoded. By default it is the dataset's
            own.
        jpeg_quality: A quality from 1 to 100, for frames that have to become JPEG.
        workers: The number of processes. By default there is one for each usable CPU.
        skip_bad: Leave out the sources' corrupt episodes and list them, instead of stopping.
        verify: Read the result back and compare it before anything is replaced.
        dry_run: Change nothing. The report's `files` say what would be rewritten and deleted.
        quiet: Show no progress. Notes are still logged.

    Returns:
        A report, whose `files` list what was written, renamed and deleted.

    Raises:
        UsageError: The sources do not fit the dataset, or demoreel cannot write its format.
        DemoreelError: A source is corrupt, or the dataset is locked or not writable.

    Example:
        ```python
        import demoreel

        data = demoreel.open("build/demo/lerobot")
        demoreel.write(data[:2], "growing")
        print(demoreel.append("growing", data[2:4]).episodes)
        ```
    """
    running = given_options(locals(), {*IN_PLACE, "allow_missing"})
    datasets = [as_dataset(source, skip_bad) for source in listed_sources(sources)]
    command = [
        (d.path, list(d.numbers), d.edits, d.fps, d.source.fingerprint(d.numbers)) for d in datasets
    ]
    return append_with(destination, datasets, command, **running)


def append_with(
    destination: PathLike,
    datasets: Sequence[Dataset],
    command: Any = None,
    *,
    allow_missing: bool = False,
    **running: Any,
) -> Report:
    """Do as `append` does, for callers that set `staging` or `also_delete` of an `Update`."""

    def change(stored: Dataset) -> Changed:
        skip_bad, verify = running.get("skip_bad", False), running.get("verify", False)
        for dataset in datasets if "staging" not in running else ():
            for path in dataset.inputs or [dataset.path]:
                check_location(stored.path.resolve(), path)
            if not running.get("dry_run"):
                for note in check_source(dataset, always=verify, skip_bad=skip_bad):
                    tell(note)
        return appended(stored, datasets, target_for(stored)[1], allow_missing, skip_bad)

    return _run(destination, change, command, **running)


def _run(
    path: PathLike,
    change: Callable[[Dataset], Changed],
    command: Any,
    *,
    staging: Staging | None = None,
    quality: str | None = None,
    jpeg_quality: int | None = None,
    verify: bool = False,
    quiet: bool = False,
    **running: Any,
) -> Report:
    started = time.monotonic()
    check_count("--workers", running.get("workers"))
    WriteOptions(quality=quality, jpeg_quality=jpeg_quality)
    first = open(path)
    staging = staging or staging_for(first)
    target_for(first)
    key = None if command is None else json_digest([command, quality, jpeg_quality])
    dry_run = running.get("dry_run", False)
    try:
        with nullcontext() if dry_run else staging.locked(), StderrProgress(quiet) as progress:
            if key and not dry_run and (outcome := staging.outcome(key)) is not None:
                staging.clear()
                report = Report.from_json(outcome)
                return replace(
                    report, parts_reused=report.parts, seconds=time.monotonic() - started
                )
            # Another process may have changed it before the lock was taken.
            stored = open(first.path.resolve())
            changed, episodes = change(stored)
            earlier = _sidecar_content(stored)
            dataset = replace(changed, edits=(*earlier.get("edits", ()), *changed.edits))
            if quality is None and jpeg_quality is None:
                quality, jpeg_quality = map(earlier.get("options", {}).get, _QUALITIES)
            if verify:
                running["verify"] = partial(verify_output, dataset, running.get("workers"), quiet)
            options = WriteOptions(quality=quality, jpeg_quality=jpeg_quality)
            report = run_update(
                Update(staging, stored, dataset, episodes, options, key, **running), progress
            )
            report = concluded(report, changed, progress)
    except OSError as error:
        raise write_failure(error, staging) from error
    return replace(report, seconds=time.monotonic() - started)


def _sidecar_content(stored: Dataset) -> Mapping[str, Any]:
    """Return demoreel.json, whose list of edits goes on and whose quality stays the default."""
    sidecar = Sidecar.find(stored.path) if stored.provenance else None
    return sidecar.content if sidecar else {}
