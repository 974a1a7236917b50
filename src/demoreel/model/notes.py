"""Hold what a user must be told about a dataset or a conversion, short of an error."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

NoteKind = Literal["assumption", "note", "warning"]

COUNTS = "counts"
"""A report adds up the numbers in the episodes' notes that have this topic."""


@dataclass(frozen=True)
class Note:
    """A note is one statement for the user.

    Attributes:
        kind: `assumption`, `note` or `warning`. An assumption is a value taken from convention
            rather than from the files, and its text names the option that overrides it.
        text: The statement.
        topic: What lets that override withdraw the note. For a reader's warning it may be a
            code of `check`.
    """

    kind: NoteKind
    text: str
    topic: str | None = None

    def __str__(self) -> str:
        return f"{self.kind}: {self.text}"


def without_topic(notes: Iterable[Note], *topics: str) -> tuple[Note, ...]:
    return tuple(note for note in notes if note.topic not in topics)
