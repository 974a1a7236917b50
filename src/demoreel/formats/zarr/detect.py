"""Recognise a Zarr replay buffer, without importing its reader."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from demoreel.formats.zarr.archive import open_archive
from demoreel.model.errors import DemoreelError
from demoreel.storage.source_file import SourceFile

ENDS = "meta/episode_ends"
RECORDING = "replay_buffer.zarr"
"""Diffusion Policy's real-robot recorder gives its buffer this name."""
VIDEOS = "videos"
GROUP_FILES = (".zgroup", "zarr.json")
_METADATA = (*GROUP_FILES, ".zarray", ".zattrs", ".zmetadata")
GROUPS = ("data", "meta", "text")
_CHUNK = re.compile(r"(c|\d+)(\.\d+)*")


def holds_dataset(path: Path) -> bool:
    return bool(find_stores(path))


def is_dataset_root(path: Path) -> bool:
    if _is_archive(path):
        return _holds_buffer(path) and buffers_in_archive(path) == [""]
    return any((path / ENDS / name).is_file() for name in (".zarray", "zarr.json"))


def list_files(path: Path) -> Iterator[Path]:
    for store in find_stores(path):
        if store.is_file():
            yield store
            continue
        yield from (store / name for name in _METADATA)
        for group in GROUPS:
            yield from _node_files(store / group)
        if store.name == RECORDING:
            yield from store.parent.glob(f"{VIDEOS}/[0-9]*/[0-9]*.mp4")


def markers(path: Path) -> list[Path]:
    found: list[Path] = []
    for store in find_stores(path):
        files = [store, *(store / ENDS / name for name in (".zarray", "zarr.json"))]
        found += filter(Path.is_file, files)
    return found


def _node_files(folder: Path) -> Iterator[Path]:
    """Yield the metadata and the chunks of a group or an array, and of those inside it."""
    children = list(folder.iterdir()) if folder.is_dir() else []
    is_array = any(child.name in (".zarray", "zarr.json") for child in children)
    for child in children:
        if child.name in _METADATA:
            yield child
        elif is_array and _CHUNK.fullmatch(child.name):
            yield from (p for p in (child, *child.rglob("*")) if _CHUNK.fullmatch(p.name))
        elif child.is_dir() and not is_dataset_root(child):
            yield from _node_files(child)


def find_stores(path: Path) -> list[Path]:
    """Return the store at `path`, or those directly inside it."""
    if _is_archive(path):
        return [path] if ".zarr" in path.name.lower() or _holds_buffer(path) else []
    if not path.is_dir():
        return []
    if _is_group(path):
        return [path]
    if _is_group(path / RECORDING):
        return [path / RECORDING]
    if (path / "demoreel.json").is_file():
        return []  # An output in another format, in which any store is the user's.
    children = sorted(child for child in path.iterdir() if not child.name.startswith("."))
    # Diffusion Policy leaves a Zarr cache beside the HDF5 file that it trains on.
    if any(child.suffix in (".hdf5", ".h5") for child in children):
        return []
    return [
        child
        for child in children
        if child.name.endswith(".zarr.zip") or (child.suffix == ".zarr" and _is_group(child))
    ]


def buffers_in_archive(path: Path) -> list[str]:
    """Return each buffer's prefix, which is empty if Zarr wrote the zip and a folder otherwise."""
    file = SourceFile.find(path)
    folders = open_archive(file).folders if file else {}
    return sorted(
        folder.removesuffix(ENDS)
        for folder, names in folders.items()
        if f"/{folder}".endswith(f"/{ENDS}") and (".zarray" in names or "zarr.json" in names)
    )


def _holds_buffer(path: Path) -> bool:
    try:
        return bool(buffers_in_archive(path))
    except DemoreelError:
        return False


def _is_archive(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and path.is_file()


def _is_group(path: Path) -> bool:
    """Say whether it is a group, even if copying with `cp *` has left its hidden file behind."""
    return any((path / name).is_file() for name in (*GROUP_FILES, f"{ENDS}/.zarray"))
