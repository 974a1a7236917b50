"""A source and its reading options as a command line names them, for the commands we suggest."""

from __future__ import annotations

import glob
import os
from collections.abc import Mapping
from typing import Any

from demoreel.api.paths import Paths, local_path
from demoreel.model.dataset import Dataset
from demoreel.model.wording import listed_names
from demoreel.options import OPTIONS, flag_name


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
    if name == "log_rate":
        return ["--resample", str(value)]
    option = OPTIONS[name]
    if option.metavar is None:
        return [flag_name(name)]
    if option.many:
        value = ",".join(listed_names(value))
    elif "FILE" in option.metavar and local_path(value).exists():
        value = local_path(value)
    return [flag_name(name), str(value)]
