"""Recognise a TorchRL replay buffer, without importing its reader."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from demoreel.model.errors import DemoreelError
from demoreel.storage.source_file import read_json_object

META_FILE = "meta.json"
STORAGE_FILE = "storage_metadata.json"

# Where `ReplayBuffer.dumps` puts the steps, and where the first LeRobot releases did.
_FOLDERS = ("storage", "replay_buffer")
_STATE_FILES = ("buffer_metadata.json", "transform.t")
_STATE_FOLDERS = ("sampler", "writer", "rng_state")
_METADATA = (META_FILE, STORAGE_FILE, "metadata.json", "sampler_metadata.json", "other.pickle")


def holds_dataset(path: Path) -> bool:
    return find_storage(path) is not None


def is_dataset_root(path: Path) -> bool:
    return find_storage(path) == path or (path / "storage" / STORAGE_FILE).is_file()


def list_files(path: Path) -> Iterator[Path]:
    if storage := find_storage(path):
        yield from (path / name for name in _STATE_FILES)
        yield from _tensor_files(storage)
        yield from (file for name in _STATE_FOLDERS for file in _tensor_files(path / name))


def markers(path: Path) -> list[Path]:
    storage = find_storage(path)
    files = [storage / META_FILE, storage / STORAGE_FILE] if storage else []
    return list(filter(Path.is_file, files))


def _tensor_files(folder: Path) -> Iterator[Path]:
    for child in folder.iterdir() if folder.is_dir() else ():
        if child.suffix == ".memmap" or child.name in _METADATA:
            yield child
        elif (child / META_FILE).is_file():
            yield from _tensor_files(child)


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
