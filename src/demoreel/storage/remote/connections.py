"""This process's fsspec file systems, and the event loop that they run on.

fsspec's own loop lives in a thread that never ends, after which a process can no longer fork
safely. This one can be stopped, and starts again when it is next needed.
"""

from __future__ import annotations

import asyncio
import atexit
import os
import threading
import time
from collections.abc import Awaitable, Callable, Hashable
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

from demoreel.storage.remote.retries import Result

Connect = Callable[[AsyncExitStack], Awaitable[Any]]
"""Makes a file system, and leaves on the stack whatever closes it."""


class _Loop:
    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._file_systems: dict[Hashable, Any] = {}
        self._connecting = asyncio.Lock()
        self._closers = AsyncExitStack()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    async def file_system(self, name: Hashable, connect: Connect) -> Any:
        async with self._connecting:
            if name not in self._file_systems:
                self._file_systems[name] = await connect(self._closers)
            return self._file_systems[name]

    def run(self, work: Callable[[], Awaitable[Result]]) -> Result:
        async def wrapped() -> Result:
            return await work()

        future = asyncio.run_coroutine_threadsafe(wrapped(), self._loop)
        try:
            return future.result()
        finally:
            future.cancel()

    def stop(self) -> None:
        self.run(self._closers.aclose)
        self.run(self._loop.shutdown_default_executor)
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        # The system lists a thread for a moment longer, and a caller may be about to count them.
        listed = Path(f"/proc/self/task/{self._thread.native_id}")
        deadline = time.monotonic() + 1
        while listed.exists() and time.monotonic() < deadline:
            time.sleep(0.001)


class _Connections:
    def __init__(self) -> None:
        self._loop: _Loop | None = None
        self._inherited: list[_Loop | None] = []
        self._lock = threading.Lock()
        self._users = 0

    def call(
        self, name: Hashable, connect: Connect, request: Callable[[Any], Awaitable[Result]]
    ) -> Result:
        """Run a request on the file system of that name, from any thread."""
        with self._lock:
            loop = self._loop = self._loop or _Loop()
            self._users += 1

        async def work() -> Result:
            return await request(await loop.file_system(name, connect))

        try:
            return loop.run(work)
        finally:
            with self._lock:
                self._users -= 1

    def close_if_idle(self) -> None:
        with self._lock:
            if self._loop and not self._users:
                loop, self._loop = self._loop, None
                loop.stop()

    def start_afresh(self) -> None:
        # Collecting the parent's connections would shut sockets that the parent still uses.
        self._inherited.append(self._loop)
        self._loop, self._lock, self._users = None, threading.Lock(), 0


connections = _Connections()
os.register_at_fork(after_in_child=connections.start_afresh)
atexit.register(connections.close_if_idle)
