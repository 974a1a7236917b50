"""`demoreel render`."""

from typing import Any

import click

import demoreel
from demoreel.cli.command import Command, flag, option_group, value
from demoreel.cli.preview import open_preview, preview_options
from demoreel.model.errors import UsageError
from demoreel.model.wording import byte_size, counted
from demoreel.review.terminal import printable

_OUTPUT = {
    "layout": value(
        "LAYOUT", "cameras (the default), side-by-side or dashboard.", default="cameras"
    ),
    "plots": flag("Also draw each joint's state against its command."),
    "limit": value("N|all", "Episodes to render: the first 50, unless --episodes names them."),
}
_RUNNING = {
    "workers": value("N", "Processes. One for each CPU by default.", type=int),
    "overwrite": flag("Replace files of the same names in DIR."),
    "skip_bad": flag("Only warn of what is too damaged to render."),
    "dry_run": flag("List the files and write nothing."),
    "quiet": flag("Print only notes and errors."),
}


@click.command(cls=Command)
@click.argument("source", metavar="SRC")
@click.argument("folder", metavar="DIR")
@option_group("Output", **_OUTPUT)
@option_group("Running", **_RUNNING)
@preview_options
def render(source: str, folder: str, **options: Any) -> None:
    """Write episodes to DIR as mp4 files, with a page that shows them."""
    rendering = {name: options.pop(name) for name in (*_OUTPUT, *_RUNNING)}
    limit = rendering.pop("limit")
    if limit is not None or options["episodes"] is not None:
        rendering["limit"] = _parse_limit(limit)
    dataset = open_preview(source, rendering["skip_bad"], **options)
    *files, page = demoreel.render(dataset, folder, **rendering)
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
