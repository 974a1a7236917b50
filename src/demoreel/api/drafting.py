"""Draft the maps that say how to read ROS logs and loose folders."""

from __future__ import annotations

from typing import Any

from demoreel.api.arguments import check_rate
from demoreel.api.paths import PathLike, Paths, local_path, reading_from, source_paths
from demoreel.formats.folders import draft
from demoreel.formats.ros.reader import logs_at, readable_logs
from demoreel.formats.ros.topics import list_topics, starting_map
from demoreel.model.errors import UsageError
from demoreel.storage.user_files import create_text


def topics(source: Paths, *, write_map: PathLike | None = None) -> dict[str, Any]:
    """List the topics of a ROS log, or of the first of several, whether or not any is usable.

    Args:
        source: The path of a log, a folder or glob of logs, or a list of these.
        write_map: A new file, which gets a topic map to edit and give to `demoreel.open`.

    Returns:
        A dict with the name of the log as `first_log`, and its `topics`. Each of those has
        `topic`, `type`, `count`, `fields`, the mean `rate` in Hz and the `largest_gap` in
        seconds.

    Raises:
        DemoreelError: No log can be read, or the `ros` extra is not installed.
        UsageError: `write_map` exists.

    Example:
        ```py
        import demoreel

        for topic in demoreel.topics("logs/*.mcap")["topics"]:
            print(topic["topic"], topic["rate"])
        ```
    """
    with reading_from(source):
        log, index = next(readable_logs(logs_at(source_paths(source))))
    if write_map is not None:
        create_text(local_path(write_map), starting_map(index))
    return {"first_log": log.path.name, "topics": list_topics(index)}


def draft_map(
    source: PathLike,
    path: PathLike | None = None,
    *,
    fps: float | None = None,
    follow_links: bool = False,
) -> str:
    """Draft a map for a folder of your own tables, videos and images, from the files.

    A comment explains each guess. Give the map's file to `demoreel.open` as `map`.

    Args:
        source: The folder that holds all the episodes.
        path: A new file to write the map to.
        fps: The rate at which the steps were recorded, if the files do not say.
        follow_links: Let links lead outside the folder.

    Returns:
        The map, as TOML text.

    Raises:
        DemoreelError: The folder holds nothing to draft from, or `path` exists.

    Example:
        ```python
        from pathlib import Path

        import demoreel

        Path("takes/0").mkdir(parents=True)
        Path("takes/0/joints.csv").write_text("state,action\\n0.0,0.1\\n0.1,0.2\\n")
        print(demoreel.draft_map("takes", fps=30))
        ```
    """
    check_rate("--fps", fps)
    with reading_from(source):
        folder, *others = source_paths(source)
        if others:
            raise UsageError("A map describes one folder. Name the one that holds all episodes.")
        text = draft.draft_map(folder, fps, follow_links)
    if path is not None:
        create_text(local_path(path), text)
    return text
