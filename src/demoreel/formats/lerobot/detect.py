"""Recognising a LeRobot dataset."""

from __future__ import annotations

from pathlib import Path

from demoreel.formats.lerobot import paths
from demoreel.model.errors import DemoreelError
from demoreel.storage.source_file import read_json_object


def holds_dataset(path: Path) -> bool:
    """Damaged and unsupported ones too, so that the reader can say what they are."""
    return (path / paths.INFO).is_file() or (path / paths.V1_INFO).is_file()


def is_dataset_root(path: Path) -> bool:
    try:
        return path.is_dir() and "codebase_version" in read_json_object(path / paths.INFO)
    except DemoreelError:
        return False
