"""Pick cameras and joint states by type, where there is no topic map. The action is not picked."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from demoreel.contract.outputs import UniqueNames
from demoreel.formats.ros.errors import UnreadableError
from demoreel.formats.ros.fields import JOINT_STATES, reading_for
from demoreel.formats.ros.images import holds_images
from demoreel.formats.ros.index import LogIndex
from demoreel.formats.ros.topic_map import STEP_TIME, Choice, Clock, Reading
from demoreel.model.field import Role
from demoreel.model.notes import Note
from demoreel.model.wording import natural_order

_COMMAND = re.compile(r"command|cmd|action|target|goal|desired|leader|master|teleop|gello", re.I)
_TRANSPORT = re.compile(r"/(compressed|compressedDepth|h264|video)$")
_IMAGE_LEVELS = re.compile(r"(?<=.)/image(_raw|_rect|_rect_raw|_color|_rect_color|/data)?$")


@dataclass
class Picked:
    choices: list[Choice] = field(default_factory=list)
    readings: list[Reading] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)


def field_names(topics: Iterable[str]) -> dict[str, str]:
    """Return `wrist` for `/wrist/image_raw/compressed`, unless two topics would share it."""
    short = {topic: _word(_IMAGE_LEVELS.sub("", _TRANSPORT.sub("", topic))) for topic in topics}
    uses = Counter(short.values())
    names = UniqueNames([STEP_TIME], keep_case=True)
    return {t: names.claim(name if uses[name] == 1 else _word(t)) for t, name in short.items()}


def pick_by_type(index: LogIndex) -> Picked:
    running = [name for name, topic in index.topics.items() if len(topic.rows) > 1]
    running.sort(key=natural_order)
    images = [name for name in running if holds_images(index.topics[name].channel)]
    # image_transport publishes one camera in several forms.
    images = [n for n in images if (raw := _TRANSPORT.sub("", n)) == n or raw not in images]
    joints = [name for name in running if index.topics[name].channel.short_type in JOINT_STATES]
    picked = Picked()
    for topic, name in field_names([*images, *joints]).items():
        if topic in images:
            problem = _add(picked, index, Choice(name, topic))
        else:
            problem = _add_joints(picked, index, name, topic)
        if problem:
            picked.notes.append(Note("warning", f"{topic} is left out: {problem}"))
    return picked


def _add_joints(picked: Picked, index: LogIndex, name: str, topic: str) -> str | None:
    """Add a joint topic. A command stays out of the state, or a policy would see its own answer."""
    position, *others = JOINT_STATES[index.topics[topic].channel.short_type]
    choices = [Choice(name, topic, Role.OTHER if _COMMAND.search(topic) else Role.STATE, position)]
    choices += [Choice(f"{name}_{p.rpartition('.')[2]}", topic, Role.OTHER, p) for p in others]
    problems = [_add(picked, index, choice) for choice in choices]
    return problems[0] if all(problems) else None


def _add(picked: Picked, index: LogIndex, choice: Choice) -> str | None:
    taken = UniqueNames([STEP_TIME, *(other.name for other in picked.choices)], keep_case=True)
    choice = replace(choice, name=taken.claim(choice.name))
    try:
        reading, notes = reading_for(index, choice, Clock())
    except UnreadableError as error:
        return str(error)
    picked.choices.append(choice)
    picked.readings.append(reading)
    picked.notes += notes
    return None


def _word(topic: str) -> str:
    return re.sub(r"\W+", "_", topic, flags=re.ASCII).strip("_") or "topic"
