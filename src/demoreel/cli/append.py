"""`demoreel append`."""

from typing import Any

import click

import demoreel
from demoreel.cli.command import Command, option_group, take
from demoreel.cli.output import print_change
from demoreel.cli.running import RESUME_IN_PLACE
from demoreel.cli.source import open_each, source_options
from demoreel.options import EDITS, IN_PLACE, given_options


@click.command(cls=Command, interrupted=RESUME_IN_PLACE)
@click.argument("destination", metavar="DST")
@click.argument("sources", metavar="SRC...", nargs=-1, required=True)
@option_group(
    "Appending",
    "allow_missing",
    *IN_PLACE,
    quality="For frames that must be encoded: {choices}. By default DST's own.",
    dry_run="Say what would be written, and change nothing.",
)
@source_options
def append(destination: str, sources: tuple[str, ...], allow_missing: bool, **options: Any) -> None:
    """Add episodes of any format to the dataset DST.

    Fields are paired as merge pairs them, and episodes without a split join train. Reading and
    edit options apply to the sources, never to DST.
    """
    running = given_options(take(options, IN_PLACE))
    datasets = open_each(sources, "skip_bad" in running, options)
    if edits := given_options(take(options, EDITS)):
        datasets = [demoreel.edit.apply(datasets, allow_missing=allow_missing, **edits)]
    report = demoreel.append(destination, datasets, allow_missing=allow_missing, **running)
    print_change(report, running)
