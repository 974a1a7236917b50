"""What the rest of demoreel knows of loose folders."""

from __future__ import annotations

from pathlib import Path

from demoreel.contract.format import Format
from demoreel.contract.reader import ReadOptions
from demoreel.formats.folders.detect import holds_dataset, is_dataset_root
from demoreel.model.dataset import Dataset


def _open_dataset(path: Path, options: ReadOptions) -> Dataset:
    from demoreel.formats.folders.reader import open_dataset

    return open_dataset(path, options)


FORMAT = Format(
    title="vendors' folders",
    names=("folders",),
    holds_dataset=holds_dataset,
    is_dataset_root=is_dataset_root,
    open_dataset=_open_dataset,
)
