"""Lock a destination, and stage its new files in a folder beside it."""

from __future__ import annotations

import errno
import fcntl
import os
import shutil
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from demoreel.model.errors import DemoreelError
from demoreel.storage.durable import read_own_json, replace_json, sync
from demoreel.storage.source_file import close_files
from demoreel.storage.transaction import PENDING, Change, Transaction, files_below, plan_renames

SUFFIX = ".demoreel-partial"
_LOCK, _QUEUE = _LOCKS = "lock", "queue"
_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)
_STAMPED_FILES = 8
_LONGEST_WAIT_SECONDS = 600


class BusyError(DemoreelError):
    """Another process holds the destination's lock."""


class Staging:
    """This class takes a destination's lock, and commits `output` to it as one transaction.

    Example:
        with staging.locked():
            if (result := staging.outcome(command)) is None:
                ...  # Write and flush the new files below staging.output.
                staging.commit(Change(delete=old_files, markers=markers), command, result)
            staging.clear()
    """

    def __init__(self, destination: Path, single_file: bool = False) -> None:
        """A single file is staged in `output` under its own name. All else there goes beside it."""
        self.destination = destination
        stem = f"{destination}/.work" if _works_inside(destination) else str(destination)
        self.folder = Path(stem + SUFFIX)
        self.recording = Path(f"{stem}.recording{SUFFIX}")
        """A recorder keeps its episodes here. A change may delete `episodes` in there."""
        self.output = self.folder / "output"
        self.staged_dataset = self.output / destination.name if single_file else self.output
        self.home = beside_file(destination) if single_file else destination
        self._single_file = single_file
        self._prepared = self.folder / "change"
        self._outcome_file = Path(f"{stem}.done{SUFFIX}")
        self._is_held = self._is_reported = False

    @contextmanager
    def locked(
        self, shared: bool = False, on_wait: Callable[[], None] | None = None
    ) -> Iterator[None]:
        """Hold the destination, after finishing any change that a killed process had committed.

        The system drops the lock however the process ends. Nested use of one object is allowed.

        Args:
            on_wait: If given, it is called and the lock is waited for. Otherwise `BusyError`.
        """
        if self._is_held:
            yield
            return
        self._is_reported = False
        with self._hold(_LOCK, fcntl.LOCK_SH if shared else fcntl.LOCK_EX, on_wait):
            self._is_held = True
            try:
                if not shared:
                    self._recover()
                yield
            finally:
                self._is_held = False
                if not shared:
                    close_files()
                    self._remove_if_empty()
        if self._is_reported:
            # This is the last operation, so a command that is killed before it is never redone.
            self._outcome_file.unlink(missing_ok=True)

    @contextmanager
    def one_at_a_time(self) -> Iterator[None]:
        """Wait for a turn, among processes that are about to share the folder."""
        with self._hold(_QUEUE, fcntl.LOCK_EX, lambda: None):
            yield

    def final_path(self, staged: Path) -> Path:
        """Return where a file below `output` will lie."""
        if staged == self.staged_dataset:
            return self.destination
        return self.home / staged.relative_to(self.output)

    def commit(self, change: Change, command: str, result: Any) -> None:
        """Move the files of `output`, which must have been flushed, into the destination.

        Args:
            command: Text that identifies the command, whatever state the dataset is in.
            result: JSON values, which `outcome` returns if the command is killed and run again.

        Raises:
            DemoreelError: Before anything changes, if a folder is write-protected or a new file
                would replace one that `change` does not delete.
        """
        for folder, _, _ in os.walk(self.output):
            sync(Path(folder))
        newest = sorted(files_below(self.output), key=lambda path: -path.lstat().st_mtime_ns)
        stamps = {
            os.path.relpath(self.final_path(path), self.home): _stamp(path)
            for path in newest[:_STAMPED_FILES]
        }
        outcome = {"command": command, "result": result, "stamps": stamps}
        if self._single_file or change.delete or os.path.lexists(self.destination):
            self._commit_files(change, outcome)
        else:
            self._write_outcome(outcome)
            self.output.rename(self.destination)
        sync(self.destination.parent)
        self._is_reported = True

    def outcome(self, command: str) -> Any:
        """Return the result of `command` if it was killed after it had committed, or else None."""
        stored = read_own_json(self._outcome_file)
        if not isinstance(stored, dict) or stored.get("command") != command:
            return None
        for name, stamp in stored["stamps"].items():
            if _stamp(Path(os.path.normpath(self.home / name))) != stamp:
                return None
        self._is_reported = True
        return stored["result"]

    def forget_outcome(self) -> None:
        """Drop the record of the last command, as the lock is released."""
        self._is_reported = True

    @property
    def has_work(self) -> bool:
        """Say whether an earlier command has left work here, or was killed as it ended."""
        return self._outcome_file.exists() or bool(self._entries())

    def clear(self) -> None:
        """Delete the work. The folder itself goes when the lock is released."""
        for entry in self._entries():
            if entry.is_dir() and not entry.is_symlink():
                shutil.rmtree(entry)
            else:
                entry.unlink()

    def _commit_files(self, change: Change, outcome: dict[str, Any]) -> None:
        needed = {folder for p in (*change.markers, *change.move.values()) for folder in p.parents}
        staged = dict(self._arrivals(self.output, needed))
        intent = plan_renames(self.home, staged, change, outcome)
        Transaction.prepare(self._prepared, intent)
        self.output.rename(self._prepared / "new")
        sync(self._prepared)
        try:
            self.home.mkdir(exist_ok=True)
            self._prepared.rename(self.home / PENDING)
            sync(self.home)
            transaction = self._transaction()
            try:
                transaction.apply()
            except BaseException:
                transaction.undo()
                transaction.folder.rename(self._prepared)
                raise
        finally:
            self._withdraw()
        self._retire(transaction)

    def _arrivals(self, folder: Path, needed: set[Path]) -> Iterator[tuple[Path, Path]]:
        """Yield each destination and staged path. A new folder arrives whole, in one rename."""
        for staged in sorted(folder.iterdir()):
            target = self.final_path(staged)
            is_there = target.is_dir() and not target.is_symlink()
            if staged.is_dir() and (is_there or target in needed or target.is_symlink()):
                yield from self._arrivals(staged, needed)
            else:
                yield target, staged.relative_to(self.output)

    def _transaction(self) -> Transaction:
        return Transaction(self.home, (self.destination, self.recording / "episodes"))

    def _retire(self, transaction: Transaction) -> None:
        self._write_outcome(transaction.intent.outcome)
        transaction.folder.rename(self.folder / "applied")
        sync(self.home)
        shutil.rmtree(self.folder / "applied")

    def _write_outcome(self, outcome: Any) -> None:
        replace_json(self.folder / "outcome.json", outcome)
        (self.folder / "outcome.json").replace(self._outcome_file)

    def _withdraw(self) -> None:
        """Take back the new files of a transaction that was not committed."""
        if (self._prepared / "new").exists():
            (self._prepared / "new").rename(self.output)
        shutil.rmtree(self._prepared, ignore_errors=True)

    def _recover(self) -> None:
        self._withdraw()
        shutil.rmtree(self.folder / "applied", ignore_errors=True)
        self._restore_replaced()
        # The killed command may have written a single file where this one writes a folder.
        for single_file in (False, True):
            other = Staging(self.destination, single_file)
            if (other.home / PENDING).exists():
                transaction = other._transaction()
                transaction.apply()
                other._retire(transaction)

    def _restore_replaced(self) -> None:
        """Put back a folder that version 0.1 moved aside, which may be the user's only copy."""
        replaced = self.folder / "replaced"
        if not replaced.exists():
            return
        is_file = self.destination.is_file()
        home = beside_file(self.destination) if is_file else self.destination
        if is_file and self.output.exists() and not (self.output / self.destination.name).exists():
            self.output.rename(home)
        replaced.rename(home.with_name(f"{home.name}.replaced") if home.exists() else home)

    def _entries(self) -> list[Path]:
        entries = self.folder.iterdir() if self.folder.is_dir() else ()
        return [entry for entry in entries if entry.name not in _LOCKS]

    def _remove_if_empty(self) -> None:
        if not self._entries():
            for name in (_QUEUE, _LOCK):
                (self.folder / name).unlink(missing_ok=True)
            with suppress(OSError):
                self.folder.rmdir()

    @contextmanager
    def _hold(self, name: str, kind: int, on_wait: Callable[[], None] | None) -> Iterator[None]:
        path = self.folder / name
        while True:
            self.folder.parent.mkdir(parents=True, exist_ok=True)
            make_as_private(self.folder, self.destination)
            try:
                # NFS wants a file open for reading to share its lock, and for writing to own it.
                lock = path.open("a+b")
            except FileNotFoundError:
                continue
            with lock:
                try:
                    fcntl.flock(lock, kind | fcntl.LOCK_NB)
                except BlockingIOError:
                    if on_wait is None:
                        raise BusyError(
                            f"Another demoreel process is writing {self.destination}. "
                            "Wait for it, or stop it and run this command again."
                        ) from None
                    on_wait()
                    fcntl.flock(lock, kind)
                except OSError as error:
                    # Some cluster file systems have no locks. That should not stop the work.
                    if error.errno not in _NO_LOCKS:
                        raise
                # The last holder removes the file, so only a lock on the present one counts.
                if _is_at(lock.fileno(), path):
                    yield
                    return


