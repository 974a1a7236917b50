"""Make the HTTP requests that read files, for every service, over connections that are kept.

The services' clients only supply the address and the credentials. Training makes thousands of
requests a second, and `http.client` takes the least CPU for each.
"""

from __future__ import annotations

import os
import ssl
import time
from base64 import b64encode
from collections import deque
from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from functools import lru_cache
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection, InvalidURL
from importlib import import_module
from typing import NamedTuple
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


_links = LRUCache[list[Link]](4096)


def reset() -> None:
    """Forget the links and the connections, so that changed settings take effect."""
    _links.clear()
    _host.cache_clear()


def read_range(file: Hashable, make_link: Callable[[], Link], start: int, stop: int) -> bytes:
    """Return a range of one version of a file.

    The link is kept for a while, which saves signing it again, and on the Hub a redirect that
    counts toward the rate limit.
    """
    wanted = {"Range": f"bytes={start}-{stop - 1}", "Accept-Encoding": "identity"}
    key = (file, time.monotonic() // _LINK_SECONDS)
    kept = _links.get_or_make(key, list)
    try:
        data, link = get(kept[0] if kept else make_link(), wanted)
    except DeniedError:
        if not kept:
            raise
        data, link = get(make_link(), wanted)
    kept[:] = [link]
    # A server may ignore the range, and send the whole file.
    return data if len(data) <= stop - start else data[start:stop]


def get(link: Link, headers: Mapping[str, str]) -> tuple[bytes, Link]:
    """Return a successful answer's body, and the link that gave it after any redirects."""
    for _ in range(_MOST_REDIRECTS):
        host = _host(os.getpid(), "/".join(link.url.split("/", 3)[:3]), link.ca_bundle)
        response, body = host.request(link.url, {**link.headers, **headers})
        location = response.status // 100 == 3 and response.headers["Location"]
        if not location and response.status not in (200, 206):
            raise status_error(response.status, dict(response.headers))
        if link.version_header:
            name, version = link.version_header
            if response.headers.get(name, version).strip('"') != version:
                raise ChangedError
        if not location:
            return body, link
        url = urljoin(link.url, location)
        # Credentials are for the service alone, and not for the storage that it points to.
        is_same_host = urlsplit(url)[:2] == urlsplit(link.url)[:2]
        link = link._replace(url=url, headers=link.headers if is_same_host else {})
    raise ServiceError("too many redirects")


class _Host:
    """This holds the idle connections to one scheme, host and port."""

    def __init__(self, origin: str, ca_bundle: str | None) -> None:
        self._idle: deque[HTTPConnection] = deque()
        self._origin, self._address = origin, urlsplit(origin)
        if self._address.scheme not in ("http", "https") or not self._address.hostname:
            raise ServiceError("the endpoint is not an HTTP address")
        proxies = {} if proxy_bypass(self._address.netloc) else getproxies()
        proxy = proxies.get(self._address.scheme) or proxies.get("all")
        self._proxy = urlsplit(proxy if "://" in proxy else f"http://{proxy}") if proxy else None
        self._login = {}
        if self._proxy and self._proxy.username:
            login = b64encode(unquote(self._proxy.netloc.rpartition("@")[0]).encode())
            self._login = {"Proxy-Authorization": f"Basic {login.decode()}"}
        self._tls = None
        if self._address.scheme == "https":
            # The system's authorities count too, and so do those in SSL_CERT_FILE.
            self._tls = ssl.create_default_context()
            named = ca_bundle or os.environ.get("REQUESTS_CA_BUNDLE")
            self._tls.load_verify_locations(named or import_module("certifi").where())

    def __del__(self) -> None:
        for connection in self._idle:
            connection.close()

    def request(self, url: str, headers: dict[str, str]) -> tuple[HTTPResponse, bytes]:
        # The server may have closed an idle connection, which is no reason to back off.
        with suppress(IndexError, TransientError):
            return self._exchange(self._idle.pop(), url, headers)
        return self._exchange(self._connect(), url, headers)

    def _connect(self) -> HTTPConnection:
        host = (self._proxy or self._address).netloc.rpartition("@")[2]
        try:
            connection = HTTPConnection(host, timeout=_CONNECT_SECONDS)
            if self._tls:
                connection = HTTPSConnection(host, timeout=_CONNECT_SECONDS, context=self._tls)
                if self._proxy:
                    connection.set_tunnel(self._address.netloc, headers=self._login)
            connection.connect()
        except ssl.SSLCertVerificationError:
            raise ServiceError("the certificate is not trusted; set SSL_CERT_FILE") from None
        except (OSError, HTTPException):
            raise UnreachableError("no connection") from None
        connection.sock.settimeout(TIMEOUT_SECONDS)
        return connection

    def _exchange(
        self, connection: HTTPConnection, url: str, headers: dict[str, str]
    ) -> tuple[HTTPResponse, bytes]:
        if self._proxy and not self._tls:
            headers = headers | self._login
        else:
            url = url.removeprefix(self._origin)
        try:
            connection.request("GET", url, headers=headers)
            response = connection.getresponse()
            body = response.read()
        except (OSError, HTTPException, ValueError) as error:
            connection.close()
            # Their texts may quote the signed address or a token.
            kind = ServiceError if isinstance(error, ValueError | InvalidURL) else TransientError
            raise kind(type(error).__name__) from None
        self._idle.append(connection)
        return response, body


@lru_cache(maxsize=16)
def _host(process: int, origin: str, ca_bundle: str | None) -> _Host:
    """Return a host's connections. A forked child must not use its parent's."""
    try:
        return _Host(origin, ca_bundle)
    except (OSError, ValueError):
        raise ServiceError("the endpoint, the proxy or the CA bundle is not valid") from None
