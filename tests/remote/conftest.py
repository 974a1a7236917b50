import os
import socket
import time

import pytest

from demoreel.storage.remote import pages, retries
from support.hub import TOKEN, Hub
from support.services import FolderBucket, GoogleStorage, Proxy, bucket_environment, s3_server

_SERVICE_VARIABLES = ("AWS_", "GOOGLE_", "CLOUDSDK_", "FSSPEC_", "HF_", "LEROBOT_", "HUGGING")


@pytest.fixture(autouse=True)
def _only_loopback(monkeypatch):
    """Any other address is refused before a packet leaves, and fails the test."""
    tried = []

    def guarded(original, host_of):
        def call(*arguments, **options):
            if (host := host_of(*arguments)) != "127.0.0.1":
                tried.append(host)
                raise ConnectionRefusedError(host)
            return original(*arguments, **options)

        return call

    for name in list(os.environ):
        if name.startswith(_SERVICE_VARIABLES) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setattr(socket, "getaddrinfo", guarded(socket.getaddrinfo, lambda host, *_: host))
    monkeypatch.setattr(
        socket.socket, "connect", guarded(socket.socket.connect, lambda _, to: to[0])
    )
    monkeypatch.setattr(pages, "disk", None)
    pages._kept.clear()
    yield
    assert not tried


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """The seconds that each back-off asked for. None of them is really waited."""
    asked = []

    class Clock:
        sleep = asked.append

        def __getattr__(self, name):
            return getattr(time, name)

    monkeypatch.setattr(retries, "time", Clock())
    monkeypatch.setattr("huggingface_hub.utils._http.time", Clock())
    return asked


@pytest.fixture(scope="session")
def moto():
    with s3_server() as server:
        yield server


def _point_at(service, monkeypatch, home):
    for name, value in bucket_environment(service.url, home).items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def s3(moto, monkeypatch, tmp_path):
    with Proxy(moto) as proxy:
        proxy.put = moto.put
        _point_at(proxy, monkeypatch, tmp_path)
        yield proxy


@pytest.fixture
def bucket(monkeypatch, tmp_path):
    """`s3://data` is the test's folder, and the cache starts empty."""
    with FolderBucket(tmp_path) as service:
        _point_at(service, monkeypatch, tmp_path)
        monkeypatch.setenv("DEMOREEL_CACHE", str(tmp_path / "cache"))
        yield service


@pytest.fixture
def gcs(monkeypatch, tmp_path):
    with GoogleStorage() as service:
        _point_at(service, monkeypatch, tmp_path)
        yield service


@pytest.fixture
def hub(monkeypatch, tmp_path):
    from huggingface_hub import constants, utils

    with Hub() as service:
        home = tmp_path / "hf"
        # The client reads its variables once, on import. The variables are for subprocesses.
        settings = {
            "HF_HUB_CACHE": str(home / "hub"),
            "HF_TOKEN_PATH": str(home / "token"),
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "HF_HUB_DISABLE_XET": "1",
        }
        for name, value in (settings | {"ENDPOINT": service.url, "HF_HUB_OFFLINE": False}).items():
            monkeypatch.setattr(constants, name, value)
        others = {"HF_ENDPOINT": service.url, "HF_HOME": str(home), "HF_TOKEN": TOKEN}
        for name, value in (settings | others).items():
            monkeypatch.setenv(name, value)
        yield service
        utils.get_session().close()
        getattr(utils, "close_session", lambda: None)()
