"""What a kind of remote storage supplies."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple, Protocol


class Entry(NamedTuple):
    is_folder: bool
    size: int = 0
    version: str = ""
    """Changes whenever the content does."""
    modified_ns: int = 0


FOLDER = Entry(is_folder=True)


class Service(Protocol):
    """One bucket or repository. It holds no credentials, and fails only with `ServiceError`.

    Keys are relative to its root, which is the empty key.
    """

    @property
    def name(self) -> str: ...

    @property
    def url(self) -> str:
        """Of the root."""

    @property
    def access_remedy(self) -> str:
        """How to supply credentials."""

    def __hash__(self) -> int: ...

    def list_folder(self, key: str) -> dict[str, Entry]:
        """By name. Empty if there is no such folder."""

    def read_range(self, key: str, version: str, start: int, stop: int) -> bytes: ...

    def local_copy(self, key: str) -> Path | None:
        """The same file, if another tool has already downloaded it."""
