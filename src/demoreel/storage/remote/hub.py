"""A dataset repository or a bucket on the Hugging Face Hub, through `huggingface_hub`."""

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
from demoreel.model.extras import missing_extra
from demoreel.storage.containment import is_plain_relative
from demoreel.storage.remote.retries import (
    AbsentError,
    ChangedError,
    PassingError,
    ServiceError,
    UnreachableError,
    status_error,
    with_retries,
)
from demoreel.storage.remote.service import FOLDER, Entry
from demoreel.storage.remote.store import explain

ACCESS_REMEDY = "If the dataset is private or gated, set HF_TOKEN or run `hf auth login`."
TIMEOUT_SECONDS = 60

_REPO_ID = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*", re.ASCII)
_SECRETS = re.compile(r"(?<=://)[^/\s]*@|\?[^\s'\"]*|(?<![/\w])hf_\w+|Bearer \S+")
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


def without_secrets(text: str) -> str:
    """With tokens taken out, and the user, password and query of any URL."""
    return _SECRETS.sub("", text)


@cache
def client() -> Any:
    """The `huggingface_hub` module."""
    try:
        module = import_module("huggingface_hub")
    except ImportError:
        raise missing_extra("hub", "The Hub") from None
    # When it retries an upload, it logs the signed address.
    logging.getLogger("huggingface_hub.utils._http").addFilter(_hide_secrets)
    return module


def _hide_secrets(record: logging.LogRecord) -> bool:
    record.msg, record.args = without_secrets(record.getMessage()), None
    return True


def is_offline() -> bool:
    client()
    return bool(import_module("huggingface_hub.constants").HF_HUB_OFFLINE)


@contextmanager
def service_errors() -> Iterator[None]:
    """The client has been built on three HTTP libraries, so their errors are told by name."""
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
    kinds = {kind.__name__ for kind in type(error).__mro__}
    if kinds & {"ConnectError", "ConnectTimeout", "ConnectionError"}:
        return UnreachableError("no connection")
    if kinds & {"TransportError", "RequestException", "TimeoutError"}:
        return PassingError(type(error).__name__)
    if error.__cause__:
        return _translate(error.__cause__)
    return ServiceError(f"{type(error).__name__}: {_quoted(error)}")


def _quoted(text: object) -> str:
    return without_secrets(" ".join(str(text).split()))[:_LONGEST_QUOTE]


@dataclass(frozen=True)
class HubRepository:
    """Pinned to one commit, so that a push in the meantime changes nothing for a reader."""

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
                    repo_id, revision=revision, expand=["sha"], timeout=TIMEOUT_SECONDS
                )
            return str(found.sha)

        try:
            return cls(repo_id, revision, with_retries(request, reached_before=False))
        except ServiceError as error:
            failure = explain(error, cls(repo_id, revision, "").url, ACCESS_REMEDY)
            if isinstance(error, PassingError) and cached_snapshot(repo_id, revision):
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
        """By path. A version is the SHA-256 of a large file, and Git's name for a small one."""
        tree = self._tree("", recursive=True)
        return {path: entry for path, entry in tree.items() if not entry.is_folder}

    def _tree(self, key: str, recursive: bool = False) -> dict[str, Entry]:
        with service_errors():
            found = (
                client()
                .HfApi()
                .list_repo_tree(
                    self.repo_id,
                    key or None,
                    recursive=recursive,
                    revision=self.commit,
                    repo_type="dataset",
                )
            )
            return {item.path: _entry(item) for item in found if item.path != key}

    def read_range(self, key: str, version: str, start: int, stop: int) -> bytes:
        return _download(f"datasets/{self.repo_id}/resolve/{self.commit}/{quote(key)}", start, stop)

    def local_copy(self, key: str) -> Path | None:
        copies = (repo / "snapshots" / self.commit / key for repo in _cached_repos(self.repo_id))
        return next(filter(Path.is_file, copies), None)


@dataclass(frozen=True)
class HubBucket:
    """A storage bucket. It has no commits, so each read checks that the file is the listed one."""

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
    with service_errors():
        utils = import_module("huggingface_hub.utils")
        wanted = {"Range": f"bytes={start}-{stop - 1}", "Accept-Encoding": "identity"}
        response = utils.get_session().get(
            f"{client().HfApi().endpoint}/{route}",
            headers=utils.build_hf_headers() | wanted,
            timeout=TIMEOUT_SECONDS,
        )
    if response.status_code not in (200, 206):
        raise status_error(response.status_code, response.headers)
    answers = (*response.history, response) if xet_hash else ()
    if any(answer.headers.get("X-Xet-Hash", xet_hash) != xet_hash for answer in answers):
        raise ChangedError
    content: bytes = response.content
    return content if response.status_code == 206 else content[start:stop]


def _bucket_entry(item: Any) -> Entry:
    return Entry(False, item.size, item.xet_hash) if item.type == "file" else FOLDER


def _entry(item: Any) -> Entry:
    if not hasattr(item, "blob_id"):
        return FOLDER
    return Entry(False, item.size, item.lfs.sha256 if item.lfs else item.blob_id)


def cached_snapshot(repo_id: str, revision: str | None) -> Path | None:
    """Without a revision: `main`, or else the latest download, since lerobot fetches a tag."""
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
