"""Keep an encoder from giving the program real-time priority."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def same_scheduling() -> Iterator[None]:
    """Leave this thread, and native threads that start within, scheduled as this one was.

    As root, opening SVT-AV1 gives its caller and its own threads `SCHED_FIFO` at the top priority.
    Every later thread and child process inherits that, and any that spin, as PyTorch's do, then
    lock up the machine.
    """
    if sys.platform != "linux":
        yield
        return
    policy, priority = os.sched_getscheduler(0), os.sched_getparam(0)
    earlier = _thread_ids()
    try:
        yield
    finally:
        # A Python thread that started meanwhile is the program's, and may be a control loop.
        started = _thread_ids() - earlier - {thread.native_id for thread in threading.enumerate()}
        for thread_id in (*started, threading.get_native_id()):
            with suppress(ProcessLookupError):
                if os.sched_getscheduler(thread_id) == os.SCHED_FIFO:
                    os.sched_setscheduler(thread_id, policy, priority)


def _thread_ids() -> set[int]:
    return {int(task.name) for task in Path("/proc/self/task").iterdir()}
