"""The folder beside a destination that holds a recording until its dataset is whole."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from pathlib import Path

from demoreel.jobs.recording.setup import Setup
from demoreel.model.errors import DemoreelError
from demoreel.storage.durable import read_own_json, replace_json, sync
from demoreel.storage.staging import Staging

SPOOL_VERSION = 1


class Spool:
    """Held under a lock from construction until `release`."""

    def __init__(self, output: Staging) -> None:
        destination = output.destination
        self._output = output
        self._staging = Staging(destination.with_name(f"{destination.name}.recording"))
        self.folder = self._staging.folder
        self.draft = self.folder / "unsaved"
        self._episodes = self.folder / "episodes"
        self._setup_file = self.folder / "recording.json"
        self._closing_file = self.folder / "closing.json"
        self._kept = self.folder / "kept"
        self._lock = ExitStack()
        self._lock.enter_context(self._staging.locked())
        found = self._episodes.iterdir() if self._episodes.is_dir() else ()
        self.saved = sorted((p for p in found if p.name.isdecimal()), key=lambda p: int(p.name))

    def read_setup(self) -> Setup:
        content = read_own_json(self._setup_file)
        try:
            if content["version"] != SPOOL_VERSION:
                raise ValueError(f"it is of version {content['version']}")
            return Setup.from_json(content["setup"])
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise DemoreelError(
                f"{self._setup_file} cannot be read ({error}). Resume with the demoreel that "
                "made it, or move its folder away."
            ) from error

    def keep_draft(self, setup: Setup) -> None:
        """The finished draft goes to the disk, and then becomes an episode in one rename."""
        for path in [*(p for p in self.draft.iterdir() if p.stat().st_size), self.draft]:
            sync(path)
        if not self.saved:
            self._episodes.mkdir(exist_ok=True)
            replace_json(self._setup_file, {"version": SPOOL_VERSION, "setup": setup.to_json()})
            sync(self.folder)
            sync(self.folder.parent)
        number = int(self.saved[-1].name) + 1 if self.saved else 0
        self.saved.append(self.draft.rename(self._episodes / f"{number:06d}"))
        sync(self._episodes)

    def begin_closing(self, episodes: int, kept: Iterable[Path]) -> None:
        """`kept` are files and folders of the dataset being replaced that must outlive it."""
        shutil.rmtree(self._kept, ignore_errors=True)
        self._kept.mkdir()
        for path in kept:
            if path.is_dir() and not path.is_symlink():
                shutil.copytree(path, self._kept / path.name, symlinks=True, copy_function=_link)
            else:
                _link(path, self._kept / path.name)
        replace_json(self._closing_file, {"episodes": episodes, "replaces": self._inode()})
        sync(self.folder)

    def end_closing(self) -> None:
        """The dataset is in place, so the recording goes: its episodes first, and at once."""
        for path in list(self._kept.iterdir()) if self._kept.is_dir() else ():
            if not os.path.lexists(home := self._output.destination / path.name):
                path.rename(home)
        self._episodes.rename(self.folder / "written")
        sync(self.folder)
        self.saved = []
        self._staging.clear()

    def recover(self, count_episodes: Callable[[Path], int]) -> None:
        """After a kill while closing, the episodes are in the dataset or here, and never both."""
        closing = read_own_json(self._closing_file)
        if closing and self.saved:
            replaced = self._inode() not in (None, closing["replaces"])
            with self._output.locked():
                if replaced:
                    self._output.was_published()
                self._output.remove()
            if replaced and count_episodes(self._output.destination) == closing["episodes"]:
                self.end_closing()
            self._closing_file.unlink(missing_ok=True)
        if not self.saved:
            self._staging.clear()

    def release(self) -> None:
        with self._lock:
            # An interrupt may have come between an episode's rename and its being listed.
            if not any(self._episodes.glob("*")):
                self._staging.remove()

    def _inode(self) -> int | None:
        destination = self._output.destination
        return destination.stat().st_ino if destination.exists() else None


def _link(source: str | Path, target: str | Path) -> None:
    try:
        os.link(source, target, follow_symlinks=False)
    except (OSError, NotImplementedError):
        shutil.copy2(source, target, follow_symlinks=False)
