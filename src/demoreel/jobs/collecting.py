"""Run a function over batches of episodes in worker processes, and collect what it returns."""

from __future__ import annotations

import pickle
import tempfile
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from demoreel.jobs.local import LocalExecutor
from demoreel.jobs.observer import Observer
from demoreel.jobs.tasks import Executor, Tick

_BATCHES_PER_WORKER = 16
_LARGEST_BATCH = 250

Cluster = Callable[[Any, Path], AbstractContextManager[Executor]]
"""A cluster makes an executor from the job and a folder that all of its nodes see."""
Result = TypeVar("Result")


@dataclass(frozen=True)
class _Task:
    work: Callable[[Any, Tick], object]
    result: Path

    def __call__(self, job: object, tick: Tick) -> None:
        self.result.write_bytes(pickle.dumps(self.work(job, tick)))


def batches(numbers: Sequence[int], workers: int, smallest: int) -> list[Sequence[int]]:
    """Divide episodes into batches that are small enough to keep every worker busy."""
    size = min(_LARGEST_BATCH, max(smallest, -(-len(numbers) // (workers * _BATCHES_PER_WORKER))))
    return [numbers[first : first + size] for first in range(0, len(numbers), size)]


def run_all(
    job: object,
    work: Sequence[Callable[[Any, Tick], Result]],
    workers: int,
    observer: Observer,
    stage: tuple[str, int],
    cluster: Cluster | None = None,
) -> list[Result]:
    """Call each function with the job, and return the results in order.

    `stage` holds the progress bar's title and its total.
    """
    # The nodes of a cluster do not share the machine's temporary folder.
    parent = Path.cwd() if cluster else None
    with tempfile.TemporaryDirectory(prefix=".demoreel-", dir=parent) as scratch:
        tasks = [_Task(each, Path(scratch, str(index))) for index, each in enumerate(work)]
        count = max(1, min(workers, len(tasks)))
        # The workers start before the progress bar's thread does, so that they can be forked.
        with cluster(job, Path(scratch)) if cluster else LocalExecutor(job, count) as executor:
            observer.begin(*stage, 0)
            for _ in executor.run(tasks, observer.advance):
                pass
        return [pickle.loads(task.result.read_bytes()) for task in tasks]
