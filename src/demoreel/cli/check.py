"""`demoreel check`."""

import sys
from typing import Any

import click

import demoreel
from demoreel.cli.command import BAD_DATA, Command, flag, listing, option_group, value
from demoreel.cli.running import REPORTING, print_result
from demoreel.cli.source import reading_options

_TRAINERS = "lerobot, openpi, gr00t, openvla, act or diffusion-policy"


@click.command(cls=Command)
@click.argument("source", metavar="SRC")
@option_group(
    "Checking",
    deep=flag("Also decode every frame, verify checksums and estimate lags."),
    **{"for": value("TRAINER", f"Say whether this trainer takes SRC: {_TRAINERS}.")},
    episodes=listing("0-9,15", "Only these source numbers, inclusive."),
    strict=flag("Exit with 1 on warnings too."),
)
@option_group("Running", **REPORTING)
@reading_options
def check(source: str, strict: bool, json: bool, **options: Any) -> None:
    """Look for damage in SRC, of any format. Exits with 1 if there are errors."""
    trainer = options.pop("for")
    report = demoreel.check(source, trainer=trainer, **options)
    print_result(report, json)
    if report.errors or (strict and report.warnings):
        sys.exit(BAD_DATA)
