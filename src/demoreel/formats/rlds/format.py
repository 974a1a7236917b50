"""Describe RLDS to the rest of demoreel."""

from typing import TYPE_CHECKING

from demoreel.contract.format import Format, Target
from demoreel.formats.lazy import import_on_use
from demoreel.formats.rlds.detect import holds_dataset, is_dataset_root, list_files, markers

if TYPE_CHECKING:
    from demoreel.formats.rlds import checks, reader, updating, writer
else:
    (checks, reader, updating, writer) = import_on_use(
        __package__, "checks", "reader", "updating", "writer"
    )


FORMAT = Format(
    title="RLDS",
    names=("rlds",),
    holds_dataset=holds_dataset,
    is_dataset_root=is_dataset_root,
    open_dataset=lambda path, options: reader.open_dataset(path, options),
    list_files=list_files,
    markers=markers,
    targets=(
        Target(
            "rlds",
            lambda: writer.RldsWriter,
            ("rlds",),
            takes=("--quality", "--jpeg-quality", "--names source"),
            episode_order=lambda dataset: writer.episode_order(dataset),
            make_updater=lambda change, options: updating.RldsUpdater(change, options),
        ),
    ),
    checks=lambda: checks.Checks,
)
