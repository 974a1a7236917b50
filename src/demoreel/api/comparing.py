"""Compare two datasets, or an output with its source."""

from __future__ import annotations

import math

from demoreel.api.arguments import worker_count
from demoreel.api.paths import Paths
from demoreel.api.reading import as_dataset
from demoreel.comparing.datasets import Match, compare
from demoreel.comparing.fields import match_fields, match_written
from demoreel.comparing.order import pair_episodes
from demoreel.comparing.result import Comparison
from demoreel.edit.image_sizes import settle_image_sizes
from demoreel.formats.registry import find_target
from demoreel.jobs.report import Report
from demoreel.model.column import Column
from demoreel.model.dataset import Dataset
from demoreel.model.errors import DemoreelError, UsageError
from demoreel.model.label_columns import with_labels
from demoreel.reporting.progress import StderrProgress


def diff(
    a: Dataset | Paths,
    b: Dataset | Paths,
    *,
    min_psnr: float = 0,
    workers: int | None = None,
    quiet: bool = False,
) -> Comparison:
    """Compare two datasets of any formats: numbers and text exactly, frames up to codec loss.

    Args:
        a: A dataset, or anything that `demoreel.open` takes.
        b: The dataset to compare it with.
        min_psnr: A frame below this many dB differs, even by codec loss. `math.inf` allows
            none.
        workers: The number of threads. By default there is one for each usable CPU.
        quiet: Show no progress.

    Returns:
        The comparison. Its `same` is the verdict, and `first` is the first difference.

    Raises:
        UsageError: An argument is wrong.
        DemoreelError: A dataset cannot be opened.

    Example:
        ```python
        import demoreel

        data = demoreel.open("build/demo/lerobot")[:2]
        comparison = demoreel.diff(data, demoreel.edit.set_task(data, "wave"))
        print(comparison.same, comparison.first)
        ```
    """
    if not min_psnr >= 0:
        raise UsageError(f"--min-psnr cannot be {min_psnr:g}. Give decibels, such as 35, or inf.")
    threads = worker_count(workers)
    a, b = with_labels(as_dataset(a)), with_labels(as_dataset(b))
    fields = match_fields(a, b)
    match = Match(a, b, fields, pair_episodes(a, b, fields), lambda _: min_psnr)
    with StderrProgress(quiet) as progress:
        return compare(match, threads, progress)


def verify(
    dataset: Dataset, report: Report, *, workers: int | None = None, quiet: bool = False
) -> Comparison:
    """Read back what `report` says was written from `dataset`, and raise if anything differs.

    `dataset` is the source as the user gave it. No step of the write is applied to it.
    """
    skipped = {episode.episode for episode in report.skipped}
    order = find_target(report.format).episode_order(dataset)
    kept = [position for position, n in enumerate(dataset.numbers) if n not in skipped]
    source = settle_image_sizes(dataset.subset(kept, {"edit": "skip"}) if skipped else dataset)
    source = with_labels(source)
    positions = {old: new for new, old in enumerate(kept)}
    output = as_dataset(report.destination)
    written = (positions[old] for old in order if old in positions)
    episodes = list(zip(written, range(len(output)), strict=False))
    match = Match(source, output, match_written(source, output, report.fields), episodes, _floor)
    with StderrProgress(quiet) as progress:
        comparison = compare(match, worker_count(workers), progress, first_only=True)
    if comparison.first:
        raise DemoreelError(
            f"The output (B) does not match {dataset.path} (A): {comparison.first}. Unless the "
            "source changed meanwhile or the disk is failing, this is a fault in demoreel; "
            "please report it."
        )
    return comparison


def _floor(written: Column) -> float:
    """Return the least PSNR to accept. Frames stored as arrays or as PNG have no codec loss."""
    if written.image_files():
        return math.inf if written.image_files(["png"]) else 0
    compressed = written.field.encoded or written.field.video or written.stored() is not None
    return 0 if compressed else math.inf
