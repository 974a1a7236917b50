"""Stand-ins on loopback for the services that hold datasets. They count, and misbehave on cue."""

import http.client
import json
import os
import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from oracles.environments import python_with
from support.folder_s3 import s3_answer

DROP, CUT, LOSE_ANSWER = "drop", "cut", "lose the answer"


class Request(NamedTuple):
    method: str
    target: str
    headers: dict
    body: bytes

    @property
    def path(self):
        return unquote(urlsplit(self.target).path)

    @property
    def query(self):
        return dict(parse_qsl(urlsplit(self.target).query))


class Answer(NamedTuple):
    status: int
    body: object = b""
    """Bytes, or JSON values."""
    headers: tuple = ()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        service = self.server.service
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = self.rfile.read(int(headers.get("content-length", 0)))
        request = Request(self.command, self.path, headers, body)
        with service.lock:
            service.requests.append(request)
            fault = service.fault(request)
        self.close_connection = fault in (DROP, CUT, LOSE_ANSWER)
        if fault == DROP:
            return
        status, body, extra = fault if isinstance(fault, Answer) else service.answer(request)
        if fault == LOSE_ANSWER:
            return
        if not isinstance(body, bytes):
            body, extra = json.dumps(body).encode(), [*extra, ("Content-Type", "application/json")]
        with service.lock:
            service.bytes_sent += len(body)
        self.send_response_only(status)
        for name, value in [*extra, ("Content-Length", len(body))]:
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if fault == CUT else body)

    do_GET = do_POST = do_PUT = do_DELETE = serve  # noqa: N815

    def handle(self):
        self.server.connections.append(self.connection)
        with suppress(OSError):
            super().handle()


class Service:
    """`fault(request)` may return an `Answer`, `DROP`, `CUT` or `LOSE_ANSWER`."""

    tls = None

    def __enter__(self):
        self.lock = threading.Lock()
        self.fault = lambda request: None
        self.reset_counts()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.service, self._server.connections = self, []
        self._server.daemon_threads = False
        if self.tls:
            self._server.socket = self.tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"http{'s' if self.tls else ''}://127.0.0.1:{self._server.server_port}"
        self._thread = threading.Thread(target=self._server.serve_forever, args=[0.01])
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        for connection in self._server.connections:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        self._server.server_close()
        self._thread.join()

    def reset_counts(self):
        self.requests, self.bytes_sent = [], 0

    def fail_every(self, period, *faults):
        """Each `period`th request meets the next of these faults. Returns those that were met."""
        met = []

        def fault(request):
            if len(self.requests) % period == 0:
                met.append(faults[len(met) % len(faults)])
                return met[-1]
            return None

        self.fault = fault
        return met


def signature(request):
    """Who signed a request, in a header or in its address. Empty if it is anonymous."""
    return request.headers.get("authorization") or request.query.get("X-Amz-Credential", "")


def ranged(request, data):
    if "range" not in request.headers:
        return Answer(200, data)
    first, last = map(int, request.headers["range"].removeprefix("bytes=").split("-"))
    return Answer(206, data[first : last + 1])


