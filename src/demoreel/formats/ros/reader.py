"""Open logs. The first is read through for the fields and the fps, and the others on use."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import chain
from pathlib import Path

from demoreel.contract.reader import ReadOptions
from demoreel.formats.ros.detect import Log, container_of, find_logs
from demoreel.formats.ros.index import LogIndex, index_log
from demoreel.formats.ros.plan import Plan, make_plan, schema_of
from demoreel.formats.ros.source import RosSource
from demoreel.formats.ros.topic_map import read_topic_map
from demoreel.formats.ros.topics import list_topics
from demoreel.model.dataset import Dataset
from demoreel.model.errors import DamagedDataError, DemoreelError, Place
from demoreel.model.notes import Note
from demoreel.model.wording import some_of
from demoreel.storage.containment import shared_folder

_LOGS_TRIED = 4


def open_dataset(path: Path, options: ReadOptions) -> Dataset:
    return open_files([path], options)


def open_files(paths: Sequence[Path], options: ReadOptions) -> Dataset:
    logs = logs_at(paths)
    first, index, plan, notes = _plan_from_first(logs, options)
    start = paths[0] if paths[0].is_dir() else paths[0].parent
    folder = shared_folder(start, paths) or start
    path = folder if paths[1:] else paths[0]
    return Dataset(
        source=RosSource(folder, logs, plan, options.skip_bad),
        numbers=range(len(logs)),
        schema=schema_of(plan.readings, chosen_by_user=options.topics is not None),
        name=path.name.partition(".")[0] if path.is_file() else path.name,
        format="ros",
        path=path,
        fps=plan.fps,
        attrs={
            "clock": {key: value for key, value in asdict(plan.clock).items() if key != "max_age"},
            "first_log": first.path.name,
            "topics": list_topics(index, plan.readings),
        },
        notes=(*notes, *_split_notes(logs)),
        inputs=tuple(paths) if paths[1:] else (),
    )


def logs_at(paths: Sequence[Path]) -> list[Log]:
    logs = list(dict.fromkeys(chain.from_iterable(map(find_logs, paths))))
    if not logs:
        raise DemoreelError(
            f"{paths[0]} holds no ROS log. Name an .mcap, .bag or .db3 file, or a folder of them."
        )
    return logs


def readable_logs(logs: Sequence[Log]) -> Iterator[tuple[Log, LogIndex]]:
    """Yield the first few logs that have any message."""
    found = False
    for log in logs[:_LOGS_TRIED]:
        index = index_log(log)
        if not index.damage or any(len(topic.rows) for topic in index.topics.values()):
            found = True
            yield log, index
    if not found:
        damage = index_log(logs[0]).damage or "it has no message"
        raise DamagedDataError(Place(logs[0].path), damage, "Restore it from a good copy.")


def _plan_from_first(
    logs: Sequence[Log], options: ReadOptions
) -> tuple[Log, LogIndex, Plan, list[Note]]:
    """Plan from the first usable log, so that a false start does not stop the rest being read."""
    topic_map = read_topic_map(options.topics) if options.topics else None
    errors = []
    for log, index in readable_logs(logs):
        try:
            return log, index, *make_plan(index, log.path, topic_map, options, len(logs))
        except DemoreelError as error:
            if index.damage:
                error.args = (f"{error} The log is also corrupt: {index.damage}.",)
            errors.append(error)
    raise errors[0]


def _split_notes(logs: Sequence[Log]) -> list[Note]:
    """Say so if the files may be parts of one recording, which rosbag2 names after their folder."""
    parts = Counter(
        log.path.parent.name
        for log in logs
        if container_of(log.path) in ("mcap", "db3")
        and re.match(rf"{re.escape(log.path.parent.name)}_\d+\.", log.path.name)
    )
    folders = [name for name, count in parts.items() if count > 1]
    text = (
        f"each file in {some_of(folders)} is taken for an episode. If they are parts of one "
        "recording, name the folder, with its metadata.yaml (`ros2 bag reindex` makes one)"
    )
    return [Note("assumption", text)] if folders else []
