"""What a format supplies so that a change in place can keep some of a dataset's files.

A change runs the steps of an ordinary write. A format's `Updater` leaves out of them whatever
the stored files already hold. A format without one is written whole.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from demoreel.contract.completion import WrittenPart
from demoreel.contract.writer import Added, Advance, FinishTask, Numbering, Writer
from demoreel.model.dataset import Dataset
from demoreel.model.episode import Episode
from demoreel.model.notes import Note


@dataclass(frozen=True, slots=True)
class EpisodeChange:
    """How an episode of the result differs from the stored dataset. By default it is new."""

    previous: int | None = None
    """The number of the stored episode that it was made from."""
    length: int | None = None
    """Its steps, where they may differ from those of the stored episode."""
    same_fields: Mapping[str, str] = field(default_factory=dict)
    """For each field whose values are already stored, the name that they are stored under."""
    same_content: bool = False
    """Whether its fields, their names, its attributes and its final observation are as stored."""
    same_labels: bool = False

    @property
    def unchanged(self) -> bool:
        return self.same_content and self.same_labels


@dataclass(frozen=True)
class Change:
    root: Path
    """The folder that an ordinary write of this dataset would have made."""
    stored: Dataset
    dataset: Dataset
    """What the files are to hold."""
    episodes: Sequence[EpisodeChange]
    """One for each episode of `dataset`."""

    def name_of(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()


@dataclass(frozen=True)
class FilePlan:
    """What happens to the format's files, by their names below `Change.root`."""

    kept: Mapping[str, str]
    """For each file that stays as it is, its present name by its new one."""
    deleted: frozenset[str] = frozenset()
    """For a dry run, the files that go without being written again."""
    used: frozenset[str] | None = None
    """The files that the dataset is read from, if its folder may hold others of the same kind."""


class UpdateNumbering(Numbering, Protocol):
    def file_plan(self) -> FilePlan:
        """Return the plan. After the commit, it also keeps the metadata that did not change."""


@dataclass(frozen=True)
class PartialNumbering:
    """An ordinary numbering's metadata, with only the tasks whose files change."""

    whole: Numbering
    tasks: Sequence[FinishTask]
    plan: FilePlan

    def commit(
        self, root: Path, results: Mapping[str, Any], splits: Mapping[str, Sequence[int]]
    ) -> Sequence[Note]:
        return self.whole.commit(root, results, splits)

    def file_plan(self) -> FilePlan:
        return self.plan


class Updater(Protocol):
    @property
    def writer(self) -> Writer:
        """Return the writer whose parts take whatever is new."""

    def plan_files(self) -> FilePlan:
        """Return what will happen, unless an episode turns out to be corrupt."""

    def add(self, part: Any, position: int, episode: Episode, advance: Advance) -> Added:
        """Give one of `writer`'s parts the share of the episode that has to be written."""

    def number(self, parts: Sequence[WrittenPart]) -> UpdateNumbering: ...
