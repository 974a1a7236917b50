"""S3 and Google Cloud Storage, through fsspec's s3fs and gcsfs."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar

from demoreel.model.extras import missing_extra
from demoreel.storage.remote.connections import connections
from demoreel.storage.remote.retries import (
    AbsentError,
    ChangedError,
    DeniedError,
    PassingError,
    Result,
    ServiceError,
    UnreachableError,
    status_error,
)
from demoreel.storage.remote.service import FOLDER, Entry


@dataclass(unsafe_hash=True)
class Bucket(ABC):
    """With credentials in sight it signs, and otherwise it first asks anonymously.

    So public data never waits for a cloud's metadata address. A refusal tries the other way.
    """

    name: str
    anonymous: bool | None = field(default=None, compare=False)
    """The way that last worked."""

    scheme: ClassVar[str]
    library: ClassVar[str]
    extra: ClassVar[str]
    credential_variables: ClassVar[tuple[str, ...]]
    credential_files: ClassVar[tuple[str, ...]]

    @property
    def url(self) -> str:
        return f"{self.scheme}://{self.name}"

    def local_copy(self, key: str) -> Path | None:
        return None

    def list_folder(self, key: str) -> dict[str, Entry]:
        folder = f"{self.name}/{key}".rstrip("/")
        try:
            found = self._call(partial(self._list, folder))
        except AbsentError:
            if not key:
                raise
            return {}
        # Folders come last: an empty object of the same name only marks one.
        return {
            item["name"].removeprefix(f"{folder}/").rstrip("/"): self._entry(item)
            for item in sorted(found, key=lambda item: item["type"] == "directory")
            if item["name"].startswith(f"{folder}/")
        }

    def read_range(self, key: str, version: str, start: int, stop: int) -> bytes:
        return self._call(partial(self._read, key, version, start, stop))

    def _call(self, request: Callable[[Any], Awaitable[Result]]) -> Result:
        try:
            import_module(self.library)
        except ImportError:
            raise missing_extra(self.extra, f"Reading {self.scheme}://") from None
        first = not self._has_credentials() if self.anonymous is None else self.anonymous
        try:
            return self._call_as(first, request)
        except DeniedError as refusal:
            try:
                return self._call_as(not first, request)
            except DeniedError:
                raise refusal from None

    def _call_as(self, anonymous: bool, request: Callable[[Any], Awaitable[Result]]) -> Result:
        try:
            result = connections.call(
                (self.url, anonymous), partial(self._connect, anonymous), request
            )
        except ServiceError:
            raise
        except Exception as error:  # noqa: BLE001  (three libraries deep, each with its own)
            raise self._translate(error) from None
        self.anonymous = anonymous
        return result

    def _has_credentials(self) -> bool:
        files = (os.path.expanduser(name) for name in self.credential_files)  # noqa: PTH111
        return any(map(os.environ.get, self.credential_variables)) or any(
            map(os.path.isfile, files)
        )

    async def _list(self, folder: str, fs: Any) -> list[dict[str, Any]]:
        return list(await fs._ls(folder, detail=True))

    def _translate(self, error: BaseException) -> ServiceError:
        kinds = {kind.__name__ for kind in type(error).__mro__}
        reason = type(error).__name__
        if kinds & {"EndpointConnectionError", "ConnectTimeoutError", "ClientConnectorError"}:
            return UnreachableError("no connection")
        if kinds & {"FileNotFoundError"}:
            return AbsentError("not found")
        if kinds & {"OSError", "TimeoutError", "ClientError", "HTTPClientError", "ConnectionError"}:
            return PassingError(reason)
        return PassingError(reason) if "IncompleteReadError" in kinds else ServiceError(reason)

    def _entry(self, item: dict[str, Any]) -> Entry:
        if item["type"] == "directory" or item["name"].endswith("/"):
            return FOLDER
        modified = item.get("LastModified") or item.get("mtime")
        version = str(item.get("ETag") or item.get("generation") or "").strip('"')
        return Entry(
            False, item["size"], version, int(modified.timestamp()) * 10**9 if modified else 0
        )

    @abstractmethod
    async def _connect(self, anonymous: bool, closers: AsyncExitStack) -> Any: ...

    @abstractmethod
    async def _read(self, key: str, version: str, start: int, stop: int, fs: Any) -> bytes: ...


# `Store` keeps the listings, and `connections` the file systems.
_OURS_TO_KEEP = {"asynchronous": True, "skip_instance_cache": True, "use_listings_cache": False}


@cache
def _api_descriptions() -> Any:
    """Parsing them is most of the cost of connecting. Forked workers inherit the result."""
    return import_module("botocore.loaders").create_loader()


class S3Bucket(Bucket):
    scheme, library, extra = "s3", "s3fs", "s3"
    credential_variables = (
        *("AWS_ACCESS_KEY_ID", "AWS_PROFILE", "AWS_SHARED_CREDENTIALS_FILE"),
        *("AWS_WEB_IDENTITY_TOKEN_FILE", "FSSPEC_S3_KEY"),
    )
    credential_files = ("~/.aws/credentials",)
    access_remedy = "If the bucket is private, set AWS_PROFILE or AWS's key variables."

    async def _connect(self, anonymous: bool, closers: AsyncExitStack) -> Any:
        fs = import_module("s3fs").S3FileSystem(anon=anonymous, **_OURS_TO_KEEP)
        # Retries at three levels would multiply.
        fs.retries = 1
        fs.config_kwargs = {"retries": {"total_max_attempts": 1}, **fs.config_kwargs}
        if fs.session is None:
            fs.session = import_module("aiobotocore.session").AioSession(**fs.kwargs)
            fs.session.register_component("data_loader", _api_descriptions())
        closers.push_async_callback((await fs.set_session()).close)
        return fs

    async def _list(self, folder: str, fs: Any) -> list[dict[str, Any]]:
        # `_ls` goes on to list the parent of anything that is not a folder.
        return list(await fs._lsdir(folder))

    async def _read(self, key: str, version: str, start: int, stop: int, fs: Any) -> bytes:
        # `_cat_file` would hide the ETag, and so join ranges of two versions.
        wanted = {"Bucket": self.name, "Key": key, "Range": f"bytes={start}-{stop - 1}"}
        response = await fs._call_s3("get_object", **wanted, **getattr(fs, "req_kw", {}))
        try:
            if version and response.get("ETag", version).strip('"') != version:
                raise ChangedError
            return bytes(await response["Body"].read())
        finally:
            response["Body"].close()

    def _translate(self, error: BaseException) -> ServiceError:
        for cause in (error, error.__cause__):
            if isinstance(response := getattr(cause, "response", None), dict):
                code = response.get("Error", {}).get("Code", "")
                if code in ("ExpiredToken", "InvalidToken", "InvalidArgument"):
                    return DeniedError(code)
                about = response.get("ResponseMetadata", {})
                status = 408 if code == "RequestTimeout" else about.get("HTTPStatusCode", 500)
                return status_error(status, about.get("HTTPHeaders"))
        reason = type(error).__name__
        if any(word in reason for word in ("Credential", "Token", "Profile")):
            return DeniedError(reason)
        return super()._translate(error)


class GoogleBucket(Bucket):
    scheme, library, extra = "gs", "gcsfs", "gcs"
    credential_variables = ("GOOGLE_APPLICATION_CREDENTIALS", "FSSPEC_GCS_TOKEN", "FSSPEC_GS_TOKEN")
    credential_files = ("~/.config/gcloud/application_default_credentials.json",)
    access_remedy = (
        "If the bucket is private, set GOOGLE_APPLICATION_CREDENTIALS or run "
        "`gcloud auth application-default login`."
    )

    async def _connect(self, anonymous: bool, closers: AsyncExitStack) -> Any:
        # The package's default class would first ask a second API what kind of bucket this is.
        make = import_module("gcsfs.core").GCSFileSystem
        fs = make(**({"token": "anon"} if anonymous else {}), **_OURS_TO_KEEP)
        closers.push_async_callback((await fs._set_session()).close)
        return fs

    async def _read(self, key: str, version: str, start: int, stop: int, fs: Any) -> bytes:
        # Not `_cat_file`: before gcsfs 2026.8 it ignores the generation.
        url, wanted = fs.url(f"{self.name}/{key}"), {"Range": f"bytes={start}-{stop - 1}"}
        try:
            _, body = await fs._call("GET", url, headers=wanted, generation=version or None)
            return bytes(body)
        except FileNotFoundError:
            raise ChangedError from None

    def _translate(self, error: BaseException) -> ServiceError:
        if isinstance(status := getattr(error, "code", None), int):
            return status_error(status)
        if str(error).startswith("Forbidden"):
            return status_error(403)
        if type(error).__module__.startswith("google.auth"):
            return DeniedError(type(error).__name__)
        return super()._translate(error)
