"""A worker process: takes a job, then runs tasks until its parent goes away."""

from __future__ import annotations

import os
import threading
import time
import traceback
from multiprocessing.connection import Connection

from demoreel.model.errors import DemoreelError

_SECONDS_PER_TICK = 0.2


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
    """Nothing is ever written to this pipe. It closes when the parent ends, even by `kill -9`."""
    os.read(lifeline, 1)
    os._exit(1)


def portable(error: Exception) -> Exception:
    """Libraries' own exceptions may not survive pickling."""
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
