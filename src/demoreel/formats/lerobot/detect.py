"""Recognising a LeRobot dataset."""

from __future__ import annotations

from pathlib import Path

from demoreel.formats.lerobot import paths
from demoreel.model.errors import DemoreelError
from demoreel.storage.source_file import read_json_object


def is_dataset_root(path: Path) -> bool:
    try:
        return "codebase_version" in read_json_object(path / paths.INFO)
    except DemoreelError:
        return False


holds_dataset = is_dataset_root
