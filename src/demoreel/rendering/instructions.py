"""Follow an episode's instruction from step to step."""

from __future__ import annotations

from itertools import groupby
from typing import NamedTuple

import numpy as np

from demoreel.model.episode import Episode
from demoreel.model.field import Role
from demoreel.model.schema import Schema

_MOST_IN_SUMMARY = 8


class Instruction(NamedTuple):
    start: int
    """The instruction holds from this step on."""
    text: str


def instructions_of(schema: Schema, episode: Episode) -> list[Instruction]:
    """Return an entry for each change of instruction, or none if the episode has no instruction."""
    fields = [f for f in schema.with_role(Role.INSTRUCTION) if f.is_text and f.name in episode]
    if not fields:
        return []
    texts = (
        value if isinstance(value, str) else " ".join(map(str, np.ravel(value)))
        for value in episode[fields[0].name]
    )
    found, start = [], 0
    for text, steps in groupby(texts):
        found.append(Instruction(start, text))
        start += sum(1 for _ in steps)
    return found


def summarise(instructions: list[Instruction]) -> str:
    """Join the distinct texts in order."""
    texts = list(dict.fromkeys(text for _, text in instructions if text))
    more = ["..."] if len(texts) > _MOST_IN_SUMMARY else []
    return " / ".join(texts[:_MOST_IN_SUMMARY] + more)
