"""Define what a format supplies so that a change in place can keep some of a dataset's files.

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
    """This record says how an episode differs from the stored one. By default it is new."""

    previous: int | None = None
    """The episode was made from the stored one with this number."""
    length: int | None = None
    """The length is given where the steps may differ from those that are stored."""
    same_fields: Mapping[str, str] = field(default_factory=dict)
    """This maps each field whose values are already stored to its stored name."""
    same_content: bool = False
    """This is true if fields, names, attributes and the final observation are as stored."""
    same_labels: bool = False

    @property
    def unchanged(self) -> bool:
        return self.same_content and self.same_labels


@dataclass(frozen=True)
class Change:
    root: Path
    """An ordinary write of the dataset would have made this folder."""
    stored: Dataset
    dataset: Dataset
    """The files are to hold this dataset."""
    episodes: Sequence[EpisodeChange]
    """There is one for each episode of `dataset`."""

    def name_of(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()


@dataclass(frozen=True)
class FilePlan:
    """A plan says what happens to the format's files, by their names below `Change.root`."""

    kept: Mapping[str, str]
    """This maps the new name of each unchanged file to its present one."""
    deleted: frozenset[str] = frozenset()
    """A dry run reports that these files go without being written again."""
    used: frozenset[str] | None = None
    """The dataset is read from these files, if its folder may hold others of the same kind."""


class UpdateNumbering(Numbering, Protocol):
    def file_plan(self) -> FilePlan:
        """Return the plan. After the commit, it also keeps the metadata that did not change."""


@dataclass(frozen=True)
class PartialNumbering:
    """This numbering commits all the metadata, but runs only the tasks whose files change."""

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
