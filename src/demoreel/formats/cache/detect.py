"""Recognise a cache, and list its files."""

from __future__ import annotations

import re
from pathlib import Path

from demoreel.model.errors import DemoreelError
from demoreel.storage.source_file import read_json_object

MANIFEST = "cache.json"
KIND = "demoreel-cache"
_TABLE = re.compile(r"[0-9a-f]+-\d{5,}\.arrow")


def is_dataset_root(path: Path) -> bool:
    try:
        return path.is_dir() and read_json_object(path / MANIFEST).get("kind") == KIND
    except DemoreelError:
        return False


holds_dataset = is_dataset_root


def list_files(path: Path) -> list[Path]:
    return [*markers(path), *(p for p in path.glob("steps/*") if _TABLE.fullmatch(p.name))]


def markers(path: Path) -> list[Path]:
    return [path / MANIFEST]
