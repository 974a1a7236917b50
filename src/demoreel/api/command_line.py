"""A source and its reading options as a command line names them, for the commands we suggest."""

from __future__ import annotations

import glob
import os
from collections.abc import Mapping
from typing import Any

from demoreel.api.paths import Paths, local_path
from demoreel.model.dataset import Dataset
from demoreel.model.wording import listed_names


def source_words(
    source: Dataset | Paths, dataset: Dataset, reading: Mapping[str, Any]
) -> list[str] | None:
    """`reading` are the keywords that opened `source` as `dataset`. None if no one SRC names it."""
    if isinstance(source, str | os.PathLike):
        is_pattern = glob.has_magic(os.fspath(source))
        words = [os.fspath(source) if is_pattern else str(dataset.path)]
    elif isinstance(source, Dataset) and not dataset.inputs:
        words = [str(dataset.path)]
    else:
        return None
    for name, value in reading.items():
        if value is not None and value is not False:
            words += _option(name, value)
    return words


def _option(name: str, value: Any) -> list[str]:
    match name:
        case "follow_links":
            return ["--follow-links"]
        case "bgr":
            return ["--bgr", ",".join(listed_names(value))]
        case "topics":
            return ["--topics", str(local_path(value))]
        case "log_rate":
            return ["--resample", str(value)]
    return [f"--{name}", str(value)]
