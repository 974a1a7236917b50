"""Make the HTTP requests that read files, for every service, through urllib3."""

from __future__ import annotations

import logging
import os
import re
import time
from collections.abc import Callable, Hashable, Mapping
from functools import lru_cache
from importlib import import_module
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit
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
# Credentials are renewed some minutes before they expire, so a link outlives this.
_LINK_SECONDS = 120
_SECRETS = re.compile(r"(?<=://)[^/\s]*@|\?[^\s'\"]*|(?<![/\w])hf_\w+|Bearer \S+")


class Link(NamedTuple):
    """A link says how to request a file. It holds secrets, and is never shown or pickled."""

    url: str
    headers: Mapping[str, str] = {}
    version_header: tuple[str, str] | None = None
    """An answer that has this header must give it this value."""
    ca_bundle: str | None = None

    def moved_to(self, location: str | None) -> Link:
        """Return a link without credentials, if `location` is a whole, signed address."""
        return self._replace(url=location, headers={}) if location and "://" in location else self


_links = LRUCache[list[Link]](4096)


def without_secrets(text: str) -> str:
    """Remove tokens, and the user, password and query of any URL."""
    return _SECRETS.sub("", text)


def hide_secrets(record: logging.LogRecord) -> bool:
    """Filter the log of a library that would show signed addresses."""
    record.msg, record.args = without_secrets(record.getMessage()), None
    return True


def reset() -> None:
    """Forget the links and the connections, so that changed settings take effect."""
    _links.clear()
    _pool.cache_clear()


def read_range(file: Hashable, make_link: Callable[[], Link], start: int, stop: int) -> bytes:
    """Return a range of one version of a file.

    The link is kept for a while, which saves signing it again, and on the Hub a redirect that
    counts toward the rate limit.
    """
    wanted = {"Range": f"bytes={start}-{stop - 1}", "Accept-Encoding": "identity"}
    kept = _links.get_or_make((file, time.monotonic() // _LINK_SECONDS), list)
    try:
        response = get(link := kept[0] if kept else make_link(), wanted)
    except DeniedError:
        if not kept:
            raise
        response = get(link := make_link(), wanted)
    redirects = response.retries.history
    kept[:] = [link.moved_to(redirects[-1].redirect_location) if redirects else link]
    return bytes(response.data if response.status == 206 else response.data[start:stop])


def get(link: Link, headers: Mapping[str, str], redirect: bool = True) -> Any:
    """Return urllib3's response, if the request succeeded and the file has the right version."""
    errors = import_module("urllib3.exceptions")
    try:
        pool = _pool(os.getpid(), *urlsplit(link.url)[:2], link.ca_bundle)
        response = pool.urlopen("GET", link.url, redirect, headers={**link.headers, **headers})
    except (errors.HTTPError, ValueError) as error:
        # Their texts may quote the signed address or a token.
        cause = error.reason if isinstance(error, errors.MaxRetryError) else error
        if isinstance(cause, errors.SSLError):
            raise UnreachableError("no TLS; for a private CA, set SSL_CERT_FILE") from None
        if isinstance(cause, errors.ConnectTimeoutError | errors.ProxyError):
            raise UnreachableError("no connection") from None
        kind = ServiceError if isinstance(cause, ValueError) else TransientError
        raise kind(type(cause).__name__) from None
    if response.status not in (200, 206) and not response.get_redirect_location():
        raise status_error(response.status, response.headers)
    name, version = link.version_header or ("", "")
    if response.headers.get(name, version).strip('"') != version:
        raise ChangedError
    return response


@lru_cache(maxsize=16)
def _pool(process: int, scheme: str, host: str, ca_bundle: str | None) -> Any:
    """Return the connections to a host. A forked child must not use its parent's."""
    urllib3 = import_module("urllib3")
    for module in ("connectionpool", "poolmanager", "util.retry"):
        logging.getLogger(f"urllib3.{module}").addFilter(hide_secrets)
    named = ca_bundle or os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("SSL_CERT_FILE")
    # urllib3 follows redirects, and leaves all retries to `Store`.
    never = {"connect": False, "read": False, "other": 0, "respect_retry_after_header": False}
    options = {
        "maxsize": 128,
        "retries": urllib3.Retry(redirect=5, **never),
        "timeout": urllib3.Timeout(connect=10, read=TIMEOUT_SECONDS),
        "ca_certs": named or import_module("certifi").where(),
    }
    proxies = {} if proxy_bypass(host) else getproxies()
    if not (proxy := proxies.get(scheme) or proxies.get("all")):
        return urllib3.PoolManager(**options)
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    login = urllib3.util.parse_url(proxy).auth
    headers = urllib3.make_headers(proxy_basic_auth=login and unquote(login))
    return urllib3.ProxyManager(proxy, proxy_headers=headers, **options)
