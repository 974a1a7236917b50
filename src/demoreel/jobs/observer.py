"""Let a running write report its progress."""

from __future__ import annotations

from collections.abc import Sequence

from demoreel.model.notes import Note


class Observer:
    """An observer is told how a job is going. This base class prints nothing."""

    def announce(self, notes: Sequence[Note]) -> None:
        """Pass on notes that the user should see now, and not only at the end."""

    def begin(self, stage: str, total: float, done: float) -> None:
        """A stage starts, with `done` of its `total` work left by an earlier run."""

    def advance(self, work: float, steps: float) -> None:
        """Take note of further work, and further steps, as done."""
