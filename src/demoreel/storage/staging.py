"""The folder beside a destination in which an output grows until it is whole."""

from __future__ import annotations

import errno
import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from demoreel.model.errors import DemoreelError
from demoreel.storage.durable import sync

SUFFIX = ".demoreel-partial"
_LOCK, _QUEUE = _LOCKS = "lock", "queue"


class Staging:
    """Every change to the destination is one rename, so a kill leaves it whole or absent."""

    def __init__(self, destination: Path, single_file: bool = False) -> None:
        """A single file is staged in `output` under its own name. All else there goes beside it."""
        self.destination = destination
        self.folder = destination.with_name(destination.name + SUFFIX)
        self.output = self.folder / "output"
        self.staged_dataset = self.output / destination.name if single_file else self.output
        self._replaced = self.folder / "replaced"
        self._single_file = single_file
        self._home = beside_file(destination) if single_file else destination

    def locked(self, shared: bool = False) -> AbstractContextManager[None]:
        """Create the folder and hold it. The system drops the lock however the process ends."""
        return self._hold(_LOCK, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)

    def one_at_a_time(self) -> AbstractContextManager[None]:
        """Wait for a turn, among processes that are about to share the folder."""
        return self._hold(_QUEUE, fcntl.LOCK_EX)

    @contextmanager
    def _hold(self, name: str, operation: int) -> Iterator[None]:
        self.folder.mkdir(parents=True, exist_ok=True)
        # NFS wants a file open for reading to share its lock, and for writing to own it.
        with (self.folder / name).open("a+b") as lock:
            try:
                fcntl.flock(lock, operation)
            except BlockingIOError:
                raise DemoreelError(
                    f"Another demoreel process is writing {self.destination}. "
                    "Wait for it, or stop it and run this command again."
                ) from None
            except OSError as error:
                # Some cluster file systems have no locks. That should not stop the work.
                if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
                    raise
            yield

    def publish(self) -> None:
        """Move the output into place. What was there goes only now, and is deleted later."""
        for folder, _, _ in os.walk(self.output):
            sync(Path(folder))
        if holds_anything(self._home):
            shutil.rmtree(self._replaced, ignore_errors=True)
            self._home.rename(self._replaced)
        try:
            if self._single_file:
                self.staged_dataset.replace(self.destination)
            self.output.rename(self._home)
        except BaseException:
            self._restore_replaced()
            raise
        sync(self.destination.parent)

    def was_published(self) -> bool:
        """Asked of a complete output. Moves what a kill has left behind a single file."""
        if self.staged_dataset.exists() or not self.destination.exists():
            return False
        if self.output.exists():
            shutil.rmtree(self._home, ignore_errors=True)
            self.output.rename(self._home)
        return True

    def clear(self, last: Path | None = None) -> None:
        """Delete the work, and the file `last` once all else is gone."""
        self._restore_replaced()
        for entry in sorted(self.folder.iterdir(), key=lambda entry: entry == last):
            if entry.is_dir():
                shutil.rmtree(entry)
            elif entry.name not in _LOCKS:
                entry.unlink()

    def remove(self, last: Path | None = None) -> None:
        self.clear(last)
        for name in _LOCKS:
            (self.folder / name).unlink(missing_ok=True)
        with suppress(OSError):
            self.folder.rmdir()

    def _restore_replaced(self) -> None:
        if self._replaced.exists() and not self._home.exists():
            self._replaced.rename(self._home)


def beside_file(dataset: Path) -> Path:
    """The folder for all that accompanies a dataset which is a single file."""
    return dataset.with_name(f"{dataset.name}.demoreel")


def holds_anything(path: Path) -> bool:
    """False for a path that is absent or an empty folder."""
    return any(path.iterdir()) if path.is_dir() else path.exists()


def free_bytes(path: Path) -> int:
    """On the disk that would hold `path`."""
    return shutil.disk_usage(next(place for place in (path, *path.parents) if place.exists())).free
