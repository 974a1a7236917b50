"""Give one opening of a dataset its view of a service: listings are cached, requests retried."""

from __future__ import annotations

import os
import threading
import time
import uuid
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from demoreel.storage.remote.retries import (
    AccessError,
    Result,
    ServiceError,
    TransientError,
    explain,
    retry,
)

_MOST_LISTED_ENTRIES = 250_000
_GIVEN_UP_SECONDS = 5


class Entry(NamedTuple):
    """An entry of a listing has a `version` that changes whenever its content does."""

    is_folder: bool
    size: int = 0
    version: str = ""
    modified_ns: int = 0


FOLDER = Entry(is_folder=True)


class Service(Protocol):
    """A service is one bucket or repository. Keys are relative to its root, which is at `url`.

    It pickles without credentials, retries nothing, and fails with `ServiceError`.
    """

    @property
    def url(self) -> str: ...

    @property
    def name(self) -> str: ...

    @property
    def access_remedy(self) -> str: ...

    def __hash__(self) -> int: ...

    def list_folder(self, key: str) -> dict[str, Entry]:
        """Return the entries by name, or none if there is no such folder."""

    def read_range(self, key: str, version: str, start: int, stop: int) -> bytes: ...

    def local_copy(self, key: str) -> Path | None:
        """Return the same file on disk, if another tool has already downloaded it."""


class Store:
    """A store pickles without its listings. All of its copies in one process share theirs."""

    def __init__(self, service: Service, opening: str) -> None:
        self.service = service
        self._opening = opening
        self._listings: dict[str, dict[str, Entry]] = {}
        self._listed_entries = 0
        # A copy in a worker descends from a store that did reach its service.
        self._reached = True
        # A fork may leave the parent's lock held, so each process has its own.
        self._retry_locks: dict[int, threading.Lock] = {}
        self._no_retries_until = 0.0

    @staticmethod
    def open(service: Service) -> Store:
        """Return a fresh view, which knows nothing of earlier listings."""
        store = _shared_store(service, uuid.uuid4().hex)
        store._reached = False
        return store

    def __reduce__(self) -> tuple[Any, ...]:
        return _shared_store, (self.service, self._opening)

    def listing(self, key: str) -> dict[str, Entry]:
        """Return a folder's entries by name. Anything else has none."""
        if (known := self._listings.get(key)) is not None:
            return known
        if self._is_ruled_out(key):
            return {}
        found = self._ask(key, lambda: self.service.list_folder(key))
        listing = {name: entry for name, entry in found.items() if name not in ("", ".", "..")}
        self._listed_entries += len(listing) + 1
        if self._listed_entries > _MOST_LISTED_ENTRIES:
            self._listings, self._listed_entries = {}, len(listing)
        self._listings[key] = listing
        return listing

    def entry(self, key: str) -> Entry | None:
        if not key or self._listings.get(key):
            return FOLDER
        parent, _, name = key.rpartition("/")
        try:
            return self.listing(parent).get(name)
        except AccessError:
            # Access is often granted to one prefix. What lies around it is then out of sight.
            below = f"{parent}/" if parent else ""
            visible = [known for known in list(self._listings) if known.startswith(below)]
            if not any(self._listings.get(known) for known in visible):
                raise
            return FOLDER if any(known.startswith(f"{key}/") for known in visible) else None

    def read_range(self, key: str, version: str, start: int, stop: int) -> bytes:
        def request() -> bytes:
            data = self.service.read_range(key, version, start, stop)
            if len(data) != stop - start:
                raise TransientError(f"{len(data):,} bytes came where {stop - start:,} were due")
            return data

        return self._ask(key, request)

    def _is_ruled_out(self, key: str) -> bool:
        """Say whether the listing of a folder above `key` shows that it is no folder."""
        while key:
            key, _, name = key.rpartition("/")
            if (listing := self._listings.get(key)) is not None:
                return name not in listing or not listing[name].is_folder
        return False

    def _ask(self, key: str, request: Callable[[], Result]) -> Result:
        try:
            try:
                result = request()
            except TransientError as error:
                result = self._retry(request, error)
        except ServiceError as error:
            url = f"{self.service.url}/{key}".rstrip("/")
            raise explain(error, url, self.service.access_remedy) from None
        self._reached = True
        return result

    def _retry(self, request: Callable[[], Result], error: TransientError) -> Result:
        """Let one thread retry at a time. If it gives up, so do all others for a moment."""
        failed = time.monotonic()
        with self._retry_locks.setdefault(os.getpid(), threading.Lock()):
            if failed < self._no_retries_until:
                raise error
            try:
                waited = (time.monotonic() - failed) // 0.1 / 10
                return retry(request, error, self._reached, waited)
            except TransientError:
                self._no_retries_until = time.monotonic() + _GIVEN_UP_SECONDS
                raise


@lru_cache(maxsize=8)
def _shared_store(service: Service, opening: str) -> Store:
    return Store(service, opening)
