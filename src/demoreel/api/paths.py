"""Paths as callers give them."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Sequence
from pathlib import Path

from demoreel.model.errors import DemoreelError, UsageError
from demoreel.model.wording import natural_order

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


def source_paths(sources: Sequence[PathLike]) -> list[Path]:
    """Those that exist, in the order given. A glob's matches are sorted, numbers by value."""
    if not sources:
        raise UsageError("No source is given. Name a dataset.")
    paths: list[Path] = []
    for path in map(local_path, sources):
        is_glob = not path.exists() and glob.has_magic(str(path))
        matches = glob.glob(str(path), recursive=True) if is_glob else []  # noqa: PTH207
        if not matches and not path.exists():
            problem = "matches nothing" if is_glob else "does not exist"
            raise DemoreelError(f"{path} {problem}. Check the path.")
        paths += map(Path, sorted(matches, key=natural_order)) if is_glob else [path]
    # A link to a file keeps its own name and neighbours, as the Hub's cache needs.
    return [
        path.resolve() if path.is_dir() else path.parent.resolve() / path.name for path in paths
    ]
