"""Define an episode: one demonstration, as columns that share a step clock."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from demoreel.model.column import Array, Column
from demoreel.model.field import Role, shape_text
from demoreel.model.labels import Labels
from demoreel.model.notebook import html_summary
from demoreel.model.notes import Note

Notes = Iterable[Note] | Callable[[], Iterable[Note]]
"""Notes are given as a function where finding them would open files that may not be needed."""

MAX_TABLE_VALUES = 1024


@dataclass(frozen=True)
class Origin:
    """An origin says where an episode lies in its source.

    Attributes:
        episode: Its number in the source, before any selection.
        file: Its file, relative to the source's folder.
        record: Its position in that file, where a file holds several.
        dataset: The name of its source, where several were merged.
        first_step: The source's step at which it starts.
        stride: Step k here is the source's step `first_step + floor(k * stride)`.
        mirrored: True if it is the mirror image of the source's episode.
    """

    episode: int
    file: str
    record: int | None = None
    dataset: str | None = None
    first_step: int = 0
    stride: float = 1
    mirrored: bool = False


class Episode(Mapping[str, Column]):
    """An episode is a read-only mapping from field name to `Column`.

    Nothing is read until a column is indexed. As for any mapping, `len` counts the fields.

    Attributes:
        length: The number of steps.
        origin: Where the episode lies in its source.

    Example:
        ```python
        import demoreel

        episode = demoreel.open("build/demo/lerobot")[0]
        print(episode.length, list(episode), episode["action"][0], episode.labels.success)
        ```
    """

    def __init__(
        self,
        length: int,
        columns: Mapping[str, Callable[[], Column]],
        attrs: Callable[[], Mapping[str, Any]],
        origin: Origin,
        final: Callable[[], Mapping[str, Any]] = dict,
        notes: Notes = (),
        labels: Callable[[], Labels] = Labels,
    ) -> None:
        self.length = length
        self.origin = origin
        self._notes = notes if callable(notes) else tuple(notes)
        self._openers = columns
        self._read_attrs = attrs
        self._read_final = final
        self._read_labels = labels
        self._open: dict[str, Column] = {}

    @cached_property
    def attrs(self) -> Mapping[str, Any]:
        """Return what the source says of the whole episode. Values may be arrays or columns."""
        return self._read_attrs()

    @cached_property
    def final(self) -> Mapping[str, Any]:
        """Return the observation after the last action, by field, where the source has one."""
        return self._read_final()

    @cached_property
    def labels(self) -> Labels:
        """Return the outcome, subtasks, events and scores, in this episode's step numbers."""
        return self._read_labels()

    @cached_property
    def notes(self) -> tuple[Note, ...]:
        return tuple(self._notes() if callable(self._notes) else self._notes)

    def with_columns(self, columns: Mapping[str, Column]) -> Episode:
        """Return the same episode, with these columns added or replaced."""
        names = dict.fromkeys([*self, *columns])
        openers = {n: partial((columns if n in columns else self).__getitem__, n) for n in names}
        return self.changed(columns=openers)

    def changed(
        self,
        *,
        length: int | None = None,
        steps: range | Array | None = None,
        columns: Mapping[str, Callable[[], Column]] | None = None,
        attrs: Callable[[], Mapping[str, Any]] | None = None,
        origin: Origin | None = None,
        final: Callable[[], Mapping[str, Any]] | None = None,
        notes: Notes = (),
        labels: Callable[[], Labels] | None = None,
    ) -> Episode:
        """Return a copy with these parts replaced and these notes added. Nothing is read.

        An edit that removes steps passes the rising `steps` that its `columns` keep. They give
        the length, and the labels follow them.
        """
        added = notes if callable(notes) else partial(tuple, tuple(notes))
        if steps is not None:
            length, labels = len(steps), labels or partial(self._labels_at, steps)
        copy = Episode(
            self.length if length is None else length,
            self._openers if columns is None else columns,
            attrs or (lambda: self.attrs),
            origin or self.origin,
            final or self._read_final,
            lambda: (*self.notes, *added()),
            labels or (lambda: self.labels),
        )
        if columns is None:
            copy._open = self._open
        return copy

    def _labels_at(self, steps: range | Array) -> Labels:
        if isinstance(steps, range):
            return self.labels.at_steps(steps, steps.stop)
        return self.labels.at_steps(steps.tolist(), self.length)

    @property
    def openers(self) -> dict[str, Callable[[], Column]]:
        """Return each column as a function that opens it, to build `changed` columns from."""
        return {name: partial(self.__getitem__, name) for name in self}

    def to_pandas(self) -> Any:
        """Make a DataFrame with a row for each step, and a column for each number or text.

        Images, fields whose shape varies and fields of more than 1,024 values are left out.

        Returns:
            The DataFrame, whose columns are named as in `action[gripper]`.

        Raises:
            ImportError: pandas is not installed.

        Example:
            ```py
            import demoreel

            episode = demoreel.open("build/demo/lerobot")[0]
            print(episode.to_pandas().describe())
            ```
        """
        import pyarrow as pa  # The model itself needs only NumPy.

        columns = {}
        for name, column in self.items():
            field = column.field
            is_image = field.role in (Role.CAMERA, Role.DEPTH) or field.video or field.encoded
            if not (is_image or field.varies or field.size > MAX_TABLE_VALUES):
                values = np.asarray(column).reshape(self.length, field.size)
                names = field.dimension_names or ()
                labels = names if len(set(names)) == field.size else range(field.size)
                for label, each in zip(labels, values.T, strict=True):
                    columns[name if field.size == 1 else f"{name}[{label}]"] = each
        return pa.table(columns).to_pandas().rename_axis("step")

    def __getitem__(self, name: str) -> Column:
        if name not in self._open:
            if name not in self._openers:
                raise KeyError(f"{name!r} is not in this episode, which has: {', '.join(self)}")
            self._open[name] = self._openers[name]()
        return self._open[name]

    def __contains__(self, name: object) -> bool:
        return name in self._openers

    def __iter__(self) -> Iterator[str]:
        return iter(self._openers)

    def __len__(self) -> int:
        """Return the number of fields, as for any mapping. `length` is the number of steps."""
        return len(self._openers)

    def __repr__(self) -> str:
        return f"<Episode {self.origin.episode}: {self.length} steps, {len(self)} fields>"

    def _repr_html_(self) -> str:
        fields = [column.field for column in self.values()]
        rows = [(f.name, f.dtype_name, shape_text((self.length, *f.shape))) for f in fields]
        tasks = [self[f.name][0] for f in fields if f.role is Role.INSTRUCTION and self.length]
        labels = {k: v for k, v in self.labels.to_json().items() if k != "scores"}
        lines = [*tasks, *(f"{name}: {value}" for name, value in labels.items())]
        return html_summary(repr(self), [("field", "dtype", "shape"), *rows], lines)
