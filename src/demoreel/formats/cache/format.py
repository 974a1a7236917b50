"""Describe the cache to the rest of demoreel."""

from typing import TYPE_CHECKING

from demoreel.contract.format import Format, Target
from demoreel.formats.cache.detect import holds_dataset, is_dataset_root, list_files, markers
from demoreel.formats.lazy import import_on_use

if TYPE_CHECKING:
    from demoreel.formats.cache import reader, writer
else:
    reader, writer = import_on_use(__package__, "reader", "writer")

FORMAT = Format(
    title="demoreel's cache",
    names=("cache",),
    holds_dataset=holds_dataset,
    is_dataset_root=is_dataset_root,
    open_dataset=lambda path, options: reader.open_dataset(path, options),
    list_files=list_files,
    markers=markers,
    targets=(Target("cache", lambda: writer.CacheWriter, ("cache",), public=False),),
)
