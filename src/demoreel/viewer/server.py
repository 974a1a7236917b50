"""Serve the viewer over HTTP, on loopback and only to those who know its token."""

from __future__ import annotations

import errno
import json
import re
import secrets
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any
from urllib.parse import parse_qsl

from demoreel.model.errors import DemoreelError, UsageError
from demoreel.viewer.site import NotFoundError, Reply, Site, refusal

USUAL_PORTS = range(8765, 8785)

_ADDRESS = "127.0.0.1"
# Any port, because an SSH forward may end on another one.
_LOOPBACK_HOST = re.compile(r"(localhost|127\.0\.0\.1|\[::1\])(:[0-9]{1,5})?", re.IGNORECASE)
_MOST_BODY_BYTES = 1 << 24
_SECONDS_PER_POLL = 0.1
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' blob: data:; base-uri 'none'; form-action 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


class Viewer:
    """`demoreel.view` returns this running viewer. Leaving a `with` block closes it.

    Attributes:
        url: The address to open, which includes the secret token.
        port: The loopback port on which the viewer listens.
        marks_file: The file in which each mark is saved.

    Example:
        ```python
        import demoreel

        with demoreel.view("build/demo/lerobot", port=0, block=False) as viewer:
            print(viewer.url, viewer.marks_file)
        ```
    """

    def __init__(self, site: Site, port: int | None) -> None:
        self._site = site
        self._server = _listen(port)
        self._server.site = site
        self.port: int = self._server.server_address[1]
        self.url = f"http://{_ADDRESS}:{self.port}{self._server.root}"
        self.marks_file = site.marks_file
        self._thread = threading.Thread(
            target=self._server.serve_forever, args=[_SECONDS_PER_POLL], daemon=True
        )
        self._thread.start()

    def wait(self) -> None:
        """Wait until Ctrl-C, or until another thread closes the viewer."""
        with self, suppress(KeyboardInterrupt):
            while self._thread.is_alive():
                self._thread.join(1)

    def close(self) -> None:
        """Stop serving. The marks are already saved."""
        self._server.shutdown()
        self._server.server_close()
        self._site.close()

    def __enter__(self) -> Viewer:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Viewer at {self.url}>"


class _Server(ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 64
    site: Site

    def __init__(self, port: int) -> None:
        self.connections: set[socket.socket] = set()
        self.context = copy_context()
        """The context says whether errors name flags or Python arguments."""
        # Not a cookie, which the browser would also send to other users' ports on this host.
        self.root = f"/token/{secrets.token_hex(16)}/"
        super().__init__((_ADDRESS, port), _Handler)

    def server_close(self) -> None:
        """Stop listening, and end the connections of open tabs too."""
        super().server_close()
        for connection in self.connections.copy():
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def handle_error(self, request: Any, client_address: Any) -> None:
        # The page drops requests that it no longer needs.
        if not isinstance(sys.exc_info()[1], ConnectionError):
            super().handle_error(request, client_address)


def _listen(port: int | None) -> _Server:
    if port is not None and not 0 <= port <= 65_535:
        raise UsageError(f"--port cannot be {port}. Give 1 to 65535, or 0 for any free one.")
    for usual in USUAL_PORTS if port is None else ():
        with suppress(OSError):
            return _Server(usual)
    try:
        return _Server(port or 0)
    except OSError as error:
        reason = "it is in use" if error.errno == errno.EADDRINUSE else error.strerror
        raise DemoreelError(
            f"The viewer cannot listen on port {port or 0}: {reason}. Choose another with --port."
        ) from error


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def handle(self) -> None:
        self.server.connections.add(self.connection)
        try:
            self.server.context.copy().run(super().handle)
        finally:
            self.server.connections.discard(self.connection)

    def do_GET(self) -> None:
        path, _, query = self._route.partition("?")
        parameters = dict(parse_qsl(query, errors="backslashreplace"))
        self._answer(lambda: self.server.site.get(path, parameters))

    def do_PUT(self) -> None:
        # A refused body stays unread, and must not be taken for the next request.
        self.close_connection = True
        self._answer(lambda: self.server.site.put(self._route, self._content()))

    def log_message(self, format: str, *args: Any) -> None:
        pass

    @property
    def _route(self) -> str:
        """Return the request's path without the token."""
        return self.path[len(self.server.root) - 1 :]

    def _content(self) -> Any:
        size = self.headers.get("Content-Length", "")
        if not re.fullmatch("[0-9]{1,9}", size) or int(size) > _MOST_BODY_BYTES:
            raise UsageError(f"Send JSON of at most {_MOST_BODY_BYTES:,} bytes.")
        try:
            return json.loads(self.rfile.read(int(size)))
        except (ValueError, RecursionError):
            raise UsageError("The request is not JSON.") from None

    def _refusal(self) -> Reply | None:
        root = self.server.root
        if not secrets.compare_digest(self.path[: len(root)].encode(), root.encode()):
            return refusal(
                HTTPStatus.FORBIDDEN,
                "Open the whole address that `demoreel view` printed. It is new at each start.",
            )
        host = self.headers.get("Host", "")
        if not _LOOPBACK_HOST.fullmatch(host):
            return refusal(HTTPStatus.FORBIDDEN, "Open the viewer as localhost or 127.0.0.1.")
        foreign = self.headers.get("Origin", f"http://{host}") != f"http://{host}"
        # A link from elsewhere may open the page, but only the page may ask for data.
        if self._route.startswith("/api/"):
            foreign |= self.headers.get("Sec-Fetch-Site", "none") not in ("same-origin", "none")
        if foreign:
            return refusal(HTTPStatus.FORBIDDEN, "Only the viewer's own page may ask.")
        return None

    def _answer(self, work: Callable[[], Reply]) -> None:
        self.server.site.answering.add(self)
        try:
            reply = self._refusal() or work()
        except NotFoundError as error:
            reply = refusal(HTTPStatus.NOT_FOUND, str(error))
        except UsageError as error:
            reply = refusal(HTTPStatus.BAD_REQUEST, str(error))
        except DemoreelError as error:
            reply = refusal(HTTPStatus.INTERNAL_SERVER_ERROR, str(error))
        except Exception as error:  # noqa: BLE001  (the page shows it, and the server lives on)
            text = f"Unexpected {type(error).__name__}: {error}. Please report this fault."
            reply = refusal(HTTPStatus.INTERNAL_SERVER_ERROR, text)
        finally:
            self.server.site.answering.discard(self)
        self.send_response(reply.status)
        framing = {"Content-Type": reply.content_type, "Content-Length": str(len(reply.body))}
        if self.close_connection:
            framing["Connection"] = "close"
        for name, value in (framing | _HEADERS).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply.body)
