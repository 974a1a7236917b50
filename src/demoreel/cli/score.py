"""`demoreel score`."""

from typing import Any

import click

import demoreel
from demoreel.cli.command import Command, option_group, take
from demoreel.cli.running import NO_PROGRESS, print_result
from demoreel.cli.source import open_source, source_options
from demoreel.options import given_options
from demoreel.reporting.terminal import tell

_OUTPUT = ("save_marks", "propose_subtasks", "save_tasks", "report")
_RUNNING = ("workers", "executor", "ray_address", "quiet")


@click.command(cls=Command)
@click.argument("source", metavar="SRC")
@click.argument("other", metavar="[OTHER]", required=False)
@option_group(
    "Scoring",
    "no_images",
    "json",
    *_OUTPUT,
    save_marks="Propose drops, trims and lag corrections in this marks file.",
)
@option_group("Running", *_RUNNING, quiet=NO_PROGRESS)
@source_options
def score(source: str, other: str | None, no_images: bool, json: bool, **options: Any) -> None:
    """Flag and rank the demonstrations in SRC. Nothing is changed or dropped.

    With OTHER, the page of --report shows how the two datasets differ.
    """
    own = given_options(take(options, _OUTPUT, _RUNNING))
    dataset = open_source(source, **options)
    compared = None if other is None else open_source(other, **options)
    result = demoreel.score(dataset, images=not no_images, compare=compared, **own)
    print_result(result, json)
    if file := own.get("save_marks"):
        tell(f"Wrote {file}. Review it with `view --save-marks`, or apply it with `edit --marks`.")
    if file := own.get("save_tasks"):
        wrote = f"Wrote {file}. Check it, then give it with --tasks-from."
        tell(wrote if result.task_fixes else f"No task is misspelt, so {file} was not written.")
    if file := own.get("report"):
        tell(f"Wrote {file}.")
