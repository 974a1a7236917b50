"""`demoreel push`."""

from typing import Any

import click

import demoreel
from demoreel.cli.command import (
    Command,
    option_group,
)


@click.command(cls=Command, interrupted="Interrupted. Run the same command to carry on.")
@click.argument("source", metavar="SRC")
@click.argument("repo_id", metavar="REPO_ID")
@option_group("Publishing", "private", "quiet", dry_run="List the files and send nothing.")
def push(source: str, repo_id: str, **options: Any) -> None:
    """Upload the local dataset SRC to the Hugging Face Hub.

    REPO_ID is USER/NAME. Only what differs is sent. Data files of an earlier upload that SRC
    lacks are removed.
    """
    push_and_say(source, repo_id, **options)


def push_and_say(source: str, repo_id: str, **options: Any) -> None:
    url = demoreel.push(source, repo_id, **options)
    if not options["quiet"]:
        print(f"{'Would push' if options['dry_run'] else 'Pushed'} to {url}", flush=True)
