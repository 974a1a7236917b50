"""Remember facts that cost a scan of a source file, outside the source."""

from __future__ import annotations

import hashlib
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from demoreel.storage.durable import read_own_json, replace_json
from demoreel.storage.source_file import SourceFile

INDEX_VERSION = 1


def cache_folder() -> Path:
    if chosen := os.environ.get("DEMOREEL_CACHE"):
        return Path(chosen).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "demoreel"


def recall(file: SourceFile, kind: str) -> Any:
    """Return what was remembered of this version of the file, or None."""
    with suppress(OSError, RuntimeError):
        entry = read_own_json(_entry_path(file, kind))
        if isinstance(entry, dict) and entry.get("version") == INDEX_VERSION:
            return entry.get("content") if entry.get("stamp") == file.stamp else None
    return None


def remember(file: SourceFile, kind: str, content: Any) -> None:
    # Without a home folder, or with a read-only or full one, the scan is simply repeated.
    with suppress(OSError, RuntimeError):
        path = _entry_path(file, kind)
        path.parent.mkdir(parents=True, exist_ok=True)
        entry = {"version": INDEX_VERSION, "stamp": file.stamp, "content": content}
        replace_json(path, entry, durable=False)


def _entry_path(file: SourceFile, kind: str) -> Path:
    digest = hashlib.sha256(os.fsencode(file.path)).hexdigest()[:32]
    return cache_folder() / "index" / f"{digest}.{kind}.json"
