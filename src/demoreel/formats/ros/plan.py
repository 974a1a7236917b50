"""A topic map, once the first log has filled in what the map leaves open."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from demoreel.formats.ros.pictures import Form
from demoreel.formats.ros.topic_map import MESSAGE_TIME, STEP_TIME, Clock
from demoreel.model.field import Field

_NANOSECONDS = np.dtype(np.int64)

STEP_TIME_FIELD = Field(
    STEP_TIME, _NANOSECONDS, (), unit="ns", description="The step's time on the log's clock"
)


@dataclass(frozen=True)
class Reading:
    """How one field is read."""

    field: Field
    topic: str
    form: Form
    path: str = ""
    joints: tuple[str, ...] = ()
    every_joint: bool = False
    """Whether the joints are all that the first log has, rather than a list of the user's."""
    align: str = "latest"
    max_age: float | None = None
    block: int | None = None
    swapped: bool = False

    @property
    def is_picture(self) -> bool:
        return self.form in (Form.PIXELS, Form.FILES, Form.VIDEO)

    @property
    def sample_shape(self) -> tuple[int, ...]:
        return self.field.known_shape[1 if self.block else 0 :]

    @cached_property
    def time_field(self) -> Field:
        return Field(
            MESSAGE_TIME + self.field.name,
            _NANOSECONDS,
            (self.block,) if self.block else (),
            unit="ns",
            description=f"The time of the message on {self.topic} that the step uses",
        )


@dataclass(frozen=True)
class Plan:
    clock: Clock
    """With either a topic or a rate."""
    readings: tuple[Reading, ...]
    fps: float | None
    known_topics: tuple[str, ...]
    """Those of the first log."""
    exact_notes: bool
    """Whether notes give exact figures. Rounded ones are equal for many logs, and get grouped."""
