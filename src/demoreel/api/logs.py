"""`demoreel.topics`."""

from __future__ import annotations

from typing import Any

from demoreel.api.paths import PathLike, Paths, local_path, reading_from, source_paths
from demoreel.formats.ros.reader import logs_at, readable_logs
from demoreel.formats.ros.topics import list_topics, starting_map
from demoreel.storage.user_files import create_text


def topics(source: Paths, *, write_map: PathLike | None = None) -> dict[str, Any]:
    """The topics of a ROS log, or of the first of several, whether or not any is usable.

    The result has `first_log`, its name, and `topics`. Each has `topic`, `type`, `count`, the mean
    `rate` in Hz and the `largest_gap` in seconds.

    Args:
        write_map: A new file, to get a topic map that can be edited and given to `demoreel.open`.
    """
    with reading_from(source):
        log, index = next(readable_logs(logs_at(source_paths(source))))
    if write_map is not None:
        create_text(local_path(write_map), starting_map(index))
    return {"first_log": log.path.name, "topics": list_topics(index)}
