"""Without a topic map: cameras and joint states, picked by type. Never the action."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from demoreel.formats.ros.errors import UnreadableError
from demoreel.formats.ros.fields import JOINT_STATES, reading_for
from demoreel.formats.ros.index import LogIndex
from demoreel.formats.ros.pictures import holds_pictures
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
    """`wrist` for `/wrist/image_raw/compressed`, unless two topics would then share a name."""
    short = {topic: _word(_IMAGE_LEVELS.sub("", _TRANSPORT.sub("", topic))) for topic in topics}
    uses = Counter(short.values())
    names: dict[str, str] = {}
    for topic, name in short.items():
        names[topic] = _unused(name if uses[name] == 1 else _word(topic), names.values())
    return names


def pick_by_type(index: LogIndex) -> Picked:
    running = [name for name, topic in index.topics.items() if len(topic.rows) > 1]
    running.sort(key=natural_order)
    pictures = [name for name in running if holds_pictures(index.topics[name].channel)]
    # image_transport publishes one camera in several forms.
    pictures = [n for n in pictures if (raw := _TRANSPORT.sub("", n)) == n or raw not in pictures]
    joints = [name for name in running if index.topics[name].channel.short_type in JOINT_STATES]
    picked = Picked()
    for topic, name in field_names([*pictures, *joints]).items():
        if topic in pictures:
            problem = _add(picked, index, Choice(name, topic))
        else:
            problem = _add_joints(picked, index, name, topic)
        if problem:
            picked.notes.append(Note("warning", f"{topic} is left out: {problem}"))
    return picked


def _add_joints(picked: Picked, index: LogIndex, name: str, topic: str) -> str | None:
    """A command in the state would hand a policy its own answer."""
    position, *others = JOINT_STATES[index.topics[topic].channel.short_type]
    choices = [Choice(name, topic, Role.OTHER if _COMMAND.search(topic) else Role.STATE, position)]
    choices += [Choice(f"{name}_{p.rpartition('.')[2]}", topic, Role.OTHER, p) for p in others]
    problems = [_add(picked, index, choice) for choice in choices]
    return problems[0] if all(problems) else None


def _add(picked: Picked, index: LogIndex, choice: Choice) -> str | None:
    name = _unused(choice.name, (other.name for other in picked.choices))
    choice = Choice(name, choice.topic, choice.role, choice.path)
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


def _unused(name: str, taken: Iterable[str]) -> str:
    used = {STEP_TIME, *taken}
    options = (name if copy == 1 else f"{name}_{copy}" for copy in range(1, len(used) + 2))
    return next(option for option in options if option not in used)
