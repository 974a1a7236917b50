"""`demoreel check`."""

import sys
from json import dumps
from typing import Any

import click

import demoreel
from demoreel.cli.command import BAD_DATA, Command, flag, option_group, value
from demoreel.cli.source import reading_options

_TRAINERS = "lerobot, openpi, gr00t, openvla, act or diffusion-policy"


@click.command(cls=Command)
@click.argument("source", metavar="SRC")
@option_group(
    "Checking",
    deep=flag("Also decode every frame, verify checksums and estimate lags."),
    **{"for": value("TRAINER", f"Say whether it takes SRC: {_TRAINERS}.")},
    episodes=value("0-9,15", "Read only these episodes."),
    strict=flag("Exit with 1 on warnings too."),
    json=flag("Print JSON, with every finding."),
    workers=value("N", "Processes. One for each CPU by default.", type=int),
    quiet=flag("Show no progress."),
)
@reading_options
def check(source: str, strict: bool, json: bool, **options: Any) -> None:
    """Look for damage in SRC, of any format. Exits with 1 if there are errors."""
    trainer = options.pop("for")
    report = demoreel.check(source, trainer=trainer, **options)
    print(dumps(report.to_json(), indent=2) if json else report, flush=True)
    if report.errors or (strict and report.warnings):
        sys.exit(BAD_DATA)
