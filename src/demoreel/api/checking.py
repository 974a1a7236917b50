"""Check a dataset, and write a repaired copy of it."""

from __future__ import annotations

import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from demoreel import edit
from demoreel.api import reading as opening
from demoreel.api.arguments import target_named, worker_count
from demoreel.api.command_line import source_words
from demoreel.api.no_copy import no_copy_folder, open_no_copy
from demoreel.api.paths import PathLike, Paths, reading_from, real_path, source_paths
from demoreel.api.writing import write
from demoreel.checking.meaning import outside_limits
from demoreel.checking.repair import RepairReport, is_loss, without_losses
from demoreel.checking.result import CheckReport
from demoreel.checking.run import run_checks, tidied
from demoreel.contract.checks import FormatChecks, Salvage
from demoreel.contract.findings import KINDS, Finding, found
from demoreel.contract.number_images import with_cameras
from demoreel.contract.reader import ReadOptions
from demoreel.formats.registry import find_format, format_named, own_target
from demoreel.jobs.destination import check_location, check_replaceable
from demoreel.model.dataset import Dataset
from demoreel.model.errors import DamagedDataError, DemoreelError, UsageError
from demoreel.model.label_columns import with_labels
from demoreel.model.wording import listed_names
from demoreel.options import READING, given_options
from demoreel.reporting.progress import StderrProgress
from demoreel.sidecar.source import with_sidecar
from demoreel.storage.staging import Staging
from demoreel.trainers import lerobot
from demoreel.trainers.adapting import judge_fit
from demoreel.trainers.record import record_at
from demoreel.trainers.registry import find_trainer


def check(
    source: Dataset | Paths,
    *,
    deep: bool = False,
    trainer: str | None = None,
    episodes: str | Iterable[int] | None = None,
    workers: int | None = None,
    quiet: bool = False,
    fps: float | None = None,
    robot: str | None = None,
    bgr: str | Sequence[str] | None = None,
    follow_links: bool = False,
    topics: PathLike | None = None,
    urdf: PathLike | None = None,
    embodiment: PathLike | None = None,
    map: PathLike | None = None,
    keep_files: str | Sequence[str] = (),
) -> CheckReport:
    """Look for corruption in a dataset. One that cannot be opened gives findings too.

    The reading options are for a path. Of an edited `Dataset`, the episodes are checked but not
    the files behind them.

    Args:
        source: A dataset, or anything that `demoreel.open` takes.
        deep: Also decode every frame, verify the sidecar's checksums and estimate lags.
        trainer: Also say whether this trainer, such as `"openpi"`, takes the dataset as it is.
        episodes: Read only these episodes, such as `"0-9,15"`.
        workers: The number of processes. By default there is one for each usable CPU.
        quiet: Show no progress.
        fps: As in `demoreel.open`.
        robot: As in `demoreel.open`.
        bgr: As in `demoreel.open`.
        follow_links: As in `demoreel.open`.
        topics: As in `demoreel.open`.
        urdf: A URDF file, whose joint limits the values must keep to.
        embodiment: As in `demoreel.open`.
        map: As in `demoreel.open`.
        keep_files: As in `demoreel.open`.

    Returns:
        The findings. The report's `ok` is true if none is an error.

    Raises:
        UsageError: An argument is wrong.
        DemoreelError: The path holds no dataset at all.

    Example:
        ```python
        import demoreel

        report = demoreel.check("build/demo/lerobot")
        print(report.ok, [finding.code for finding in report.findings])
        ```
    """
    reading, workers = given_options(locals(), READING), worker_count(workers)
    if isinstance(source, Dataset):
        opening.refuse_reading_options(reading)
    if trainer is not None:
        find_trainer(trainer)
    if folder := no_copy_folder(source):
        options = {"deep": deep, "episodes": episodes, "quiet": quiet, "urdf": urdf}
        return _check_no_copy(folder, trainer, workers=workers, **options, **reading)
    dataset = source if isinstance(source, Dataset) else _open(source, reading)
    if isinstance(dataset, CheckReport):
        return replace(dataset, deep=deep, trainer=trainer)
    chosen = dataset if episodes is None else edit.select(dataset, episodes=episodes)
    with StderrProgress(quiet) as progress:
        findings, steps = run_checks(_checks_of(dataset), chosen.numbers, deep, workers, progress)
    if urdf is not None:
        findings = tidied(
            [*findings, *outside_limits(dataset, chosen.numbers, urdf)], dataset.folder
        )
    # No SRC names an edited dataset, and a command for the unedited one would mislead.
    words = None if dataset is source and dataset.edited else source_words(source, dataset, reading)
    verdicts, command = judge_fit(dataset, trainer, findings, words) if trainer else ([], None)
    return CheckReport(
        path=dataset.path,
        format=dataset.format,
        episodes=len(chosen),
        steps=steps,
        deep=deep,
        findings=tidied([*findings, *verdicts], dataset.folder) if verdicts else findings,
        trainer=trainer,
        command=command,
    )


