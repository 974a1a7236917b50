"""The options that every command takes for writing a dataset, and acting on them."""

from __future__ import annotations

import os
import sys
from typing import TYPE_CHECKING, Any

import demoreel
from demoreel.cli.command import (
    Function,
    option_group,
    take,
)
from demoreel.model.errors import UsageError
from demoreel.model.wording import counted
from demoreel.options import (
    CLUSTER,
    OUTPUT,
    RUNNING,
    given_options,
)
from demoreel.reporting.terminal import printable

if TYPE_CHECKING:
    from demoreel.jobs.report import Report
    from demoreel.model.dataset import Dataset


def output_options(function: Function) -> Function:
    """The command separates them with `take_output_options`, for `write_output`."""
    function = option_group("On several machines", *CLUSTER)(function)
    return option_group("Output", *OUTPUT)(option_group("Running", *RUNNING)(function))


def take_output_options(options: dict[str, Any]) -> dict[str, Any]:
    return take(options, OUTPUT, RUNNING, CLUSTER)


def both_paths(source: str | None, destination: str | None) -> tuple[str, str]:
    """For a command that also has a form without them, so that click cannot require them."""
    if source is None or destination is None:
        missing = "SRC and DST are" if source is None else "DST is"
        raise UsageError(f"{missing} missing. Name the dataset to read, then the place to write.")
    return source, destination


def write_output(dataset: Dataset, destination: str, **writing: Any) -> None:
    """Write and print the report. Without `--to`, the dataset keeps its format."""
    from demoreel.formats.registry import own_target

    format = writing.pop("to") or own_target(dataset)
    report = demoreel.write(dataset, destination, format, **given_options(writing))
    if writing["quiet"] and not report.dry_run:
        return
    if report.parts_left is None:
        print_report(report, verified=writing["verify"])
    else:
        print(_share_text(report, writing["part"]), flush=True)


def print_change(report: Report, running: dict[str, Any]) -> None:
    """Print the report of a change in place, given the running options that were set."""
    if report.dry_run or "quiet" not in running:
        print_report(report, verified="verify" in running)


def print_report(report: Report, verified: bool = False) -> None:
    from demoreel.reporting.report_text import report_text

    print(report_text(report, not _notes_already_on_stdout(), verified), flush=True)


def _share_text(report: Report, share: str) -> str:
    done = f"{counted(report.episodes, 'episode')} in {counted(report.parts, 'part')}"
    reused = f", {report.parts_reused:,} of them already finished" if report.parts_reused else ""
    left = f"Other shares have {counted(report.parts_left or 0, 'part')} to go"
    return (
        f"Share {share} is written: {done}{reused}. "
        f"{left if report.parts_left else 'All parts are written'}.\n"
        f"Once all shares have ended, the command without --part completes "
        f"{printable(report.destination)}."
    )


def _notes_already_on_stdout() -> bool:
    """They went to stderr, which on a terminal is the same place."""
    try:
        return os.path.sameopenfile(sys.stdout.fileno(), sys.stderr.fileno())
    except (OSError, ValueError):
        return False
