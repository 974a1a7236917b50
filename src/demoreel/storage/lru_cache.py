"""A cache that keeps what was used last, up to a number of bytes."""

from __future__ import annotations

import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

Value = TypeVar("Value")


class LRUCache(Generic[Value]):
    """Safe across threads and fork. It lives as long as the process, so make it in a module.

    The newest value does not count, or a large one would be made again for every use.
    """

    def __init__(self, most_bytes: int, measure: Callable[[Value], int]) -> None:
        self._most_bytes = most_bytes
        self._measure = measure
        self._entries: OrderedDict[Hashable, tuple[Value, int]] = OrderedDict()
        self._bytes = 0
        self._lock = threading.Lock()
        os.register_at_fork(
            before=self._lock.acquire,
            after_in_parent=self._lock.release,
            after_in_child=self._lock.release,
        )

    def __contains__(self, key: Hashable) -> bool:
        return key in self._entries

    def get(self, key: Hashable) -> Value | None:
        with self._lock:
            if (entry := self._entries.get(key)) is None:
                return None
            self._entries.move_to_end(key)
            return entry[0]

    def put(self, key: Hashable, value: Value) -> None:
        size = self._measure(value)
        with self._lock:
            if key in self._entries:
                return
            while self._bytes > self._most_bytes:
                self._bytes -= self._entries.popitem(last=False)[1][1]
            self._entries[key] = value, size
            self._bytes += size

    def get_or_make(self, key: Hashable, make: Callable[[], Value]) -> Value:
        if (value := self.get(key)) is None:
            self.put(key, value := make())
        return value

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()
            self._bytes = 0
