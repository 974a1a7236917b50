"""Recognise RLDS and its files, without importing its reader."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from demoreel.contract.auxiliary_files import SIDECAR_NAMES, can_be_copied
from demoreel.model.errors import DemoreelError, UsageError
from demoreel.model.notes import Note
from demoreel.model.wording import some_of

# TFDS's class names and citations, and the statistics that OpenVLA and Octo compute from the data.
_DERIVED = ("*.labels.txt", "*.image.json", "CITATIONS.bib", "dataset_statistics_*.json")
INFO_FILE = "dataset_info.json"
FEATURES_FILE = "features.json"
METADATA_FILE = "metadata.json"
VERSION = re.compile(r"\d+\.\d+\.\d+")
_SHARD = re.compile(r"\.(tfrecord|array_record|riegeli|parquet)(-\d+(-of-\d+)?)?$")


def holds_dataset(path: Path) -> bool:
    # An output in another format may hold a user's RLDS dataset further down.
    is_output = (path / "demoreel.json").is_file()
    return bool(_own_versions(path) if is_output else version_folders(path))


def is_dataset_root(path: Path) -> bool:
    """Say whether `path` is a version folder, or holds exactly one."""
    versions = _own_versions(path)
    return len(versions) == 1 and (versions[0] / FEATURES_FILE).is_file()


def list_files(path: Path) -> Iterator[Path]:
    from demoreel.formats.rlds.metadata import read_dataset_info

    for folder in _own_versions(path):
        yield from (folder / name for name in (INFO_FILE, FEATURES_FILE, METADATA_FILE))
        yield from (file for pattern in _DERIVED for file in folder.glob(pattern))
        with suppress(DemoreelError):
            splits = read_dataset_info(folder / INFO_FILE).splits
            yield from (folder / name for split in splits for name in split.shard_names)


def markers(path: Path) -> list[Path]:
    return [folder / INFO_FILE for folder in _own_versions(path) or version_folders(path)]


def _own_versions(path: Path) -> list[Path]:
    if is_version_folder(path):
        return [path]
    children = sorted(path.iterdir()) if path.is_dir() else []
    return [p for p in children if VERSION.fullmatch(p.name) and is_version_folder(p)]


def is_version_folder(path: Path) -> bool:
    return (path / INFO_FILE).is_file()


def dataset_folder_name(folder: Path) -> str:
    """Return the name of the folder above a version folder, or its own if it was renamed."""
    return (folder.parent if VERSION.fullmatch(folder.name) else folder).name


def version_folders(path: Path) -> list[Path]:
    """Find version folders at `path`, around it if it is a file, or up to three levels below."""
    if path.is_file():
        belongs = path.name in (INFO_FILE, FEATURES_FILE) or _SHARD.search(path.name)
        return [path.parent] if belongs and is_version_folder(path.parent) else []
    if is_version_folder(path):
        return [path]

    def at(depth: int) -> list[Path]:
        found = (info.parent for info in path.glob("*/" * depth + INFO_FILE))
        return [folder for folder in found if VERSION.fullmatch(folder.name)]

    # A dataset's folder may hold a user's other datasets further down.
    return sorted(at(1) or [*at(2), *at(3)])


def choose_version(path: Path) -> tuple[Path, list[Note]]:
    """Return the newest version, as TFDS chooses.

    Several datasets or configs are for the user to pick.
    """
    folders = version_folders(path)
    if len(folders) == 1:
        return folders[0], []
    parents = sorted({str(folder.parent.relative_to(path)) for folder in folders})
    if len(parents) > 1:
        shown = some_of(parents, 12)
        raise UsageError(f"{path} holds {len(parents)} RLDS datasets. Name one of them: {shown}.")
    folders.sort(key=lambda folder: [int(part) for part in folder.name.split(".")])
    others = ", ".join(folder.name for folder in folders[:-1])
    text = f"version {folders[-1].name} is the newest; name its folder to open another ({others})"
    return folders[-1], [Note("assumption", text)]


def other_files(folder: Path, shard_names: set[str]) -> tuple[dict[str, Path], list[str]]:
    """Return the auxiliary files, and the names of the files that cannot be carried.

    Those are unlisted shards, folders, links and large files.
    """
    side_files, unlisted = {}, []
    for path in sorted(folder.iterdir()):
        if path.name in shard_names or path.name in (INFO_FILE, FEATURES_FILE):
            continue
        if path.name.startswith(".") or path.name in SIDECAR_NAMES:
            continue
        is_shard = ".tfrecord" in path.name or _SHARD.search(path.name)
        if is_shard or not can_be_copied(folder, path):
            unlisted.append(path.name)
        else:
            side_files[path.name] = path
    return side_files, unlisted
