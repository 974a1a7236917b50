"""`demoreel.open` and `demoreel.info`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from demoreel import edit
from demoreel.api.arguments import check_rate
from demoreel.api.command_line import option_words
from demoreel.api.paths import PathLike, Paths, local_path, reading_from, source_paths
from demoreel.contract.reader import ReadOptions
from demoreel.embodiment.guessing import guess_embodiment
from demoreel.formats.registry import find_format
from demoreel.jobs.watching import open_watched
from demoreel.model.dataset import Dataset
from demoreel.model.errors import UsageError
from demoreel.model.label_columns import with_labels
from demoreel.model.notes import without_topic
from demoreel.model.wording import listed_names
from demoreel.options import READING, given_options
from demoreel.reporting.info import describe


def open(
    source: Paths,
    *,
    fps: float | None = None,
    robot: str | None = None,
    bgr: str | Sequence[str] | None = None,
    follow_links: bool = False,
    topics: PathLike | None = None,
    log_rate: float | None = None,
    skip_bad: bool = False,
    embodiment: PathLike | None = None,
    map: PathLike | None = None,
    keep_files: str | Sequence[str] = (),
) -> Dataset:
    """Open the dataset at a path, or all that a glob or a list names. Only metadata is read.

    What the files do not say is taken from convention where there is one, and listed in the
    result's `notes`. The first three arguments override it.

    Args:
        fps: The rate at which the steps were recorded. No row is added or dropped.
        robot: The robot's name.
        bgr: The cameras stored with red and blue exchanged, or `"all"`, or `"none"`.
        follow_links: Let links in HDF5 and Zarr data lead outside the dataset.
        topics: For ROS logs, the topic map.
        log_rate: For ROS logs, a fixed rate to align the topics onto.
        skip_bad: For ROS logs, read one that was cut short as far as it goes.
        embodiment: What the numbers mean: a preset's name, or a TOML file.
        map: For loose folders, the map's file or a preset's name.
        keep_files: Glob patterns of further files in the dataset's folder that copies carry.
    """
    check_rate("--resample", log_rate)
    options = ReadOptions(
        bgr=None if bgr is None else listed_names(bgr),
        follow_links=follow_links,
        topics=None if topics is None else local_path(topics),
        map=map if map is None or isinstance(map, str) else local_path(map),
        log_rate=log_rate,
        skip_bad=skip_bad,
    )
    with reading_from(source):
        paths = source_paths(source)
        for option, given in (("--topics", topics), ("log_rate", log_rate)):
            if given is not None and (map or not any(_is_log(path) for path in paths)):
                raise UsageError(f"{option} is for ROS logs, and {paths[0]} is none. Leave it out.")
        datasets = open_watched(paths, options, listed_names(keep_files))
    datasets = [declare(dataset, fps, robot) for dataset in datasets]
    datasets = [
        edit.set_embodiment(dataset, embodiment) if embodiment else guess_embodiment(dataset)
        for dataset in datasets
    ]
    if datasets[1:]:
        return edit.merge(datasets)
    bgr = None if bgr is None else options.bgr or "none"
    keywords = stated(fps, robot, bgr, follow_links, topics, embodiment=embodiment, map=map)
    flags = option_words({**keywords, "log_rate": log_rate, "keep_files": keep_files or None})
    return replace(datasets[0], reading_flags=tuple(flags))


def info(source: Dataset | Paths) -> dict[str, Any]:
    """What `demoreel info --json` prints, for a dataset or a path."""
    return describe(as_dataset(source))


def as_dataset(source: Dataset | Paths) -> Dataset:
    return source if isinstance(source, Dataset) else open(source)


def stated(
    fps: float | None,
    robot: str | None,
    bgr: str | Sequence[str] | None,
    follow_links: bool,
    topics: PathLike | None,
    **others: Any,
) -> dict[str, Any]:
    """Return the reading options that the caller gave, as keywords for `open`."""
    if unknown := others.keys() - READING.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    given = {"fps": fps, "robot": robot, "bgr": bgr, "follow_links": follow_links, "topics": topics}
    return given_options(given | others)


def holds_logs(source: Paths) -> bool:
    with reading_from(source):
        return any(map(_is_log, source_paths(source)))


def declare(dataset: Dataset, fps: float | None, robot: str | None) -> Dataset:
    """What the caller states replaces what was read or assumed."""
    check_rate("--fps", fps)
    dataset = with_labels(dataset, fps and float(fps))
    if fps is not None:
        dataset = replace(dataset, notes=without_topic(dataset.notes, "fps"))
    if robot is not None:
        dataset = replace(dataset, robot=robot, notes=without_topic(dataset.notes, "robot"))
    return dataset


def _is_log(path: Path) -> bool:
    return find_format(path).is_log
