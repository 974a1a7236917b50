"""Keeping the paths that a dataset's own files name inside that dataset."""

from __future__ import annotations

from pathlib import Path, PurePosixPath


def is_plain_relative(name: str) -> bool:
    """Whether joining `name` to a folder stays in that folder, links aside."""
    return not (name.startswith("/") or "\0" in name or ".." in PurePosixPath(name).parts)


def stays_inside(folder: Path, path: Path) -> bool:
    """With links followed. In the Hub's cache, a snapshot's files are links into `blobs`."""
    folder, target = folder.resolve(), path.resolve()
    snapshots = (place for place in folder.parents if place.name == "snapshots")
    homes = [folder, *(place.with_name("blobs") for place in snapshots)]
    return any(target.is_relative_to(home) for home in homes)
