"""`demoreel info`."""

from json import dumps
from typing import Any

import click

import demoreel
from demoreel.cli.command import Command, flag, option_group
from demoreel.cli.source import open_source, source_options


@click.command(cls=Command)
@click.argument("source", metavar="SRC")
@option_group("Output", json=flag("Print JSON."))
@source_options
def info(source: str, json: bool, **reading: Any) -> None:
    """Show a dataset's episodes, splits, fields and assumptions."""
    from demoreel.review.info import info_text

    described = demoreel.info(open_source(source, **reading))
    print(dumps(described, indent=2) if json else info_text(described), flush=True)
    if damage := described["damage"]:
        more = f" Other files with damage: {len(damage) - 1:,}." if damage[1:] else ""
        raise demoreel.DemoreelError(damage[0] + more)
