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
    elif isinstance(source, Dataset) and not dataset.inputs and dataset.reading_flags is not None:
        words = [str(dataset.path), *dataset.reading_flags]
    else:
        return None
    return [*words, *option_words(reading)]


def option_words(keywords: Mapping[str, Any]) -> list[str]:
    """Return the flags and values that stand for these keywords."""
    given = {name: v for name, v in keywords.items() if v is not None and v is not False}
    return [word for name, value in given.items() for word in _option(name, value)]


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
