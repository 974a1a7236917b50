"""Read a dataset repository or a bucket on the Hugging Face Hub, through `huggingface_hub`."""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any
from urllib.parse import quote

from demoreel.model.errors import DemoreelError, UsageError
from demoreel.model.extras import import_extra
from demoreel.storage.containment import is_plain_relative
from demoreel.storage.remote import transport
from demoreel.storage.remote.retries import (
    AbsentError,
    ServiceError,
    TransientError,
    UnreachableError,
    explain,
    status_error,
    with_retries,
)
from demoreel.storage.remote.store import FOLDER, Entry

ACCESS_REMEDY = "If the dataset is private or gated, set HF_TOKEN or run `hf auth login`."

_REPO_ID = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*", re.ASCII)
_LONGEST_QUOTE = 300


def check_repo_id(repo_id: str) -> None:
    if not _REPO_ID.fullmatch(repo_id):
        # A pasted address may hold a token.
        shown = "an address" if re.search("[:@?]", repo_id) else repr(repo_id)
        raise UsageError(f"A repository's name cannot be {shown}. Give it as USER/NAME.")


def lerobot_home() -> Path:
    cache = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    hub = os.environ.get("HF_HOME") or f"{cache}/huggingface"
    home = os.environ.get("HF_LEROBOT_HOME") or os.environ.get("LEROBOT_HOME") or f"{hub}/lerobot"
    return Path(os.path.expanduser(home))  # noqa: PTH111  (Path's raises without a home)


@cache
def client() -> Any:
    """Return the `huggingface_hub` module."""
    module = import_extra("huggingface_hub", "hub", "The Hub")
    # When it retries an upload, it logs the signed address.
    logging.getLogger("huggingface_hub.utils._http").addFilter(transport.hide_secrets)
    return module


def is_offline() -> bool:
    client()
    return bool(import_module("huggingface_hub.constants").HF_HUB_OFFLINE)


@contextmanager
def service_errors() -> Iterator[None]:
    """Turn the client's errors into `ServiceError`."""
    try:
        yield
    except (ServiceError, DemoreelError):
        raise
    except Exception as error:  # noqa: BLE001
        raise _translate(error) from None


def _translate(error: BaseException) -> ServiceError:
    if (response := getattr(error, "response", None)) is not None:
        failure = status_error(response.status_code, response.headers)
        # Such as a quota that is used up, or a mistake in the card.
        if said := getattr(error, "server_message", None):
            failure.args = (f"{failure}: {_quoted(said)}",)
        return failure
    # Releases of the client use requests, httpx or httpx2, so the classes are told by name.
    kinds = {kind.__name__ for kind in type(error).__mro__}
    if kinds & {"ConnectError", "ConnectTimeout", "ConnectionError"}:
        return UnreachableError("no connection")
    if kinds & {"TransportError", "RequestException", "TimeoutError"}:
        return TransientError(type(error).__name__)
    if error.__cause__:
        return _translate(error.__cause__)
    return ServiceError(f"{type(error).__name__}: {_quoted(error)}")


def _quoted(text: object) -> str:
    return transport.without_secrets(" ".join(str(text).split()))[:_LONGEST_QUOTE]


@dataclass(frozen=True)
class HubRepository:
    """A repository is pinned to one commit, so that a later push changes nothing for a reader."""

    repo_id: str
    revision: str | None
    commit: str
    access_remedy = ACCESS_REMEDY

    @classmethod
    def pin(cls, repo_id: str, revision: str | None) -> HubRepository:
        api = client().HfApi()

        def request() -> str:
            with service_errors():
                found = api.dataset_info(
                    repo_id, revision=revision, expand=["sha"], timeout=transport.TIMEOUT_SECONDS
                )
            return str(found.sha)

        try:
            return cls(repo_id, revision, with_retries(request, reached_before=False))
        except ServiceError as error:
            failure = explain(error, cls(repo_id, revision, "").url, ACCESS_REMEDY)
            if isinstance(error, TransientError) and cached_snapshot(repo_id, revision):
                failure.args = (f"{failure} To read the downloaded copy, set HF_HUB_OFFLINE=1.",)
            raise failure from None

    @property
    def name(self) -> str:
        return self.repo_id.rpartition("/")[2]

    @property
    def url(self) -> str:
        revision = f"@{quote(self.revision, safe='')}" if self.revision else ""
        return f"hf://datasets/{self.repo_id}{revision}"

    def list_folder(self, key: str) -> dict[str, Entry]:
        try:
            return {path.rpartition("/")[2]: entry for path, entry in self._tree(key).items()}
        except AbsentError:
            return {}

    def all_files(self) -> dict[str, Entry]:
        """Return the files by path. A version is a SHA-256, or Git's hash for a small file."""
        tree = self._tree("", recursive=True)
        return {path: entry for path, entry in tree.items() if not entry.is_folder}

    def _tree(self, key: str, recursive: bool = False) -> dict[str, Entry]:
        api = client().HfApi()
        with service_errors():
            found = api.list_repo_tree(
                self.repo_id,
                key or None,
                recursive=recursive,
                revision=self.commit,
                repo_type="dataset",
            )
            return {item.path: _entry(item) for item in found if item.path != key}

    def read_range(self, key: str, version: str, start: int, stop: int) -> bytes:
        return _download(f"datasets/{self.repo_id}/resolve/{self.commit}/{quote(key)}", start, stop)

    def local_copy(self, key: str) -> Path | None:
        copies = (repo / "snapshots" / self.commit / key for repo in _cached_repos(self.repo_id))
        return next(filter(Path.is_file, copies), None)


