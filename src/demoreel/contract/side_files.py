"""The files in a dataset's folder that hold no episodes, and travel with it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path

from demoreel.model.notes import Note
from demoreel.model.wording import some_of
from demoreel.storage.containment import stays_inside

MAX_SIDE_FILE_BYTES = 64 << 20
MAX_SIDE_FILES = 1000
SIDECAR_NAMES = ("demoreel.json", "sidecar")
OUR_SUFFIXES = (".demoreel", ".demoreel-partial")
_DEEPEST = 4


def find_side_files(
    folder: Path, is_data: Callable[[str], bool]
) -> tuple[dict[str, Path], list[Note]]:
    """By relative name. `is_data` is asked of files and of folders, which it then hides whole."""
    found: dict[str, Path] = {}
    left_out = []
    for name, path in _walk(folder, "", is_data):
        if len(found) < MAX_SIDE_FILES and can_travel(folder, path):
            found[name] = path
        else:
            left_out.append(name)
    shown = some_of(left_out)
    text = f"other files are left out, being too large, too many or links to elsewhere: {shown}"
    return found, [Note("warning", text)] if left_out else []


def can_travel(folder: Path, path: Path) -> bool:
    """A link to elsewhere would copy that file into whatever is written, and perhaps published."""
    fits = path.is_file() and path.stat().st_size <= MAX_SIDE_FILE_BYTES
    return fits and stays_inside(folder, path)


def _walk(folder: Path, prefix: str, is_data: Callable[[str], bool]) -> Iterator[tuple[str, Path]]:
    for path in sorted(folder.iterdir()):
        name = prefix + path.name
        ours = name in SIDECAR_NAMES or name.endswith(OUR_SUFFIXES)
        if ours or path.name.startswith(".") or is_data(name):
            continue
        if path.is_dir() and not path.is_symlink() and name.count("/") < _DEEPEST:
            yield from _walk(path, f"{name}/", is_data)
        else:
            yield name, path
