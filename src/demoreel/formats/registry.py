"""The formats, as data. A format's code is imported when it is first needed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, cast

from demoreel.contract.options import WriteOptions
from demoreel.contract.reader import ReadOptions
from demoreel.contract.writer import Writer
from demoreel.model.dataset import Dataset
from demoreel.model.errors import DemoreelError, UsageError


@dataclass(frozen=True)
class Package:
    """A reader of one or more formats: a package with `detect` and `reader` modules."""

    name: str
    title: str
    joins_files: bool = False
    """Whether `reader.open_files` makes one dataset of the files that a glob or list names."""

    def module(self, name: str) -> Any:
        return import_module(f"demoreel.formats.{self.name}.{name}")

    def optional_module(self, name: str) -> Any:
        """None if the package has none, as may be so for `checks` and `salvage`."""
        return self.module(name) if find_spec(f"demoreel.formats.{self.name}.{name}") else None


@dataclass(frozen=True)
class Target:
    """A format that can be written."""

    name: str
    module: str
    """Below `demoreel.formats`. It has `make_writer`."""
    native: tuple[str, ...]
    """The values of `Dataset.format` whose names, attributes and layout are this format's own."""
    takes: tuple[str, ...] = ()
    """The output options that have an effect. Any other is warned of."""
    file_suffixes: tuple[str, ...] = ()
    """A destination with one of these is a single file rather than a folder."""
    public: bool = True


_LEROBOT = ("lerobot", "lerobot-v2.1", "lerobot-v2.0")
_ROBOMIMIC = ("robomimic", "libero", "mimicgen", "robosuite", "isaac-lab")
_LEROBOT_OPTIONS = ("--codec", "--quality", "--images", "--names openx", "--names source")
_JPEG_OPTIONS = ("--quality", "--jpeg-quality")

# In the order of detection: formats with a file that marks them come first.
PACKAGES = (
    Package("cache", "demoreel's cache"),
    Package("lerobot", "LeRobot"),
    Package("zarr", "Zarr"),
    Package("torchrl", "TorchRL"),
    Package("rlds", "RLDS"),
    Package("hdf5", "HDF5", joins_files=True),
    Package("ros", "ROS logs", joins_files=True),
)
TARGETS = (
    Target("lerobot", "lerobot.writer", _LEROBOT, _LEROBOT_OPTIONS),
    Target("lerobot-v2.1", "lerobot.v2_writer", _LEROBOT, _LEROBOT_OPTIONS),
    Target("rlds", "rlds.writer", ("rlds",), (*_JPEG_OPTIONS, "--names source")),
    Target("aloha", "hdf5.aloha_writer", ("aloha", "agilex", "rdt"), _JPEG_OPTIONS),
    Target("robomimic", "hdf5.robomimic_writer", _ROBOMIMIC, file_suffixes=(".hdf5", ".h5")),
    Target("zarr", "zarr.writer", ("zarr",), ("--names source",), (".zip",)),
    Target("cache", "cache.writer", ("cache",), public=False),
)


def find_package(path: Path) -> Package:
    for package in PACKAGES:
        if package.module("detect").holds_dataset(path):
            return package
    known = ", ".join(package.title for package in PACKAGES)
    raise DemoreelError(
        f"{path} holds no dataset that demoreel reads ({known}). Name the dataset's own folder or "
        "file: the one with meta/info.json, dataset_info.json or .zgroup, or with the episodes."
    )


def package_of(source: object) -> Package | None:
    """The package that defines the class of an `EpisodeSource`."""
    module = type(source).__module__
    return next((p for p in PACKAGES if module.startswith(f"demoreel.formats.{p.name}.")), None)


def open_path(path: Path, options: ReadOptions) -> Dataset:
    return cast(Dataset, find_package(path).module("reader").open_dataset(path, options))


def open_files(paths: Sequence[Path], options: ReadOptions) -> Dataset | None:
    """One dataset, if the paths are all episode files of one format."""
    package, *others = {find_package(path) for path in paths}
    if others or not package.joins_files:
        return None
    return cast("Dataset | None", package.module("reader").open_files(paths, options))


def is_dataset_root(path: Path) -> bool:
    """Whether `path` is itself one dataset, rather than a folder with datasets in it."""
    return any(package.module("detect").is_dataset_root(path) for package in PACKAGES)


def find_target(name: str) -> Target:
    for target in TARGETS:
        if target.name == name:
            return target
    choices = ", ".join(target.name for target in TARGETS if target.public)
    raise UsageError(f"demoreel cannot write {name!r}. Use --to with one of: {choices}.")


def own_target(dataset: Dataset) -> str:
    """The format in which `edit`, `mirror`, `merge` and `repair` write a dataset by default."""
    if dataset.format == "lerobot-v2.0":
        return "lerobot-v2.1"
    for target in sorted(TARGETS, key=lambda target: target.name != dataset.format):
        if target.public and dataset.format in target.native:
            return target.name
    raise UsageError(
        f"{dataset.path} is {dataset.format} data, which demoreel reads but does not write. "
        "Choose the output's format with --to."
    )


def episode_order(dataset: Dataset, name: str) -> list[int]:
    """Positions in the order that the target's reader would give them, as RLDS does by split."""
    module = import_module(f"demoreel.formats.{find_target(name).module}")
    order = getattr(module, "episode_order", None)
    return list(order(dataset) if order else range(len(dataset)))


def find_writer(name: str) -> Callable[[Dataset, WriteOptions], Writer]:
    module = import_module(f"demoreel.formats.{find_target(name).module}")
    return cast(Callable[[Dataset, WriteOptions], Writer], module.make_writer)
