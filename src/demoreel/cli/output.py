"""The options that every command takes for writing a dataset, and acting on them."""

from __future__ import annotations

import os
import sys
from typing import TYPE_CHECKING, Any

import demoreel
from demoreel.cli.command import Function, flag, option_group, value
from demoreel.model.wording import counted
from demoreel.review.terminal import printable

if TYPE_CHECKING:
    from demoreel.jobs.report import Report
    from demoreel.model.dataset import Dataset

INTERRUPTED = "Interrupted, so the output is not there yet. Run the same command to carry on."

_WRITING = {
    "to": value("FORMAT", "lerobot (v3.0), lerobot-v2.1, rlds, aloha, robomimic or zarr."),
    "codec": value("CODEC", "h264, av1 or hevc. By default video is copied, or else h264."),
    "quality": value("LEVEL", "low, normal (the default), high or lossless."),
    "jpeg_quality": value("1-100", "For frames that have to become JPEG.", type=int),
    "images": flag("In LeRobot, keep the source's image files, in columns."),
    "names": value("STYLE", "standard (the default), openx or source."),
}
_RUNNING = {
    "workers": value("N", "Processes. One for each CPU by default.", type=int),
    "overwrite": flag("Replace the dataset at DST once the new one is whole."),
    "skip_bad": flag("Leave out damaged episodes and list them."),
    "verify": flag("Compare the output with the source before it appears."),
    "dry_run": flag("Show the plan and write nothing."),
    "quiet": flag("Print only notes and errors."),
}
_CLUSTER = {
    "executor": value("NAME", "local (the default) or ray.", default="local"),
    "ray_address": value("ADDRESS", "The Ray cluster. By default Ray finds or starts one."),
    "part": value("I/N", "Write one share, for a job array. The plain command then finishes."),
}


def output_options(function: Function) -> Function:
    """The command separates them with `take_output_options`, for `write_output`."""
    function = option_group("On several machines", **_CLUSTER)(function)
    return option_group("Output", **_WRITING)(option_group("Running", **_RUNNING)(function))


def take_output_options(options: dict[str, Any]) -> dict[str, Any]:
    return {name: options.pop(name) for name in (*_WRITING, *_RUNNING, *_CLUSTER)}


def write_output(dataset: Dataset, destination: str, **writing: Any) -> Report:
    """Write and print the report. Without `--to`, the dataset keeps its format."""
    from demoreel.formats.registry import own_target
    from demoreel.review.report_text import report_text

    format = writing.pop("to") or own_target(dataset)
    writing["names"] = writing["names"] or "standard"
    report = demoreel.write(dataset, destination, format, **writing)
    if writing["quiet"] and not report.dry_run:
        return report
    if report.parts_left is None:
        print(report_text(report, with_notes=not _notes_already_on_stdout()), flush=True)
    else:
        print(_share_text(report, writing["part"]), flush=True)
    return report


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
