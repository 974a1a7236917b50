"""`demoreel.open` and `demoreel.info`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from demoreel.api.paths import PathLike, local_path
from demoreel.contract.reader import ReadOptions
from demoreel.formats.registry import open_path
from demoreel.model.dataset import Dataset
from demoreel.model.errors import DemoreelError, UsageError
from demoreel.model.notes import without_topic
from demoreel.model.wording import listed_names
from demoreel.review.info import describe
from demoreel.storage.source_file import unreadable

_SLOWEST_FPS, _FASTEST_FPS = 0.001, 10_000


def open(
    source: PathLike,
    *,
    fps: float | None = None,
    robot: str | None = None,
    bgr: str | Sequence[str] | None = None,
) -> Dataset:
    """Open the dataset at `source`, reading only its metadata.

    What the files do not say is taken from convention where there is one, and listed in the
    result's `notes`. These arguments override it:

    Args:
        fps: The rate at which the steps were recorded. No row is added or dropped.
        robot: The robot's name.
        bgr: The cameras stored with red and blue exchanged, or `"all"`, or `"none"`.
    """
    if fps is not None and not _SLOWEST_FPS <= fps <= _FASTEST_FPS:
        raise UsageError(f"--fps cannot be {fps:g}. Give {_SLOWEST_FPS} to {_FASTEST_FPS:,}.")
    path = local_path(source)
    try:
        if not path.exists():
            raise DemoreelError(f"{path} does not exist. Check the path.")
        dataset = open_path(path.resolve(), ReadOptions(None if bgr is None else listed_names(bgr)))
    except OSError as error:
        raise unreadable(path, error) from error
    if fps is not None:
        dataset = replace(dataset, fps=float(fps), notes=without_topic(dataset.notes, "fps"))
    if robot is not None:
        dataset = replace(dataset, robot=robot, notes=without_topic(dataset.notes, "robot"))
    return dataset


def info(source: Dataset | PathLike) -> dict[str, Any]:
    """What `demoreel info --json` prints, for a dataset or a path."""
    return describe(source if isinstance(source, Dataset) else open(source))
