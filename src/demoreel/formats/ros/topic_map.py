"""Read a topic map, which says what topics become what fields, and on what clock."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np

from demoreel.formats.ros.images import Form
from demoreel.formats.ros.message_paths import is_path
from demoreel.model.errors import UsageError
from demoreel.model.field import Field, Role
from demoreel.storage.user_files import (
    ALIGNMENT_RULES,
    FLAG,
    RATE,
    TABLE,
    TEXT,
    Rule,
    check_settings,
    check_version,
    one_of,
    read_toml,
)

MAP_VERSION = 1
MAX_BLOCK = 4096
STEP_TIME, MESSAGE_TIME = "step_time", "message_time/"


@dataclass(frozen=True)
class Choice:
    """A choice names one field. What is None follows from the clock or the message's type."""

    name: str
    topic: str
    role: Role | None = None
    path: str | None = None
    joints: tuple[str, ...] | None = None
    unit: str | None = None
    align: str | None = None
    max_age: float | None = None
    block: int | None = None
    """Each step has this many samples. True stands for as many as it takes to keep them all."""


@dataclass(frozen=True)
class Reading:
    """A reading says how one field is read."""

    field: Field
    topic: str
    form: Form
    path: str = ""
    joints: tuple[str, ...] = ()
    every_joint: bool = False
    """If this is set, the joints are all that the first log has, and not the user's list."""
    align: str = "latest"
    max_age: float | None = None
    block: int | None = None
    swapped: bool = False
    alpha: Literal["padding", "apart", "alone"] = "padding"
    """A camera's alpha channel is padding or is kept apart, by a reading of that channel alone."""

    @property
    def is_image(self) -> bool:
        return self.form in (Form.PIXELS, Form.FILES, Form.VIDEO)

    @property
    def sample_shape(self) -> tuple[int, ...]:
        return self.field.known_shape[1 if self.block else 0 :]

    @cached_property
    def time_field(self) -> Field:
        return Field(
            MESSAGE_TIME + self.field.name,
            np.dtype(np.int64),
            (self.block,) if self.block else (),
            unit="ns",
            description=f"The time of the message on {self.topic} that the step uses",
        )


@dataclass(frozen=True)
class Clock:
    topic: str | None = None
    rate: float | None = None
    time: str = "auto"
    align: str = "latest"
    max_age: float | None = None
    fill_gaps: bool = True


@dataclass(frozen=True)
class TopicMap:
    clock: Clock
    choices: tuple[Choice, ...]


def _are_names(value: Any) -> bool:
    is_list = isinstance(value, list) and all(isinstance(name, str) for name in value)
    return is_list and 0 < len(value) == len(set(value))


_SHARED: dict[str, Rule] = {"topic": TEXT, **ALIGNMENT_RULES}
_CLOCK: dict[str, Rule] = {
    **_SHARED,
    "rate": RATE,
    "time": one_of("auto", "header", "log"),
    "fill_gaps": FLAG,
}
_FIELD: dict[str, Rule] = {
    **_SHARED,
    "role": one_of(*(role.value for role in Role)),
    "path": (
        lambda value: isinstance(value, str) and is_path(value),
        'a path such as "pose.position" or "points[0].positions"',
    ),
    "joints": (_are_names, "a list of distinct names"),
    "unit": TEXT,
    "block": (
        lambda value: isinstance(value, int) and 0 <= value <= MAX_BLOCK,
        f"true, or a number of samples up to {MAX_BLOCK:,}",
    ),
}


def read_topic_map(path: Path) -> TopicMap:
    content = read_toml(path)
    check_version(content, MAP_VERSION, path)
    check_settings(
        path, "the top", content, {"version": (bool, ""), "clock": TABLE, "fields": TABLE}
    )
    clock = Clock(**check_settings(path, "[clock]", content.get("clock", {}), _CLOCK))
    if clock.topic and clock.rate:
        raise UsageError(f"{path}: [clock] has both a topic and a rate. Keep one.")
    choices = [_choice(path, name, given) for name, given in content.get("fields", {}).items()]
    if not choices:
        raise UsageError(f'{path} names no field. Add a table: [fields.NAME] with topic = "/NAME".')
    return TopicMap(clock, tuple(choices))


def _choice(path: Path, name: str, given: Any) -> Choice:
    where = f"[fields.{name}]"
    if not isinstance(given, dict) or "topic" not in given:
        raise UsageError(
            f'{path}: {where} needs a line `topic = "/NAME"`. A name with a dot in it goes in '
            'quotes: [fields."a.b"].'
        )
    if not name or name == STEP_TIME or name.startswith(MESSAGE_TIME):
        raise UsageError(f"{path}: {where} has a name that is kept for times. Choose another.")
    choice = Choice(name, **check_settings(path, where, given, _FIELD))
    role = choice.role and Role(choice.role)
    joints = choice.joints and tuple(choice.joints)
    return replace(choice, role=role, joints=joints, block=choice.block or None)