def files_of(path):
    """A folder's files by relative name."""
    found = (file for file in sorted(path.rglob("*")) if file.is_file())
    return {file.relative_to(path).as_posix(): file.read_bytes() for file in found}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class S3Server:
    """moto's server."""

    def __init__(self, port):
        self.port, self.url = port, f"http://127.0.0.1:{port}"

    def send(self, method, target, body=None, headers=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        try:
            connection.request(method, target, body, headers or {})
            response = connection.getresponse()
            return Answer(response.status, response.read(), response.getheaders())
        finally:
            connection.close()

    def put(self, url, files, public=True):
        bucket, _, prefix = url.removeprefix("s3://").partition("/")
        headers = {
            # moto checks that there is a signature, not that it is right.
            "Authorization": "AWS4-HMAC-SHA256 Credential=test/20260101/us-east-1/s3/aws4_request",
            "x-amz-acl": "public-read" if public else "private",
        }
        self.send("PUT", f"/{bucket}", headers=headers)
        headers["Content-Type"] = "application/octet-stream"
        for name, data in files.items():
            key = "/".join(filter(None, [bucket, prefix, name]))
            assert self.send("PUT", quote(f"/{key}"), data, headers).status == 200
        return url


@contextmanager
def s3_server():
    server = S3Server(free_port())
    command = [python_with("moto"), "-m", "moto.server", "-H", "127.0.0.1", "-p", str(server.port)]
    environment = os.environ | {
        "AWS_EC2_METADATA_DISABLED": "true",
        # Otherwise moto reads a whole object back from disk to serve any range of it.
        "MOTO_S3_DEFAULT_KEY_BUFFER_SIZE": str(64 << 20),
    }
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    silent = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=environment, **silent) as process:
        try:
            while True:
                assert process.poll() is None, "moto's server did not start"
                with suppress(ConnectionError):
                    server.send("GET", "/moto-api/data.json")
                    break
                time.sleep(0.1)
            yield server
        finally:
            process.kill()


def bucket_environment(url, home):
    """For a client that knows of no endpoint but `url`, and of no credentials."""
    return {
        "AWS_ENDPOINT_URL": url,
        "AWS_EC2_METADATA_DISABLED": "true",
        "STORAGE_EMULATOR_HOST": url,
        "NO_GCE_CHECK": "true",
        "HOME": str(home),
    }


class Proxy(Service):
    def __init__(self, server):
        self.server = server

    def answer(self, request):
        status, body, headers = self.server.send(*request[:2], request.body, request.headers)
        own = ("content-length", "connection", "transfer-encoding")
        return Answer(status, body, [pair for pair in headers if pair[0].lower() not in own])


class FolderBucket(Service):
    """S3's calls that list and read, in which any bucket is this folder. It needs no moto."""

    def __init__(self, folder):
        self.folder = folder

    def answer(self, request):
        status, headers, content = s3_answer(self.folder, request.target, request.headers)
        if isinstance(content, tuple):
            with content[0].open("rb") as file:
                content = os.pread(file.fileno(), content[2], content[1])
        return Answer(status, content, list(headers.items()))


class GoogleStorage(Service):
    """The two calls of the JSON API that list and read."""

    def __init__(self):
        self.objects = {}

    def put(self, url, files):
        for name, data in files.items():
            key = f"{url.removeprefix('gs://')}/{name}"
            self.objects[key] = (data, self.objects.get(key, (b"", 0))[1] + 1)
        return url

    def answer(self, request):
        bucket, _, name = request.path.partition("/b/")[2].partition("/o")
        if not (name := name.lstrip("/")):
            return self._list(bucket, request.query.get("prefix", ""))
        data, generation = self.objects.get(f"{bucket}/{name}", (None, 0))
        if data is None or int(request.query.get("generation", generation)) != generation:
            return Answer(404, {"error": {"code": 404, "message": "No such object"}})
        if request.query.get("alt") == "media":
            return ranged(request, data)
        return Answer(200, self._describe(bucket, name))

    def _list(self, bucket, prefix):
        start = f"{bucket}/{prefix}"
        below = [key.removeprefix(start) for key in self.objects if key.startswith(start)]
        items = [self._describe(bucket, prefix + name) for name in below if "/" not in name]
        folders = {f"{prefix}{name.partition('/')[0]}/" for name in below if "/" in name}
        return Answer(200, {"kind": "storage#objects", "items": items, "prefixes": sorted(folders)})

    def _describe(self, bucket, name):
        data, generation = self.objects[f"{bucket}/{name}"]
        stated = {"size": str(len(data)), "generation": str(generation)}
        return {"bucket": bucket, "name": name, "updated": "2026-01-01T00:00:00.000Z", **stated}
