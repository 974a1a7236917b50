"""Cut a buffer's tensors into episodes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from demoreel.formats.torchrl.tensors import Tensor
from demoreel.formats.torchrl.timeline import Timeline
from demoreel.media.image_column import SwappedColumn
from demoreel.model.column import Array, Column, Values, block_ranges
from demoreel.model.episode import Episode, Origin
from demoreel.model.errors import DamagedDataError, Place
from demoreel.model.field import Field
from demoreel.storage.source_file import stamp_files


@dataclass(frozen=True)
class StepTensor:
    """This pairs a tensor with the field that it is read as."""

    field: Field
    tensor: Tensor
    successor: Tensor | None = None
    """This tensor under `next` holds the same values one step later."""


class TensorColumn(Column):
    def __init__(
        self, field: Field, tensor: Tensor, timeline: Timeline, moments: range, place: Place
    ) -> None:
        super().__init__(field, len(moments), place)
        self._tensor = tensor
        self._timeline = timeline
        self._first = moments.start

    def read_range(self, start: int, stop: int) -> Values:
        rows = self._timeline.rows(self._first + start, self._first + stop)
        return self._tensor.read(rows, self.place)


def is_shift(tensor: Tensor, successor: Tensor, timeline: Timeline, moments: range) -> bool:
    for start, stop in block_ranges(len(moments) - 1, tensor.row_bytes):
        rows = timeline.rows(moments.start + start, moments.start + stop + 1)
        later, next_ = tensor.read(rows[1:], Place()), successor.read(rows[:-1], Place())
        if not ((later == next_) | ((later != later) & (next_ != next_))).all():
            return False
    return True


@dataclass(frozen=True, eq=False)
class TorchRlSource:
    file: str
    timeline: Timeline
    ends: Array
    steps: Sequence[StepTensor]
    bgr: frozenset[str]

    def episode(self, number: int) -> Episode:
        moments = self._moments(number)
        columns = {
            s.field.name: partial(self._column, s, s.tensor, moments, number) for s in self.steps
        }
        return Episode(
            len(moments),
            columns,
            partial(self._unshifted, number),
            Origin(number, self.file, number),
            partial(self._final, number),
        )

    def stored_bytes(self, numbers: Sequence[int]) -> list[int]:
        row_bytes = sum(step.tensor.row_bytes for step in self.steps)
        return [len(self._moments(number)) * row_bytes for number in numbers]

    def lengths(self, numbers: Sequence[int], most_bytes: int) -> list[int]:
        return [len(self._moments(number)) for number in numbers]

    def find_damage(self, numbers: Sequence[int]) -> list[DamagedDataError]:
        """Return the first error for each file."""
        found: dict[Path, DamagedDataError] = {}
        for number in numbers:
            moments = self._moments(number)
            rows = int(self.timeline.rows(moments.start, moments.stop).max()) + 1
            for tensor in self._tensors():
                if damage := tensor.shortfall(rows, Place(episode=number)):
                    found.setdefault(tensor.path / tensor.field.name, damage)
        return list(found.values())

    def fingerprint(self, numbers: Sequence[int]) -> str:
        paths = [tensor.path for tensor in self._tensors()]
        moments = list(map(self._moments, numbers))
        return stamp_files(paths, self.timeline, moments, sorted(self.bgr))

    def _tensors(self) -> list[Tensor]:
        return [t for step in self.steps for t in (step.tensor, step.successor) if t]

    def _moments(self, number: int) -> range:
        return range(int(self.ends[number - 1]) if number else 0, int(self.ends[number]))

    def _column(self, step: StepTensor, tensor: Tensor, moments: range, number: int) -> Column:
        place = Place(tensor.path, number, step.field.name)
        column = TensorColumn(step.field, tensor, self.timeline, moments, place)
        return SwappedColumn(column) if step.field.name in self.bgr else column

    def _final(self, number: int) -> Mapping[str, Any]:
        moments = self._moments(number)
        return {
            step.field.name: self._column(step, step.successor, moments, number)[-1]
            for step in self.steps
            if step.successor
        }

    def _unshifted(self, number: int) -> Mapping[str, Any]:
        """Return each `next` tensor that is no shift in this episode. Opening tried few steps."""
        moments = self._moments(number)
        return {
            successor.field.name: self._column(step, successor, moments, number)
            for step in self.steps
            if (successor := step.successor)
            and not is_shift(step.tensor, successor, self.timeline, moments)
        }
