"""How a running write tells its caller where it is."""

from __future__ import annotations

from collections.abc import Sequence

from demoreel.model.notes import Note


class Observer:
    """Hears how a job is going. This one says nothing, as befits one step of a larger job."""

    def announce(self, notes: Sequence[Note]) -> None:
        """Things the user should hear of now, not at the end."""

    def begin(self, stage: str, total: float, done: float) -> None:
        """A stage starts, with `done` of its `total` work left by an earlier run."""

    def advance(self, work: float, steps: float) -> None:
        """Take note of further work, and further steps, as done."""
