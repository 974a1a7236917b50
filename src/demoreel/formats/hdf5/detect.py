"""Recognising HDF5, without importing its reader."""

from __future__ import annotations

from pathlib import Path

from demoreel.formats.hdf5.files import episode_files, is_episode_file
from demoreel.model.errors import DemoreelError

_SIDECAR = ("demoreel.json", "sidecar")


def holds_dataset(path: Path) -> bool:
    if not path.is_dir():
        return is_episode_file(path)
    return next(episode_files(path, follow_links=True), None) is not None


def is_dataset_root(path: Path) -> bool:
    """This lets `--overwrite` delete it, so weights in HDF5, or other files beside, rule it out."""
    if not path.is_dir():
        return is_episode_file(path) and _holds_demonstrations(path)
    entries = [entry for entry in path.iterdir() if not entry.name.startswith(".")]
    files = [entry for entry in entries if entry.name not in _SIDECAR]
    if (path / _SIDECAR[0]).is_file():
        return any(map(is_episode_file, files))
    return bool(files) and all(is_episode_file(f) and _holds_demonstrations(f) for f in files)


def _holds_demonstrations(path: Path) -> bool:
    from demoreel.contract.reader import ReadOptions
    from demoreel.formats.hdf5.dialects import OWN_LAYOUT
    from demoreel.formats.hdf5.reader import open_dataset

    try:
        return open_dataset(path, ReadOptions()).format != OWN_LAYOUT.format
    except DemoreelError:
        return False
