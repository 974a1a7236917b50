"""Write files so that a crash leaves them whole or absent."""

from __future__ import annotations

import hashlib
import json
import os
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any


def sync(path: Path) -> None:
    """Wait until a file, or a folder's list of names, is on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def seal(path: Path) -> tuple[int, str]:
    """Flush a finished file to the disk, and return its size and SHA-256."""
    digest = hashlib.sha256()
    with ThreadPoolExecutor(1) as background, path.open("rb") as file:
        flushed = background.submit(sync, path)
        while chunk := file.read(1 << 20):
            digest.update(chunk)
        flushed.result()
        return file.tell(), digest.hexdigest()


def unique_sibling(path: Path) -> Path:
    return path.with_name(f"{path.name}.{uuid.uuid4().hex[:12]}.tmp")


def replace_json(path: Path, content: Any, *, durable: bool = True) -> None:
    """Write JSON under another name, then rename it into place."""
    draft = unique_sibling(path)
    try:
        draft.write_text(json.dumps(content, separators=(",", ":")), encoding="ascii")
        if durable:
            sync(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def read_own_json(path: Path) -> Any:
    """Return what `replace_json` wrote, or None if it is absent or not whole."""
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None


def write_readable_json(path: Path, content: Any) -> None:
    """Write indented UTF-8, for metadata that people open."""
    path.parent.mkdir(parents=True, exist_ok=True)
    text = json.dumps(content, indent=2, ensure_ascii=False)
    # A lone surrogate becomes the JSON escape for itself.
    path.write_text(text + "\n", encoding="utf-8", errors="backslashreplace")


def json_digest(content: object) -> str:
    """Return a SHA-256 that changes whenever these values do."""
    return hashlib.sha256(json.dumps(content, sort_keys=True, default=str).encode()).hexdigest()
