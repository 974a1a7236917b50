"""Describe TorchRL buffers to the rest of demoreel."""

from typing import TYPE_CHECKING

from demoreel.contract.format import Format
from demoreel.formats.lazy import import_on_use
from demoreel.formats.torchrl.detect import holds_dataset, is_dataset_root, list_files, markers

if TYPE_CHECKING:
    from demoreel.formats.torchrl import reader
else:
    (reader,) = import_on_use(__package__, "reader")

FORMAT = Format(
    title="TorchRL",
    names=("torchrl",),
    holds_dataset=holds_dataset,
    is_dataset_root=is_dataset_root,
    open_dataset=lambda path, options: reader.open_dataset(path, options),
    list_files=list_files,
    markers=markers,
)
