"""Define what a trainer's module supplies.

`prepare` runs a trainer's rules in order and applies each fix. `check --for` runs the same rules
and reports them, and then also looks at the files.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

from demoreel.contract.options import WriteOptions
from demoreel.model.column import Array
from demoreel.model.dataset import Dataset
from demoreel.model.episode import Episode
from demoreel.model.notes import Note
from demoreel.model.provenance import Placement
from demoreel.model.schema import Schema


@dataclass(frozen=True)
class Need:
    """A need is something that a trainer requires and a dataset lacks.

    Attributes:
        fix: The edit by which `prepare` meets the need unasked.
        done: What the report says of that edit.
        remedy: What the user can do, where there is no fix.
        options: What `prepare` must be given. With None, `check` suggests no command, since it
            cannot know that any would work.
        severity: How `check` reports it. With None, the trainer does well either way.
        blocks: True if the later rules make no sense until the need is met.
        effect: What the options do to the dataset, so that `check` can go on to the later rules.
    """

    text: str
    fix: Callable[[Dataset], Dataset] | None = None
    done: str = ""
    remedy: str = ""
    options: tuple[str, ...] | None = ()
    severity: Literal["error", "warning"] | None = "error"
    blocks: bool = False
    effect: Callable[[Dataset], Dataset] | None = None


class EpisodeTest(NamedTuple):
    """`prepare` runs this test as it writes each episode, so that none is read twice.

    Attributes:
        options: What `prepare` must be given if some episodes fail.
        options_for_all: What it must be given if every training episode fails.
    """

    problem: Callable[[Episode], str | None]
    remedy: str
    options: tuple[str, ...] | None = None
    options_for_all: tuple[str, ...] | None = None


Rule = Callable[[Dataset], Iterable[Need | EpisodeTest]]


class Steps(NamedTuple):
    """These are an episode's state and action, as float32 arrays of steps x dimensions."""

    state: Array
    action: Array


@dataclass(frozen=True)
class TrainingData:
    """A trainer's statistics are computed from these training episodes."""

    schema: Schema
    lengths: Sequence[int]
    episodes: Callable[[], Iterator[Steps]]


@dataclass(frozen=True)
class Written:
    """This dataset is complete but for its trainer's files, and is still in staging.

    Attributes:
        dataset: What was written, under the source's names.
        root: The folder that the trainer's files go into.
        home: Where that folder will be.
        path: Where the dataset will be, which is `home` unless it is a single file.
        lengths: The lengths of the training episodes.
        validation: The number of validation episodes.
        shortest, longest: The extremes of the lengths of all episodes.
    """

    dataset: Dataset
    placements: Sequence[Placement]
    root: Path
    home: Path
    path: Path
    lengths: Sequence[int]
    validation: int
    statistics: Any
    shortest: int
    longest: int

    def name_of(self, field: str) -> str:
        """Return the name under which the output holds a field by itself."""
        held = (p for p in self.placements if p.field == field and p.span is None)
        return next(p.target for p in held if p.kind != "sidecar")


@dataclass(frozen=True)
class Setup:
    """A setup holds a trainer's files, by their names below `Written.root`, and its command."""

    files: Mapping[str, str]
    command: Sequence[str]
    notes: Sequence[Note] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)
    """These JSON values tell `check` what the configuration does."""


def _as_given(dataset: Dataset, options: WriteOptions) -> WriteOptions:
    return options


@dataclass(frozen=True)
class Trainer:
    """This record holds all that `prepare` and `check --for` know of a trainer.

    Attributes:
        name: What `--for` takes.
        target: The format that `prepare` writes.
        reads: The values of `Dataset.format` that its loader opens.
        rules: What it needs of the episodes, in any format.
        file_rules: What it needs of files in its own format. Writing them meets these.
        statistics: Returns JSON values for `Written.statistics`. It runs in a worker.
        validation_split: Its name for that split, if it reads splits by name. All then stay.
        takes_last: Says whether it would validate on just the validation positions, if they came
            after the training positions.
        destination: Returns where the dataset goes, or raises if the trainer could not find it.
        fatal: The codes of the warnings of `check` that it does not survive.
        in_repository: True if its command runs in its own repository, rather than anywhere.
    """

    name: str
    title: str
    target: str
    reads: tuple[str, ...]
    rules: Sequence[Rule]
    configure: Callable[[Written], Setup]
    file_rules: Sequence[Rule] = ()
    statistics: Callable[[TrainingData], Any] | None = None
    validation_split: str | None = None
    takes_last: Callable[[Dataset, Sequence[int], Sequence[int]], bool] | None = None
    options: Callable[[Dataset, WriteOptions], WriteOptions] = _as_given
    destination: Callable[[Path], Path] = Path
    fatal: tuple[str, ...] = ()
    in_repository: bool = True
