"""`demoreel repair`."""

import sys
from typing import Any

import click

import demoreel
from demoreel.cli.command import (
    BAD_DATA,
    Command,
    option_group,
)
from demoreel.cli.running import NO_PROGRESS, RESUME, print_result
from demoreel.cli.source import reading_options
from demoreel.options import (
    given_options,
)


@click.command(cls=Command, interrupted=RESUME)
@click.argument("source", metavar="SRC")
@click.argument("destination", metavar="DST")
@option_group("Repairing", "to", drop="Leave these out, so that their corruption costs no episode.")
@option_group("Running", "overwrite", "dry_run", "json", "workers", quiet=NO_PROGRESS)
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
