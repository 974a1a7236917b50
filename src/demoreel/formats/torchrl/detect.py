"""Recognising a TorchRL replay buffer, without importing its reader."""

from __future__ import annotations

from pathlib import Path

from demoreel.model.errors import DemoreelError
from demoreel.storage.source_file import read_json_object

META_FILE = "meta.json"
STORAGE_FILE = "storage_metadata.json"

# Where `ReplayBuffer.dumps` puts the steps, and where the first LeRobot releases did.
_FOLDERS = ("storage", "replay_buffer")


def holds_dataset(path: Path) -> bool:
    return find_storage(path) is not None


def is_dataset_root(path: Path) -> bool:
    return find_storage(path) == path or (path / "storage" / STORAGE_FILE).is_file()


def find_storage(path: Path) -> Path | None:
    folders = (path, *(path / name for name in _FOLDERS)) if path.is_dir() else ()
    return next(filter(_is_storage, folders), None)


def _is_storage(folder: Path) -> bool:
    if not (folder / META_FILE).is_file():
        return (folder / STORAGE_FILE).is_file()
    try:
        is_named = "tensordict" in str(read_json_object(folder / META_FILE).get("_type"))
    except DemoreelError:
        is_named = False
    return is_named or any(
        p.suffix == ".memmap" or p.name == "_tensordict" for p in folder.iterdir()
    )
