"""`demoreel.write`."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from demoreel.api import reading
from demoreel.api.arguments import check_count, target_named
from demoreel.api.ignored_options import ignored_options
from demoreel.api.paths import PathLike, Paths, real_path
from demoreel.contract.options import WriteOptions
from demoreel.jobs.plan import Shard
from demoreel.jobs.preparing import prepare_dataset, prepare_options
from demoreel.jobs.report import Report
from demoreel.jobs.write import Request, run_write
from demoreel.model.dataset import Dataset
from demoreel.model.errors import UsageError, check_choice
from demoreel.reporting.progress import StderrProgress
from demoreel.reporting.report_text import skipped_notes


def write(
    source: Dataset | Paths,
    destination: PathLike,
    format: str = "lerobot",
    *,
    codec: str | None = None,
    quality: str | None = None,
    jpeg_quality: int | None = None,
    images: bool = False,
    names: str = "standard",
    workers: int | None = None,
    executor: str = "local",
    ray_address: str | None = None,
    part: str | None = None,
    overwrite: bool = False,
    skip_bad: bool = False,
    verify: bool = False,
    dry_run: bool = False,
    quiet: bool = False,
) -> Report:
    """Write `source` to `destination`, which appears only once it is whole.

    After an interruption the same call resumes from the finished parts. Assumptions and
    warnings go to stderr, and are in the report.

    Args:
        format: `"lerobot"` (v3.0), `"lerobot-v2.1"`, `"rlds"`, `"aloha"`, `"robomimic"` or
            `"zarr"`.
        codec: `"h264"`, `"av1"`, `"hevc"`, or `"copy"` to put JPEG frames into the video as they
            are. By default video is copied, or else H.264.
        quality: `"low"`, `"normal"`, `"high"` or `"lossless"`.
        jpeg_quality: 1 to 100, for frames that have to become JPEG.
        images: Store cameras as image columns that keep the source's bytes, not as video.
        names: `"standard"`, `"openx"` or `"source"`.
        workers: Processes to use. By default, one for each CPU that this process may use. On
            Ray, the most tasks in flight.
        executor: `"local"`, or `"ray"` for a cluster whose nodes all mount `destination`.
        ray_address: The cluster's address. By default Ray finds one, or starts one.
        part: `"I/N"`. Write only this share of the parts, as one job of an array. The same call
            without `part` then does what is left, and makes the output appear.
        overwrite: Replace a dataset at `destination`, or another plan's unfinished work.
        skip_bad: Leave out damaged episodes and list them, instead of stopping.
        verify: Read the output back and compare it with `source` before it appears.
        dry_run: Check and plan, but write nothing.
        quiet: Show no progress.
    """
    check_count("--workers", workers)
    check_choice("executor", executor)
    if ray_address is not None and executor != "ray":
        raise UsageError("--ray-address has no use without --executor ray. Add that.")
    shard = None if part is None else Shard.parse(part)
    path = real_path(destination)
    options = WriteOptions(codec, quality, images, names, jpeg_quality)
    target_named(format)
    return write_dataset(
        source if isinstance(source, Dataset) else reading.open(source, skip_bad=skip_bad),
        path,
        format,
        options,
        verify=verify,
        quiet=quiet,
        workers=workers,
        overwrite=overwrite,
        skip_bad=skip_bad,
        dry_run=dry_run,
        shard=shard,
        on_ray=executor == "ray",
        ray_address=ray_address,
    )


def write_dataset(
    dataset: Dataset,
    path: Path,
    format: str,
    options: WriteOptions,
    *,
    verify: bool = False,
    quiet: bool = False,
    **running: Any,
) -> Report:
    """Write as `write` does, for callers that set further fields of `jobs.write.Request`."""
    given, dataset = dataset, prepare_dataset(dataset, format)
    ignored = ignored_options(options, target_named(format), dataset)
    dataset = replace(dataset, notes=(*dataset.notes, *ignored))
    options = prepare_options(options, dataset, format, path)
    request = Request(dataset, path, format, options, **running)
    if verify:
        workers = None if request.on_ray else request.workers
        request = replace(request, verify=partial(verify_output, given, workers, quiet))
    with StderrProgress(quiet) as progress:
        report = run_write(request, progress)
        progress.announce([*report.notes, *skipped_notes(report.skipped)])
    return report


def verify_output(dataset: Dataset, workers: int | None, quiet: bool, report: Report) -> None:
    from demoreel.api.comparing import verify

    verify(dataset, report, workers=workers, quiet=quiet)
