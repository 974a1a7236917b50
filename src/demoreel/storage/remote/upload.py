"""Make a Hub repository hold a set of local files.

Nothing about an upload is remembered here. The repository says what it already has, and the Hub
keeps uploaded content by its hash, so repeating a push sends only what is still missing.
"""

from __future__ import annotations

import hashlib
import math
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from importlib import import_module
from pathlib import Path, PurePosixPath
from typing import Any

from demoreel.model.errors import DemoreelError
from demoreel.model.field import text_from_bytes
from demoreel.model.notes import Note
from demoreel.model.wording import byte_size
from demoreel.storage.remote import hub
from demoreel.storage.remote.retries import AbsentError, Result, ServiceError, explain, with_retries
from demoreel.storage.remote.store import Entry
from demoreel.storage.remote.transport import TIMEOUT_SECONDS, without_secrets

Content = Path | bytes

MOST_FOLDER_ENTRIES = 10_000
MOST_FILE_BYTES = 500 * 10**9
ADVISED_FILES = 100_000
FILES_PER_COMMIT = 100
_ADVISED_FILE_BYTES = 200 * 10**9
# The Hub allows 128 commits an hour, so a large push makes larger ones, up to its client's limit.
_MOST_COMMITS, _LARGEST_COMMIT = 100, 1000
_FILES_PER_UPLOAD = 50
_BYTES_PER_UPLOAD = 1 << 30
_HASHING_THREADS = 4
_SHA256_DIGITS = 64
_WRITE_REMEDY = "Set HF_TOKEN, or run `hf auth login`, with a token that may write there."
_FEWER_FILES = "Convert it to LeRobot, RLDS or a zipped Zarr store (NAME.zarr.zip), and push that."
_DATASET = {"repo_type": "dataset"}


def check_can_push(repo_id: str) -> None:
    """Check all that can be checked without the network."""
    hub.check_repo_id(repo_id)
    if hub.is_offline():
        raise DemoreelError(f"{repo_id} cannot be pushed while HF_HUB_OFFLINE is set. Unset it.")
    if not hub.client().get_token():
        raise DemoreelError(f"Pushing {repo_id} needs a login. {_WRITE_REMEDY}")


def check_limits(root: Path, sizes: Mapping[str, int]) -> list[Note]:
    """Raise if the Hub would refuse files of these names and sizes. Warn if it advises against."""
    folder, entries = _fullest_folder(sizes)
    if entries > MOST_FOLDER_ENTRIES:
        raise DemoreelError(
            f"{root / folder} has {entries:,} entries to send, and the Hub allows "
            f"{MOST_FOLDER_ENTRIES:,} in a folder. Nothing was pushed. {_FEWER_FILES}"
        )
    largest = max(sizes, key=sizes.__getitem__)
    said = f"{root / largest} has {byte_size(sizes[largest])}"
    if sizes[largest] > MOST_FILE_BYTES:
        raise DemoreelError(
            f"{said}, and the Hub allows {byte_size(MOST_FILE_BYTES)} in a file. Nothing was "
            "pushed. Convert it to LeRobot or RLDS, whose files are small, and push that."
        )
    texts = []
    if sizes[largest] > _ADVISED_FILE_BYTES:
        texts.append(f"{said}, and the Hub advises at most {byte_size(_ADVISED_FILE_BYTES)}")
    if len(sizes) > ADVISED_FILES:
        texts.append(
            f"the dataset has {len(sizes):,} files, and the Hub advises at most {ADVISED_FILES:,}"
        )
    return [Note("warning", text) for text in texts]


class Upload:
    """An upload creates its repository if that is not there."""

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
        return without_secrets(f"{self._api.endpoint}/datasets/{self.repo_id}")

    def existing_text(self, name: str) -> str | None:
        if not (entry := self.existing.get(name)) or not entry.size:
            return None
        data = self._ask(lambda: self._before.read_range(name, entry.version, 0, entry.size))
        return text_from_bytes(data)

    def changed(self, files: Mapping[str, Content]) -> dict[str, Content]:
        with ThreadPoolExecutor(_HASHING_THREADS) as pool:
            same = list(pool.map(_is_same, files.values(), map(self.existing.get, files)))
        return {name: files[name] for name, kept in zip(files, same, strict=True) if not kept}

    def send(
        self, files: Mapping[str, Content], stale: Sequence[str], advance: Callable[[int], None]
    ) -> None:
        """Send the files in order. The stale ones go with the last of them, or else after it."""
        names = list(files)
        size = math.ceil((len(names) + len(stale)) / _MOST_COMMITS)
        size = min(max(size, FILES_PER_COMMIT), _LARGEST_COMMIT)
        removals = [stale[start : start + size] for start in range(0, len(stale), size)]
        # Old and new files together may not fit in a folder.
        is_crowded = _fullest_folder({*names, *self.existing})[1] > MOST_FOLDER_ENTRIES
        while removals and is_crowded:
            self._commit([], removals.pop())
        for end in range(len(names), 0, -size)[::-1]:
            chosen = {name: files[name] for name in names[max(end - size, 0) : end]}
            additions = []
            for batch in _batches(chosen):
                additions += self._upload(batch)
                advance(sum(map(content_bytes, batch.values())))
            has_room = removals and end == len(names) and len(chosen) + len(stale) <= size
            self._commit(additions, removals.pop() if has_room else ())
        for removal in removals:
            self._commit([], removal)

    def move_tag(self, tag: str) -> None:
        """Put the tag on the head of `main`. The Hub can only delete a tag and create one."""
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
        return self._api.dataset_info(self.repo_id, expand=wanted, timeout=TIMEOUT_SECONDS)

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


def _fullest_folder(names: Collection[str]) -> tuple[PurePosixPath, int]:
    """Return the folder with the most files and folders directly in it, and their number."""
    files = set(map(PurePosixPath, names))
    folders = {
        folder for parent in {f.parent for f in files} for folder in (parent, *parent.parents)
    }
    counts = Counter(path.parent for path in files | folders if path.name)
    return max(counts.items(), key=lambda item: item[1], default=(PurePosixPath(), 0))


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
