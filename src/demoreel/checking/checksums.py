"""Checking a dataset's files against the checksums in its sidecar."""

from __future__ import annotations

from collections.abc import Iterator

from demoreel.contract.findings import Finding, found
from demoreel.model.errors import Place
from demoreel.sidecar.checksums import sha256_of
from demoreel.sidecar.reader import CHECKSUM_TABLE, ListedFile
from demoreel.storage.source_file import SourceFile


def verify(listed: ListedFile) -> Iterator[Finding]:
    file, place = SourceFile.find(listed.path), Place(listed.path)
    if file is None:
        yield found("stale-sidecar", "the sidecar lists this file, which is gone", place)
    elif file.size != listed.size or sha256_of(file) != listed.sha256:
        text = f"it has changed since demoreel wrote it; if that was meant, delete {CHECKSUM_TABLE}"
        yield found("changed-file", text, place)
