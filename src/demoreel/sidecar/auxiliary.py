"""Choose the auxiliary files that travel with a dataset, and copy them into an output."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from demoreel.contract.auxiliary_files import (
    BEFORE_EDIT,
    MAX_AUXILIARY_FILES,
    is_known,
    is_read_in,
    refers_to_episodes,
    why_left_out,
)
from demoreel.model.dataset import Dataset
from demoreel.model.errors import UsageError
from demoreel.model.notes import Note
from demoreel.model.wording import some_of
from demoreel.sidecar.checksums import sha256_of
from demoreel.sidecar.reader import AUXILIARY_FILES, SIDECAR_FOLDER, Sidecar
from demoreel.storage.cloning import copy_file
from demoreel.storage.containment import is_plain_relative
from demoreel.storage.source_file import SourceFile
from demoreel.storage.staging import beside_file


def with_auxiliary_files(
    dataset: Dataset, sidecar: Sidecar | None, keep_files: Sequence[str]
) -> Dataset:
    """Keep the known files and those that `keep_files` matches, and name the rest in a note."""
    supplied = _supplied(dataset, sidecar) if sidecar and dataset.side_files else ()
    # Beside a dataset that is one file, a reader offers only the files that it reads itself.
    offered = {n: p for n, p in dataset.side_files.items() if n not in supplied}
    known = {n: p for n, p in offered.items() if dataset.path.is_file() or is_known(n)}
    stored, private = sidecar.auxiliary_files() if sidecar else ({}, {})
    chosen = dict(_matching(dataset, private, keep_files))
    files = stored | known | chosen
    others = sorted({_shown(name, path) for name, path in offered.items() if name not in files})
    others += [AUXILIARY_FILES + name for name in private if name not in files]
    text = (
        f"these are no part of the dataset, so they are not copied: {some_of(others)} "
        "(override: --keep-files GLOB)"
    )
    notes = [Note("note", text, "other-files")] if others else []
    return replace(dataset, side_files=files, notes=(*dataset.notes, *notes))


def _supplied(dataset: Dataset, sidecar: Sidecar) -> list[str]:
    """Return the files that the format's writer made up, unless someone has changed them since."""
    listed = {file.path: file for file in sidecar.listed_files.values()}
    return [
        name
        for name, path in dataset.side_files.items()
        if path in listed and name not in sidecar.content.get("written_back", ())
        if (file := SourceFile.find(path)) and sha256_of(file) == listed[path].sha256
    ]


def _shown(name: str, path: Path) -> str:
    top = name.partition("/")[0]
    is_folder = top != "meta" and (top != name or path.is_dir())
    return f"{top}/" if is_folder else name


def _matching(
    dataset: Dataset, private: Mapping[str, Path], patterns: Sequence[str]
) -> Iterator[tuple[str, Path]]:
    folder = dataset.folder
    for given in patterns:
        pattern = given.removeprefix("./").rstrip("/")
        if not pattern or not is_plain_relative(pattern):
            raise UsageError(f"--keep-files takes names inside {folder}, and {given} is not one.")
        found = {n: path for n, path in private.items() if PurePosixPath(n).match(pattern)}
        for match in sorted(folder.glob(pattern)):
            for path in sorted(match.rglob("*")) if match.is_dir() else [match]:
                if path.is_dir() or not _is_auxiliary(dataset, path, pattern):
                    continue
                if reason := why_left_out(folder, path):
                    raise UsageError(f"--keep-files cannot carry {path}: {reason}.")
                found[path.relative_to(folder).as_posix()] = path
        if not 0 < len(found) <= MAX_AUXILIARY_FILES:
            raise UsageError(
                f"--keep-files {given} matches {len(found):,} files in {folder}. "
                f"It must match between 1 and {MAX_AUXILIARY_FILES:,}."
            )
        yield from found.items()


def _is_auxiliary(dataset: Dataset, path: Path, pattern: str) -> bool:
    """Say whether a match may be carried. A pattern such as `*` must not take in the data."""
    if dataset.path.is_file():
        return path != dataset.path and not path.is_relative_to(beside_file(dataset.path))
    is_named = not set(pattern.partition("/")[0]) & set("*?[")
    return is_named or not set(dataset.side_files.values()).isdisjoint([path, *path.parents])


def copy_auxiliary_files(
    files: Mapping[str, Path], root: Path, home: Path | None, native: bool, renumbered: bool
) -> None:
    """Copy files into the sidecar, or to `home` where this format's trainers read them there.

    A file that the format's writer has already put in `home` is not stored twice, so that
    deleting it deletes it.
    """
    for name, source in files.items():
        if home and (home / name).exists():
            continue
        name = BEFORE_EDIT + name if renumbered and refers_to_episodes(name) else name
        goes_home = home and native and is_read_in(home, name)
        # A rename puts it in `home`, so that a file that exists there is whole.
        copy = root / (f"{SIDECAR_FOLDER}/copy.tmp" if goes_home else AUXILIARY_FILES + name)
        copy_file(source, copy)
        if home and goes_home:
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            copy.replace(home / name)
