"""Recognise HDF5, without importing its reader."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from demoreel.contract.auxiliary_files import OUR_SUFFIXES, SIDECAR_NAMES
from demoreel.model.errors import DemoreelError
from demoreel.model.wording import natural_order
from demoreel.storage.containment import require_inside
from demoreel.storage.source_file import SourceFile

SUFFIXES = (".hdf5", ".h5", ".hdf")
_NUMBERED = re.compile(r"(mirror_)?episode_?\d+(_mirror)?\.(hdf5|h5|hdf)")
MAX_FOLDER_DEPTH = 8
_MAGIC = b"\x89HDF\r\n\x1a\n"


def holds_dataset(path: Path) -> bool:
    if not path.is_dir():
        return is_episode_file(path)
    return next(episode_files(path, follow_links=True), None) is not None


def is_dataset_root(path: Path) -> bool:
    """Say whether `--overwrite` may replace it. Weights in HDF5 are not a dataset."""
    if not path.is_dir():
        return is_episode_file(path) and _holds_demonstrations(path)
    if (path / "demoreel.json").is_file():
        return bool(_top_files(path))
    return bool(list_files(path))


def list_files(path: Path) -> list[Path]:
    """Return the numbered episodes, or else all files if the folder holds only demonstrations.

    The sidecar adds the files that demoreel wrote under other names.
    """
    if not path.is_dir():
        return [path]
    files = _top_files(path)
    numbered = [file for file in files if _NUMBERED.fullmatch(file.name)]
    if (path / "demoreel.json").is_file():
        return [*numbered, path / "demo.hdf5"]
    if numbered:
        return numbered if any(map(_holds_demonstrations, numbered)) else []
    visible = [p for p in path.iterdir() if p.name[0] != "." and p.name not in SIDECAR_NAMES]
    return files if len(visible) == len(files) and all(map(_holds_demonstrations, files)) else []


def markers(path: Path) -> list[Path]:
    """Return the first episode's file, without which trainers load nothing."""
    if not path.is_dir():
        return [path]
    files = _top_files(path)
    return ([file for file in files if _NUMBERED.fullmatch(file.name)] or files)[:1]


def _top_files(folder: Path) -> list[Path]:
    files = (p for p in folder.iterdir() if p.suffix.lower() in SUFFIXES and p.name[0] != ".")
    return sorted(filter(Path.is_file, files), key=lambda path: natural_order(path.name))


def _holds_demonstrations(path: Path) -> bool:
    from demoreel.contract.reader import ReadOptions
    from demoreel.formats.hdf5.conventions import OWN_LAYOUT
    from demoreel.formats.hdf5.reader import open_dataset

    try:
        return open_dataset(path, ReadOptions()).format != OWN_LAYOUT.format
    except DemoreelError:
        return False


def is_episode_file(path: Path) -> bool:
    """Judge by the suffix, so that a corrupt file is reported, or else by the first bytes."""
    if not path.is_file():
        return False
    if path.suffix.lower() in SUFFIXES:
        return True
    file = SourceFile.find(path)
    return file is not None and has_signature(file, after_user_block=False)


def has_signature(file: SourceFile, after_user_block: bool = True) -> bool:
    """Look for HDF5's first bytes, which may follow a user block of 512 bytes or a multiple."""
    offsets = [0, *(512 << n for n in range(16 * after_user_block))]
    inside = (offset for offset in offsets if offset + len(_MAGIC) < file.size)
    return any(file.read(offset, len(_MAGIC)) == _MAGIC for offset in inside)


def episode_files(root: Path, follow_links: bool) -> Iterator[Path]:
    """Yield a folder's own files and then those below it, with numbers in order of value."""

    def walk(folder: Path, above: tuple[Path, ...]) -> Iterator[Path]:
        paths = sorted(folder.iterdir(), key=lambda path: natural_order(path.name))
        paths = [path for path in paths if not _is_passed_over(path)]
        files = [path for path in paths if path.suffix.lower() in SUFFIXES and not path.is_dir()]
        # ACT++ keeps image features beside the episodes, and skips them by this word.
        yield from [path for path in files if "features" not in path.name] or files
        # demoreel writes its files side by side, so whatever lies below them is the user's.
        is_output = bool(files) and (folder / "demoreel.json").is_file()
        for path in paths if len(above) < MAX_FOLDER_DEPTH and not is_output else ():
            if path.is_dir() and (target := path.resolve()) not in above:
                yield from walk(path, (*above, target))

    for path in walk(root, (root.resolve(),)):
        require_inside(root, path, follow_links)
        yield path


def _is_passed_over(path: Path) -> bool:
    if path.name == "sidecar":
        return path.with_name("demoreel.json").exists()
    return path.name.startswith(".") or path.name.endswith(OUR_SUFFIXES)
