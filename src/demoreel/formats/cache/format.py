"""What the rest of demoreel knows of the cache."""

from __future__ import annotations

from pathlib import Path

from demoreel.contract.format import Format, MakeWriter, Target
from demoreel.contract.reader import ReadOptions
from demoreel.formats.cache.detect import holds_dataset, is_dataset_root, list_files, markers
from demoreel.model.dataset import Dataset


def _open_dataset(path: Path, options: ReadOptions) -> Dataset:
    from demoreel.formats.cache.reader import open_dataset

    return open_dataset(path, options)


def _load_writer() -> MakeWriter:
    from demoreel.formats.cache.writer import CacheWriter

    return CacheWriter


FORMAT = Format(
    title="demoreel's cache",
    names=("cache",),
    holds_dataset=holds_dataset,
    is_dataset_root=is_dataset_root,
    open_dataset=_open_dataset,
    list_files=list_files,
    markers=markers,
    targets=(Target("cache", _load_writer, ("cache",), public=False),),
)
