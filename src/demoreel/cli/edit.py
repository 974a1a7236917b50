"""`demoreel edit`."""

from typing import Any

import click

from demoreel.cli.command import Command, option_group
from demoreel.cli.output import output_options, print_change, take_output_options, write_output
from demoreel.cli.source import open_source, source_options
from demoreel.model.errors import UsageError
from demoreel.options import IN_PLACE, flag_name, given_options


@click.command(cls=Command, interrupted="Interrupted. Run the same command to resume.")
@click.argument("source", metavar="SRC")
@click.argument("destination", metavar="[DST]", required=False)
@option_group("In place of DST", "in_place")
@source_options
@output_options
def edit(source: str, destination: str | None, in_place: bool, **options: Any) -> None:
    """Write an edited copy of SRC to DST, or change SRC in place.

    The format stays the same. Edits apply in the order in which they are listed here.
    """
    writing = take_output_options(options)
    if in_place == (destination is not None):
        raise UsageError("Give either DST, to write an edited copy, or --in-place, to change SRC.")
    if destination is None:
        _edit_in_place(source, options, given_options(writing))
    else:
        write_output(open_source(source, writing["skip_bad"], **options), destination, **writing)


def _edit_in_place(source: str, options: dict[str, Any], running: dict[str, Any]) -> None:
    from demoreel.api.updating import update_with

    if others := running.keys() - IN_PLACE:
        raise UsageError(
            f"{flag_name(min(others))} does not go with --in-place. Leave it out, or name DST to "
            "write a copy."
        )
    report = update_with(
        source,
        lambda: open_source(source, "skip_bad" in running, **options),
        given_options(options),
        **running,
    )
    print_change(report, running)
