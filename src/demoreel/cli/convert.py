"""`demoreel convert`."""

import shlex
import sys
from typing import Any

import click

from demoreel.cli import porting_script
from demoreel.cli.command import (
    INTERRUPTED,
    Command,
    option_group,
)
from demoreel.cli.output import both_paths, output_options, take_output_options, write_output
from demoreel.cli.push import push_and_say
from demoreel.cli.running import RESUME
from demoreel.cli.source import open_source, source_options
from demoreel.model.errors import DemoreelError, UsageError
from demoreel.options import (
    DEFAULT_FORMAT,
)
from demoreel.reporting.terminal import tell


@click.command(cls=Command, interrupted=RESUME)
@click.argument("source", metavar="SRC", required=False)
@click.argument("destination", metavar="DST", required=False)
@output_options
@source_options
@option_group("Publishing", "push_to_hub", "private")
@option_group("In place of SRC and DST, as in LeRobot's Open X script", "raw_dir", "repo_id")
def convert(
    source: str | None,
    destination: str | None,
    raw_dir: str | None,
    repo_id: str | None,
    push_to_hub: str,
    private: bool,
    **options: Any,
) -> None:
    """Convert SRC into DST, by default as LeRobot v3.0.

    After an interruption, the same command carries on.
    """
    writing = take_output_options(options)
    target = porting_script.push_target(push_to_hub, repo_id)
    if private and not target:
        raise UsageError("--private has no use without --push-to-hub. Add that.")
    as_script = raw_dir is not None or repo_id is not None
    if raw_dir and repo_id and source is None:
        source, destination = raw_dir, porting_script.repo_folder(repo_id)
    elif as_script:
        raise UsageError("Give either SRC and DST, or --raw-dir DIR and --repo-id USER/NAME.")
    source, destination = both_paths(source, destination)
    writing["to"] = writing["to"] or DEFAULT_FORMAT
    if writing["dry_run"] or writing["part"] is not None:
        target = None
    if target:
        from demoreel.storage.remote.upload import check_can_push

        check_can_push(target)
    dataset = open_source(source, writing["skip_bad"], **options)
    if as_script:
        from demoreel.api.arguments import target_named

        dataset = porting_script.with_fallback_rate(dataset)
        if "--names openx" in target_named(writing["to"]).takes:
            writing["names"] = writing["names"] or "openx"
    write_output(dataset, destination, **writing)
    if target:
        _push(destination, target, private, writing["quiet"])


def _push(destination: str, repo_id: str, private: bool, quiet: bool) -> None:
    """The conversion is over, so it is `push` that carries on after a failure."""
    command = ["demoreel", "push", destination, repo_id, *["--private"] * private]
    remedy = f"The conversion is complete, so repeat only the upload: {shlex.join(command)}"
    try:
        push_and_say(destination, repo_id, private=private, dry_run=False, quiet=quiet)
    except DemoreelError as error:
        raise DemoreelError(f"{error} {remedy}") from error
    except KeyboardInterrupt:
        tell(f"Interrupted. {remedy}")
        sys.exit(INTERRUPTED)
