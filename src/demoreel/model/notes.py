"""What a user must be told about a dataset or a conversion, short of an error."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

NoteKind = Literal["assumption", "note", "warning"]

COUNTS = "counts"
"""The topic of an episode's note whose numbers a report adds up over the episodes."""


@dataclass(frozen=True)
class Note:
    """One statement for the user.

    An *assumption* is a value taken from convention rather than from the files, and its text
    names the option that overrides it. `topic` lets that override withdraw the note. The topic of a
    reader's warning may be a code of `check`.
    """

    kind: NoteKind
    text: str
    topic: str | None = None

    def __str__(self) -> str:
        return f"{self.kind}: {self.text}"


def without_topic(notes: Iterable[Note], *topics: str) -> tuple[Note, ...]:
    return tuple(note for note in notes if note.topic not in topics)
