"""Recognising RLDS and its files, without importing its reader."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from demoreel.formats.rlds.folder import (
    FEATURES_FILE,
    INFO_FILE,
    METADATA_FILE,
    VERSION,
    is_version_folder,
    version_folders,
)
from demoreel.model.errors import DemoreelError

# TFDS's class names and citations, and the statistics that OpenVLA and Octo compute from the data.
_DERIVED = ("*.labels.txt", "*.image.json", "CITATIONS.bib", "dataset_statistics_*.json")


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
