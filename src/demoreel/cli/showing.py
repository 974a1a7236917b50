"""Define the commands that show episodes."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import demoreel
from demoreel.cli.command import SOURCE_GROUPS, command, open_source, say
from demoreel.model.errors import UsageError
from demoreel.model.wording import byte_size, counted
from demoreel.options import given_options
from demoreel.reporting.terminal import tell

_GROUPS = {"Mirroring": ("mirror",), **SOURCE_GROUPS}
_RENDERING = ("layout", "plots", "workers", "overwrite", "skip_bad", "dry_run", "quiet")
_VIEWING = ("port", "save_marks", "check", "urdf")
_SELECTING = ("split", "episodes", "delete", "task_matches", "min_length", "where")


@command(
    arguments={"source": "SRC", "destination": "DIR"},
    examples={
        "Write a video of each camera": "render pick videos",
        "Show one episode's cameras together": "render pick videos --episodes 0 --layout dashboard",
    },
    common=("layout", "plots", "episodes", "limit"),
    groups={"Running": _RENDERING, **_GROUPS},
    reworded={
        "overwrite": "Replace files of the same names in DIR.",
        "skip_bad": "Only warn of what is too corrupt to render.",
        "dry_run": "List the files and write nothing.",
    },
)
def render(source: str, destination: str, limit: str | None = None, **options: Any) -> None:
    """Write episodes to DIR as mp4 files, with a page to show them."""
    rendering = given_options(options, _RENDERING)
    if limit is not None or "episodes" in options:
        rendering["limit"] = _parse_limit(limit)
    dataset = _mirrored(open_source(source, options), options)
    *files, page = demoreel.render(dataset, destination, **rendering)
    if "dry_run" in options:
        for file in (*files, page):
            say(file)
    elif "quiet" not in options:
        size = byte_size(sum(file.stat().st_size for file in files))
        say(f"Wrote {counted(len(files), 'file')}, {size}. Open {page}")


@command(
    arguments={"source": "SRC"},
    examples={
        "Review a dataset, and mark its bad episodes": "view pick",
        "Keep the marks in a file, for edit --marks": "view pick --save-marks marks.json",
        "Look at an edit before writing it": "view pick --rotate-180 cam_high",
    },
    common=(*_VIEWING, "no_browser"),
    groups=_GROUPS,
)
def view(source: str, no_browser: bool = False, **options: Any) -> None:
    """Review and label SRC in a browser.

    The edit options apply live, and --urdf draws the arm in 3D. SRC is never changed.
    """
    from demoreel.api.command_line import source_words
    from demoreel.api.reading import reading_keywords, with_edits
    from demoreel.api.showing import start_viewer

    viewing = given_options(options, _VIEWING)
    if not options.keys() & {"add_pose", "action_space"}:
        options.pop("urdf", None)  # It is only for the 3D panel.
    (reading,) = reading_keywords([source], options)
    # With `skip_bad`, a log that was cut short is shown as far as it goes.
    unedited = demoreel.open(source, skip_bad=True, **reading)
    dataset = _mirrored(with_edits([unedited], options), options)
    viewer = start_viewer(
        dataset,
        source_words(source, dataset, reading),
        unedited=unedited,
        selection=(source_words(source, dataset, given_options(options, _SELECTING)) or [])[1:],
        previewed=options.get("marks"),
        **viewing,
    )
    with viewer, ExitStack() as cleanup:
        for note in dict.fromkeys(dataset.notes):
            tell(note)
        tell(f"Marks are saved in {viewer.marks_file}")
        tell(f"From another machine, first run: ssh -L {viewer.port}:127.0.0.1:{viewer.port} HOST")
        tell("Press Ctrl-C to stop.")
        say(viewer.url)
        if not no_browser and _has_desktop():
            cleanup.enter_context(_opened_in_browser(viewer.url))
        viewer.wait()


def _mirrored(dataset: "demoreel.Dataset", options: dict[str, Any]) -> "demoreel.Dataset":
    spec = options.get("mirror")
    return dataset if spec is None else demoreel.edit.mirror(dataset, spec or None)


def _parse_limit(text: str | None) -> int | None:
    try:
        return None if text is None or text == "all" else int(text)
    except ValueError:
        raise UsageError(f"--limit cannot be {text!r}. Give a number, or all.") from None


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
    """Tell whether there is a desktop. Without one, `webbrowser` would start a text browser."""
    display = sys.platform == "darwin" or bool({"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys())
    return display and sys.stdout.isatty() and "SSH_CONNECTION" not in os.environ
