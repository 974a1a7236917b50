"""Recognising RLDS, without importing its reader."""

from __future__ import annotations

from pathlib import Path

from demoreel.formats.rlds.folder import FEATURES_FILE, is_version_folder, version_folders


def holds_dataset(path: Path) -> bool:
    return bool(version_folders(path))


def is_dataset_root(path: Path) -> bool:
    return is_version_folder(path) and (path / FEATURES_FILE).is_file()
