"""Describe ROS logs to the rest of demoreel."""

from typing import TYPE_CHECKING

from demoreel.contract.format import Format
from demoreel.formats.lazy import import_on_use
from demoreel.formats.ros.detect import holds_dataset, list_files

if TYPE_CHECKING:
    from demoreel.formats.ros import checks, reader
else:
    checks, reader = import_on_use(__package__, "checks", "reader")

FORMAT = Format(
    title="ROS logs",
    names=("ros",),
    holds_dataset=holds_dataset,
    open_dataset=lambda path, options: reader.open_dataset(path, options),
    list_files=list_files,
    open_files=lambda paths, options: reader.open_files(paths, options),
    checks=lambda: checks.Checks,
    is_log=True,
)
