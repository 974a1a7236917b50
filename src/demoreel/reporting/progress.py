"""Show a job's notes and progress: as a bar on a terminal, or as occasional lines in a log."""

from __future__ import annotations

import logging
import sys
import time
from collections.abc import Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from demoreel.jobs.observer import Observer
from demoreel.model.notes import Note
from demoreel.reporting.terminal import LOGGER, is_logging_to_stderr, tell

if TYPE_CHECKING:
    from rich.progress import Progress

_SECONDS_PER_LOG_LINE = 20


class StderrProgress(Observer):
    """Log each note once, and show progress. `quiet` hides the progress, and never a note."""

    def __init__(self, quiet: bool) -> None:
        self._quiet = quiet or not LOGGER.isEnabledFor(logging.INFO)
        self._announced: set[str] = set()
        self._bar: Progress | None = None
        self._logged_at = 0.0
        self._reset("", 1, 0)

    def announce(self, notes: Sequence[Note]) -> None:
        self._close_bar()
        for note in notes:
            if note.text not in self._announced:
                self._announced.add(note.text)
                tell(note)

    def begin(self, stage: str, total: float, done: float) -> None:
        self._close_bar()
        self._reset(stage, total, done)
        if not self._quiet and sys.stderr.isatty() and is_logging_to_stderr():
            self._bar = _make_bar()
            self._bar.add_task(stage, total=total, completed=round(done), pace="")
            self._bar.start()

    def advance(self, work: float, steps: float) -> None:
        self._work += work
        self._steps += steps
        if self._bar:
            self._bar.update(self._bar.task_ids[0], advance=work, pace=self._pace())
        elif not self._quiet and time.monotonic() - self._logged_at >= _SECONDS_PER_LOG_LINE:
            self._logged_at = time.monotonic()
            share = (self._done_before + self._work) / self._total
            tell(f"{self._stage} {share:.0%}, {self._pace()}")

    def __enter__(self) -> StderrProgress:
        return self

    def __exit__(self, *_: Any) -> None:
        self._close_bar()

    def _reset(self, stage: str, total: float, done: float) -> None:
        self._stage, self._total, self._done_before = stage, total, done
        self._work = self._steps = 0.0
        self._started_at = self._logged_at = time.monotonic()

    def _pace(self) -> str:
        """Describe the pace of this run alone, so that resuming does not flatter the rate."""
        elapsed = max(time.monotonic() - self._started_at, 1e-3)
        if self._work <= 0:
            return "starting"
        remaining = max(self._total - self._done_before - self._work, 0)
        left = f"{timedelta(seconds=round(elapsed * remaining / self._work))} left"
        return f"{self._steps / elapsed:,.0f} steps/s, {left}" if self._steps else left

    def _close_bar(self) -> None:
        if self._bar:
            self._bar.stop()
            self._bar = None


def _make_bar() -> Progress:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn

    return Progress(
        "{task.description}",
        BarColumn(),
        TaskProgressColumn(),
        "{task.fields[pace]}",
        console=Console(stderr=True),
        transient=True,
        refresh_per_second=4,
        redirect_stdout=False,
        redirect_stderr=False,
    )
