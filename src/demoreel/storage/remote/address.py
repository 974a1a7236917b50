"""Turn a URL, as the user typed it, into a path."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path
from typing import cast
from urllib.parse import unquote

from demoreel.model.errors import DemoreelError, UsageError
from demoreel.storage.remote import hub
from demoreel.storage.remote.buckets import GoogleBucket, S3Bucket, forget_credentials
from demoreel.storage.remote.path import RemotePath
from demoreel.storage.remote.store import Service, Store

_BUCKETS: dict[str, Callable[[str], Service]] = {
    "s3": S3Bucket,
    "s3a": S3Bucket,
    "gs": GoogleBucket,
    "gcs": GoogleBucket,
}
_BUCKET_NAME = re.compile(r"\w[\w.-]*", re.ASCII)
_QUERY = re.compile(r"\?[\w.-]+=")
_HUB_PATH = re.compile(
    r"datasets/(?P<repo_id>[^/@]+/[^/@]+)(@(?P<revision>refs/(pr|convert)/\w+|[^/]+))?(?P<key>/.*)?"
)
_HUB_BUCKET = re.compile(r"buckets/(?P<bucket_id>[^/@]+/[^/@]+)(?P<key>/.*)?")


class Addresses:
    """URLs of one bucket or repository get one view of it."""

    def __init__(self) -> None:
        self._roots: dict[object, Path] = {}
        # They may have been set since the last attempt.
        forget_credentials()

    def locate(self, scheme: str, rest: str) -> Path:
        """Return the path. No error repeats a URL that may hold credentials."""
        if scheme != "hf" and scheme not in _BUCKETS:
            raise UsageError(
                f"{scheme}:// addresses are not supported. Use a folder, s3://BUCKET/PATH, "
                "gs://BUCKET/PATH or hf://datasets/USER/NAME."
            )
        bucket, _, key = rest.partition("/")
        if not _BUCKET_NAME.fullmatch(bucket) or _QUERY.search(rest):
            raise UsageError(
                f"This {scheme}:// address must be a plain name and path, with no user, password, "
                "port or query. Credentials and endpoints come from the service's usual "
                "environment variables."
            )
        if scheme == "hf":
            return self._on_hub(rest)
        return self._in_bucket(_BUCKETS[scheme](bucket), key)

    def _in_bucket(self, service: Service, key: str) -> Path:
        if service.url not in self._roots:
            self._roots[service.url] = cast(Path, RemotePath(Store.open(service)))
        return self._roots[service.url] / key.lstrip("/")

    def _on_hub(self, rest: str) -> Path:
        if match := _HUB_BUCKET.fullmatch(rest):
            hub.check_repo_id(match["bucket_id"])
            if hub.is_offline():
                raise DemoreelError(
                    f"hf://{rest} cannot be read while HF_HUB_OFFLINE is set. Unset it."
                )
            return self._in_bucket(hub.HubBucket(match["bucket_id"]), match["key"] or "")
        match = _HUB_PATH.fullmatch(rest)
        if match is None:
            raise UsageError(
                "Give a dataset on the Hub as hf://datasets/USER/NAME[@REVISION], or as "
                "hf://buckets/USER/NAME/PATH."
            )
        hub.check_repo_id(match["repo_id"])
        wanted = match["repo_id"], match["revision"] and unquote(match["revision"])
        if wanted not in self._roots:
            self._roots[wanted] = _hub_root(*wanted)
        return self._roots[wanted] / (match["key"] or "").lstrip("/")


def _hub_root(repo_id: str, revision: str | None) -> Path:
    if not hub.is_offline():
        return cast(Path, RemotePath(Store.open(hub.HubRepository.pin(repo_id, revision))))
    if snapshot := hub.cached_snapshot(repo_id, revision):
        return snapshot
    raise DemoreelError(
        f"hf://datasets/{repo_id} has not been downloaded, and HF_HUB_OFFLINE is set. Unset it."
    )
