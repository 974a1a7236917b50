"""What the rest of demoreel knows of TorchRL buffers."""

from __future__ import annotations

from pathlib import Path

from demoreel.contract.format import Format
from demoreel.contract.reader import ReadOptions
from demoreel.formats.torchrl.detect import holds_dataset, is_dataset_root, list_files, markers
from demoreel.model.dataset import Dataset


def _open_dataset(path: Path, options: ReadOptions) -> Dataset:
    from demoreel.formats.torchrl.reader import open_dataset

    return open_dataset(path, options)


FORMAT = Format(
    title="TorchRL",
    names=("torchrl",),
    holds_dataset=holds_dataset,
    is_dataset_root=is_dataset_root,
    open_dataset=_open_dataset,
    list_files=list_files,
    markers=markers,
)
