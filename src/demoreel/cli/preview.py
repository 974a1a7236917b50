"""The source of `render` and `view`: the usual options, and a mirror on top."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import demoreel
from demoreel.cli.command import (
    Function,
    option_group,
)
from demoreel.cli.source import open_source, source_options

if TYPE_CHECKING:
    from demoreel.model.dataset import Dataset


def preview_options(function: Function) -> Function:
    return source_options(option_group("Mirroring", "mirror")(function))


def open_preview(source: str, skip_bad: bool, mirror: str | None, **options: Any) -> Dataset:
    dataset = open_source(source, skip_bad, **options)
    return dataset if mirror is None else demoreel.edit.mirror(dataset, mirror or None)