@dataclass(frozen=True)
class HubBucket:
    """A storage bucket has no commits, so a read checks that the file is the listed one."""

    bucket_id: str
    access_remedy = "If the bucket is private, set HF_TOKEN or run `hf auth login`."

    @property
    def name(self) -> str:
        return self.bucket_id.rpartition("/")[2]

    @property
    def url(self) -> str:
        return f"hf://buckets/{self.bucket_id}"

    def list_folder(self, key: str) -> dict[str, Entry]:
        api, prefix = client().HfApi(), f"{key}/" if key else ""
        if not hasattr(api, "list_bucket_tree"):
            raise DemoreelError(
                f"Reading {self.url} needs a newer client: pip install --upgrade huggingface-hub"
            )
        try:
            with service_errors():
                found = list(api.list_bucket_tree(self.bucket_id, key or None, recursive=False))
        except AbsentError:
            if not key:
                raise
            return {}
        # The Hub matches a prefix as text, so `logs` also finds `logs_old`.
        return {
            item.path.removeprefix(prefix).rstrip("/"): _bucket_entry(item)
            for item in found
            if item.path.startswith(prefix)
        }

    def read_range(self, key: str, version: str, start: int, stop: int) -> bytes:
        return _download(f"buckets/{self.bucket_id}/resolve/{quote(key)}", start, stop, version)

    def local_copy(self, key: str) -> Path | None:
        return None


def _download(route: str, start: int, stop: int, xet_hash: str | None = None) -> bytes:
    url = f"{import_module('huggingface_hub.constants').ENDPOINT}/{route}"

    def link() -> transport.Link:
        with service_errors():
            headers = import_module("huggingface_hub.utils").build_hf_headers()
        if not xet_hash:
            return transport.Link(url, headers)
        # Only the redirect names the version. It leads to content that never changes.
        own = transport.Link(url, headers, ("X-Xet-Hash", xet_hash))
        answer = transport.get(own, {"Range": "bytes=0-0"}, redirect=False)
        return own.moved_to(answer.get_redirect_location())

    return transport.read_range((url, xet_hash), link, start, stop)


def _bucket_entry(item: Any) -> Entry:
    return Entry(False, item.size, item.xet_hash) if item.type == "file" else FOLDER


def _entry(item: Any) -> Entry:
    if not hasattr(item, "blob_id"):
        return FOLDER
    return Entry(False, item.size, item.lfs.sha256 if item.lfs else item.blob_id)


def cached_snapshot(repo_id: str, revision: str | None) -> Path | None:
    """Return a download. The default is `main`, or else the latest, since lerobot fetches a tag."""
    if revision and not is_plain_relative(revision):
        return None
    for repo in _cached_repos(repo_id):
        ref = repo / "refs" / (revision or "main")
        commit = ref.read_text(encoding="ascii").strip() if ref.is_file() else revision
        snapshots = [repo / "snapshots" / commit] if commit else repo.glob("snapshots/*")
        if found := list(filter(Path.is_dir, snapshots)):
            return max(found, key=os.path.getmtime)
    return None


def _cached_repos(repo_id: str) -> list[Path]:
    caches = (import_module("huggingface_hub.constants").HF_HUB_CACHE, lerobot_home() / "hub")
    return [Path(cache, "--".join(["datasets", *repo_id.split("/")])) for cache in caches]
