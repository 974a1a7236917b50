"""List the formats, and find one by a path or a name."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from demoreel.contract.format import Format, MakeWriter, Target
from demoreel.contract.reader import ReadOptions
from demoreel.formats.cache.format import FORMAT as CACHE
from demoreel.formats.folders.format import FORMAT as FOLDERS
from demoreel.formats.hdf5.format import FORMAT as HDF5
from demoreel.formats.lerobot.format import FORMAT as LEROBOT
from demoreel.formats.rlds.format import FORMAT as RLDS
from demoreel.formats.ros.format import FORMAT as ROS
from demoreel.formats.torchrl.format import FORMAT as TORCHRL
from demoreel.formats.zarr.format import FORMAT as ZARR
from demoreel.model.dataset import Dataset
from demoreel.model.errors import DemoreelError, UsageError

# In the order of detection: formats with a file that marks them come first.
FORMATS = (CACHE, LEROBOT, ZARR, TORCHRL, RLDS, FOLDERS, HDF5, ROS)
TARGETS = tuple(
    target for format in (LEROBOT, RLDS, HDF5, ZARR, CACHE) for target in format.targets
)


def find_format(path: Path, options: ReadOptions | None = None) -> Format:
    if options and options.map is not None:
        return FOLDERS
    for format in FORMATS:
        if format.holds_dataset(path):
            return format
    known = ", ".join(format.title for format in FORMATS)
    raise DemoreelError(
        f"{path} holds no dataset that demoreel reads ({known}). Name the dataset's own folder or "
        "file: the one with meta/info.json, dataset_info.json or .zgroup, or with the episodes. "
        "If these are your own tables, videos or images, draft a map with "
        "`demoreel info SRC --write-map FILE`, and give it with --map FILE."
    )


def format_named(name: str) -> Format | None:
    """Return the format whose reader gives this `Dataset.format`, or None for a mixed merge."""
    return next((format for format in FORMATS if name in format.names), None)


def open_files(paths: Sequence[Path], options: ReadOptions) -> Dataset | None:
    """Return one dataset, if the paths are all episode files of one format."""
    format, *others = (find_format(path, options) for path in paths)
    if format.open_files is None or any(other is not format for other in others):
        return None
    return format.open_files(paths, options)


def is_dataset_root(path: Path) -> bool:
    """Say whether `path` is itself one dataset, rather than a folder with datasets in it."""
    return any(format.is_dataset_root(path) for format in FORMATS)


def find_target(name: str) -> Target:
    for target in TARGETS:
        if target.name == name:
            return target
    choices = ", ".join(target.name for target in TARGETS if target.public)
    raise UsageError(f"demoreel cannot write {name!r}. Use --to with one of: {choices}.")


def own_target(dataset: Dataset) -> str:
    """Return the target in which `edit`, `mirror`, `merge` and `repair` write by default."""
    for target in TARGETS:
        if target.public and dataset.format in (target.default_for or target.native):
            return target.name
    raise UsageError(
        f"{dataset.path} is {dataset.format} data, which demoreel reads but does not write. "
        "Choose the output's format with --to."
    )


def find_writer(name: str) -> MakeWriter:
    return find_target(name).load_writer()
