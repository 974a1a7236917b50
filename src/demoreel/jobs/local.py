"""Run tasks on this machine."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from multiprocessing.connection import Connection, wait
from typing import cast

from demoreel.jobs.processes import Workers
from demoreel.jobs.tasks import Task, Tick


class LocalExecutor:
    """This executor runs tasks in worker processes, or in this process if `count` is one."""

    def __init__(self, job: object, count: int) -> None:
        self._job = job
        self._count = count
        self._workers = Workers()

    def __enter__(self) -> LocalExecutor:
        try:
            if self._count > 1:
                self._workers.start(self._count)
            for channel in self._workers.channels:
                with self._workers.talking_to(channel):
                    channel.send(self._job)
        except BaseException:
            self._workers.stop()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._workers.stop()

    def run(self, tasks: Sequence[Task], tick: Tick) -> Iterator[Task]:
        if self._count == 1:
            for task in tasks:
                task(self._job, tick)
                yield task
            return
        waiting = iter(tasks)
        running: dict[Connection, Task] = {}

        def assign(channel: Connection) -> None:
            if task := next(waiting, None):
                with self._workers.talking_to(channel):
                    channel.send(task)
                running[channel] = task

        for channel in self._workers.channels:
            assign(channel)
        while running:
            for channel in cast(list[Connection], wait(list(running))):
                with self._workers.talking_to(channel):
                    kind, *content = channel.recv()
                if kind == "failed":
                    raise content[0] from RuntimeError(f"in a worker process:\n{content[1]}")
                tick(*content)
                if kind == "done":
                    finished = running.pop(channel)
                    assign(channel)
                    yield finished
