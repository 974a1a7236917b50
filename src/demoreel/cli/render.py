"""`demoreel render`."""

from typing import Any

import click

import demoreel
from demoreel.cli.command import (
    Command,
    option_group,
    take,
)
from demoreel.cli.preview import open_preview, preview_options
from demoreel.model.errors import UsageError
from demoreel.model.wording import byte_size, counted
from demoreel.reporting.terminal import printable

_OUTPUT = ("layout", "plots", "limit")
_RUNNING = ("workers", "overwrite", "skip_bad", "dry_run", "quiet")


@click.command(cls=Command)
@click.argument("source", metavar="SRC")
@click.argument("destination", metavar="DIR")
@option_group("Output", *_OUTPUT)
@option_group(
    "Running",
    *_RUNNING,
    overwrite="Replace files of the same names in DIR.",
    skip_bad="Only warn of what is too corrupt to render.",
    dry_run="List the files and write nothing.",
)
@preview_options
def render(source: str, destination: str, **options: Any) -> None:
    """Write episodes to DIR as mp4 files, with a page to show them."""
    rendering = take(options, _OUTPUT, _RUNNING)
    limit = rendering.pop("limit")
    if limit is not None or options["episodes"] is not None:
        rendering["limit"] = _parse_limit(limit)
    dataset = open_preview(source, rendering["skip_bad"], **options)
    *files, page = demoreel.render(dataset, destination, **rendering)
    if rendering["dry_run"]:
        print("\n".join(map(printable, [*files, page])), flush=True)
    elif not rendering["quiet"]:
        size = byte_size(sum(file.stat().st_size for file in files))
        print(f"Wrote {counted(len(files), 'file')}, {size}. Open {printable(page)}", flush=True)


def _parse_limit(text: str | None) -> int | None:
    try:
        return None if text is None or text == "all" else int(text)
    except ValueError:
        raise UsageError(f"--limit cannot be {text!r}. Give a number, or all.") from None
