"""Keep the paths that a dataset's own files name inside that dataset."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from demoreel.model.errors import DemoreelError


def is_plain_relative(name: str) -> bool:
    """Say whether joining `name` to a folder stays in that folder, links aside."""
    return not (name.startswith("/") or "\0" in name or ".." in PurePosixPath(name).parts)


def stays_inside(folder: Path, path: Path) -> bool:
    """Say whether a path lies in a folder, following links. The Hub cache's `blobs` count too."""
    folder, target = folder.resolve(), path.resolve()
    snapshots = (place for place in folder.parents if place.name == "snapshots")
    homes = [folder, *(place.with_name("blobs") for place in snapshots)]
    return any(target.is_relative_to(home) for home in homes)


def require_inside(folder: Path, path: Path, follow_links: bool) -> None:
    """Refuse a link that leads out of the dataset, unless the user has allowed such links."""
    if not (follow_links or stays_inside(folder, path)):
        raise DemoreelError(
            f"{path} is a link that leads outside {folder}. If you trust the dataset, pass "
            "--follow-links."
        )


def is_within(path: Path, folder: Path) -> bool:
    """Say whether a path lies in a folder by name alone. A remote path is never in a local one."""
    return type(path) is type(folder) and path.is_relative_to(folder)


def shared_folder(start: Path, paths: Iterable[Path]) -> Path | None:
    """Return the nearest folder that holds all the paths, from `start` upwards."""
    distinct = set(paths)
    folders = (start, *start.parents)
    return next((f for f in folders if all(is_within(path, f) for path in distinct)), None)
