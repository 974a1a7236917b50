"""How a request to a service can fail, and trying again when that may help.

A library's own error text may quote a key or a signed address, so it is never passed on as it is.
"""

from __future__ import annotations

import random
import time
from collections.abc import Callable, Mapping
from typing import TypeVar

Result = TypeVar("Result")

WAITS_SECONDS = (0.25, 0.5, 1, 2, 4, 8, 16, 32)
_FIRST_CONTACT_RETRIES = 2
_LONGEST_WAIT_SECONDS = 330
"""The Hub counts requests in windows of five minutes."""
_PASSING_STATUSES = (408, 425, 429, 500, 502, 503, 504)


class ServiceError(Exception):
    """A request failed, and repeating it will not help. The text says why, in a few words."""


class DeniedError(ServiceError):
    pass


class AbsentError(ServiceError):
    pass


class ChangedError(ServiceError):
    """The file is no longer the one that was listed."""


class PassingError(ServiceError):
    """The service is busy, or the connection broke."""

    def __init__(self, reason: str, wait_seconds: float = 0) -> None:
        super().__init__(reason)
        self.wait_seconds = wait_seconds


class UnreachableError(PassingError):
    """No connection could be made."""


def status_error(status: int, headers: Mapping[str, str] | None = None) -> ServiceError:
    reason = f"HTTP {status}"
    if status in _PASSING_STATUSES:
        return PassingError(reason, _asked_wait(headers or {}))
    kinds = {401: DeniedError, 403: DeniedError, 404: AbsentError}
    changed = status in (412, 416)
    return (ChangedError if changed else kinds.get(status, ServiceError))(reason)


def with_retries(request: Callable[[], Result], *, reached_before: bool = True) -> Result:
    """Back off for about a minute in all, or for as long as the service asks.

    An address that has never answered is more likely wrong than down, and is given up sooner.
    """
    for attempt, usual in enumerate(WAITS_SECONDS):
        try:
            return request()
        except PassingError as error:
            unknown = isinstance(error, UnreachableError) and not reached_before
            if unknown and attempt >= _FIRST_CONTACT_RETRIES:
                raise
            # The jitter keeps a cluster's workers from coming back all at once.
            wait = max(usual * random.SystemRandom().uniform(0.5, 1.5), error.wait_seconds)
        time.sleep(min(wait, _LONGEST_WAIT_SECONDS))
    return request()


def _asked_wait(headers: Mapping[str, str]) -> float:
    """`Retry-After` is seconds or a date. The Hub may send `RateLimit: "api";r=0;t=55` instead."""
    lowered = {name.lower(): value for name, value in headers.items()}
    _, exhausted, reset = lowered.get("ratelimit", "").replace(" ", "").partition(";r=0;t=")
    text = lowered.get("retry-after") or (reset if exhausted else "0")
    if text.isdecimal():
        return int(text)
    from email.utils import parsedate_to_datetime  # Slow to import, and local data never needs it.

    try:
        return parsedate_to_datetime(text).timestamp() - time.time()
    except ValueError:
        return 0
