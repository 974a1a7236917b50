"""`demoreel repair`."""

import sys
from json import dumps
from typing import Any

import click

import demoreel
from demoreel.cli.command import BAD_DATA, Command, flag, option_group, value
from demoreel.cli.output import INTERRUPTED
from demoreel.cli.source import reading_options


@click.command(cls=Command, interrupted=INTERRUPTED)
@click.argument("source", metavar="SRC")
@click.argument("destination", metavar="DST")
@option_group(
    "Repairing",
    to=value("FORMAT", "The copy's format. By default that of SRC."),
    drop=value("FIELDS", "Leave these out, so that their damage costs no episode.", default=""),
    dry_run=flag("Show the plan and write nothing."),
    overwrite=flag("Replace the dataset at DST once the new one is whole."),
    json=flag("Print JSON."),
    workers=value("N", "Processes. One for each CPU by default.", type=int),
    quiet=flag("Show no progress."),
)
@reading_options
def repair(source: str, destination: str, to: str | None, json: bool, **options: Any) -> None:
    """Write a sound copy of SRC to DST, and say what was mended and what is left out.

    No value is made up, and SRC is never changed. Exits with 1 if an error remains.
    """
    report = demoreel.repair(source, destination, to, **options)
    print(dumps(report.to_json(), indent=2) if json else report, flush=True)
    if any(finding.severity == "error" for finding in report.remaining):
        sys.exit(BAD_DATA)
