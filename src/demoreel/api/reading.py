"""`demoreel.open` and `demoreel.info`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from demoreel import edit
from demoreel.api.paths import PathLike, local_path, source_paths
from demoreel.contract.reader import ReadOptions
from demoreel.contract.sidecar_source import with_sidecar
from demoreel.formats.registry import open_files, open_path
from demoreel.model.dataset import FASTEST_FPS, SLOWEST_FPS, Dataset
from demoreel.model.errors import UsageError
from demoreel.model.notes import without_topic
from demoreel.model.wording import listed_names
from demoreel.review.info import describe
from demoreel.storage.source_file import unreadable


def open(
    source: PathLike | Sequence[PathLike],
    *,
    fps: float | None = None,
    robot: str | None = None,
    bgr: str | Sequence[str] | None = None,
    follow_links: bool = False,
    topics: PathLike | None = None,
    log_rate: float | None = None,
    skip_bad: bool = False,
) -> Dataset:
    """Open the dataset at a path, or all that a glob or a list names. Only metadata is read.

    What the files do not say is taken from convention where there is one, and listed in the
    result's `notes`. The first three arguments override it.

    Args:
        fps: The rate at which the steps were recorded. No row is added or dropped.
        robot: The robot's name.
        bgr: The cameras stored with red and blue exchanged, or `"all"`, or `"none"`.
        follow_links: Let HDF5 links lead outside the dataset.
        topics: For ROS logs, the topic map.
        log_rate: For ROS logs, a fixed rate to align the topics onto.
        skip_bad: For ROS logs, read one that was cut short as far as it goes.
    """
    for option, rate in (("--fps", fps), ("--resample", log_rate)):
        if rate is not None and not SLOWEST_FPS <= rate <= FASTEST_FPS:
            raise UsageError(f"{option} cannot be {rate:g}. Give {SLOWEST_FPS} to {FASTEST_FPS:,}.")
    options = ReadOptions(
        bgr=None if bgr is None else listed_names(bgr),
        follow_links=follow_links,
        topics=None if topics is None else local_path(topics),
        log_rate=log_rate,
        skip_bad=skip_bad,
    )
    given = [source] if isinstance(source, str | os.PathLike) else source
    try:
        paths = source_paths(given)
        joined = open_files(paths, options) if paths[1:] else None
        if joined is None:
            datasets = [with_sidecar(open_path(path, options)) for path in paths]
        else:
            datasets = [joined]
    except OSError as error:
        raise unreadable(Path(error.filename or given[0]), error) from error
    datasets = [_declare(dataset, fps, robot) for dataset in datasets]
    return edit.merge(datasets) if datasets[1:] else datasets[0]


def info(source: Dataset | PathLike) -> dict[str, Any]:
    """What `demoreel info --json` prints, for a dataset or a path."""
    return describe(as_dataset(source))


def as_dataset(source: Dataset | PathLike) -> Dataset:
    return source if isinstance(source, Dataset) else open(source)


def _declare(dataset: Dataset, fps: float | None, robot: str | None) -> Dataset:
    if fps is not None:
        dataset = replace(dataset, fps=float(fps), notes=without_topic(dataset.notes, "fps"))
    if robot is not None:
        dataset = replace(dataset, robot=robot, notes=without_topic(dataset.notes, "robot"))
    return dataset
