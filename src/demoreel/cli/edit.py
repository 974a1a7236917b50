"""`demoreel edit`."""

from typing import Any

import click

from demoreel.cli.command import (
    Command,
)
from demoreel.cli.output import output_options, take_output_options, write_output
from demoreel.cli.running import RESUME
from demoreel.cli.source import open_source, source_options


@click.command(cls=Command, interrupted=RESUME)
@click.argument("source", metavar="SRC")
@click.argument("destination", metavar="DST")
@source_options
@output_options
def edit(source: str, destination: str, **options: Any) -> None:
    """Write an edited copy of SRC to DST, in the same format.

    SRC is never changed. Edits apply in the order in which they are listed here.
    """
    writing = take_output_options(options)
    write_output(open_source(source, writing["skip_bad"], **options), destination, **writing)
