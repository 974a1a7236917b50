"""`demoreel convert`."""

import os
import sys
from typing import Any

import click

import demoreel
from demoreel.cli import porting_script
from demoreel.cli.command import Command, flag, option_group, value
from demoreel.cli.source import open_source, source_options
from demoreel.model.errors import UsageError

_WRITING = {
    "codec": value("CODEC", "h264 (the default), av1 or hevc.", default="h264"),
    "quality": value("LEVEL", "low, normal (the default), high or lossless.", default="normal"),
    "images": flag("Keep the source's image files, in columns."),
    "names": value("STYLE", "standard (the default), openx or source."),
}
_RUNNING = {
    "workers": value("N", "Processes. One for each CPU by default.", type=int),
    "overwrite": flag("Replace the dataset at DST once the new one is whole."),
    "skip_bad": flag("Leave out damaged episodes and list them."),
    "dry_run": flag("Show the plan and write nothing."),
    "quiet": flag("Print only notes and errors."),
}


@click.command(
    cls=Command,
    interrupted="Interrupted, so the output is not there yet. Run the same command to carry on.",
)
@click.argument("source", metavar="SRC", required=False)
@click.argument("destination", metavar="DST", required=False)
@option_group(
    "Output", to=value("FORMAT", "lerobot, which means v3.0.", default="lerobot"), **_WRITING
)
@source_options
@option_group("Running", **_RUNNING)
@option_group(
    "In place of SRC and DST, as in LeRobot's Open X script",
    raw_dir=value("DIR", "The RLDS dataset."),
    repo_id=value("USER/NAME", "Write under $HF_LEROBOT_HOME."),
    push_to_hub=value("0|1", "Only 0 is supported.", default="0"),
)
def convert(
    source: str | None,
    destination: str | None,
    to: str,
    raw_dir: str | None,
    repo_id: str | None,
    push_to_hub: str,
    **reading: Any,
) -> None:
    """Convert the dataset SRC into the new folder DST.

    After an interruption, the same command carries on.
    """
    from demoreel.review.report_text import report_text

    writing = {name: reading.pop(name) for name in (*_WRITING, *_RUNNING)}
    porting_script.check_push(push_to_hub)
    as_script = raw_dir is not None or repo_id is not None
    if raw_dir and repo_id and source is None:
        source, destination = raw_dir, porting_script.repo_folder(repo_id)
    elif as_script or source is None or destination is None:
        raise UsageError("Give either SRC and DST, or --raw-dir DIR and --repo-id USER/NAME.")
    dataset = open_source(source, **reading)
    if as_script:
        dataset = porting_script.with_fallback_rate(dataset)
    writing["names"] = writing["names"] or ("openx" if as_script else "standard")
    report = demoreel.write(dataset, destination, to, **writing)
    if report.dry_run or not writing["quiet"]:
        print(report_text(report, with_notes=not _notes_already_on_stdout()), flush=True)


def _notes_already_on_stdout() -> bool:
    """They went to stderr, which on a terminal is the same place."""
    try:
        return os.path.sameopenfile(sys.stdout.fileno(), sys.stderr.fileno())
    except (OSError, ValueError):
        return False
