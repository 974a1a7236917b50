"""This module makes cachetools' LRU cache safe across threads and fork."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

import cachetools

Value = TypeVar("Value")


class LRUCache(Generic[Value]):
    """Keep the values that were used last, up to a total size.

    A value larger than the whole cache is kept alone, or it would be made again for every use.
    The cache lives as long as the process, so create it at module level.
    """

    def __init__(self, max_size: int, measure: Callable[[Value], int] = lambda value: 1) -> None:
        self._values: cachetools.LRUCache[Hashable, Value] = cachetools.LRUCache(
            max_size, lambda value: min(measure(value), max_size)
        )
        self._lock = lock = threading.Lock()
        os.register_at_fork(
            before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
        )

    def __contains__(self, key: Hashable) -> bool:
        return key in self._values

    def get(self, key: Hashable) -> Value | None:
        with self._lock:
            return self._values.get(key)

    def put(self, key: Hashable, value: Value) -> None:
        with self._lock:
            self._values[key] = value

    def get_or_make(self, key: Hashable, make: Callable[[], Value]) -> Value:
        if (value := self.get(key)) is None:
            self.put(key, value := make())
        return value

    def clear(self) -> None:
        with self._lock:
            self._values.clear()
