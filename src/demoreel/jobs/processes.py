"""Start and stop worker processes, which take a job and then run its tasks.

`multiprocessing` does not fit: its spawned children run the caller's script again, and none of
its children stop when the parent is killed.
"""

from __future__ import annotations

import gc
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, Pipe
from pathlib import Path

import numpy as np
import pyarrow as pa

from demoreel.model.errors import DemoreelError

_BOOTSTRAP = (
    "import sys; sys.path[:] = sys.argv[3:]; "
    "from demoreel.jobs.processes import serve; serve(*map(int, sys.argv[1:3]))"
)
_ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
_SECONDS_PER_TICK = 0.2


def usable_cpus() -> int:
    """Count the CPUs this process may use, within a container's quota."""
    cpus = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    try:
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_bytes().split())
    except (OSError, ValueError):
        return cpus
    return max(1, min(cpus, -(-quota // period)))


class Workers:
    """These processes each `serve` one channel, and end when this process does."""

    def __init__(self) -> None:
        self._pids: dict[Connection, int] = {}
        self._lifeline: Connection | None = None

    @property
    def channels(self) -> list[Connection]:
        return list(self._pids)

    def start(self, count: int) -> None:
        # The first array makes pyarrow import numpy.ma, and pandas if that is installed.
        pa.array(np.empty(0))
        # Forking saves every worker its imports, but is safe only with no other thread.
        launch = self._fork if _is_single_threaded() else _spawn
        watched, self._lifeline = Pipe(duplex=False)
        # Workers inherit the mask, so Ctrl-C reaches only this process, which then stops them.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            for _ in range(count):
                ours, theirs = Pipe()
                with theirs:
                    self._pids[ours] = launch(theirs.fileno(), watched.fileno())
        except OSError as error:
            raise DemoreelError(
                f"{count} worker processes cannot be started ({error.strerror}). "
                "Use fewer --workers."
            ) from error
        finally:
            watched.close()
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def stop(self) -> None:
        for pid in self._pids.values():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        for channel in self.channels:
            self._reap(channel)
        if self._lifeline:
            self._lifeline.close()

    @contextmanager
    def talking_to(self, channel: Connection) -> Iterator[None]:
        """Report a channel that breaks as the death of its worker."""
        try:
            yield
        except (EOFError, ConnectionError):
            status = self._reap(channel)
            cause = f"was killed by signal {-status}" if status < 0 else f"exited with {status}"
            raise DemoreelError(
                f"A worker process {cause}. If memory ran out, use fewer --workers."
            ) from None

    def _reap(self, channel: Connection) -> int:
        channel.close()
        try:
            return os.waitstatus_to_exitcode(os.waitpid(self._pids.pop(channel), 0)[1])
        except ChildProcessError:  # The caller's program ignores SIGCHLD.
            return 1

    def _fork(self, channel: int, lifeline: int) -> int:
        if pid := os.fork():
            return pid
        try:
            # A collection would touch, and so copy, every page that is shared with the parent.
            gc.freeze()
            for parents_end in filter(None, [self._lifeline, *self._pids]):
                parents_end.close()
            serve(channel, lifeline)
        finally:
            os._exit(1)


def _spawn(channel: int, lifeline: int) -> int:
    for descriptor in (channel, lifeline):
        os.set_inheritable(descriptor, True)
    command = [sys.executable, "-c", _BOOTSTRAP, str(channel), str(lifeline), *map(str, sys.path)]
    return os.posix_spawn(sys.executable, command, os.environ | _ONE_THREAD)


def _is_single_threaded() -> bool:
    """Say whether there is one thread, counting native ones, which only Linux shows."""
    try:
        return len(list(Path("/proc/self/task").iterdir())) == 1
    except OSError:
        return False


def serve(descriptor: int, lifeline: int) -> None:
    threading.Thread(target=_die_with_parent, args=[lifeline], daemon=True).start()
    channel = Connection(descriptor)
    try:
        job = channel.recv()
        while True:
            task = channel.recv()
            ticker = _Ticker(channel)
            try:
                task(job, ticker)
            except Exception as error:  # noqa: BLE001  (the parent raises it)
                channel.send(("failed", portable(error), traceback.format_exc()))
            else:
                channel.send(("done", ticker.work, ticker.steps))
    except (EOFError, ConnectionError):
        os._exit(1)


def _die_with_parent(lifeline: int) -> None:
    """Exit when the pipe closes, which it does when the parent ends, even by `kill -9`."""
    os.read(lifeline, 1)
    os._exit(1)


def portable(error: Exception) -> Exception:
    """Return an exception that survives pickling, which a library's own may not."""
    if isinstance(error, DemoreelError):
        return error
    if isinstance(error, OSError) and error.errno:
        return OSError(error.errno, error.strerror, error.filename)
    return RuntimeError(f"{type(error).__name__}: {error}")


class _Ticker:
    def __init__(self, channel: Connection) -> None:
        self._channel = channel
        self._sent_at = time.monotonic()
        self.work = self.steps = 0.0

    def __call__(self, work: float, steps: float) -> None:
        self.work += work
        self.steps += steps
        if time.monotonic() - self._sent_at >= _SECONDS_PER_TICK:
            self._channel.send(("tick", self.work, self.steps))
            self._sent_at = time.monotonic()
            self.work = self.steps = 0.0
