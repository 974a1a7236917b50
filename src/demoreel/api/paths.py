"""Resolve the paths, globs and URLs that callers give."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from demoreel.model.dataset import Dataset
from demoreel.model.errors import DemoreelError, UsageError
from demoreel.model.wording import natural_order
from demoreel.storage.source_file import is_remote, unreadable
from demoreel.storage.staging import finish_pending_change

PathLike = str | os.PathLike[str]
Paths = PathLike | Sequence[PathLike]
"""A source is a path, a glob or a URL, or a list of them."""

# `Path` turns the two slashes into one.
_URL = re.compile(r"([a-zA-Z][a-zA-Z0-9+]+)://?(.*)", re.DOTALL)
_REPO_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)


def local_path(path: PathLike) -> Path:
    """Return an absolute path, which holds in other processes and after a change of folder."""
    text = _text(path)
    if not text:
        raise UsageError("A path is empty. Name a folder.")
    # Only the scheme is repeated: the rest of a URL may hold credentials.
    if url := _as_url(text):
        raise UsageError(
            f"{url[1]}:// addresses are not supported here: only a source can be remote. "
            "Use a local or mounted folder."
        )
    return Path(os.path.expanduser(text)).absolute()  # noqa: PTH111  (Path's raises on "~odd")


def real_path(path: PathLike) -> Path:
    """Return the path with links followed. Unlike `Path.resolve`, this does not raise on a loop."""
    return Path(os.path.realpath(local_path(path)))


@contextmanager
def reading_from(source: Paths) -> Iterator[None]:
    """Turn what the system refuses into an error that names the file."""
    try:
        yield
    except OSError as error:
        raise unreadable(Path(error.filename or listed_sources(source)[0]), error) from error


def source_paths(source: Paths) -> list[Path]:
    """Return the paths in the order given. A glob's matches are sorted, with numbers by value."""
    sources = listed_sources(source)
    paths: list[Path] = []
    for given, path in zip(sources, _located(sources), strict=True):
        if not is_remote(path):
            finish_pending_change(Path(os.path.realpath(path)))
        if _exists(path):
            paths.append(path)
            continue
        is_glob = glob.has_magic(str(path))
        if not (matches := _matches(path) if is_glob else []):
            problem = "matches nothing" if is_glob else "does not exist"
            raise DemoreelError(f"{path} {problem}. Check the path{_hub_hint(given)}.")
        paths += sorted(matches, key=lambda match: natural_order(str(match)))
    # A link to a file keeps its own name and neighbours, as the Hub's cache needs.
    return [
        path.resolve() if path.is_dir() else path.parent.resolve() / path.name for path in paths
    ]


def _hub_hint(given: PathLike) -> str:
    """Suggest the Hub's address for USER/NAME, which lerobot takes where we take a path."""
    text = _text(given)
    is_repo_id = _REPO_ID.fullmatch(text) and not Path(text).parent.exists()
    return f", or name a dataset on the Hub as hf://datasets/{text}" if is_repo_id else ""


def listed_sources(source: Any) -> list[Any]:
    """Return one source or several, whether paths or datasets, as a list that is not empty."""
    is_list = isinstance(source, Iterable) and not isinstance(source, str | bytes | Dataset)
    if not (sources := list(source) if is_list else [source]):
        raise UsageError("No source is given. Name a dataset.")
    return sources


def _text(path: PathLike) -> str:
    if not isinstance(path, str | os.PathLike):
        raise UsageError(f"A path is needed here, and {path!r} is not one.")
    return os.fspath(path)


def _as_url(text: str) -> re.Match[str] | None:
    url = _URL.match(text)
    return url if url and not os.path.lexists(f"{url[1]}:") else None


def _located(sources: Sequence[PathLike]) -> list[Path]:
    urls = [_as_url(_text(source)) for source in sources]
    if not any(urls):
        return list(map(local_path, sources))
    from demoreel.storage.remote.address import Addresses  # Local data is spared the imports.

    addresses = Addresses()
    return [
        addresses.locate(url[1].lower(), url[2]) if url else local_path(source)
        for source, url in zip(sources, urls, strict=True)
    ]


def _exists(path: Path) -> bool:
    if is_remote(path):
        # Look inside before looking at the parent, which may be vast or out of bounds.
        with suppress(OSError):
            path.iterdir()
    return path.exists()


def _matches(pattern: Path) -> list[Path]:
    if not is_remote(pattern):
        return list(map(Path, glob.glob(str(pattern), recursive=True)))  # noqa: PTH207
    fixed = next(place for place in pattern.parents if not glob.has_magic(str(place)))
    return list(fixed.glob(str(pattern.relative_to(fixed))))
