"""`demoreel convert`."""

from typing import Any

import click

from demoreel.cli import porting_script
from demoreel.cli.command import Command, option_group, value
from demoreel.cli.output import INTERRUPTED, output_options, take_output_options, write_output
from demoreel.cli.source import open_source, source_options
from demoreel.model.errors import UsageError


@click.command(cls=Command, interrupted=INTERRUPTED)
@click.argument("source", metavar="SRC", required=False)
@click.argument("destination", metavar="DST", required=False)
@output_options
@source_options
@option_group(
    "In place of SRC and DST, as in LeRobot's Open X script",
    raw_dir=value("DIR", "The RLDS dataset."),
    repo_id=value("USER/NAME", "Write under $HF_LEROBOT_HOME."),
    push_to_hub=value("0|1", "Only 0 is supported.", default="0"),
)
def convert(
    source: str | None,
    destination: str | None,
    raw_dir: str | None,
    repo_id: str | None,
    push_to_hub: str,
    **options: Any,
) -> None:
    """Convert the dataset SRC into DST, by default as LeRobot v3.0.

    After an interruption, the same command carries on.
    """
    writing = take_output_options(options)
    porting_script.check_push(push_to_hub)
    as_script = raw_dir is not None or repo_id is not None
    if raw_dir and repo_id and source is None:
        source, destination = raw_dir, porting_script.repo_folder(repo_id)
    elif as_script or source is None or destination is None:
        raise UsageError("Give either SRC and DST, or --raw-dir DIR and --repo-id USER/NAME.")
    dataset = open_source(source, writing["skip_bad"], **options)
    if as_script:
        dataset = porting_script.with_fallback_rate(dataset)
        writing["names"] = writing["names"] or "openx"
    write_output(dataset, destination, **writing | {"to": writing["to"] or "lerobot"})
