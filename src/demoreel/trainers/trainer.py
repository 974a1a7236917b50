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
    """An episode's state and action, as float32 arrays of steps x dimensions."""

    state: Array
    action: Array


@dataclass(frozen=True)
class TrainingData:
    """The training episodes, from which a trainer's statistics are computed."""

    schema: Schema
    lengths: Sequence[int]
    episodes: Callable[[], Iterator[Steps]]


@dataclass(frozen=True)
class Written:
    """A dataset that is complete but for its trainer's files, and is still in staging."""

    dataset: Dataset
    """What was written, with the source's names."""
    placements: Sequence[Placement]
    root: Path
    """The folder that the trainer's files go into."""
    home: Path
    """Where that folder will be."""
    path: Path
    """Where the dataset will be: `home`, unless it is a single file."""
    lengths: Sequence[int]
    """Of the training episodes."""
    validation: int
    """The number of validation episodes."""
    statistics: Any
    shortest: int
    longest: int
    """This and `shortest` are over all episodes."""

    def name_of(self, field: str) -> str:
        """Return the name under which the output holds a field by itself."""
        held = (p for p in self.placements if p.field == field and p.span is None)
        return next(p.target for p in held if p.kind != "sidecar")


@dataclass(frozen=True)
class Setup:
    """A trainer's files, by their names below `Written.root`, and its command."""

    files: Mapping[str, str]
    command: Sequence[str]
    notes: Sequence[Note] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)
    """JSON values that tell `check` what the configuration does."""


def _as_given(dataset: Dataset, options: WriteOptions) -> WriteOptions:
    return options


@dataclass(frozen=True)
class Trainer:
    name: str
    """What `--for` takes."""
    title: str
    target: str
    reads: tuple[str, ...]
    """The values of `Dataset.format` that its loader opens."""
    rules: Sequence[Rule]
    """What it needs of the episodes, in any format."""
    configure: Callable[[Written], Setup]
    file_rules: Sequence[Rule] = ()
    """What it needs of files in its own format. Writing them meets these."""
    statistics: Callable[[TrainingData], Any] | None = None
    """Returns JSON values for `Written.statistics`. It runs in a worker."""
    validation_split: str | None = None
    """Its name for the validation split, if it reads splits by name. All of them then stay."""
    takes_last: Callable[[Dataset, Sequence[int], Sequence[int]], bool] | None = None
    """Given training and validation positions, says whether it would validate on just the latter
    if they came last."""
    options: Callable[[Dataset, WriteOptions], WriteOptions] = _as_given
    destination: Callable[[Path], Path] = Path
    """Returns where the dataset is written, or raises if the trainer could not find it there."""
    fatal: tuple[str, ...] = ()
    """The codes of the warnings of `check` that it does not survive."""
    in_repository: bool = True
    """Whether its command runs in its own repository, rather than anywhere."""
