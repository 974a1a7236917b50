"""The options that every command takes for reading its source, and applying them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import demoreel
from demoreel.cli.command import (
    Function,
    option_group,
)
from demoreel.options import (
    EDITS,
    EDITS_BY_HEADING,
    READING,
    given_options,
)

if TYPE_CHECKING:
    from demoreel.model.dataset import Dataset

reading_options = option_group("What the source does not say", *READING)


def edit_options(function: Function) -> Function:
    for heading, options in reversed(list(EDITS_BY_HEADING.items())):
        function = option_group(heading, *options)(function)
    return function


def source_options(function: Function) -> Function:
    """Add the reading and the edit options, which the command passes on to `open_source`."""
    return reading_options(edit_options(function))


def reading_keywords(source: str, options: dict[str, Any]) -> dict[str, Any]:
    """For `demoreel.open`."""
    from demoreel.api.reading import holds_logs

    reading = given_options({name: options[name] for name in READING})
    # A log's topics are aligned onto the new rate, rather than thinned out afterwards.
    if options.get("resample") is not None and not options["map"] and holds_logs(source):
        reading["log_rate"] = options["resample"]
    return reading


def open_unedited(source: str, skip_bad: bool = False, **options: Any) -> Dataset:
    return demoreel.open(source, skip_bad=skip_bad, **reading_keywords(source, options))


def open_source(source: str, skip_bad: bool = False, **options: Any) -> Dataset:
    return apply_edits(open_unedited(source, skip_bad, **options), options)


def apply_edits(dataset: Dataset, options: dict[str, Any]) -> Dataset:
    edits = given_options({name: options[name] for name in EDITS})
    if not edits:
        return dataset
    from demoreel.edit.options import apply  # Plain commands are spared the imports.

    return apply(dataset, **edits)


def open_each(sources: tuple[str, ...], skip_bad: bool, options: dict[str, Any]) -> list[Dataset]:
    """Open several sources, unedited. A topic map is for those that are logs, if any is."""
    from demoreel.api.reading import holds_logs

    logs = list(filter(holds_logs, sources)) if options["topics"] else []
    return [
        open_unedited(source, skip_bad, **options | {"topics": None})
        if logs and source not in logs
        else open_unedited(source, skip_bad, **options)
        for source in sources
    ]
