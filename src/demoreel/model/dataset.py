"""Define a dataset, and what a format supplies to make one."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol, overload

from demoreel.model.episode import Episode
from demoreel.model.errors import DamagedDataError
from demoreel.model.field import shape_text
from demoreel.model.notebook import html_summary
from demoreel.model.notes import Note
from demoreel.model.provenance import Provenance
from demoreel.model.schema import Schema
from demoreel.model.wording import counted

SLOWEST_FPS, FASTEST_FPS = 0.001, 10_000


class EpisodeSource(Protocol):
    """A source gives a dataset's episodes by their numbers.

    A source pickles small and holds no open file. Only `episode` may read an episode's data
    without limit.
    """

    def episode(self, number: int) -> Episode: ...

    def stored_bytes(self, numbers: Sequence[int]) -> list[int]:
        """Return each episode's approximate size on disk, which measures work when planning."""

    def lengths(self, numbers: Sequence[int], most_bytes: int) -> list[int] | None:
        """Return each episode's steps, or None if counting would read more than `most_bytes`."""

    def find_damage(self, numbers: Sequence[int]) -> list[DamagedDataError]:
        """Return the corruption that shows without reading episodes, such as a short file."""

    def fingerprint(self, numbers: Sequence[int]) -> str:
        """Return text that changes whenever these episodes would read differently."""


@dataclass(frozen=True, eq=False, repr=False)
class Dataset(Sequence[Episode]):
    """A dataset is an immutable sequence of episodes, as `demoreel.open` returns it.

    A slice is a dataset too. It pickles small, and is safe across threads and forks.

    Attributes:
        schema: Each `Field`, by name.
        name: The dataset's name.
        format: The format that it was read from.
        path: Its folder or file.
        fps: The rate of the steps, or None if it is unknown.
        robot: The robot's name, or None if it is unknown.
        splits: The positions of each split's episodes in this dataset. Splits may overlap.
        attrs: The format's own metadata, as JSON values.
        side_files: The auxiliary files, which hold no episodes, by their relative names.
        notes: What was assumed in reading it, and any warnings.

    Example:
        ```python
        import demoreel

        data = demoreel.open("build/demo/lerobot")
        print(data.fps, list(data.schema), [episode.length for episode in data[:3]])
        ```
    """

    source: EpisodeSource
    numbers: Sequence[int]
    """Each episode has this number in the source."""
    schema: Schema
    name: str
    format: str
    path: Path
    fps: float | None = None
    robot: str | None = None
    splits: Mapping[str, Sequence[int]] = field(default_factory=dict)
    attrs: Mapping[str, Any] = field(default_factory=dict)
    side_files: Mapping[str, Path] = field(default_factory=dict)
    notes: tuple[Note, ...] = ()
    edits: tuple[Mapping[str, Any], ...] = ()
    """These were applied since opening, in order. They are JSON values, and a record for people."""
    inputs: tuple[Path, ...] = ()
    """These files and folders are read, where `path` is only the folder that they share."""
    provenance: Provenance | None = None
    """This says what the dataset was converted from, where its sidecar records that."""
    opened: Sequence[int] = ()
    """These are the source's numbers, once `numbers` has come to differ from them."""
    edited: bool = False
    """This is true once an edit or a selection has made it differ from the files at `path`."""
    merged: bool = False
    """This is true if the episodes come from several datasets."""
    flipped: frozenset[str] = frozenset()
    """Edits have turned these cameras upside down."""
    reading_flags: tuple[str, ...] | None = None
    """These flags and values open `path` again in the same way, if `open` made this dataset."""

    @property
    def folder(self) -> Path:
        """Return the folder that an episode's `origin.file` is relative to."""
        return self.path.parent if self.path.is_file() else self.path

    def __len__(self) -> int:
        return len(self.numbers)

    @overload
    def __getitem__(self, key: int) -> Episode: ...
    @overload
    def __getitem__(self, key: slice) -> Dataset: ...
    def __getitem__(self, key: int | slice) -> Episode | Dataset:
        if isinstance(key, slice):
            edit = {"edit": "slice", "start": key.start, "stop": key.stop, "step": key.step}
            kept = range(len(self))[key]
            summary = f"Kept {len(kept):,} of {counted(len(self), 'episode')}, by a slice."
            return self.subset(kept, edit | {"summary": summary})
        position = operator.index(key)
        if not -len(self) <= position < len(self):
            raise IndexError(f"episode {position} is outside a dataset of {len(self)} episodes")
        return self.source.episode(self.numbers[position])

    def __iter__(self) -> Iterator[Episode]:
        return map(self.source.episode, self.numbers)

    def spread(self, most: int) -> list[int]:
        """Return up to `most` positions, evenly spaced from the first, to try a few episodes."""
        count = min(most, len(self))
        return [index * len(self) // count for index in range(count)]

    def with_edit(self, edit: Mapping[str, Any]) -> Dataset:
        """Return the dataset marked as edited, with `edit` added to its record."""
        return replace(self, edits=(*self.edits, edit), edited=True)

    def with_written(self, names: Iterable[str]) -> Dataset:
        """Return the dataset with these fields marked as edited, so that none is a placeholder."""
        return replace(self, provenance=self.provenance and self.provenance.after_writing(names))

    def subset(self, positions: Sequence[int], edit: Mapping[str, Any]) -> Dataset:
        """Return the episodes at these distinct positions. A split left empty is dropped."""
        moved = {old: new for new, old in enumerate(positions)}
        splits = {
            name: tuple(sorted(moved[old] for old in members if old in moved))
            for name, members in self.splits.items()
        }
        return replace(
            self.with_edit(edit),
            numbers=tuple(self.numbers[position] for position in positions),
            opened=self.opened or self.numbers,
            splits={name: members for name, members in splits.items() if members},
        )

    def __repr__(self) -> str:
        return f"<Dataset {self.name} ({self.format}): {len(self)} episodes, fps {self.fps}>"

    def _repr_html_(self) -> str:
        splits = ", ".join(f"{name} {len(members):,}" for name, members in self.splits.items())
        facts = [f"Robot: {self.robot or 'unknown'}. Splits: {splits or 'none'}.", *self.notes]
        rows = [(f.name, f.dtype_name, shape_text(f.shape), f.role) for f in self.schema.values()]
        return html_summary(repr(self), [("field", "dtype", "shape", "role"), *rows], facts)
