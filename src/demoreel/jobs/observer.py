"""How a running write tells its caller where it is."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

from demoreel.model.notes import Note


class Observer(Protocol):
    def announce(self, notes: Sequence[Note]) -> None:
        """Things the user should hear of now, not at the end."""

    def begin(self, stage: str, total: float, done: float) -> None:
        """A stage starts, with `done` of its `total` work left by an earlier run."""

    def advance(self, work: float, steps: float) -> None: ...


class Silent:
    """The observer of a write that is one step of a larger job."""

    def announce(self, notes: Sequence[Note]) -> None:
        pass

    def begin(self, stage: str, total: float, done: float) -> None:
        pass

    def advance(self, work: float, steps: float) -> None:
        pass
