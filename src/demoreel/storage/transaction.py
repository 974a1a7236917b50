"""Change some files of a folder atomically, and leave the others alone.

A transaction is a folder that holds the new files and an intent record. It is committed by one
rename, which moves it into the dataset's folder as `PENDING`. From then on any process can finish
it, by renames alone:

1. Each marker, a file that the format's readers cannot do without, is replaced by a notice.
2. The files that are deleted, replaced or moved go into `old`.
3. The new and the moved files take their places, and the markers come last.
"""

from __future__ import annotations

import os
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from demoreel.model.errors import DemoreelError
from demoreel.storage.durable import read_own_json, replace_json, sync

PENDING = ".demoreel-change"
INTENT_VERSION = 1
NOTICE = b"demoreel is changing this dataset. If it was stopped, `demoreel info` finishes.\n"


@dataclass(frozen=True)
class Change:
    """This says what happens to a dataset's files, besides the arrival of the staged ones."""

    delete: Collection[Path] = ()
    """These files go, or a new file may replace them. No other file is ever replaced."""
    move: Mapping[Path, Path] = field(default_factory=dict)
    """This maps old paths to new ones. Moves may form chains and cycles."""
    markers: Sequence[Path] = ()
    """These are the markers of the old dataset, then those of the new one."""


@dataclass(frozen=True)
class Intent:
    """An intent lists the renames of a transaction, relative to the dataset's folder."""

    markers: list[str]
    leaving: list[str]
    arriving: list[tuple[str, str]]
    """Each pair is a path in the transaction's folder and its destination."""
    outcome: Any
    version: int = INTENT_VERSION


def plan_renames(home: Path, staged: Mapping[Path, Path], change: Change, outcome: Any) -> Intent:
    """Return the renames of a change, or raise if it would fail or harm another file.

    Args:
        home: The dataset's folder.
        staged: The destination of each new file or folder, and its path below `new`.
    """
    going = {*change.delete, *change.move}
    leaving = dict.fromkeys(filter(os.path.lexists, sorted(going)))
    for target in [*staged, *change.move.values()]:
        if _is_in_the_way(target, home, going):
            raise not_the_datasets(target)
        if os.path.lexists(target):
            leaving[target] = None
    # Nothing is written through a link, since other datasets may share what it leads to.
    markers = [m for m in dict.fromkeys(change.markers[::-1]) if going.isdisjoint(m.parents)][::-1]
    kept = [marker for marker in markers if marker not in leaving and marker.is_file()]
    leaving |= dict.fromkeys(kept)
    check_permissions(home, [*leaving, *staged, *change.move.values()], going)
    slots = {path: f"old/{index}" for index, path in enumerate(leaving)}
    arriving = {target: f"new/{source}" for target, source in staged.items()}
    arriving |= {target: slots[source] for source, target in change.move.items()}
    arriving |= {marker: slots[marker] for marker in kept}
    last = {marker: index for index, marker in enumerate(markers)}

    def name(path: Path) -> str:
        return os.path.relpath(path, home)

    return Intent(
        [name(marker) for marker in markers],
        [name(path) for path in leaving],
        [(arriving[path], name(path)) for path in sorted(arriving, key=lambda p: last.get(p, -1))],
        outcome,
    )


def check_permissions(home: Path, paths: Iterable[Path], going: Collection[Path] = ()) -> None:
    """Raise unless these paths can be created and removed."""
    for folder in sorted({path.parent for path in paths}):
        for place in (folder, *folder.parents):
            if place != home and place.is_relative_to(home) and place.is_symlink():
                if place not in going:
                    raise DemoreelError(
                        f"{place} is a link, and other datasets may share what it leads to, so "
                        "nothing was changed. Write the result to a new folder instead."
                    )
                folder = place.parent
        while folder in going or not folder.is_dir():
            folder = folder.parent
        if not os.access(folder, os.W_OK | os.X_OK):
            raise DemoreelError(
                f"{folder} is write-protected, so nothing was changed. Make the dataset writable "
                "with `chmod -R u+w`, or write the result to a new folder."
            )


def not_the_datasets(path: Path) -> DemoreelError:
    return DemoreelError(
        f"{path} is no part of the dataset that is there, and the new dataset needs its place, so "
        "nothing was changed. Move it away, then run the same command again."
    )


def _is_in_the_way(target: Path, home: Path, going: Collection[Path]) -> bool:
    above = [place for place in target.parents if place.is_relative_to(home)]
    if any(place in going for place in (target, *above)):
        return False
    if file := next((p for p in above if os.path.lexists(p) and not p.is_dir()), None):
        raise not_the_datasets(file)
    return any(path not in going for path in files_below(target))


def files_below(path: Path) -> Iterator[Path]:
    """Yield `path` if it is a file or a link, and otherwise every file and link below it."""
    if path.is_symlink() or path.is_file():
        yield path
    elif path.is_dir():
        for child in path.iterdir():
            yield from files_below(child)


