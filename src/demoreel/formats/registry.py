"""The formats, as data. A format's code is imported when it is first needed."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, cast

from demoreel.contract.options import WriteOptions
from demoreel.contract.reader import ReadOptions
from demoreel.contract.writer import Writer
from demoreel.model.dataset import Dataset
from demoreel.model.errors import DemoreelError, UsageError


@dataclass(frozen=True)
class Format:
    """A format's package has a `detect` module, and `reader` and `writer` ones as stated."""

    name: str
    package: str
    readable: bool
    writable: bool

    def module(self, name: str) -> Any:
        return import_module(f"demoreel.formats.{self.package}.{name}")


FORMATS = (
    Format("lerobot", "lerobot", readable=False, writable=True),
    Format("rlds", "rlds", readable=True, writable=False),
)


def open_path(path: Path, options: ReadOptions) -> Dataset:
    readable = ", ".join(format.name for format in FORMATS if format.readable)
    for format in FORMATS:
        if format.module("detect").holds_dataset(path):
            if not format.readable:
                raise DemoreelError(
                    f"{path} is a {format.name} dataset, which this version writes but does not "
                    f"read. It reads: {readable}."
                )
            return cast(Dataset, format.module("reader").open_dataset(path, options))
    raise DemoreelError(
        f"{path} holds no dataset that demoreel reads ({readable}). "
        "For RLDS, name the folder that holds dataset_info.json, or the one above it."
    )


def is_dataset_root(path: Path) -> bool:
    """Whether `path` is itself one dataset, rather than a folder with datasets in it."""
    return any(format.module("detect").is_dataset_root(path) for format in FORMATS)


def find_writer(name: str) -> Callable[[Dataset, WriteOptions], Writer]:
    writable = {format.name: format for format in FORMATS if format.writable}
    if name not in writable:
        raise UsageError(f"demoreel cannot write {name!r}. Use --to {' or '.join(writable)}.")
    return lambda dataset, options: writable[name].module("writer").make_writer(dataset, options)
