"""`demoreel diff`."""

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
from demoreel.cli.source import open_source, source_options


@click.command(cls=Command)
@click.argument("a")
@click.argument("b")
@option_group("Comparing", "min_psnr")
@option_group("Running", "json", "workers", quiet=NO_PROGRESS)
@source_options
def diff(
    a: str, b: str, json: bool, min_psnr: float, workers: int | None, quiet: bool, **reading: Any
) -> None:
    """Compare the datasets A and B, of any formats. Exits with 1 if they differ.

    Numbers and text must be equal, and frames equal up to codec loss. Reading and edit options
    apply to A, so give those that B was converted with.
    """
    comparison = demoreel.diff(
        open_source(a, **reading),
        demoreel.open(b, follow_links=reading["follow_links"]),
        min_psnr=min_psnr,
        workers=workers,
        quiet=quiet,
    )
    print_result(comparison, json)
    if not comparison.same:
        sys.exit(BAD_DATA)
