"""Classify the failures of requests, and retry those that may pass.

A library's own error text may quote a key or a signed address, so it is never passed on as it is.
"""

from __future__ import annotations

import logging
import random
import time
from collections.abc import Callable, Mapping
from typing import TypeVar

from demoreel.model.errors import DemoreelError

Result = TypeVar("Result")

WAITS_SECONDS = (0.25, 0.5, 1, 2, 4, 8, 16, 32)
_FIRST_CONTACT_RETRIES = 2
# The Hub counts requests in windows of five minutes.
_LONGEST_WAIT_SECONDS = 330
_TRANSIENT_STATUSES = (408, 425, 429, 500, 502, 503, 504)

_log = logging.getLogger(__name__)


class RemoteError(DemoreelError):
    """Remote data could not be fetched. This is never corruption that `--skip-bad` may skip."""


class AccessError(RemoteError):
    """The service refused access."""


class ServiceError(Exception):
    """A request failed. The text says why in a few words, and `explain` makes the message."""


class DeniedError(ServiceError):
    """The credentials are missing, or do not allow the request."""


class CredentialsError(DeniedError):
    """The credentials themselves are at fault. The text gives the cause and the remedy."""


class AbsentError(ServiceError):
    """The bucket, repository or file does not exist."""


class ChangedError(ServiceError):
    """The file is no longer the one that was listed."""


class TransientError(ServiceError):
    """The service is busy, or the connection broke."""

    def __init__(self, reason: str, wait_seconds: float = 0) -> None:
        super().__init__(reason)
        self.wait_seconds = wait_seconds


class UnreachableError(TransientError):
    """No connection could be made."""


def status_error(status: int, headers: Mapping[str, str]) -> ServiceError:
    reason = f"HTTP {status}"
    if status in _TRANSIENT_STATUSES:
        return TransientError(reason, _asked_wait(headers))
    kinds = {401: DeniedError, 403: DeniedError, 404: AbsentError}
    return (ChangedError if status in (412, 416) else kinds.get(status, ServiceError))(reason)


def with_retries(request: Callable[[], Result], *, reached_before: bool = True) -> Result:
    """Make a request, and retry it if it fails with a `TransientError`."""
    try:
        return request()
    except TransientError as error:
        return retry(request, error, reached_before)


def retry(
    request: Callable[[], Result], error: TransientError, reached_before: bool, waited: float = 0
) -> Result:
    """Back off for about a minute in all, or for as long as the service asks.

    The request failed with `error`, `waited` seconds ago. An address that has never answered is
    more likely wrong than down, and is given up sooner.
    """
    for attempt, usual in enumerate(WAITS_SECONDS):
        unknown = isinstance(error, UnreachableError) and not reached_before
        if unknown and attempt >= _FIRST_CONTACT_RETRIES:
            break
        # The jitter keeps a cluster's workers from coming back all at once.
        wait = max(usual * random.SystemRandom().uniform(0.5, 1.5), error.wait_seconds)
        wait, waited = max(0, min(wait, _LONGEST_WAIT_SECONDS) - waited), 0
        _log.debug("A request failed (%s), and is retried in %.1f s.", error, wait)
        time.sleep(wait)
        try:
            return request()
        except TransientError as later:
            error = later
    raise error


def explain(error: ServiceError, url: str, access_remedy: str) -> RemoteError:
    """Return the error that the user sees."""
    if isinstance(error, CredentialsError):
        return AccessError(f"{url}: access is denied, since {error}")
    if isinstance(error, DeniedError):
        return AccessError(f"{url}: access is denied ({error}). Check the address. {access_remedy}")
    if isinstance(error, ChangedError):
        return RemoteError(f"{url} changed while it was being read. Try again.")
    if isinstance(error, AbsentError):
        return RemoteError(f"{url} does not exist ({error}). Check the address.")
    if isinstance(error, TransientError):
        return RemoteError(
            f"{url} cannot be reached, even after retries ({error}). "
            "Check the network and the service, then run the same command again."
        )
    return RemoteError(f"{url}: the request failed ({error}). Check the service's settings.")


def _asked_wait(headers: Mapping[str, str]) -> float:
    """Read `Retry-After`, in seconds or as a date, or else the Hub's `RateLimit: r=0;t=55`."""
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
