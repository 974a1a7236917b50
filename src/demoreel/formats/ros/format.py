"""What the rest of demoreel knows of ROS logs."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from demoreel.contract.checks import FormatChecks
from demoreel.contract.format import Format
from demoreel.contract.reader import ReadOptions
from demoreel.formats.ros.detect import holds_dataset, is_dataset_root, list_files
from demoreel.model.dataset import Dataset


def _open_dataset(path: Path, options: ReadOptions) -> Dataset:
    from demoreel.formats.ros.reader import open_dataset

    return open_dataset(path, options)


def _open_files(paths: Sequence[Path], options: ReadOptions) -> Dataset:
    from demoreel.formats.ros.reader import open_files

    return open_files(paths, options)


def _checks() -> type[FormatChecks]:
    from demoreel.formats.ros.checks import Checks

    return Checks


FORMAT = Format(
    title="ROS logs",
    names=("ros",),
    holds_dataset=holds_dataset,
    is_dataset_root=is_dataset_root,
    open_dataset=_open_dataset,
    list_files=list_files,
    open_files=_open_files,
    checks=_checks,
    is_log=True,
)