class Transaction:
    """This is a committed change. Every step can be repeated, and the caller holds the lock."""

    def __init__(self, home: Path, outside: Collection[Path]) -> None:
        """`outside` are the only paths beyond `home` that the intent record may name."""
        self.folder = home / PENDING
        self._home = home
        self._emptied = self.folder / "emptied"
        try:
            self.intent = intent = Intent(**read_own_json(self.folder / "intent.json"))
            if intent.version != INTENT_VERSION:
                raise ValueError(f"it is of version {intent.version}")
            self._markers = [_inside(home, name, outside) for name in intent.markers]
            self._leaving = {
                _inside(home, name, outside): self.folder / f"old/{index}"
                for index, name in enumerate(intent.leaving)
            }
            self._arriving = {
                _inside(home, name, outside): _inside(self.folder, source, ())
                for source, name in intent.arriving
            }
        except (TypeError, ValueError) as error:
            raise DemoreelError(
                f"{self.folder} holds an unfinished change that cannot be read ({error}). Finish "
                "it with the demoreel that began it."
            ) from error

    @staticmethod
    def prepare(folder: Path, intent: Intent) -> None:
        """Create a transaction's folder, which then lacks only `new`."""
        (folder / "old").mkdir(parents=True)
        replace_json(folder / "intent.json", asdict(intent))

    def apply(self) -> None:
        if not self._emptied.exists():
            self._empty()
            self._sync()
            self._emptied.touch()
            sync(self.folder)
        waiting = {path: new for path, new in self._arriving.items() if os.path.lexists(new)}
        for path in [path for path in waiting if path not in self._markers]:
            self._place(waiting[path], path)
        self._sync()
        for marker in self._markers:
            if marker in waiting:
                self._place(waiting[marker], marker)
            elif marker not in self._arriving:
                marker.unlink(missing_ok=True)
        self._sync()
        self._remove_empty_folders([*self._leaving, *self._markers])

    def undo(self) -> None:
        """Bring the old files back. If this is killed, `apply` can still finish the change."""
        if self._emptied.exists():
            for path, new in reversed(self._arriving.items()):
                if not os.path.lexists(new):
                    path.rename(new)
                    if path in self._markers:
                        self._post_notice(path)
            self._emptied.unlink()
        self._remove_empty_folders(self._arriving)
        for marker in self._markers:
            if marker not in self._leaving:
                marker.unlink(missing_ok=True)
        for path in sorted(self._leaving, key=lambda path: (path in self._markers, path)):
            if os.path.lexists(self._leaving[path]):
                path.parent.mkdir(parents=True, exist_ok=True)
                self._leaving[path].replace(path)
        self._remove_empty_folders(self._markers)
        self._sync()

    def _empty(self) -> None:
        for marker in self._markers:
            old = self._leaving.get(marker)
            if old and not os.path.lexists(old):
                try:
                    # With a second link, the marker is never absent. lerobot would download it.
                    os.link(marker, old, follow_symlinks=False)
                except (OSError, NotImplementedError):
                    marker.rename(old)
            self._post_notice(marker)
        self._sync()
        for path, old in self._leaving.items():
            if not os.path.lexists(old) and os.path.lexists(path):
                self._check_unlinked(path)
                path.rename(old)

    def _post_notice(self, marker: Path) -> None:
        self._check_unlinked(marker)
        marker.parent.mkdir(parents=True, exist_ok=True)
        draft = self.folder / "notice"
        draft.unlink(missing_ok=True)
        draft.write_bytes(NOTICE)
        draft.replace(marker)

    def _place(self, new: Path, path: Path) -> None:
        self._check_unlinked(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        old = self._leaving.get(path)
        if old == new:
            # Readers that have the dataset open tell by a marker's time that it has changed.
            with suppress(OSError):
                os.utime(new, follow_symlinks=False)
        elif old and all(file.is_file() and not file.is_symlink() for file in (old, new)):
            with suppress(OSError):
                shutil.copymode(old, new)
        new.replace(path)

    def _check_unlinked(self, path: Path) -> None:
        """Refuse a path behind a link, since a downloaded dataset may bring any intent record."""
        if path.is_relative_to(self._home) and path.parent.resolve() != path.parent:
            raise DemoreelError(f"{path} lies behind a link, so {self.folder} is not applied.")

    def _remove_empty_folders(self, paths: Iterable[Path]) -> None:
        folders = {folder for path in paths for folder in path.parents}
        for folder in sorted(folders, reverse=True):
            if folder != self._home and folder.is_relative_to(self._home):
                with suppress(OSError):
                    folder.rmdir()

    def _sync(self) -> None:
        paths = [*self._leaving, *self._arriving, *self._markers]
        for folder in {self.folder / "old", *(path.parent for path in paths)}:
            if folder.is_dir():
                sync(folder)


def _inside(folder: Path, name: str, outside: Collection[Path]) -> Path:
    path = Path(os.path.normpath(folder / name))
    own = folder.name == PENDING
    if path not in outside and folder not in path.parents:
        raise ValueError(f"it names {name}, which lies outside the dataset")
    if own and any(place.resolve() != place for place in (path.parent, folder / "old")):
        raise ValueError(f"it names {name}, which lies behind a link")
    return path
