"""Paths as callers give them."""

from __future__ import annotations

import os
import re
from pathlib import Path

from demoreel.model.errors import UsageError

PathLike = str | os.PathLike[str]

_URL = re.compile(r"([a-z][a-z0-9+]+):/")


def local_path(path: PathLike) -> Path:
    """Absolute, so that it holds in other processes and after a change of folder."""
    text = os.fspath(path)
    if not text:
        raise UsageError("A path is empty. Name a folder.")
    # Only the scheme is repeated: the rest of a URL may hold credentials.
    if (url := _URL.match(text)) and not os.path.lexists(f"{url[1]}:"):
        raise UsageError(f"{url[1]}:// addresses are not supported. Use a local or mounted folder.")
    return Path(os.path.expanduser(text)).absolute()  # noqa: PTH111  (Path's raises on "~odd")
