"""`demoreel repair`."""

import sys
from typing import Any

import click

import demoreel
from demoreel.cli.command import BAD_DATA, Command, given_options, listing, option_group, value
from demoreel.cli.output import FORMATS
from demoreel.cli.running import CARRY_ON, REPORTING, print_result, running
from demoreel.cli.source import reading_options


@click.command(cls=Command, interrupted=CARRY_ON)
@click.argument("source", metavar="SRC")
@click.argument("destination", metavar="DST")
@option_group(
    "Repairing",
    to=value("FORMAT", FORMATS),
    drop=listing("FIELDS", "Leave these out, so that their damage costs no episode."),
)
@option_group("Running", **running("overwrite", "dry_run"), **REPORTING)
@reading_options
def repair(source: str, destination: str, to: str | None, json: bool, **options: Any) -> None:
    """Write a sound copy of SRC to DST, in the same format.

    It says what was mended and what is left out. No value is made up, and SRC is never changed.
    Exits with 1 if an error remains.
    """
    report = demoreel.repair(source, destination, to, **given_options(options))
    print_result(report, json)
    if any(finding.severity == "error" for finding in report.remaining):
        sys.exit(BAD_DATA)
