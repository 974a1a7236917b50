"""What runs a write's tasks. Every executor runs the same ones."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol, TypeVar

from demoreel.jobs.tasks import Tick

Task = TypeVar("Task", bound=Callable[[Any, Tick], None])
"""Called with the executor's job, which is whatever all its tasks share."""


class Executor(Protocol):
    def run(self, tasks: Sequence[Task], tick: Tick) -> Iterator[Task]:
        """Start tasks in order, and yield each as it completes. The first failure is raised."""
