"""Make columns of other columns, or of one value. They pass the stored form on where it holds."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from demoreel.model.column import Array, Column, Values
from demoreel.model.errors import Place
from demoreel.model.field import Field
from demoreel.model.stored import Stored


class ConstantColumn(Column):
    """Every step has one value, such as an instruction that is stored once an episode."""

    def __init__(self, field: Field, value: Any, length: int, place: Place) -> None:
        super().__init__(field, length, place)
        self._value = value

    def read_range(self, start: int, stop: int) -> Values:
        values = np.empty((stop - start, *self.field.known_shape), self.field.dtype)
        values[...] = self._value
        return values


class BytesColumn(Column):
    """The steps have one size and lie back to back. `read` takes an offset and a size."""

    def __init__(
        self, field: Field, length: int, read: Callable[[int, int], bytes], place: Place
    ) -> None:
        super().__init__(field, length, place)
        self._read = read

    def read_range(self, start: int, stop: int) -> Values:
        size, shape = self.field.size * self.field.dtype.itemsize, self.field.known_shape
        data = self._read(start * size, (stop - start) * size)
        return np.frombuffer(data, self.field.dtype).reshape(stop - start, *shape).copy()


class DerivedColumn(Column):
    """This column is computed from another, which decides how many steps fit in memory."""

    def __init__(self, field: Field, inner: Column, length: int | None = None) -> None:
        super().__init__(field, len(inner) if length is None else length, inner.place)
        self._inner = inner

    @property
    def step_bytes(self) -> int:
        return max(super().step_bytes, self._inner.step_bytes)


class RelabelledColumn(DerivedColumn):
    """This gives another column's values under a field of the same dtype and shape."""

    def stored(self) -> Stored | None:
        return self._inner.stored()

    def view(self) -> Array | None:
        return self._inner.view()

    def read_range(self, start: int, stop: int) -> Values:
        return self._inner.read_range(start, stop)

    def read(self, steps: Sequence[int] | Array, out: Array | None = None) -> Values:
        return self._inner.read(steps, out)

    def fill(self, steps: Sequence[int], out: Array) -> None:
        self._inner.fill(steps, out)


class TakenColumn(DerivedColumn):
    """This takes some steps of another column: a `range`, or an array of any steps in any order."""

    def __init__(self, inner: Column, steps: range | Array) -> None:
        super().__init__(inner.field, inner, len(steps))
        self._steps: Any = steps

    def stored(self) -> Stored | None:
        stored = self._inner.stored()
        return None if stored is None else stored.take(self._steps)

    def view(self) -> Array | None:
        steps = self._steps
        whole = self._inner.view() if isinstance(steps, range) and steps.step > 0 else None
        return None if whole is None else whole[steps.start : steps.stop : steps.step]

    def read_range(self, start: int, stop: int) -> Values:
        steps = self._steps[start:stop]
        if isinstance(steps, range) and steps.step == 1:
            return self._inner.read_range(steps.start, steps.stop)
        return self._inner.read(steps)

    def read(self, steps: Sequence[int] | Array, out: Array | None = None) -> Values:
        wanted, taken = self._positions(steps), self._steps
        inner = taken.start + wanted * taken.step if isinstance(taken, range) else taken[wanted]
        return self._inner.read(inner, out)


class JoinedColumn(Column):
    """This flattens and joins columns of numbers, and gives them the field's dtype and shape."""

    def __init__(self, field: Field, *parts: Column) -> None:
        super().__init__(field, len(parts[0]), parts[0].place)
        self._parts = parts

    @property
    def step_bytes(self) -> int:
        return super().step_bytes + sum(part.step_bytes for part in self._parts)

    def read_range(self, start: int, stop: int) -> Values:
        return self._join([np.asarray(part.read_range(start, stop)) for part in self._parts])

    def _join(self, blocks: Sequence[Array]) -> Array:
        return join_values(self.field, blocks)


def join_values(field: Field, blocks: Sequence[Array]) -> Array:
    """Join time-first blocks of equal length into one block of `field`."""
    count = len(blocks[0])
    with np.errstate(over="ignore", invalid="ignore"):
        flat = [block.reshape(count, -1).astype(field.dtype, copy=False) for block in blocks]
    return (flat[0] if len(flat) == 1 else np.hstack(flat)).reshape(count, *field.known_shape)


def underlying(column: Column) -> Column:
    """Return the column whose values this one passes on unchanged, or else the column itself."""
    if isinstance(column, RelabelledColumn):
        return underlying(column._inner)
    if isinstance(column, TakenColumn) and np.array_equal(column._steps, range(len(column._inner))):
        return underlying(column._inner)
    return column
