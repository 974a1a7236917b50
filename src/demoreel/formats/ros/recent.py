"""What was used last, kept in memory up to a number of bytes."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

Value = TypeVar("Value")


class Recent(Generic[Value]):
    """Always keeps the newest value. It has no lock, so a fork cannot leave one held."""

    def __init__(self, most_bytes: int, measure: Callable[[Value], int]) -> None:
        self._most_bytes = most_bytes
        self._measure = measure
        self._entries: dict[Hashable, tuple[Value, int]] = {}

    def get(self, key: Hashable, make: Callable[[], Value]) -> Value:
        entry = self._entries.pop(key, None)
        if entry is None:
            value = make()
            entry = value, self._measure(value)
            self._make_room(entry[1])
        self._entries[key] = entry
        return entry[0]

    def clear(self) -> None:
        self._entries.clear()

    def _make_room(self, wanted: int) -> None:
        entries = self._entries.copy()
        excess = wanted + sum(size for _, size in entries.values()) - self._most_bytes
        for key, (_, size) in entries.items():
            if excess <= 0:
                return
            self._entries.pop(key, None)
            excess -= size
