"""Run all the checks of one dataset, in several processes if that is worth it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from demoreel.checking import lags
from demoreel.checking.comparing import Comparison
from demoreel.checking.episodes import FIGURES, EpisodeChecker, Summaries
from demoreel.checking.reader_findings import from_error, from_notes
from demoreel.contract.checks import MOMENTS, FormatChecks, Measured
from demoreel.contract.findings import SEVERITIES, Finding, found
from demoreel.jobs.collecting import batches, run_all
from demoreel.jobs.observer import Observer
from demoreel.jobs.tasks import Tick
from demoreel.model.column import Array
from demoreel.model.errors import DemoreelError, Place
from demoreel.model.field import Role
from demoreel.sidecar.checksums import listed_files, sha256_of
from demoreel.sidecar.reader import ListedFile
from demoreel.storage.source_file import SourceFile

_SMALLEST_QUICK_BATCH = 50
_FILE_BATCHES_PER_WORKER = 16
_VAGUE = ("unreadable-episode", "unreadable-field")


def _check_files(_job: object, _tick: Tick, files: Sequence[ListedFile]) -> Summaries:
    return Summaries([finding for file in files for finding in _check_file(file)])


def _check_file(listed: ListedFile) -> Iterator[Finding]:
    file, place = SourceFile.find(listed.path), Place(listed.path)
    if file is None:
        yield found("stale-sidecar", "the sidecar lists this file, which is gone", place)
    elif file.size != listed.size or sha256_of(file) != listed.sha256:
        text = "it has changed since demoreel wrote it; if that was meant, delete sidecar/files.*"
        yield found("changed-file", text, place)


def run_checks(
    checks: FormatChecks, numbers: Sequence[int], deep: bool, workers: int, observer: Observer
) -> tuple[list[Finding], int]:
    """Return the findings, and the number of steps that were read."""
    dataset, checker = checks.dataset, EpisodeChecker(checks, deep)
    is_all = len(numbers) == len(dataset)
    hashed = deep and is_all and dataset.provenance and not dataset.edited
    files = listed_files(dataset.path) if hashed else []
    seen = _read(checker, numbers, files, workers, observer)
    findings = [*from_notes(dataset.notes, checks, Place()), *seen.findings]
    if not dataset.schema.with_role(Role.ACTION) and Role.ACTION not in dataset.schema.vectors:
        findings.append(found("no-action", "no field holds actions"))
    if not len(dataset):
        findings.append(found("wrong-count", "the dataset has no episodes"))
    summaries, signals = seen.summaries, checker.signals
    figures = np.array([s.figures for s in summaries]).reshape(
        len(summaries), FIGURES, signals.width
    )
    measured = Measured(
        np.array([summary.number for summary in summaries], np.int64),
        np.array([summary.length for summary in summaries], np.int64),
        {name: figures[:, : len(MOMENTS), span] for name, span in signals.spans.items()},
        {name: _colour_moments(*sums) for name, sums in seen.colours.items()},
        is_whole=len(summaries) == len(dataset) > 0,
    )
    with np.errstate(all="ignore"):
        findings += Comparison(dataset, signals, summaries, figures).findings() if summaries else ()
        findings += lags.judge_pooled(seen.curves, dataset.fps)
        try:
            findings.extend(checks.of_dataset(measured))
        except DemoreelError as error:
            findings.append(from_error(error, Place(), "unreadable-dataset"))
    return tidied(findings, dataset.folder), int(measured.lengths.sum())


def tidied(findings: Iterable[Finding], folder: Path) -> list[Finding]:
    """Sort findings gravest first, and drop repeats and vague errors that others explain."""
    kept = list(dict.fromkeys(_relative(finding, folder) for finding in findings))
    precise = {(f.episode, f.field) for f in kept if f.severity == "error" and f.code not in _VAGUE}
    kept = [f for f in kept if f.code not in _VAGUE or f.field is None or _key(f) not in precise]
    firsts: dict[object, Finding] = {}
    for finding in kept:
        once = finding.episode is not None and finding.code not in ("reader-warning", "note")
        firsts.setdefault((finding.code, *_key(finding)) if once else finding, finding)
    return sorted(
        firsts.values(),
        key=lambda f: (SEVERITIES.index(f.severity), f.code, f.field or "", f.episode or 0),
    )


def _key(finding: Finding) -> tuple[int | None, str | None]:
    return finding.episode, finding.field


def _relative(finding: Finding, folder: Path) -> Finding:
    if finding.file is None:
        return finding
    inside = "." if finding.file == str(folder) else finding.file.removeprefix(f"{folder}/")
    return replace(finding, file=inside)


def _colour_moments(count: Array, total: Array, squares: Array) -> Array:
    mean = total / count
    return np.array([mean, np.sqrt(np.maximum(squares / count - mean**2, 0))])


def _read(
    checker: EpisodeChecker,
    numbers: Sequence[int],
    files: Sequence[ListedFile],
    workers: int,
    observer: Observer,
) -> Summaries:
    work: list[Callable[[EpisodeChecker, Tick], Summaries]] = [
        partial(EpisodeChecker.run, numbers=batch)
        for batch in batches(numbers, workers, 1 if checker.deep else _SMALLEST_QUICK_BATCH)
    ]
    count = min(len(files), workers * _FILE_BATCHES_PER_WORKER)
    work += [partial(_check_files, files=files[first::count]) for first in range(count)]
    seen = Summaries()
    for result in run_all(checker, work, workers, observer, ("checking", max(1, len(numbers)))):
        seen.add(result)
    return seen
