"""Find ROS logs and the files of each, without importing their reader."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from demoreel.model.wording import natural_order

BAG_METADATA = "metadata.yaml"
_LOG_FILE = re.compile(r"([^.].*)\.(?:(mcap|db3)(?:\.zstd)?|(bag)(?:\.active)?)", re.IGNORECASE)
_DEEPEST = 4


@dataclass(frozen=True)
class Log:
    """A log is one recording: a file, or a rosbag2 folder whose files follow one another."""

    path: Path
    files: tuple[Path, ...]


def container_of(path: Path) -> str | None:
    """Return `mcap`, `db3` or `bag`, going by the name."""
    match = _LOG_FILE.fullmatch(path.name)
    return (match[2] or match[3]).lower() if match else None


def find_logs(path: Path, depth: int = _DEEPEST) -> Iterator[Log]:
    """Yield the logs at or below `path`, sorted by name with numbers by value."""
    if not path.is_dir():
        if container_of(path):
            yield Log(path, (path,))
        return
    entries = _entries(path)
    if files := _bag_files(path, entries):
        yield Log(path, files)
    elif depth:
        for entry in entries:
            yield from find_logs(entry, depth - 1)


def _entries(folder: Path) -> list[Path]:
    visible = (entry for entry in folder.iterdir() if not entry.name.startswith("."))
    return sorted(visible, key=lambda entry: natural_order(entry.name))


def _bag_files(folder: Path, entries: list[Path]) -> tuple[Path, ...]:
    names = {entry.name for entry in entries}
    # Playing a compressed bag leaves an unpacked copy beside each file.
    files = tuple(
        entry
        for entry in entries
        if container_of(entry) in ("mcap", "db3")
        and not (entry.suffix == ".zstd" and entry.stem in names)
    )
    if files and BAG_METADATA in names:
        return files if b"rosbag2_bagfile_information" in _start_of(folder / BAG_METADATA) else ()
    # A crash leaves no metadata.yaml. Without it, `runs/runs_0.mcap` and `runs/runs_1.mcap` may as
    # well be two recordings, so each file stays a log of its own.
    return ()


def _start_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4096)


def holds_dataset(path: Path) -> bool:
    with suppress(PermissionError):
        return next(find_logs(path), None) is not None
    return False


def list_files(path: Path) -> Iterator[Path]:
    for log in find_logs(path):
        yield from log.files
        if log.path not in log.files:
            yield log.path / BAG_METADATA
