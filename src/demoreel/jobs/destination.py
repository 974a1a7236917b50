"""Refusing a destination that a write would harm, or could not reach in one rename."""

from __future__ import annotations

import os
from pathlib import Path

from demoreel.formats.registry import is_dataset_root
from demoreel.model.errors import DemoreelError, UsageError
from demoreel.storage.staging import holds_anything


def check_location(destination: Path, source: Path) -> None:
    source = source.resolve()
    if destination.is_relative_to(source) or source.is_relative_to(destination):
        raise UsageError(
            f"{destination} overlaps the source, {source}, which is never modified. "
            "Choose an output folder elsewhere."
        )
    is_current = destination.is_dir() and destination.samefile(os.curdir)
    if is_current or os.path.ismount(destination):
        what = "the current folder" if is_current else "a mount point"
        raise UsageError(
            f"{destination} is {what}, and a finished output is moved into place whole. "
            f"Name a new folder inside it, such as {destination / 'dataset'}."
        )


def check_replaceable(destination: Path, overwrite: bool) -> None:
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
