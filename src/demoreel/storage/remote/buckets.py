"""Read S3 through botocore, and Google Cloud Storage through google-auth and its JSON API."""

from __future__ import annotations

import json
import logging
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar
from urllib.parse import quote, urlencode

from demoreel.model.extras import import_extra
from demoreel.storage.remote import transport
from demoreel.storage.remote.retries import (
    AbsentError,
    ChangedError,
    CredentialsError,
    DeniedError,
    Result,
    ServiceError,
    TransientError,
    UnreachableError,
    status_error,
)
from demoreel.storage.remote.store import FOLDER, Entry
from demoreel.storage.remote.transport import Link

_GOOGLE_SCOPES = ["https://www.googleapis.com/auth/devstorage.read_only"]
_S3_REFUSALS = {
    "InvalidAccessKeyId": "the service does not know the key. Check the key and the endpoint.",
    "SignatureDoesNotMatch": "the secret key is wrong. Check it, also for a space at its end.",
    "ExpiredToken": "the session token has expired. Log in again.",
    "InvalidToken": "the session token is not valid. Log in again, or unset AWS_SESSION_TOKEN.",
    "RequestTimeTooSkewed": "this machine's clock is wrong. Set it right.",
}
_is_our_request = ContextVar("is_our_request", default=False)
_clients: dict[object, Any] = {}
_connecting: dict[int, threading.Lock] = {}


@dataclass(unsafe_hash=True)
class Bucket(ABC):
    """A bucket signs its requests if credentials are in sight, and is otherwise anonymous.

    Public data therefore never waits for a cloud's metadata address. A refusal tries the other way.
    """

    name: str
    anonymous: bool | None = field(default=None, compare=False)
    """This is the way that last worked."""
    region: str | None = field(default=None, compare=False)

    scheme: ClassVar[str]
    extra: ClassVar[str]
    credential_variables: ClassVar[tuple[str, ...]]
    credential_file: ClassVar[str]

    @property
    def url(self) -> str:
        return f"{self.scheme}://{self.name}"

    def local_copy(self, key: str) -> Path | None:
        return None

    def list_folder(self, key: str) -> dict[str, Entry]:
        prefix = f"{key}/" if key else ""
        try:
            found = self._either_way(lambda anonymous: list(self._list(prefix, anonymous)))
        except AbsentError:
            if not key:
                raise
            return {}
        # Folders come last: an empty object of the same name only marks one.
        found.sort(key=lambda item: item[1].is_folder)
        return {name.removeprefix(prefix).rstrip("/"): entry for name, entry in found}

    def read_range(self, key: str, version: str, start: int, stop: int) -> bytes:
        def read(anonymous: bool) -> bytes:
            link = partial(self._link, key, version, anonymous)
            return transport.read_range((self, key, version, anonymous), link, start, stop)

        try:
            return self._either_way(read)
        except AbsentError:
            raise ChangedError from None

    def _either_way(self, request: Callable[[bool], Result]) -> Result:
        anonymous = not self._has_credentials() if self.anonymous is None else self.anonymous
        try:
            result = request(anonymous)
        except DeniedError as refusal:
            try:
                result = request(anonymous := not anonymous)
            except DeniedError as second:
                raise (second if isinstance(second, CredentialsError) else refusal) from None
        self.anonymous = anonymous
        return result

    def _has_credentials(self) -> bool:
        settings = self._settings()
        if settings.get("anon") or settings.get("token") == "anon":
            return False
        return (
            any(map(settings.get, ("key", "profile", "token")))
            or any(map(os.environ.get, self.credential_variables))
            or os.path.isfile(os.path.expanduser(self.credential_file))  # noqa: PTH111, PTH113
        )

    def _settings(self) -> Mapping[str, Any]:
        """Return fsspec's configuration for this service, from `FSSPEC_*` and its files."""
        configured = self._library("fsspec.config").conf
        return {**configured.get(self.extra, {}), **configured.get(self.scheme, {})}

    def _library(self, module: str) -> Any:
        return import_extra(module, self.extra, f"Reading {self.scheme}://")

    def _client(self, anonymous: bool) -> Any:
        """Return the client. Buckets share it, since making one is slow and not thread-safe."""
        key = self.scheme, anonymous, self.region, os.getpid()
        with _connecting.setdefault(os.getpid(), threading.Lock()):
            return _clients.get(key) or _clients.setdefault(key, self._connect(anonymous))

    @abstractmethod
    def _connect(self, anonymous: bool) -> Any:
        """Return the library's object that holds the credentials."""

    @abstractmethod
    def _list(self, prefix: str, anonymous: bool) -> Iterator[tuple[str, Entry]]:
        """Yield the key and the entry of everything directly under a prefix."""

    @abstractmethod
    def _link(self, key: str, version: str, anonymous: bool) -> Link: ...


