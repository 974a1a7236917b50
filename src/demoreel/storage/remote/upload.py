"""Making a Hub repository hold a set of local files.

Nothing about an upload is remembered here. The repository says what it already has, and the Hub
keeps uploaded content by its hash, so repeating a push sends only what is still missing.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from demoreel.model.errors import DemoreelError
from demoreel.storage.remote import hub
from demoreel.storage.remote.retries import AbsentError, Result, ServiceError, with_retries
from demoreel.storage.remote.service import Entry
from demoreel.storage.remote.store import explain

Content = Path | bytes

FILES_PER_COMMIT = 500
_FILES_PER_UPLOAD = 50
_BYTES_PER_UPLOAD = 1 << 30
_HASHING_THREADS = 4
_SHA256_DIGITS = 64
_WRITE_REMEDY = "Set HF_TOKEN, or run `hf auth login`, with a token that may write there."
_DATASET = {"repo_type": "dataset"}


def check_can_push(repo_id: str) -> None:
    """All that can be checked without the network."""
    hub.check_repo_id(repo_id)
    if hub.is_offline():
        raise DemoreelError(f"{repo_id} cannot be pushed while HF_HUB_OFFLINE is set. Unset it.")
    if not hub.client().get_token():
        raise DemoreelError(f"Pushing {repo_id} needs a login. {_WRITE_REMEDY}")


class Upload:
    """Creates the repository if it is not there."""

    def __init__(self, repo_id: str, private: bool) -> None:
        self._api = hub.client().HfApi()
        self.repo_id = repo_id
        self._reached = False
        create = partial(self._api.create_repo, private=private or None, exist_ok=True, **_DATASET)
        self.repo_id = self._ask(lambda: create(repo_id)).repo_id
        found = self._ask(self._describe)
        if private and not found.private:
            raise DemoreelError(
                f"{self.url} is already public, so nothing was pushed. Make it private in its "
                "settings, choose another name, or leave out --private."
            )
        self._before = hub.HubRepository(self.repo_id, None, found.sha)
        self.existing = self._ask(self._before.all_files)

    @property
    def url(self) -> str:
        return hub.without_secrets(f"{self._api.endpoint}/datasets/{self.repo_id}")

    def existing_text(self, name: str) -> str | None:
        if not (entry := self.existing.get(name)) or not entry.size:
            return None
        data = self._ask(lambda: self._before.read_range(name, entry.version, 0, entry.size))
        return data.decode(errors="surrogateescape")

    def changed(self, files: Mapping[str, Content]) -> dict[str, Content]:
        with ThreadPoolExecutor(_HASHING_THREADS) as pool:
            same = list(pool.map(_is_same, files.values(), map(self.existing.get, files)))
        return {name: files[name] for name, kept in zip(files, same, strict=True) if not kept}

    def send(
        self, files: Mapping[str, Content], stale: Sequence[str], advance: Callable[[int], None]
    ) -> None:
        """In the order given. The last commit has the last files, and removes the stale ones."""
        names = list(files)
        ends = range(len(names), 0, -FILES_PER_COMMIT)[::-1]
        for end in ends or [0]:
            chosen = {name: files[name] for name in names[max(end - FILES_PER_COMMIT, 0) : end]}
            additions = []
            for batch in _batches(chosen):
                additions += self._upload(batch)
                advance(sum(map(content_bytes, batch.values())))
            self._commit(additions, stale if end == len(names) else ())

    def move_tag(self, tag: str) -> None:
        """To the head of the main branch. The Hub cannot move a tag, only delete and create one."""
        head = self._ask(self._describe).sha
        tags = self._ask(lambda: self._api.list_repo_refs(self.repo_id, **_DATASET)).tags
        targets = {found.name: found.target_commit for found in tags}

        def delete() -> None:
            # An attempt whose answer was lost may have done it.
            with suppress(AbsentError), hub.service_errors():
                self._api.delete_tag(self.repo_id, tag=tag, **_DATASET)

        if targets.get(tag) != head:
            if tag in targets:
                self._ask(delete)
            create = partial(self._api.create_tag, tag=tag, revision=head, exist_ok=True)
            self._ask(lambda: create(self.repo_id, **_DATASET))

    def _describe(self) -> Any:
        wanted = ["sha", "private"]
        return self._api.dataset_info(self.repo_id, expand=wanted, timeout=hub.TIMEOUT_SECONDS)

    def _upload(self, files: Mapping[str, Content]) -> list[Any]:
        add = hub.client().CommitOperationAdd
        additions = [add(name, content) for name, content in files.items()]
        send = partial(self._api.preupload_lfs_files, free_memory=False, **_DATASET)
        with _without_progress_bars():
            self._ask(lambda: send(self.repo_id, additions))
        return additions

    def _commit(self, additions: list[Any], stale: Sequence[str]) -> None:
        attempted = False

        def commit() -> None:
            nonlocal attempted, stale
            if attempted and stale:
                # The Hub refuses to delete a file twice, and only the answer may have been lost.
                left = hub.HubRepository(self.repo_id, None, "main").all_files()
                stale = [name for name in stale if name in left]
            attempted = True
            delete = partial(hub.client().CommitOperationDelete, is_folder=False)
            if operations := [*additions, *map(delete, stale)]:
                message = "Upload with demoreel"
                self._api.create_commit(
                    self.repo_id, operations, commit_message=message, **_DATASET
                )

        self._ask(commit)

    def _ask(self, request: Callable[[], Result]) -> Result:
        def translated() -> Result:
            with hub.service_errors():
                return request()

        try:
            result = with_retries(translated, reached_before=self._reached)
        except ServiceError as error:
            raise explain(error, self.url, _WRITE_REMEDY) from None
        self._reached = True
        return result


def content_bytes(content: Content) -> int:
    return len(content) if isinstance(content, bytes) else content.stat().st_size


def _is_same(content: Content, entry: Entry | None) -> bool:
    if entry is None or entry.size != content_bytes(content):
        return False
    if len(entry.version) == _SHA256_DIGITS:
        digest = hashlib.sha256()
    else:
        digest = hashlib.sha1(b"blob %d\0" % entry.size, usedforsecurity=False)
    if isinstance(content, bytes):
        digest.update(content)
    else:
        with content.open("rb") as file:
            while chunk := file.read(1 << 20):
                digest.update(chunk)
    return digest.hexdigest() == entry.version


def _batches(files: Mapping[str, Content]) -> Iterator[dict[str, Content]]:
    batch, size = {}, 0
    for name, content in files.items():
        batch[name] = content
        size += content_bytes(content)
        if len(batch) == _FILES_PER_UPLOAD or size >= _BYTES_PER_UPLOAD:
            yield batch
            batch, size = {}, 0
    if batch:
        yield batch


@contextmanager
def _without_progress_bars() -> Iterator[None]:
    utils = import_module("huggingface_hub.utils")
    # Set either way, the variable overrules the program, with a warning.
    chosen = import_module("huggingface_hub.constants").HF_HUB_DISABLE_PROGRESS_BARS is not None
    if chosen or utils.are_progress_bars_disabled():
        yield
        return
    utils.disable_progress_bars()
    try:
        yield
    finally:
        utils.enable_progress_bars()