def finish_pending_change(path: Path) -> None:
    """Finish a committed change to the dataset at `path`, or wait while its writer does."""
    for place in (path, path.parent):
        staging = Staging(place) if place.name else None
        traces = (place / PENDING, beside_file(place) / PENDING) if staging else ()
        deadline = time.monotonic() + _LONGEST_WAIT_SECONDS
        while staging and any(map(os.path.exists, (*traces, staging.folder / "replaced"))):
            try:
                with staging.locked():
                    pass
            except BusyError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.05)
            except OSError as error:
                raise DemoreelError(
                    f"A change to {place} was interrupted, and cannot be finished here "
                    f"({error.strerror}). Run `demoreel info` on it as a user who may write there."
                ) from error


def make_as_private(folder: Path, destination: Path) -> None:
    """Create a folder for work on `destination`, which admits nobody whom that keeps out."""
    mode = stat.S_IMODE(destination.stat().st_mode) if destination.exists() else 0o777
    with suppress(FileExistsError):
        folder.mkdir(mode | 0o700 | (mode & 0o044) >> 2)


def beside_file(dataset: Path) -> Path:
    """Return the folder for all that accompanies a dataset which is a single file."""
    return dataset.with_name(f"{dataset.name}.demoreel")


def holds_anything(path: Path) -> bool:
    """Return False for a path that is absent, or a folder with nothing but work in progress."""
    if not path.is_dir():
        return path.exists()
    return any(not entry.name.endswith(SUFFIX) for entry in path.iterdir())


def free_bytes(path: Path) -> int:
    """Return the free space on the disk that would hold `path`."""
    return shutil.disk_usage(next(place for place in (path, *path.parents) if place.exists())).free


def _works_inside(destination: Path) -> bool:
    """Say whether to stage inside, as at a mount point or below a read-only folder."""
    if not destination.is_dir() or os.path.lexists(f"{destination}{SUFFIX}"):
        return False
    is_begun = os.path.lexists(destination / f".work{SUFFIX}")
    return is_begun or os.path.ismount(destination) or not os.access(destination.parent, os.W_OK)


def _stamp(path: Path) -> list[int] | None:
    with suppress(OSError):
        status = path.lstat()
        return [status.st_size, status.st_mtime_ns]
    return None


def _is_at(descriptor: int, path: Path) -> bool:
    with suppress(OSError):
        return os.path.samestat(os.fstat(descriptor), path.stat())
    return False
