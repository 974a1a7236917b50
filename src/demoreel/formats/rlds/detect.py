"""Recognising RLDS, without importing its reader."""

from __future__ import annotations

from pathlib import Path

from demoreel.contract.side_files import SIDECAR_NAMES
from demoreel.formats.rlds.folder import (
    FEATURES_FILE,
    VERSION,
    is_version_folder,
    version_folders,
)


def holds_dataset(path: Path) -> bool:
    return bool(version_folders(path))


def is_dataset_root(path: Path) -> bool:
    """A version folder, or a folder of one version and nothing else that could be lost."""
    if path.is_dir() and not is_version_folder(path):
        held = [p for p in path.iterdir() if p.name not in (*SIDECAR_NAMES, ".DS_Store")]
        return len(held) == 1 and bool(VERSION.fullmatch(held[0].name)) and _is_whole(held[0])
    return _is_whole(path)


def _is_whole(path: Path) -> bool:
    return is_version_folder(path) and (path / FEATURES_FILE).is_file()
