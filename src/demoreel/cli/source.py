"""The options that every command takes for reading its source, and applying them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import demoreel
from demoreel.cli.command import Function, flag, listing, option_group, value
from demoreel.cli.edit_options import apply_edits, edit_options

if TYPE_CHECKING:
    from demoreel.model.dataset import Dataset

_READING = {
    "fps": value("HZ", "The recording's rate. Changes no row.", type=float),
    "robot": value("NAME", "The robot's name."),
    "bgr": listing("CAMERAS", "Cameras stored as BGR, or all, or none."),
    "topics": value("FILE", "For ROS logs: the topic map."),
    "follow_links": flag("Let HDF5 and Zarr links lead outside the dataset."),
}

reading_options = option_group("What the source does not say", **_READING)


def source_options(function: Function) -> Function:
    """The reading and the edit options. The command passes them on to `open_source`."""
    return reading_options(edit_options(function))


def reading_keywords(source: str, options: dict[str, Any]) -> dict[str, Any]:
    """For `demoreel.open`."""
    from demoreel.api.reading import holds_logs

    reading = {name: options[name] for name in _READING}
    # A log's topics are aligned onto the new rate, rather than thinned out afterwards.
    if options.get("resample") is not None and holds_logs(source):
        reading["log_rate"] = options["resample"]
    return reading


def open_unedited(source: str, skip_bad: bool = False, **options: Any) -> Dataset:
    return demoreel.open(source, skip_bad=skip_bad, **reading_keywords(source, options))


def open_source(source: str, skip_bad: bool = False, **options: Any) -> Dataset:
    dataset = open_unedited(source, skip_bad, **options)
    return apply_edits(dataset, **{k: v for k, v in options.items() if k not in _READING})