def forget_credentials() -> None:
    """Have the next request look for credentials and endpoints anew."""
    _clients.clear()
    transport.reset()


def _is_safe_to_log(record: logging.LogRecord) -> bool:
    """Drop botocore's debug records of our requests, which quote tokens and signatures."""
    return record.levelno > logging.DEBUG or not _is_our_request.get()


class S3Bucket(Bucket):
    scheme = extra = "s3"
    credential_variables = (
        "AWS_ACCESS_KEY_ID",
        "AWS_PROFILE",
        "AWS_SHARED_CREDENTIALS_FILE",
        "AWS_WEB_IDENTITY_TOKEN_FILE",
    )
    credential_file = "~/.aws/credentials"
    access_remedy = "If the bucket is private, set AWS_PROFILE or AWS's key variables."

    def _connect(self, anonymous: bool) -> Any:
        for module in ("auth", "endpoint", "httpsession", "parsers", "utils"):
            logging.getLogger(f"botocore.{module}").addFilter(_is_safe_to_log)
        settings = self._settings()
        session = import_module("botocore.session").Session(profile=settings.get("profile"))
        config = {
            "retries": {"total_max_attempts": 1},
            **settings.get("config_kwargs", {}),
            "signature_version": import_module("botocore").UNSIGNED if anonymous else "s3v4",
        }
        options = {
            "aws_access_key_id": settings.get("key"),
            "aws_secret_access_key": settings.get("secret"),
            "aws_session_token": settings.get("token"),
            "endpoint_url": settings.get("endpoint_url"),
            "verify": session.get_config_variable("ca_bundle"),
            **settings.get("client_kwargs", {}),
            **({"region_name": self.region} if self.region else {}),
        }
        config = import_module("botocore.config").Config(**config)
        ca_bundle = options["verify"] if isinstance(options["verify"], str) else None
        return session.create_client("s3", config=config, **options), ca_bundle

    def _list(self, prefix: str, anonymous: bool) -> Iterator[tuple[str, Entry]]:
        with self._errors():
            pages = self._client(anonymous)[0].get_paginator("list_objects_v2")
            for page in pages.paginate(Prefix=prefix, Delimiter="/", **self._parameters()):
                # botocore follows a redirect to the bucket's region, but a signed link cannot.
                headers = page["ResponseMetadata"]["HTTPHeaders"]
                self.region = headers.get("x-amz-bucket-region", self.region)
                yield from ((item["Prefix"], FOLDER) for item in page.get("CommonPrefixes", ()))
                for item in page.get("Contents", ()):
                    version, modified = item.get("ETag", "").strip('"'), item["LastModified"]
                    yield item["Key"], Entry(False, item["Size"], version, _nanoseconds(modified))

    def _link(self, key: str, version: str, anonymous: bool) -> Link:
        with self._errors():
            client, ca_bundle = self._client(anonymous)
            parameters = {"Key": key, **self._parameters()}
            url = client.generate_presigned_url("get_object", parameters)
        headers = {"x-amz-request-payer": "requester"} if "RequestPayer" in parameters else {}
        return Link(url, headers, ("ETag", version) if version else None, ca_bundle)

    def _parameters(self) -> dict[str, str]:
        pays = _is_on(self._settings().get("requester_pays"))
        return {"Bucket": self.name, **({"RequestPayer": "requester"} if pays else {})}

    @contextmanager
    def _errors(self) -> Iterator[None]:
        errors = self._library("botocore.exceptions")
        marked = _is_our_request.set(True)
        try:
            yield
        except errors.ClientError as error:
            code, about = error.response["Error"].get("Code"), error.response["ResponseMetadata"]
            if code in _S3_REFUSALS:
                raise CredentialsError(_S3_REFUSALS[code]) from None
            if code == "InvalidArgument":
                raise DeniedError(code) from None
            status = 408 if code == "RequestTimeout" else about["HTTPStatusCode"]
            raise status_error(status, about["HTTPHeaders"]) from None
        except errors.SSLError:
            raise UnreachableError("no TLS; for a private CA, set AWS_CA_BUNDLE") from None
        except errors.ConnectionError:
            raise UnreachableError("no connection") from None
        except errors.HTTPClientError as error:
            # http.client refuses a header that holds a line break.
            if type(error.__context__) is ValueError:
                raise CredentialsError(
                    "the key or the session token holds a line break. Remove it, or save the "
                    "file that sets them with Unix line endings."
                ) from None
            raise TransientError(type(error).__name__) from None
        except errors.ParamValidationError:
            raise AbsentError("no bucket can have this name") from None
        except errors.ProfileNotFound as error:
            raise CredentialsError(
                f"there is no AWS profile {error.kwargs['profile']!r}. Set AWS_PROFILE to one "
                "that ~/.aws/credentials or ~/.aws/config has."
            ) from None
        except errors.ConfigParseError as error:
            raise CredentialsError(
                f"{error.kwargs['path']} cannot be parsed. It must have `name = value` lines "
                "under headings such as [default]."
            ) from None
        except errors.PartialCredentialsError as error:
            missing = error.kwargs["cred_var"]
            raise CredentialsError(f"the credentials lack {missing}. Set it too.") from None
        except errors.BotoCoreError as error:
            # All that is left concerns credentials, profiles and their files.
            raise DeniedError(type(error).__name__) from None
        except (ValueError, import_module("botocore.parsers").ResponseParserError):
            raise ServiceError(
                "the endpoint is not an S3 service; AWS_ENDPOINT_URL must be its whole address, "
                "with http:// or https://"
            ) from None
        finally:
            _is_our_request.reset(marked)


