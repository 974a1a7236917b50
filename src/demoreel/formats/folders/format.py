"""Describe loose folders to the rest of demoreel."""

from typing import TYPE_CHECKING

from demoreel.contract.format import Format
from demoreel.formats.folders.detect import holds_dataset
from demoreel.formats.lazy import import_on_use

if TYPE_CHECKING:
    from demoreel.formats.folders import reader
else:
    (reader,) = import_on_use(__package__, "reader")

FORMAT = Format(
    title="vendors' folders",
    names=("folders",),
    holds_dataset=holds_dataset,
    open_dataset=lambda path, options: reader.open_dataset(path, options),
)
