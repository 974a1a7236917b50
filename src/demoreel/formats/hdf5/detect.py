"""Recognising HDF5, without importing its reader."""

from __future__ import annotations

import re
from pathlib import Path

from demoreel.formats.hdf5.files import episode_files, is_episode_file
from demoreel.model.errors import DemoreelError
from demoreel.model.wording import natural_order

SUFFIXES = (".hdf5", ".h5", ".hdf")
_NUMBERED = re.compile(r"(mirror_)?episode_?\d+(_mirror)?\.(hdf5|h5|hdf)")
_SIDECAR = ("demoreel.json", "sidecar")


def holds_dataset(path: Path) -> bool:
    if not path.is_dir():
        return is_episode_file(path)
    return next(episode_files(path, follow_links=True), None) is not None


def is_dataset_root(path: Path) -> bool:
    """Say whether `--overwrite` may replace it. Weights in HDF5 are not a dataset."""
    if not path.is_dir():
        return is_episode_file(path) and _holds_demonstrations(path)
    if (path / _SIDECAR[0]).is_file():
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
    if (path / _SIDECAR[0]).is_file():
        return [*numbered, path / "demo.hdf5"]
    if numbered:
        return numbered if any(map(_holds_demonstrations, numbered)) else []
    visible = [p for p in path.iterdir() if not p.name.startswith(".") and p.name not in _SIDECAR]
    return files if len(visible) == len(files) and all(map(_holds_demonstrations, files)) else []


def markers(path: Path) -> list[Path]:
    """Trainers load the files from episode 0 on, or all of them, so the first one stops them."""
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
