"""Hold what a user must be told about a dataset or a conversion, short of an error."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

NoteKind = Literal["assumption", "note", "warning"]

COUNTS = "counts"
"""A report adds up the numbers in the episodes' notes that have this topic."""

ORIENTATION = "orientation"
"""The frames are upside down."""
REPEATED_STATE = "repeated-state"
"""The recorder stores each step's state as its action."""
LATE_OBSERVATIONS = "late-observations"
"""Each observation was taken after its step's action."""
QUIRKS = (ORIENTATION, REPEATED_STATE, LATE_OBSERVATIONS)
"""Notes with these topics stay with every copy until an edit corrects the data."""
UNREAD = "unread"
"""The dataset's files hold something that is not read, and that rewriting them would lose."""
UNUSABLE_SIDECAR = "unusable-sidecar"
UNREADABLE_SPLIT = "unreadable-split"
"""A split other than `train` is declared, but its episodes are not known."""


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
    gone = {*topics, *map(in_part, topics)}
    return tuple(note for note in notes if note.topic not in gone)


def in_part(topic: str) -> str:
    """Return the topic which says that one edit of the whole dataset no longer corrects a quirk."""
    return f"{topic}-in-part"