class GoogleBucket(Bucket):
    scheme, extra = "gs", "gcs"
    credential_variables = ("GOOGLE_APPLICATION_CREDENTIALS",)
    credential_file = "~/.config/gcloud/application_default_credentials.json"
    access_remedy = (
        "If the bucket is private, set GOOGLE_APPLICATION_CREDENTIALS or run "
        "`gcloud auth application-default login`."
    )

    def _connect(self, anonymous: bool) -> Any:
        token, users = self._settings().get("token"), import_module("google.oauth2.credentials")
        if token in (None, "anon", "google_default", "cloud"):
            return import_module("google.auth").default(_GOOGLE_SCOPES)[0]
        if isinstance(token, str):
            if not os.path.isfile(token):  # noqa: PTH113  (Path's raises if the name is too long)
                return users.Credentials(token)
            token = json.loads(Path(token).read_bytes())
        if "refresh_token" in token:
            return users.Credentials.from_authorized_user_info(token)
        accounts = import_module("google.oauth2.service_account")
        return accounts.Credentials.from_service_account_info(token, scopes=_GOOGLE_SCOPES)

    def _list(self, prefix: str, anonymous: bool) -> Iterator[tuple[str, Entry]]:
        query = {"prefix": prefix, "delimiter": "/"}
        while query:
            body = transport.get(self._api_link("", query, anonymous), {}).data
            try:
                page = json.loads(body)
            except ValueError:
                raise ServiceError("the endpoint is not Google Cloud Storage") from None
            yield from ((name, FOLDER) for name in page.get("prefixes", ()))
            for item in page.get("items", ()):
                modified = _nanoseconds(datetime.fromisoformat(item["updated"][:19] + "+00:00"))
                yield item["name"], Entry(False, int(item["size"]), item["generation"], modified)
            query = query | {"pageToken": page["nextPageToken"]} if "nextPageToken" in page else {}

    def _link(self, key: str, version: str, anonymous: bool) -> Link:
        return self._api_link(key, {"alt": "media", "generation": version}, anonymous)

    def _api_link(self, key: str, query: dict[str, str], anonymous: bool) -> Link:
        errors, settings = self._library("google.auth.exceptions"), self._settings()
        host = settings.get("endpoint_url") or os.environ.get("STORAGE_EMULATOR_HOST")
        host = host or "storage.googleapis.com"
        root = (host if "://" in host else f"https://{host}").rstrip("/")
        if _is_on(payer := settings.get("requester_pays")):
            project = settings.get("project") or os.environ.get("GCSFS_DEFAULT_PROJECT", "")
            payer = project if str(payer).lower() == "true" else payer
            query = query | {"userProject": str(payer)}
        route = f"storage/v1/b/{self.name}/o"
        route = f"download/{route}/{quote(key, safe='')}" if key else route
        url, headers = f"{root}/{route}?{urlencode(query)}", dict[str, str]()
        try:
            if not anonymous:
                renewing = import_module("google.auth.transport.requests").Request()
                self._client(anonymous).before_request(renewing, "GET", url, headers)
        except errors.TransportError:
            raise UnreachableError("no connection") from None
        except (errors.GoogleAuthError, ValueError) as error:
            raise DeniedError(type(error).__name__) from None
        return Link(url, headers)


def _is_on(setting: object) -> bool:
    return bool(setting) and str(setting).lower() != "false"


def _nanoseconds(moment: datetime) -> int:
    return int(moment.timestamp()) * 10**9
