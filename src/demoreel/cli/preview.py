"""The source of `render` and `view`: the usual options, and a mirror on top."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import demoreel
from demoreel.cli.command import (
    Function,
    option_group,
)
from demoreel.cli.source import apply_edits, open_unedited, source_options

if TYPE_CHECKING:
    from demoreel.model.dataset import Dataset


def preview_options(function: Function) -> Function:
    return source_options(option_group("Mirroring", "mirror")(function))


def open_preview(source: str, skip_bad: bool, mirror: str | None, **options: Any) -> Dataset:
    return preview_of(open_unedited(source, skip_bad, **options), mirror, **options)


def preview_of(unedited: Dataset, mirror: str | None, **options: Any) -> Dataset:
    dataset = apply_edits(unedited, options)
    return dataset if mirror is None else demoreel.edit.mirror(dataset, mirror or None)
