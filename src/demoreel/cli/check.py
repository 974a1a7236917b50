"""`demoreel check`."""

import sys
from typing import Any

import click

import demoreel
from demoreel.cli.command import (
    BAD_DATA,
    Command,
    option_group,
)
from demoreel.cli.running import NO_PROGRESS, print_result
from demoreel.cli.source import reading_options
from demoreel.options import given_options


@click.command(cls=Command)
@click.argument("source", metavar="SRC")
@option_group(
    "Checking",
    "deep",
    "for",
    "episodes",
    "strict",
    urdf="Also check joint values against this model's limits.",
)
@option_group("Running", "json", "workers", quiet=NO_PROGRESS)
@reading_options
def check(source: str, strict: bool, json: bool, **options: Any) -> None:
    """Look for damage in SRC, of any format. Exits with 1 if there are errors."""
    trainer = options.pop("for")
    report = demoreel.check(source, trainer=trainer, **given_options(options))
    print_result(report, json)
    if report.errors or (strict and report.warnings):
        sys.exit(BAD_DATA)
