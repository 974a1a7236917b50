"""Tell a dataset's files from the user's, and refuse a write that would harm the user's."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from demoreel.contract.auxiliary_files import is_read_by_trainers, is_read_in, refers_to_episodes
from demoreel.contract.format import Format
from demoreel.formats.registry import FORMATS, is_dataset_root
from demoreel.model.errors import DemoreelError, UsageError
from demoreel.model.notes import Note
from demoreel.model.wording import some_of
from demoreel.sidecar.reader import (
    ATTRIBUTE_FILE,
    CHECKSUM_TABLE,
    EPISODE_TABLE,
    SIDECAR_FILE,
    Sidecar,
)
from demoreel.storage.source_file import is_remote
from demoreel.storage.staging import SUFFIX, Staging, beside_file, holds_anything
from demoreel.storage.transaction import Change, check_permissions, files_below

_MOST_LINK_HOPS = 40


def check_location(destination: Path, source: Path) -> None:
    """Raise if writing `destination` would change `source`."""
    source = source.resolve()
    if destination.is_relative_to(source) or source.is_relative_to(destination):
        raise UsageError(
            f"{destination} overlaps the source, {source}, which is never modified. "
            "Choose an output folder elsewhere."
        )
    if not is_remote(source) and source.is_dir() and holds_anything(destination):
        for link, target in _links_below(source, set()):
            if target.is_relative_to(destination) or destination.is_relative_to(target):
                raise UsageError(
                    f"{destination} overlaps the source, which is never modified: {link} is a "
                    f"link to {target}. Choose an output folder elsewhere."
                )


def check_replaceable(destination: Path, overwrite: bool) -> None:
    """Raise unless `destination` is free, or is a dataset that may be replaced."""
    if not holds_anything(destination):
        return
    if not is_dataset_root(destination):
        raise DemoreelError(
            f"{destination} already exists and is not a dataset, so not even --overwrite replaces "
            "it. Choose another output folder, or remove this one yourself."
        )
    if not overwrite:
        raise DemoreelError(
            f"{destination} already exists. Choose another output folder, or pass --overwrite "
            "to replace it once the new dataset is complete."
        )
    files = dataset_files(destination)
    check_permissions(destination, files, going=files)


def format_at(root: Path) -> Format | None:
    """Return the format of the dataset that is at `root` itself, if there is one."""
    return next((f for f in FORMATS if root.exists() and f.is_dataset_root(root)), None)


def format_of(target: str) -> Format:
    """Return the format that reads what a target writes."""
    return next(format for format in FORMATS if any(t.name == target for t in format.targets))


def dataset_files(root: Path, format: Format | None = None) -> set[Path]:
    """Return the files that make up the dataset at `root`: its format's and its sidecar's.

    Everything else there is the user's. A link to a folder stands for all that lies behind it.
    """
    home = root if root.is_dir() else beside_file(root)
    format = format or format_at(root)
    named = set(_sidecar_files(root, home))
    if format:
        named.update(format.list_files(root), _per_episode_files(root))
    folders = {folder for path in named for folder in path.parents if home in folder.parents}
    links = {folder for folder in folders if folder.is_symlink()}
    paths = {path for path in named if path.is_symlink() or path.is_file()} | links
    return {path for path in paths if links.isdisjoint(path.parents)}


def markers_at(root: Path) -> list[Path]:
    """Return the markers of the dataset at `root`, for a `Change`."""
    format = format_at(root)
    return list(format.markers(root)) if format else []


def replacement(staging: Staging, format: Format) -> Change:
    """Return the change that replaces the destination's dataset with the staged one."""
    destination = staging.destination
    if holds_anything(destination) and destination.is_dir() != staging.staged_dataset.is_dir():
        kind = "a folder" if destination.is_dir() else "a file"
        raise DemoreelError(f"{destination} is {kind}, and the output is not. Choose another name.")
    old = dataset_files(destination)
    # A trainer's file, such as its statistics, gives way to the new dataset's own.
    staged = (path.relative_to(staging.output) for path in files_below(staging.output))
    known = (staging.home / name for name in staged if is_read_by_trainers(name.as_posix()))
    old.update(path for path in known if path.is_file() and path.parent.resolve() == path.parent)
    for path in destination.iterdir() if destination.is_dir() else ():
        if path.suffix.lower() in format.episode_suffixes and path not in old:
            raise DemoreelError(
                f"{path} is no part of the dataset that is there, and would be read as part of the "
                "new one, so nothing was changed. Move it away, then run the same command again."
            )
    new = map(staging.final_path, format.markers(staging.staged_dataset))
    return Change(delete=old, markers=[*markers_at(destination), *new])


def other_files(root: Path, own: Collection[Path]) -> list[str]:
    """Return the names of what lies in a folder besides `own`. Whole folders end in a slash."""
    shared = {folder for path in own for folder in path.parents}

    def others(folder: Path) -> Iterator[str]:
        for path in sorted(folder.iterdir()):
            if path in shared:
                yield from others(path)
            elif path not in own and not path.name.endswith(SUFFIX):
                yield f"{path.relative_to(root)}{'/' * path.is_dir()}"

    return list(others(root)) if root.is_dir() else []


def users_files_note(root: Path, own: Collection[Path]) -> list[Note]:
    """Return a note that names what lies in the folder besides the dataset's `own` files."""
    names = other_files(root, own)
    text = f"left in place, as they are no part of the dataset: {some_of(names, 12)}"
    return [Note("note", text)] if names else []


def _sidecar_files(root: Path, home: Path) -> Iterator[Path]:
    if not any((home / name).is_file() for name in (SIDECAR_FILE, CHECKSUM_TABLE)):
        return
    yield from (home / name for name in (SIDECAR_FILE, CHECKSUM_TABLE, EPISODE_TABLE))
    yield from (home / ATTRIBUTE_FILE, *home.glob("sidecar/steps/chunk-*/file-*.parquet"))
    sidecar = Sidecar(home, None if home == root else root)
    # Either list may be missing or corrupt.
    with suppress(DemoreelError):
        yield from (file.path for file in sidecar.listed_files.values())
    with suppress(DemoreelError):
        yield from (home / name for name in sidecar.own_files())


def _per_episode_files(root: Path) -> Iterator[Path]:
    """Yield the auxiliary files that would mislabel any other dataset's episodes."""
    # A name like `meta/episodes_backup.jsonl` may be the user's, and no reader takes it for labels.
    for folder in (root, root / "scores", root / "instructions"):
        for path in folder.iterdir() if folder.is_dir() else ():
            name = path.relative_to(root).as_posix()
            if refers_to_episodes(name) and is_read_in(root, name):
                yield path


def _links_below(folder: Path, seen: set[Path]) -> Iterator[tuple[Path, Path]]:
    """Yield each link with every path that it passes through."""
    for link in filter(Path.is_symlink, files_below(folder)):
        target = link
        for _ in range(_MOST_LINK_HOPS):
            if not target.is_symlink():
                break
            step = target.parent / target.readlink()
            target = Path(os.path.normpath(Path(os.path.realpath(step.parent)) / step.name))
            yield link, target
        if target.is_dir() and target not in seen:
            seen.add(target)
            yield from _links_below(target, seen)