def repair(
    source: Paths,
    destination: PathLike,
    format: str | None = None,
    *,
    drop: str | Sequence[str] = (),
    workers: int | None = None,
    overwrite: bool = False,
    dry_run: bool = False,
    quiet: bool = False,
    fps: float | None = None,
    robot: str | None = None,
    bgr: str | Sequence[str] | None = None,
    follow_links: bool = False,
    topics: PathLike | None = None,
    embodiment: PathLike | None = None,
    map: PathLike | None = None,
    keep_files: str | Sequence[str] = (),
) -> RepairReport:
    """Write a valid copy of what can be saved. No value is made up, and the source stays.

    Args:
        source: Anything that `demoreel.open` takes.
        destination: Where to write the copy.
        format: The format to write, as in `demoreel.write`. By default it is the source's.
        drop: Fields to leave out, so that their corruption costs no episode.
        workers: The number of processes. By default there is one for each usable CPU.
        overwrite: Replace a dataset at `destination`.
        dry_run: Check and plan, but write nothing.
        quiet: Show no progress. Notes are still logged.
        fps: As in `demoreel.open`.
        robot: As in `demoreel.open`.
        bgr: As in `demoreel.open`.
        follow_links: As in `demoreel.open`.
        topics: As in `demoreel.open`.
        embodiment: As in `demoreel.open`.
        map: As in `demoreel.open`.
        keep_files: As in `demoreel.open`.

    Returns:
        A report of what was fixed, what was left out and what remains.

    Raises:
        UsageError: An argument is wrong.
        DemoreelError: Nothing can be saved, or `destination` is taken.

    Example:
        ```python
        import demoreel

        report = demoreel.repair("build/demo/lerobot", "repaired")
        print(report.kept, report.lost)
        ```
    """
    reading = given_options(locals(), READING)
    running: dict[str, Any] = {"workers": workers, "quiet": quiet}
    with tempfile.TemporaryDirectory(prefix="demoreel-repair-") as scratch:
        salvage = _salvage(source, reading, Path(scratch))
        dataset = salvage.dataset if salvage else opening.open(source, skip_bad=True, **reading)
        # The deep check may take hours, so what the write would refuse is refused first.
        format = target_named(format or own_target(dataset)).name
        _check_destination(real_path(destination), dataset, overwrite)
        narrowed = edit.drop(dataset, drop) if listed_names(drop) else dataset
        dropped = dataset.schema.keys() - narrowed.schema.keys()
        now = [f for f in check(dataset, deep=True, **running).findings if f.field not in dropped]
        before = check(source, **running, **reading).findings if salvage else ()
        losses = [finding for finding in now if is_loss(finding)]
        valid = without_losses(narrowed, losses)
        written = write(
            valid,
            destination,
            format,
            overwrite=overwrite,
            dry_run=dry_run,
            skip_bad=True,
            **running,
        )
    skipped = {entry.episode: entry for entry in written.skipped}
    losses += [
        Finding("unreadable-episode", "error", e.problem, episode=n) for n, e in skipped.items()
    ]
    kept = [number for number in valid.numbers if number not in skipped]
    there = {None, *kept}
    left = [f for f in now if f.episode in there and f.severity != "info" and not is_loss(f)]
    mended = [f for f in (*before, *left) if f.episode in there and KINDS[f.code].repair == "fixes"]
    return RepairReport(
        mended=tidied(mended, dataset.folder),
        lost=tidied([*losses, *(salvage.lost if salvage else ())], dataset.folder),
        remaining=[finding for finding in left if KINDS[finding.code].repair != "fixes"],
        kept=kept,
        written=written,
    )


def _check_destination(destination: Path, dataset: Dataset, overwrite: bool) -> None:
    for source in dataset.inputs or [dataset.path]:
        check_location(destination, source)
    # With unfinished work beside it, only the write can tell whether the output is its own.
    check_replaceable(destination, overwrite or Staging(destination).folder.exists())


def _check_no_copy(folder: Path, trainer: str | None, **options: Any) -> CheckReport:
    """Check the episodes that the folder lists, in their source and with their edits."""
    report, record = check(open_no_copy(folder).dataset, **options), record_at(folder)
    verdicts = []
    if trainer and find_trainer(trainer) is not lerobot.TRAINER:
        text = f"{trainer}: it needs a copy. Prepare one from the source, {report.path}"
        verdicts.append(found("trainer-refuses", text))
    elif trainer and record:
        verdicts.append(
            found("note", f"{trainer}: it was prepared for this command: {record.command}")
        )
    return replace(report, path=folder, findings=[*report.findings, *verdicts], trainer=trainer)


def _open(source: Paths, reading: dict[str, Any]) -> Dataset | CheckReport:
    """Open the dataset, or report why that fails. A path with no dataset at all raises."""
    with reading_from(source):
        path = source_paths(source)[0]
        format = find_format(path, ReadOptions(map=reading.get("map")))
    try:
        return opening.open(source, skip_bad=True, **reading)
    except UsageError:
        raise
    except DemoreelError as error:
        place = error.place if isinstance(error, DamagedDataError) else None
        text = f"{error.problem}. {error.remedy}" if isinstance(error, DamagedDataError) else error
        findings = list(format.checks().explain_failure(path))
        findings = findings or [found("unreadable-dataset", str(text), place)]
    findings = tidied(findings, path.parent if path.is_file() else path)
    return CheckReport(path=path, format=None, episodes=0, steps=0, deep=False, findings=findings)


def _checks_of(dataset: Dataset) -> FormatChecks:
    source: Any = dataset.source
    while hasattr(source, "inner"):
        source = source.inner
    format = None if dataset.edited else format_named(dataset.format)
    kind = format.checks() if format else FormatChecks
    return kind(dataset, source)


def _salvage(source: Paths, reading: dict[str, Any], scratch: Path) -> Salvage | None:
    with reading_from(source):
        path, *others = source_paths(source)
        reopen = None if others else find_format(path, ReadOptions(map=reading.get("map"))).salvage
    bgr = reading.get("bgr")
    options = ReadOptions(bgr=None if bgr is None else listed_names(bgr))
    salvage = reopen(path, options, scratch) if reopen else None
    if salvage is None:
        return None
    dataset = with_sidecar(salvage.dataset, listed_names(reading.get("keep_files", ())))
    dataset = with_labels(with_cameras(dataset, options.bgr))
    declared = opening.declare(dataset, reading.get("fps"), reading.get("robot"))
    return salvage._replace(dataset=declared)
