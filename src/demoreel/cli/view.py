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
from demoreel.cli.preview import preview_of, preview_options
from demoreel.cli.source import open_unedited, reading_keywords
from demoreel.reporting.terminal import printable

_SELECTING = ("split", "episodes", "delete", "task_matches", "min_length", "where")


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
    **options: Any,
) -> None:
    """Review and label SRC in a browser.

    The edit options apply live, and --urdf draws the arm in 3D. SRC is never changed.
    """
    from demoreel.api.command_line import source_words
    from demoreel.api.showing import start_viewer

    urdf = options["urdf"]
    if not (options["add_pose"] or options["action_space"]):
        options["urdf"] = None  # It is only for the 3D panel.
    # With `skip_bad`, a log that was cut short is shown as far as it goes.
    unedited = open_unedited(source, skip_bad=True, **options)
    dataset = preview_of(unedited, **options)
    selecting = {name: options.get(name) for name in _SELECTING}
    viewer = start_viewer(
        dataset,
        source_words(source, dataset, reading_keywords(source, options)),
        port=port,
        save_marks=save_marks,
        check=check,
        urdf=urdf,
        unedited=unedited,
        selection=(source_words(source, dataset, selecting) or [])[1:],
        previewed=options["marks"],
    )
    with viewer, ExitStack() as cleanup:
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
