"""Define what a format supplies so that `demoreel.jobs` can write it.

A write is plan, parts, number, finish, commit. Constructing the `Writer` is the format's share of
the plan: it raises if the dataset cannot be written. Writers and finish tasks are pickled to
other processes. Given the same source and options, every step must produce the same bytes,
because any of them may be repeated after a crash.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar

from demoreel.contract.completion import WrittenPart
from demoreel.model.episode import Episode
from demoreel.model.notes import Note
from demoreel.model.provenance import Placement
from demoreel.storage.cloning import copy_file

Advance = Callable[[float], None]
"""A writer calls this to report that a further fraction of its episode is done."""
Step = TypeVar("Step")
_STEPS_PER_REPORT = 64


def reporting(steps: Iterable[Step], report: Callable[[int], None]) -> Iterator[Step]:
    """Yield the steps, and now and then tell `report` how many more are done."""
    count = 0
    for count, step in enumerate(steps, 1):
        yield step
        if count % _STEPS_PER_REPORT == 0:
            report(_STEPS_PER_REPORT)
    report(count % _STEPS_PER_REPORT)


class Added(NamedTuple):
    detail: Any
    """These small JSON values come back in the completion record."""
    notes: Sequence[Note]


class PartWriter(Protocol):
    def add(self, episode: Episode, advance: Advance) -> Added:
        """Store an episode of one step or more, in bounded memory.

        After a `DamagedDataError` the part must still take the next episode.
        """


class Finished(NamedTuple):
    files: Sequence[str]
    """The names are relative to the output's root."""
    result: Any = None
    """The commit gets these JSON values."""


class FinishTask(Protocol):
    @property
    def name(self) -> str:
        """Return a unique name, which is the same in every run of one plan."""

    @property
    def reads(self) -> Collection[Path]:
        """Return the part files that it needs. One that no unfinished task needs is deleted."""

    def run(self, root: Path) -> Finished: ...


class Numbering(Protocol):
    @property
    def tasks(self) -> Sequence[FinishTask]:
        """Return the tasks, in an order that lets part files be deleted early."""

    def commit(
        self, root: Path, results: Mapping[str, Any], splits: Mapping[str, Sequence[int]]
    ) -> Sequence[Note]:
        """Write the metadata, the file that marks a dataset last. `results` is by task name."""


class Writer(Protocol):
    @property
    def placements(self) -> Sequence[Placement]:
        """Return where each field goes. One place must hold it exactly, unless it is a camera.

        Fields of the kind `sidecar`, episode attributes and final observations are stored in the
        sidecar for every writer, and are back in the episodes when the output is opened.
        """

    @property
    def notes(self) -> Sequence[Note]:
        """Return all that the user should know beforehand, with the dataset's own notes."""

    @property
    def versions(self) -> str:
        """Return the versions of the libraries whose output must not be mixed in one dataset."""

    def estimate_step_bytes(self, episode: Episode) -> float: ...

    def open_part(self, folder: Path) -> AbstractContextManager[PartWriter]: ...

    def number(self, parts: Sequence[WrittenPart]) -> Numbering: ...


@dataclass(frozen=True)
class MoveFiles:
    """This task puts finished part files in place. Its result is their size."""

    name: str
    files: Mapping[str, Path]

    @property
    def reads(self) -> list[Path]:
        return list(self.files.values())

    def run(self, root: Path) -> Finished:
        for name, source in self.files.items():
            target = root / name
            target.parent.mkdir(parents=True, exist_ok=True)
            target.unlink(missing_ok=True)
            try:
                target.hardlink_to(source)
            except OSError:
                copy_file(source, target)
        return Finished(list(self.files), sum(path.stat().st_size for path in self.reads))
