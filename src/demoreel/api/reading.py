"""Open datasets, with their reading options and edits, and describe them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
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
from demoreel.options import EDITS, READING, given_options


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
    """Open a dataset of any format. Only its metadata is read.

    What the files do not say is taken from convention where there is one, and listed in the
    result's `notes`. `fps`, `robot`, `bgr` and `embodiment` override it.

    Args:
        source: A path, a glob or a URL, or a list of them. Several datasets are merged.
        fps: The rate at which the steps were recorded. No step is added or dropped.
        robot: The robot's name.
        bgr: The cameras that are stored as BGR, or `"all"`, or `"none"`.
        follow_links: Let links in HDF5 and Zarr data lead outside the dataset.
        topics: For ROS logs, the file of the topic map.
        log_rate: For ROS logs, a fixed rate to align the topics onto.
        skip_bad: For ROS logs, read one that was cut short as far as it goes.
        embodiment: A preset's name or a TOML file, which says what the numbers mean.
        map: For loose folders, the map's file or a preset's name.
        keep_files: Glob patterns of further files in the dataset's folder that copies carry.

    Returns:
        The dataset, whose episodes are read when they are indexed.

    Raises:
        UsageError: An argument is wrong, or does not apply to this format.
        DemoreelError: The source does not exist, holds no dataset, or has corrupt metadata.

    Example:
        ```python
        import demoreel

        data = demoreel.open("build/demo/rlds", fps=10)
        print(len(data), data[3]["action"][10:20])
        ```
    """
    keywords = given_options(locals(), {*READING, "log_rate"})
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
            if given is not None and (map or not _holds_logs(paths)):
                raise UsageError(f"{option} is for ROS logs, and {paths[0]} is none. Leave it out.")
        datasets = open_watched(paths, options, listed_names(keep_files))
    datasets = [declare(dataset, fps, robot) for dataset in datasets]
    datasets = [
        edit.set_embodiment(dataset, embodiment) if embodiment else guess_embodiment(dataset)
        for dataset in datasets
    ]
    if datasets[1:]:
        return edit.merge(datasets)
    flags = option_words(keywords | ({} if bgr is None else {"bgr": options.bgr or "none"}))
    return replace(datasets[0], reading_flags=tuple(flags))


def info(source: Dataset | Paths) -> dict[str, Any]:
    """Describe a dataset, as `demoreel info --json` does.

    Args:
        source: A dataset, or anything that `demoreel.open` takes.

    Returns:
        JSON values, with keys such as `format`, `episodes`, `steps`, `fps`, `splits`, `fields`,
        `tasks` and `notes`. `damage` lists the files that are missing or cut short.

    Raises:
        DemoreelError: The source cannot be opened.

    Example:
        ```python
        import demoreel

        info = demoreel.info("build/demo/lerobot")
        print(info["episodes"], info["steps"], list(info["fields"]))
        ```
    """
    from demoreel.reporting.info import describe

    return describe(as_dataset(source))


def as_dataset(source: Dataset | Paths, skip_bad: bool = False) -> Dataset:
    return source if isinstance(source, Dataset) else open(source, skip_bad=skip_bad)


def open_each(sources: Sequence[Any], options: Mapping[str, Any]) -> list[Dataset]:
    """Open each source with the reading options among `options`. A dataset is open already."""
    if any(isinstance(source, Dataset) for source in sources):
        refuse_reading_options(options)
        return [as_dataset(source, options.get("skip_bad", False)) for source in sources]
    keywords = reading_keywords(sources, options)
    return [open(source, **own) for source, own in zip(sources, keywords, strict=True)]


def with_edits(datasets: Sequence[Dataset], options: Mapping[str, Any]) -> Dataset:
    """Merge the datasets, and apply the edits among `options`."""
    edits = given_options(options, {*EDITS, "allow_missing"})
    return edit.apply(datasets, **edits) if edits or datasets[1:] else datasets[0]


def reading_keywords(
    sources: Sequence[PathLike], options: Mapping[str, Any]
) -> list[dict[str, Any]]:
    """Return the keywords that open each source. A topic map is for the logs, if any is one."""
    reading = given_options(options, {*READING, "skip_bad"})
    # A log's topics are aligned onto the new rate, rather than thinned out afterwards.
    rate = given_options({"log_rate": options.get("resample")})
    may_be_logs = "map" not in reading and (rate or "topics" in reading)
    logs = list(filter(_holds_logs, sources)) if may_be_logs else []
    for_others = {name: v for name, v in reading.items() if name != "topics" or not logs}
    return [reading | rate if source in logs else for_others for source in sources]


def refuse_reading_options(options: Mapping[str, Any]) -> None:
    """Refuse the options that open a path, for a caller who gave a dataset."""
    if reading := given_options(options, READING):
        raise UsageError(f"{min(reading)}= is for a path. Give it to demoreel.open instead.")


def _holds_logs(source: Paths) -> bool:
    with reading_from(source):
        return any(find_format(path).is_log for path in source_paths(source))


def declare(dataset: Dataset, fps: float | None, robot: str | None) -> Dataset:
    """Replace the fps and the robot that were read or assumed with those that are declared."""
    check_rate("--fps", fps)
    dataset = with_labels(dataset, fps and float(fps))
    if fps is not None:
        dataset = replace(dataset, notes=without_topic(dataset.notes, "fps"))
    if robot is not None:
        dataset = replace(dataset, robot=robot, notes=without_topic(dataset.notes, "robot"))
    return dataset
