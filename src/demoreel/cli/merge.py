"""`demoreel merge`."""

from __future__ import annotations

from typing import Any

import click

from demoreel.cli.command import (
    Command,
    Option,
    option_group,
    take,
)
from demoreel.cli.output import output_options, take_output_options, write_output
from demoreel.cli.running import RESUME
from demoreel.cli.source import open_each, source_options
from demoreel.options import (
    EDITS,
)


@click.command(cls=Command, interrupted=RESUME)
@click.argument("sources", metavar="SRC SRC...", nargs=-1, required=True)
@click.option(
    "-o",
    "--output",
    metavar="DST",
    required=True,
    help="Where to write.",
    cls=Option,
    heading="Merging",
)
@option_group("Merging", "allow_missing")
@output_options
@source_options
def merge(sources: tuple[str, ...], output: str, allow_missing: bool, **options: Any) -> None:
    """Merge datasets of any formats into DST.

    By default DST has the first one's format. Edits apply in their usual order, and number the
    episodes from 0 through all the sources. They may be what makes the sources fit together, as
    --resample, --drop, --rename and --resize often do.
    """
    from demoreel.edit.options import apply
    from demoreel.formats.registry import own_target

    writing = take_output_options(options)
    datasets = open_each(sources, writing["skip_bad"], options)
    merged = apply(datasets, allow_missing=allow_missing, **take(options, EDITS))
    writing["to"] = writing["to"] or own_target(datasets[0])
    write_output(merged, output, **writing)
