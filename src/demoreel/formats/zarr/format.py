"""Describe Zarr to the rest of demoreel."""

from typing import TYPE_CHECKING

from demoreel.contract.format import Format, Target
from demoreel.formats.lazy import import_on_use
from demoreel.formats.zarr.detect import holds_dataset, is_dataset_root, list_files, markers

if TYPE_CHECKING:
    from demoreel.formats.zarr import checks, reader, updating, writer
else:
    checks, reader, updating, writer = import_on_use(
        __package__, "checks", "reader", "updating", "writer"
    )

FORMAT = Format(
    title="Zarr",
    names=("zarr",),
    holds_dataset=holds_dataset,
    is_dataset_root=is_dataset_root,
    open_dataset=lambda path, options: reader.open_dataset(path, options),
    list_files=list_files,
    markers=markers,
    targets=(
        Target(
            "zarr",
            lambda: writer.ZarrWriter,
            ("zarr",),
            takes=("--names source",),
            file_suffixes=(".zip",),
            folder_suffixes=(".zarr",),
            make_updater=lambda change, options: updating.ZarrUpdater(change, options),
        ),
    ),
    checks=lambda: checks.Checks,
)
