"""`demoreel prepare`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from demoreel.cli.command import Command, option_group, take
from demoreel.cli.output import print_report
from demoreel.cli.running import RESUME
from demoreel.cli.source import open_each, open_source, source_options
from demoreel.model.errors import UsageError
from demoreel.options import CLUSTER, EDITS, OPTIONS, RUNNING, given_options
from demoreel.reporting.terminal import printable

if TYPE_CHECKING:
    from demoreel.model.dataset import Dataset

_ENCODING = ("codec", "quality", "jpeg_quality", "images")


@click.command(cls=Command, interrupted=RESUME)
@click.argument("sources", metavar="SRC...", nargs=-1, required=True)
@click.argument("destination", metavar="DST")
@option_group("Trainer", "for", "no_copy", **{"for": "{choices}."})
@option_group("With several sources", "allow_missing")
@option_group("Output", *_ENCODING)
@option_group("Running", *RUNNING)
@option_group("On several machines", *CLUSTER)
@source_options
def prepare(sources: tuple[str, ...], destination: str, no_copy: bool, **options: Any) -> None:
    """Write all that a trainer needs, and print its command.

    DST gets the data, its statistics and the trainer's configuration. Several sources are
    merged. After an interruption, the same command resumes.
    """
    from demoreel.api import preparing

    trainer, writing = options.pop("for"), take(options, _ENCODING, RUNNING, CLUSTER)
    if trainer is None:
        raise UsageError(f"--for is missing. Use one of: {', '.join(OPTIONS['for'].choices)}.")
    writing = given_options(writing)
    if no_copy:
        report = preparing.prepare(
            sources, destination, trainer, no_copy=True, **writing, **options
        )
    else:
        dataset = _open(sources, "skip_bad" in writing, options)
        report = preparing.prepare(dataset, destination, trainer, **writing)
    is_quiet = "quiet" in writing
    if report.written and report.written.parts_left is not None:
        print("This shard is written. Once all are, the command without --part finishes.")
    elif report.written and (report.written.dry_run or not is_quiet):
        print_report(report.written, verified="verify" in writing)
    if report.command:
        if not is_quiet:
            where = f", in the repository of {report.repository}" if report.repository else ""
            print(f"\nTo start training, run this{where}:")
        print(printable(report.command), flush=True)


def _open(sources: tuple[str, ...], skip_bad: bool, options: dict[str, Any]) -> Dataset:
    if len(sources) == 1:
        return open_source(sources[0], skip_bad, **options)
    from demoreel.edit.options import apply

    datasets = open_each(sources, skip_bad, options)
    return apply(datasets, allow_missing=options["allow_missing"], **take(options, EDITS))
