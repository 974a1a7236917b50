"""A dataset's files against the checksums that its sidecar has of them."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from pathlib import Path

from demoreel.contract.findings import Finding, found
from demoreel.model.errors import DemoreelError, Place
from demoreel.sidecar.reader import Sidecar
from demoreel.storage.source_file import SourceFile

_HASHED_AT_ONCE = 1 << 20

Listed = tuple[Path, int, str]


def listed_files(dataset: Path) -> list[Listed]:
    """None of a sidecar that cannot be read, which opening has already reported."""
    sidecar = Sidecar.find(dataset)
    try:
        return list(sidecar.listed_files().values()) if sidecar else []
    except DemoreelError:
        return []


def verify(path: Path, size: int, digest: str) -> Iterator[Finding]:
    file, actual = SourceFile.find(path), hashlib.sha256()
    if file is None:
        yield found("stale-sidecar", "the sidecar lists this file, which is gone", Place(path))
        return
    for start in range(0, file.size if file.size == size else 0, _HASHED_AT_ONCE):
        actual.update(file.read(start, min(_HASHED_AT_ONCE, file.size - start)))
    if actual.hexdigest() != digest:
        yield found("changed-file", "it has changed since demoreel wrote it", Place(path))
