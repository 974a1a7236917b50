"""Compute files' checksums, and check a source against those in its sidecar."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache
from pathlib import Path

from demoreel.model.dataset import Dataset
from demoreel.model.errors import DemoreelError
from demoreel.model.notes import Note
from demoreel.model.wording import natural_order, some_of
from demoreel.sidecar.reader import CHECKSUM_TABLE, SIDECAR_FOLDER, ListedFile, Sidecar
from demoreel.storage.source_file import SourceFile, is_remote

_HASHED_AT_ONCE = 1 << 20
_THREADS = 8
_CHUNK = re.compile(r"chunk-\d+/")
_METADATA = (".json", ".jsonl", ".zarray", ".zattrs", ".md", ".txt")
"""People and tools rewrite these, and their readers notice corruption."""


def sha256_of(file: SourceFile) -> str:
    digest = hashlib.sha256()
    for start in range(0, file.size, _HASHED_AT_ONCE):
        digest.update(file.read(start, min(_HASHED_AT_ONCE, file.size - start)))
    return digest.hexdigest()


def listed_files(dataset: Path) -> list[ListedFile]:
    """Return a dataset's files that have checksums. Opening reports an unreadable sidecar."""
    sidecar = Sidecar.find(dataset)
    try:
        files = sidecar.listed_files if sidecar else {}
    except DemoreelError:
        return []
    whole = not dataset.is_file() or (sidecar and sidecar.data_file)
    return [
        file
        for name, file in files.items()
        if whole or file.path == dataset or name.startswith(f"{SIDECAR_FOLDER}/")
    ]


def check_source(
    dataset: Dataset,
    *,
    always: bool = False,
    skip_bad: bool = False,
    only: Collection[Path] | None = None,
) -> list[Note]:
    """Raise if a data file fails the checksum that was recorded when demoreel wrote it.

    Args:
        always: Check even a selection or a remote source, and refuse a file of another size too.
            Otherwise such a file is taken as rewritten by another tool, and gets a note.
        skip_bad: Return a warning in place of raising, unless `always` is set.
        only: The files to check, if not all.
    """
    is_whole = len(dataset.numbers) >= len(dataset.opened)
    notes = []
    for path in dataset.inputs or [dataset.path]:
        sidecar = Sidecar.find(path) if always or (is_whole and not is_remote(path)) else None
        if sidecar is None:
            continue
        files = [file for file in listed_files(path) if not file.path.name.endswith(_METADATA)]
        files = [file for file in files if only is None or file.path in only]
        with ThreadPoolExecutor(_THREADS) as pool:
            states = list(zip(files, pool.map(_state, files), strict=True))
        failed = [file.path for file, state in states if state == "changed"]
        resized = [file.path for file, state in states if state == "resized"]
        if always:
            failed += resized
        if failed and (always or not skip_bad):
            table = sidecar.root / sidecar.stored_name(CHECKSUM_TABLE)
            raise DemoreelError(
                f"{some_of(list(map(str, failed)), 3)}: the SHA-256 is not the one recorded when "
                "demoreel wrote this dataset. If the file is corrupted, restore it from a good "
                f"copy. If you or a tool changed it on purpose, delete {table}, which holds only "
                "the checksums, and run this again."
            )
        if resized and not skip_bad and sidecar.content["version"] == 1:
            _check_not_replaced(dataset, sidecar, set(resized))
        if changed := [file.name for file in failed + resized]:
            text = f"the source has changed since demoreel wrote it, in {some_of(changed)}"
            notes.append(Note("warning" if failed else "note", text))
    return notes


def _check_not_replaced(dataset: Dataset, sidecar: Sidecar, resized: set[Path]) -> None:
    """Refuse to guess whether an episode is still the one that a version 1 entry describes.

    It may be another if all of its own files have changed, and no deletion explains that.
    """
    if len(dataset.opened or dataset.numbers) < sidecar.count:
        return
    by_folder: dict[tuple[Path, str], list[Path]] = {}
    for name in sorted(sidecar.listed_files, key=natural_order):
        if not name.startswith((f"{SIDECAR_FOLDER}/", "meta/")):
            path = sidecar.listed_files[name].path
            by_folder.setdefault((Path(_CHUNK.sub("", name)).parent, path.suffix), []).append(path)
    columns = [paths for paths in by_folder.values() if len(paths) == sidecar.count > 1]
    table = sidecar.root / sidecar.stored_name(CHECKSUM_TABLE)
    for files in filter(resized.issuperset, zip(*columns, strict=True)):
        raise DemoreelError(
            f"{files[0]} has changed, and this dataset's sidecar is too old to tell whether it "
            f"still holds the same episode. If it does, delete {table}, which holds only the "
            "checksums. If it holds another, restore the file and use `demoreel append` for the "
            "new episode, or delete demoreel.json to do without all that the sidecar adds."
        )


def has_changed(sidecar: Sidecar, path: Path) -> bool:
    """Say whether a file fails its checksum, or the user has given the checksums up."""
    files, file = sidecar.listed_files, SourceFile.find(path)
    listed = next((each for each in files.values() if each.path == path), None)
    return not files or bool(listed and file and _remembered_sha256(file) != listed.sha256)


def find_renamed(files: Sequence[ListedFile]) -> dict[Path, Path]:
    """Return the listed path of each file, among or beside these, that now has another name.

    Renumbering changes the last file, and any renaming the newest. If the last and the newest file
    that can be recognised are in their places, no others are read.
    """
    own, sizes = {file.path: file.sha256 for file in files}, {file.size for file in files}
    by_checksum = {file.sha256: file.path for file in files}

    @cache
    def listed_as(path: Path) -> Path | None:
        file = SourceFile.find(path)
        checksum = sha256_of(file) if file and file.size in sizes else ""
        return path if own.get(path) == checksum else by_checksum.get(checksum)

    folders = {file.path.parent for file in files}
    paths = [
        p for folder in folders for p in folder.glob(f"*{files[0].path.suffix}") if p.is_file()
    ]
    by_name = sorted(paths, key=lambda path: natural_order(str(path)))
    for ordered in (by_name, sorted(by_name, key=lambda path: path.stat().st_ctime_ns)):
        last = next(filter(listed_as, reversed(ordered)), None)
        if last and listed_as(last) != last:
            return {path: old for path in paths if (old := listed_as(path)) and old != path}
    return {}


_remembered_sha256 = lru_cache(maxsize=8)(sha256_of)


def _state(listed: ListedFile) -> str:
    file = SourceFile.find(listed.path)
    if file is None:
        # The reader reports a missing file if it is needed.
        return "absent"
    if file.size != listed.size:
        return "resized"
    return "same" if sha256_of(file) == listed.sha256 else "changed"
