"""`demoreel view`."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import click

from demoreel.cli.command import (
    Command,
    option_group,
)
from demoreel.cli.preview import open_preview, preview_options
from demoreel.cli.source import reading_keywords
from demoreel.reporting.terminal import printable


@click.command(cls=Command)
@click.argument("source", metavar="SRC")
@option_group("Viewer", "port", "save_marks", "no_browser", "check")
@preview_options
def view(
    source: str,
    port: int | None,
    save_marks: str | None,
    no_browser: bool,
    check: bool,
    **reading: Any,
) -> None:
    """Look through SRC in a browser, and mark what to drop.

    The edit options apply live. SRC is never changed.
    """
    from demoreel.api.command_line import source_words
    from demoreel.api.showing import start_viewer

    # With `skip_bad`, a log that was cut short is shown as far as it goes.
    dataset = open_preview(source, skip_bad=True, **reading)
    words = source_words(source, dataset, reading_keywords(source, reading))
    with start_viewer(dataset, words, port, save_marks, check) as viewer, ExitStack() as cleanup:
        forward = f"ssh -L {viewer.port}:127.0.0.1:{viewer.port} HOST"
        hints = [
            *dataset.notes,
            f"Marks are saved in {viewer.marks_file}",
            f"From another machine, first run: {forward}",
            "Press Ctrl-C to stop.",
        ]
        print("\n".join(map(printable, hints)), file=sys.stderr, flush=True)
        print(viewer.url, flush=True)
        if not no_browser and _has_desktop():
            cleanup.enter_context(_opened_in_browser(viewer.url))
        viewer.wait()


@contextmanager
def _opened_in_browser(url: str) -> Iterator[None]:
    """Pass the address through a private file, since other users can read a command line."""
    import tempfile
    import webbrowser

    # A browser that is confined, as Ubuntu's is, cannot read the system's temporary folder.
    home = Path.home() if os.access(Path.home(), os.W_OK) else None
    with tempfile.NamedTemporaryFile("w", prefix="demoreel-", suffix=".html", dir=home) as page:
        page.write(f'<meta http-equiv="refresh" content="0;url={url}">')
        page.flush()
        address = Path(page.name).as_uri()
        threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        yield


def _has_desktop() -> bool:
    """Without one, `webbrowser` would start a text browser in this terminal."""
    display = sys.platform == "darwin" or bool({"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys())
    return display and sys.stdout.isatty() and "SSH_CONNECTION" not in os.environ
