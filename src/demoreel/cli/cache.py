"""`demoreel cache`."""

from typing import Any

import click

from demoreel.cli.command import (
    Command,
    option_group,
    take,
)
from demoreel.cli.output import print_report
from demoreel.cli.running import RESUME
from demoreel.cli.source import open_source, source_options
from demoreel.reporting.terminal import printable

_RUNNING = ("workers", "overwrite", "skip_bad", "dry_run", "quiet")


@click.command(cls=Command, interrupted=RESUME)
@click.argument("source", metavar="SRC")
@click.argument("destination", metavar="DST")
@option_group("Output", "store", jpeg_quality="With --store jpeg: encode every frame anew.")
@option_group(
    "Running",
    *_RUNNING,
    overwrite="Build even if DST is up to date, or is another kind of dataset.",
)
@source_options
def cache(
    source: str, destination: str, store: str, jpeg_quality: int | None, **options: Any
) -> None:
    """Make DST a memory-mapped copy of SRC, for training.

    Nothing is done if DST is up to date. It is built again if SRC or the options have changed.
    """
    from demoreel.api.caching import build_cache

    how = take(options, _RUNNING)
    dataset = open_source(source, how["skip_bad"], **options)
    report = build_cache(dataset, destination, store, jpeg_quality, **how)
    if how["quiet"] and not how["dry_run"]:
        return
    if report:
        print_report(report)
    else:
        print(printable(f"{destination} is up to date."), flush=True)
