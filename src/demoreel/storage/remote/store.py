"""A service as one opening of a dataset sees it: listed once, and patiently."""

from __future__ import annotations

import uuid
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from demoreel.model.errors import DemoreelError
from demoreel.storage.remote.retries import (
    AbsentError,
    ChangedError,
    DeniedError,
    PassingError,
    Result,
    ServiceError,
    with_retries,
)
from demoreel.storage.remote.service import FOLDER, Entry, Service

_MOST_LISTED_ENTRIES = 250_000


class AccessError(DemoreelError):
    """The service refused. Like every failure to reach data, this is not damage to skip."""


class Store:
    """Pickles without its listings. All copies in one process share theirs."""

    def __init__(self, service: Service, opening: str) -> None:
        self.service = service
        self._opening = opening
        self._listings: dict[str, dict[str, Entry]] = {}
        self._listed_entries = 0
        # A copy in a worker descends from a store that did reach its service.
        self._reached = True

    @staticmethod
    def open(service: Service) -> Store:
        """A fresh view, which knows nothing of earlier listings."""
        store = _shared_store(service, uuid.uuid4().hex)
        store._reached = False
        return store

    def __reduce__(self) -> tuple[Any, ...]:
        return _shared_store, (self.service, self._opening)

    def listing(self, key: str) -> dict[str, Entry]:
        """Empty for anything but a folder."""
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
                raise PassingError(f"{len(data):,} bytes came where {stop - start:,} were due")
            return data

        return self._ask(key, request)

    def _is_ruled_out(self, key: str) -> bool:
        """Whether a listing of something above it shows that this is no folder."""
        while key:
            key, _, name = key.rpartition("/")
            if (listing := self._listings.get(key)) is not None:
                return name not in listing or not listing[name].is_folder
        return False

    def _ask(self, key: str, request: Callable[[], Result]) -> Result:
        try:
            result = with_retries(request, reached_before=self._reached)
        except ServiceError as error:
            url = f"{self.service.url}/{key}".rstrip("/")
            raise explain(error, url, self.service.access_remedy) from None
        self._reached = True
        return result


@lru_cache(maxsize=8)
def _shared_store(service: Service, opening: str) -> Store:
    return Store(service, opening)


def explain(error: ServiceError, url: str, access_remedy: str) -> DemoreelError:
    if isinstance(error, DeniedError):
        return AccessError(f"{url}: access is denied ({error}). Check the address. {access_remedy}")
    if isinstance(error, ChangedError):
        return DemoreelError(f"{url} changed while it was being read. Try again.")
    if isinstance(error, AbsentError):
        return DemoreelError(f"{url} does not exist ({error}). Check the address.")
    if isinstance(error, PassingError):
        return DemoreelError(
            f"{url} cannot be reached, even after retries ({error}). "
            "Check the network and the service, then run the same command again."
        )
    return DemoreelError(f"{url}: the request failed ({error}). Check the service's settings.")
