"""Run tasks on a Ray cluster whose nodes all mount the staging folder."""

from __future__ import annotations

import logging
import os
import socket
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, Protocol, cast
from urllib.parse import urlsplit

import cloudpickle

from demoreel.jobs.processes import portable
from demoreel.jobs.tasks import Task, Tick
from demoreel.model.dataset import Dataset
from demoreel.model.errors import DemoreelError, UsageError
from demoreel.model.extras import import_extra
from demoreel.storage.durable import unique_sibling
from demoreel.storage.source_file import is_remote
from demoreel.version import __version__

RETRIES = 5
_TASKS_PER_CPU = 2
_FEWEST_IN_FLIGHT = 4
"""Waiting tasks are what makes a cluster without workers start some."""
_SECONDS_PER_RESIZE = 10
_CONNECT_SECONDS = 10


class SharedJob(Protocol):
    """Every task is called with this job, which a node receives once."""

    @property
    def dataset(self) -> Dataset: ...

    @property
    def versions(self) -> str:
        """Name the libraries that shape the output, which must be the same on every node."""


@dataclass
class _Outcome:
    work: float = 0
    steps: float = 0
    failure: tuple[Exception, str] | None = None

    def tick(self, work: float, steps: float) -> None:
        self.work += work
        self.steps += steps


class RayExecutor:
    """Ray schedules the tasks, and repeats one whose worker or node has died.

    A connection that the caller has already made is used, and left open.
    """

    def __init__(self, job: SharedJob, folder: Path, address: str | None, most: int | None) -> None:
        self._job = job
        self._marker = unique_sibling(folder / "ray")
        self._address = address
        self._most = most
        self._running: dict[Any, Any] = {}
        self._ray = import_extra("ray", "ray", "--executor ray")

    def __enter__(self) -> RayExecutor:
        with ExitStack() as stack:
            if not self._ray.is_initialized():
                stack.callback(self._ray.shutdown)
                self._connect()
            self._marker.touch()
            stack.callback(self._marker.unlink, missing_ok=True)
            shared = [self._marker, *_local_sources(self._job)]
            packed = cloudpickle.dumps((self._job, _versions(self._job), shared))
            self._packed_job = self._ray.put(packed)
            self._remote = self._ray.remote(num_cpus=1, max_retries=RETRIES)(_run_task)
            stack.callback(self._cancel)
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def run(self, tasks: Sequence[Task], tick: Tick) -> Iterator[Task]:
        waiting = iter(tasks)
        while True:
            for task in islice(waiting, max(self._in_flight() - len(self._running), 0)):
                self._running[self._remote.remote(self._packed_job, task)] = task
            if not self._running:
                return
            references = list(self._running)
            self._ray.wait(references, timeout=_SECONDS_PER_RESIZE)
            for reference in self._ray.wait(references, num_returns=len(references), timeout=0)[0]:
                task = self._running.pop(reference)
                outcome = self._outcome(reference)
                tick(outcome.work, outcome.steps)
                yield task

    def _in_flight(self) -> int:
        if self._most:
            return self._most
        cpus = int(self._ray.cluster_resources().get("CPU", 0))
        return max(cpus * _TASKS_PER_CPU, _FEWEST_IN_FLIGHT)

    def _outcome(self, reference: Any) -> _Outcome:
        errors = self._ray.exceptions
        try:
            outcome: _Outcome = self._ray.get(reference)
        except errors.RayTaskError as error:
            raise DemoreelError(
                f"A Ray node cannot run the task ({type(error.cause).__name__}). Install "
                f"demoreel {__version__}, with the same extras, on every node."
            ) from error
        except errors.RayError as error:
            raise DemoreelError(
                f"Ray gave a task up ({type(error).__name__}), which it does after {RETRIES} "
                "retries. Look at the cluster's logs and memory, then run the same command again."
            ) from error
        if outcome.failure:
            raise outcome.failure[0] from RuntimeError(f"in a Ray task:\n{outcome.failure[1]}")
        return outcome

    def _connect(self) -> None:
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        remedy = "Check --ray-address, and that `ray status` works on this machine."
        try:
            _check_listening(self._address or os.environ.get("RAY_ADDRESS", ""))
            self._ray.init(
                self._address,
                include_dashboard=False,
                log_to_driver=False,
                logging_level=logging.ERROR,
            )
        except (OSError, ValueError, RuntimeError, self._ray.exceptions.RayError) as error:
            reason = str(error).partition("\n")[0].rstrip(".")
            raise DemoreelError(f"The Ray cluster cannot be joined ({reason}). {remedy}") from error

    def _cancel(self) -> None:
        """Cancel all tasks, since none may go on writing once the staging folder is unlocked."""
        with suppress(self._ray.exceptions.RayError):
            for reference in self._running:
                self._ray.cancel(reference, force=True)
            if left := list(self._running):
                self._ray.wait(left, num_returns=len(left), timeout=_CONNECT_SECONDS)


def _check_listening(address: str) -> None:
    """Raise if nothing listens there, since Ray itself would keep trying for minutes."""
    if ":" in address:
        parts = urlsplit(address if "://" in address else f"//{address}")
        if parts.port:
            socket.create_connection((parts.hostname, parts.port), _CONNECT_SECONDS).close()


def _run_task(packed_job: bytes, task: Callable[[SharedJob, Tick], None]) -> _Outcome:
    """Run a task, and return our errors as values so that Ray neither retries nor rewords them."""
    outcome = _Outcome()
    try:
        task(_checked_job(packed_job), outcome.tick)
    except Exception as error:  # noqa: BLE001  (the driver raises it)
        outcome.failure = portable(error), traceback.format_exc()
    return outcome


@lru_cache(maxsize=1)
def _checked_job(packed_job: bytes) -> SharedJob:
    node = f"The Ray node {socket.gethostname()}"
    job, expected, shared = cast("tuple[SharedJob, str, list[Path]]", cloudpickle.loads(packed_job))
    # On a node without the mount, every file would pass for missing, and could be skipped.
    if unseen := [path for path in shared if not path.exists()]:
        raise UsageError(
            f"{node} does not see {unseen[0]}. Keep the source and the output on storage that "
            "every node mounts at the same path."
        )
    if _versions(job) != expected:
        raise DemoreelError(
            f"{node} has {_versions(job)}, and this machine has {expected}. Their output must "
            "not be mixed, so install the same versions everywhere."
        )
    return job


def _local_sources(job: SharedJob) -> list[Path]:
    """Return one local source from each folder."""
    sources = {path.parent: path for path in job.dataset.inputs or [job.dataset.path]}
    return [path for path in sources.values() if not is_remote(path) and path.exists()]


def _versions(job: SharedJob) -> str:
    return f"demoreel {__version__} with {job.versions}"
