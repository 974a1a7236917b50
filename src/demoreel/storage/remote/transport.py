"""Make the HTTP requests that read files, for every service, through urllib3.

The services' own clients only supply the address and the credentials. Their request paths cost
several times the CPU, and most of them retry on their own without heeding `Retry-After`.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Hashable, Mapping
from functools import lru_cache
from importlib import import_module
from typing import Any, NamedTuple
from urllib.parse import unquote, urljoin, urlsplit
from urllib.request import getproxies, proxy_bypass

from demoreel.storage.lru_cache import LRUCache
from demoreel.storage.remote.retries import (
    ChangedError,
    DeniedError,
    ServiceError,
    TransientError,
    UnreachableError,
    status_error,
)

TIMEOUT_SECONDS = 60
_CONNECT_SECONDS = 10
_CONNECTIONS = 128
_MOST_REDIRECTS = 5
# Credentials are renewed some minutes before they expire, so a link outlives this.
_LINK_SECONDS = 120


class Link(NamedTuple):
    """A link says how to request a file. It holds secrets, and is never shown or pickled."""

    url: str
    headers: Mapping[str, str] = {}
    version_header: tuple[str, str] | None = None
    """An answer that has this header must give it this value."""
    ca_bundle: str | None = None


links = LRUCache[list[Link]](4096)


def read_range(file: Hashable, make_link: Callable[[], Link], start: int, stop: int) -> bytes:
    """Return a range of one version of a file.

    The link is kept for a while, which saves signing it again, and on the Hub a redirect that
    counts toward the rate limit.
    """
    wanted = {"Range": f"bytes={start}-{stop - 1}", "Accept-Encoding": "identity"}
    key = (file, time.monotonic() // _LINK_SECONDS)
    kept = links.get_or_make(key, list)
    try:
        response, link = get(kept[0] if kept else make_link(), wanted)
    except DeniedError:
        if not kept:
            raise
        response, link = get(make_link(), wanted)
    kept[:] = [link]
    data: bytes = response.data
    return data if response.status == 206 else data[start:stop]


def get(link: Link, headers: Mapping[str, str]) -> tuple[Any, Link]:
    """Return a successful response, and the link that gave it after any redirects."""
    for _ in range(_MOST_REDIRECTS):
        response = _request(link, headers)
        location = response.get_redirect_location()
        if not location and response.status not in (200, 206):
            raise status_error(response.status, response.headers)
        if link.version_header:
            name, version = link.version_header
            if response.headers.get(name, version).strip('"') != version:
                raise ChangedError
        if not location:
            return response, link
        url = urljoin(link.url, location)
        # Credentials are for the service alone, and not for the storage that it points to.
        is_same_host = urlsplit(url)[:2] == urlsplit(link.url)[:2]
        link = link._replace(url=url, headers=link.headers if is_same_host else {})
    raise ServiceError("too many redirects")


def _request(link: Link, headers: Mapping[str, str]) -> Any:
    errors = import_module("urllib3.exceptions")
    try:
        pool = _pool(os.getpid(), *urlsplit(link.url)[:2], link.ca_bundle)
        return pool.urlopen("GET", link.url, headers={**link.headers, **headers}, redirect=False)
    except (errors.ConnectTimeoutError, errors.ProxyError):
        raise UnreachableError("no connection") from None
    except errors.SSLError:
        raise UnreachableError("no secure connection") from None
    except errors.LocationValueError:
        raise ServiceError("the endpoint is not an HTTP address") from None
    except errors.HTTPError as error:
        raise TransientError(type(error).__name__) from None


@lru_cache(maxsize=16)
def _pool(process: int, scheme: str, host: str, ca_bundle: str | None) -> Any:
    """Return the connections to a host. A forked child must not use its parent's."""
    urllib3 = import_module("urllib3")
    named = ca_bundle or os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("SSL_CERT_FILE")
    options = {
        "maxsize": _CONNECTIONS,
        "retries": False,
        "timeout": urllib3.Timeout(connect=_CONNECT_SECONDS, read=TIMEOUT_SECONDS),
        "ca_certs": named or import_module("certifi").where(),
    }
    proxies = {} if proxy_bypass(host) else getproxies()
    if not (proxy := proxies.get(scheme) or proxies.get("all")):
        return urllib3.PoolManager(**options)
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    login = urllib3.util.parse_url(proxy).auth
    headers = urllib3.make_headers(proxy_basic_auth=login and unquote(login))
    return urllib3.ProxyManager(proxy, proxy_headers=headers, **options)
