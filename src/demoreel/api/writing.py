"""Write a dataset in any format."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from demoreel.api.arguments import target_named, uses_ray
from demoreel.api.paths import PathLike, Paths, real_path
from demoreel.api.reading import as_dataset
from demoreel.contract.format import Target
from demoreel.contract.options import WriteOptions
from demoreel.edit.naming import is_image
from demoreel.jobs.plan import Shard
from demoreel.jobs.preparing import prepare_dataset, prepare_options
from demoreel.jobs.report import Report
from demoreel.jobs.write import Request, run_write
from demoreel.model.dataset import Dataset
from demoreel.model.notes import Note
from demoreel.options import FOR_CAMERAS, OUTPUT, OVERRIDDEN_BY, flag_name, given_options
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
    """Write a dataset in any format. The output appears only once it is whole.

    After an interruption the same call resumes from the finished parts. Assumptions, notes and
    warnings go to the logger `demoreel`, and are in the report.

    Args:
        source: A dataset, or anything that `demoreel.open` takes.
        destination: Where to write.
        format: `"lerobot"` (v3.0), `"lerobot-v2.1"`, `"rlds"`, `"aloha"`, `"robomimic"` or
            `"zarr"`.
        codec: For LeRobot, `"h264"`, `"av1"`, `"hevc"`, or `"copy"` to put JPEG frames into the
            video as they are. By default video is copied, or else encoded as H.264.
        quality: `"low"`, `"normal"`, `"high"` or `"lossless"`. By default frames are copied
            where they can be.
        jpeg_quality: A quality from 1 to 100, for frames that have to become JPEG.
        images: For LeRobot, store cameras as images that keep the source's bytes, not as video.
        names: How fields are named: `"standard"`, `"openx"` or `"source"`.
        workers: The number of processes. By default there is one for each usable CPU. On Ray it
            is the most tasks in flight.
        executor: `"local"`, or `"ray"` for a cluster whose nodes all mount `destination`.
        ray_address: The cluster's address. By default Ray finds one, or starts one.
        part: `"I/N"`, to write only this shard, as one job of an array. The same call without
            `part` then does what is left, and makes the output appear.
        overwrite: Replace a dataset at `destination`, or another plan's unfinished work.
        skip_bad: Leave out corrupt episodes and list them, instead of stopping.
        verify: Read the output back and compare it with `source` before it appears.
        dry_run: Check and plan, but write nothing.
        quiet: Show no progress. Notes are still logged.

    Returns:
        A report of what was written, with the edits and the notes.

    Raises:
        UsageError: An argument is wrong, or the format needs something that the dataset lacks.
        DamagedDataError: An episode is corrupt.
        DemoreelError: `destination` is taken or cannot be written, or verification fails.

    Example:
        ```python
        import demoreel

        data = demoreel.open("build/demo/rlds", fps=10)
        report = demoreel.write(data[:2], "written", format="lerobot")
        print(report.episodes, report.steps)
        ```
    """
    running = request_options(locals())
    path = real_path(destination)
    options = WriteOptions(codec, quality, images, names, jpeg_quality)
    target_named(format)
    dataset = as_dataset(source, skip_bad)
    return write_dataset(dataset, path, format, options, verify=verify, quiet=quiet, **running)


def request_options(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Check the running options of `write` or `prepare`, and return them as a `Request`'s."""
    part = arguments["part"]
    return {
        **given_options(arguments, ("workers", "overwrite", "skip_bad", "dry_run", "ray_address")),
        "on_ray": uses_ray(arguments["workers"], arguments["executor"], arguments["ray_address"]),
        "shard": None if part is None else Shard.parse(part),
    }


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
    fitted = prepare_dataset(dataset, format)
    ignored = ignored_options(options, target_named(format), fitted)
    fitted = replace(fitted, notes=(*fitted.notes, *ignored))
    options = prepare_options(options, fitted, format, path)
    with StderrProgress(quiet) as progress:
        request = Request(fitted, path, format, options, **running)
        return run_request(request, dataset, progress, verify, quiet)


def run_request(
    request: Request, source: Dataset, progress: StderrProgress, verify: bool, quiet: bool
) -> Report:
    """Run a write and report it. `source` is the dataset as the user sees it."""
    if verify:
        workers = None if request.on_ray else request.workers
        request = replace(request, verify=partial(verify_output, source, workers, quiet))
    return concluded(run_write(request, progress), source, progress)


def concluded(report: Report, source: Dataset, progress: StderrProgress) -> Report:
    """Log the notes that have not been logged yet, and add the source's edits to the report."""
    progress.announce([*report.notes, *skipped_notes(report.skipped)])
    return replace(report, edits=[edit["summary"] for edit in source.edits if "summary" in edit])


def verify_output(dataset: Dataset, workers: int | None, quiet: bool, report: Report) -> None:
    from demoreel.api.comparing import verify  # A plain write is spared the imports.

    verify(dataset, report, workers=workers, quiet=quiet)


def ignored_options(options: WriteOptions, target: Target, dataset: Dataset) -> Iterator[Note]:
    """Yield a warning for each output option that the write ignores.

    They are not errors, so that one set of options can serve several formats.
    """
    if not target.public:  # Its own function chooses these options.
        return
    usual = WriteOptions()
    given = [name for name in OUTPUT if getattr(options, name, None) != getattr(usual, name, None)]
    flags = {name: flag_name(name) for name in given}
    if "names" in flags:
        flags["names"] += f" {options.names}"
    taken = [name for name, flag in flags.items() if flag in target.takes]
    # A target that takes no quality is lossless anyway.
    if options.lossless:
        del flags["quality"]
    for name, flag in flags.items():
        rivals = OVERRIDDEN_BY.get(name, {})
        if name not in taken:
            yield Note("warning", f"{flag} has no effect on {target.name} output")
        elif name in FOR_CAMERAS and not any(map(is_image, dataset.schema.values())):
            yield Note("warning", f"{flag} has no effect without a camera")
        elif rival := next(filter(taken.__contains__, rivals), None):
            yield Note("warning", f"{flag} has no effect with {flag_name(rival)}, {rivals[rival]}")
