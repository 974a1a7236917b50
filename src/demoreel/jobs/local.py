"""Running tasks on this machine.

Workers are fresh interpreters rather than `multiprocessing` children. Forking is unsafe beside
threads, and spawning would run the caller's script again; neither stops its workers when the
parent is killed.
"""

from __future__ import annotations

import os
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from multiprocessing.connection import Connection, Pipe, wait
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

from demoreel.model.errors import DemoreelError

if TYPE_CHECKING:
    from demoreel.jobs.tasks import Job, Tick

Task = TypeVar("Task", bound="Callable[[Job, Tick], None]")

_BOOTSTRAP = (
    "import sys; sys.path[:] = sys.argv[2:]; "
    "from demoreel.jobs.worker import serve; serve(int(sys.argv[1]))"
)
_ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}


def usable_cpus() -> int:
    """The CPUs this process may use, within a container's quota."""
    cpus = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    try:
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_bytes().split())
    except (OSError, ValueError):
        return cpus
    return max(1, min(cpus, -(-quota // period)))


class LocalExecutor:
    """Without worker processes, it runs tasks in this one."""

    def __init__(self) -> None:
        self._processes: dict[Connection, subprocess.Popen[bytes]] = {}
        self._briefed: set[Connection] = set()

    def run(self, job: Job, tasks: Sequence[Task], tick: Tick) -> Iterator[Task]:
        """Start tasks in order, and yield each as it completes. The first failure is raised."""
        if not self._processes:
            for task in tasks:
                task(job, tick)
                yield task
            return
        waiting = iter(tasks)
        running: dict[Connection, Task] = {}

        def assign(channel: Connection) -> None:
            if task := next(waiting, None):
                with self._watching(channel):
                    if channel not in self._briefed:
                        channel.send(job)
                        self._briefed.add(channel)
                    channel.send(task)
                running[channel] = task

        for channel in self._processes:
            assign(channel)
        while running:
            for channel in cast(list[Connection], wait(list(running))):
                with self._watching(channel):
                    kind, *content = channel.recv()
                if kind == "failed":
                    raise content[0] from RuntimeError(f"in a worker process:\n{content[1]}")
                tick(*content)
                if kind == "done":
                    finished = running.pop(channel)
                    assign(channel)
                    yield finished

    def start(self, count: int) -> None:
        # Workers inherit the mask, so Ctrl-C reaches only this process, which then stops them.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            for _ in range(count):
                ours, theirs = Pipe()
                with theirs:
                    self._processes[ours] = subprocess.Popen(
                        [sys.executable, "-c", _BOOTSTRAP, str(theirs.fileno()), *sys.path],
                        stdin=subprocess.PIPE,
                        pass_fds=[theirs.fileno()],
                        env=os.environ | _ONE_THREAD,
                    )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def stop(self) -> None:
        for process in self._processes.values():
            process.kill()
        while self._processes:
            channel, process = self._processes.popitem()
            process.communicate()
            channel.close()

    def __enter__(self) -> LocalExecutor:
        return self

    def __exit__(self, *_: Any) -> None:
        self.stop()

    @contextmanager
    def _watching(self, channel: Connection) -> Iterator[None]:
        try:
            yield
        except (EOFError, ConnectionError):
            status = self._processes[channel].wait()
            cause = f"was killed by signal {-status}" if status < 0 else f"exited with {status}"
            raise DemoreelError(
                f"A worker process {cause}. If memory ran out, use fewer --workers."
            ) from None
