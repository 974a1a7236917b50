"""`demoreel cache`."""

from typing import Any

import click

from demoreel.cli.command import Command, flag, option_group, value
from demoreel.cli.output import _RUNNING, INTERRUPTED
from demoreel.cli.source import open_source, source_options
from demoreel.review.terminal import printable

_SHARED = {name: _RUNNING[name] for name in ("workers", "skip_bad", "dry_run", "quiet")}


@click.command(cls=Command, interrupted=INTERRUPTED)
@click.argument("source", metavar="SRC")
@click.argument("destination", metavar="DST")
@option_group(
    "Output",
    store=value("FORM", "For pictures: lossless (the default), raw or jpeg.", default="lossless"),
    jpeg_quality=value("1-100", "Encode every frame anew, at this quality.", type=int),
    overwrite=flag("Build even if DST is up to date, or is another kind of dataset."),
)
@option_group("Running", **_SHARED)
@source_options
def cache(
    source: str,
    destination: str,
    store: str,
    jpeg_quality: int | None,
    overwrite: bool,
    **options: Any,
) -> None:
    """Make DST a memory-mapped copy of SRC, for training.

    Nothing is done if DST is up to date. It is built again if SRC or the options have changed.
    """
    from demoreel.api.caching import build_cache
    from demoreel.review.report_text import report_text

    running = {name: options.pop(name) for name in _SHARED}
    dataset = open_source(source, running["skip_bad"], **options)
    report = build_cache(dataset, destination, store, jpeg_quality, overwrite, **running)
    if running["dry_run"] or not running["quiet"]:
        up_to_date = printable(f"{destination} is up to date.")
        print(report_text(report, with_notes=False) if report else up_to_date, flush=True)
