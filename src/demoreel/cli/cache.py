"""`demoreel cache`."""

from typing import Any

import click

from demoreel.cli.command import Command, option_group, take, value
from demoreel.cli.output import print_report
from demoreel.cli.running import CARRY_ON, running
from demoreel.cli.source import open_source, source_options
from demoreel.reporting.terminal import printable

_RUNNING = running(
    *("workers", "skip_bad", "dry_run", "quiet"),
    overwrite="Build even if DST is up to date, or is another kind of dataset.",
)


@click.command(cls=Command, interrupted=CARRY_ON)
@click.argument("source", metavar="SRC")
@click.argument("destination", metavar="DST")
@option_group(
    "Output",
    store=value("FORM", "For pictures: lossless (the default), raw or jpeg.", default="lossless"),
    jpeg_quality=value("1-100", "With --store jpeg: encode every frame anew.", type=int),
)
@option_group("Running", **_RUNNING)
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
