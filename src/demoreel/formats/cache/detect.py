"""Recognising a cache."""

from __future__ import annotations

from pathlib import Path

from demoreel.model.errors import DemoreelError
from demoreel.storage.source_file import read_json_object

MANIFEST = "cache.json"
KIND = "demoreel-cache"


def is_dataset_root(path: Path) -> bool:
    try:
        return path.is_dir() and read_json_object(path / MANIFEST).get("kind") == KIND
    except DemoreelError:
        return False


holds_dataset = is_dataset_root
