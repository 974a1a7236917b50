"""Spell a source and its options as on the command line, for the commands that we suggest."""

from __future__ import annotations

import glob
import os
from collections.abc import Mapping
from typing import Any

from demoreel.api.paths import Paths, local_path
from demoreel.model.dataset import Dataset
from demoreel.model.wording import listed_names
from demoreel.options import OPTIONS, flag_name, given_options


def source_words(
    source: Dataset | Paths, dataset: Dataset, reading: Mapping[str, Any]
) -> list[str] | None:
    """Return the words that open `source` as `dataset`, or None if no single SRC names it.

    `reading` holds the keywords that opened it.
    """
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
    return [word for item in given_options(keywords).items() for word in _option(*item)]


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
