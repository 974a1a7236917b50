"""What the rest of demoreel knows of Zarr."""

from __future__ import annotations

from pathlib import Path

from demoreel.contract.checks import FormatChecks
from demoreel.contract.format import Format, MakeWriter, Target
from demoreel.contract.options import WriteOptions
from demoreel.contract.reader import ReadOptions
from demoreel.contract.updating import Change, Updater
from demoreel.formats.zarr.detect import holds_dataset, is_dataset_root, list_files, markers
from demoreel.model.dataset import Dataset


def _open_dataset(path: Path, options: ReadOptions) -> Dataset:
    from demoreel.formats.zarr.reader import open_dataset

    return open_dataset(path, options)


def _load_writer() -> MakeWriter:
    from demoreel.formats.zarr.writer import ZarrWriter

    return ZarrWriter


def _make_updater(change: Change, options: WriteOptions) -> Updater:
    from demoreel.formats.zarr.updating import ZarrUpdater

    return ZarrUpdater(change, options)


def _checks() -> type[FormatChecks]:
    from demoreel.formats.zarr.checks import Checks

    return Checks


FORMAT = Format(
    title="Zarr",
    names=("zarr",),
    holds_dataset=holds_dataset,
    is_dataset_root=is_dataset_root,
    open_dataset=_open_dataset,
    list_files=list_files,
    markers=markers,
    targets=(
        Target(
            "zarr",
            _load_writer,
            ("zarr",),
            takes=("--names source",),
            file_suffixes=(".zip",),
            folder_suffixes=(".zarr",),
            make_updater=_make_updater,
        ),
    ),
    checks=_checks,
)
