"""What the rest of demoreel knows of HDF5."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from demoreel.contract.checks import FormatChecks
from demoreel.contract.format import Format, MakeWriter, Target
from demoreel.contract.options import WriteOptions
from demoreel.contract.reader import ReadOptions
from demoreel.contract.updating import Change, Updater
from demoreel.formats.hdf5.detect import (
    SUFFIXES,
    holds_dataset,
    is_dataset_root,
    list_files,
    markers,
)
from demoreel.model.dataset import Dataset

_ALOHA = ("aloha", "agilex", "rdt")
_ROBOMIMIC = ("robomimic", "libero", "mimicgen", "robosuite", "isaac-lab")


def _open_dataset(path: Path, options: ReadOptions) -> Dataset:
    from demoreel.formats.hdf5.reader import open_dataset

    return open_dataset(path, options)


def _open_files(paths: Sequence[Path], options: ReadOptions) -> Dataset | None:
    from demoreel.formats.hdf5.reader import open_files

    return open_files(paths, options)


def _load_aloha_writer() -> MakeWriter:
    from demoreel.formats.hdf5.aloha_writer import AlohaWriter

    return AlohaWriter


def _load_robomimic_writer() -> MakeWriter:
    from demoreel.formats.hdf5.robomimic_writer import RobomimicWriter

    return RobomimicWriter


def _make_updater(change: Change, options: WriteOptions) -> Updater:
    from demoreel.formats.hdf5.updating import AlohaUpdater

    return AlohaUpdater(change, options)


def _checks() -> type[FormatChecks]:
    from demoreel.formats.hdf5.checks import Checks

    return Checks


FORMAT = Format(
    title="HDF5",
    names=(*_ALOHA, *_ROBOMIMIC, "robotwin", "maniskill", "hdf5"),
    holds_dataset=holds_dataset,
    is_dataset_root=is_dataset_root,
    open_dataset=_open_dataset,
    list_files=list_files,
    markers=markers,
    episode_suffixes=SUFFIXES,
    open_files=_open_files,
    targets=(
        Target(
            "aloha",
            _load_aloha_writer,
            _ALOHA,
            takes=("--quality", "--jpeg-quality"),
            bgr_jpeg=True,
            make_updater=_make_updater,
        ),
        Target("robomimic", _load_robomimic_writer, _ROBOMIMIC, file_suffixes=(".hdf5", ".h5")),
    ),
    checks=_checks,
    usual_robots={"aloha": "aloha"},
)
