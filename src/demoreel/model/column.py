"""Give lazy, time-first access to one field of one episode."""

from __future__ import annotations

import operator
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from demoreel.model.errors import Place
from demoreel.model.field import Field
from demoreel.model.stored import EncodedImages, Stored

BLOCK_BYTES = 4 << 20
"""This much of a column is in memory at once when it is streamed."""

_ONE_READ_BYTES = 1 << 16
_FEW_STEPS = 64
"""Up to this many, Python finds a minimum sooner than NumPy does."""

Array = NDArray[Any]
Values = Array | list[Any]
"""Several steps are an array, or a list where the field's shape varies."""


class Column(ABC):
    """A column holds the values of one field over an episode's steps.

    Indexing by an int, a slice or an array reads just those steps and gives NumPy, or a list if
    the shape varies. Cameras read as uint8 RGB, height x width x channel. A subclass supplies
    `read_range`.

    Attributes:
        field: What the column holds.

    Example:
        ```python
        import demoreel

        episode = demoreel.open("build/demo/lerobot")[0]
        print(len(episode["action"]), episode["action"][10:20], episode["action"][[0, -1]])
        ```
    """

    def __init__(self, field: Field, length: int, place: Place) -> None:
        self.field = field
        self.place = place
        self._length = length

    @abstractmethod
    def read_range(self, start: int, stop: int) -> Values:
        """Return steps `start` to `stop`, which lie inside the column, for the caller to keep."""

    def stored(self) -> Stored | None:
        """Return the stored form, if a writer could use it more cheaply than the pixels."""
        return None

    def image_files(
        self, codecs: Collection[str] | None = None, swapped: bool = False, on_demand: bool = True
    ) -> Sequence[bytes] | None:
        """Return the stored image files, if `EncodedImages.can_copy` allows a copy."""
        stored = self.stored()
        if isinstance(stored, EncodedImages) and stored.can_copy(codecs, swapped, on_demand):
            return stored.files
        return None

    def view(self) -> Array | None:
        """Return all steps as an array that costs no read, such as a memory map.

        Never write to it.
        """
        return None

    @property
    def step_bytes(self) -> int:
        """Return roughly how much memory one step takes."""
        return max(1, self.field.size * self.field.dtype.itemsize)

    def read(self, steps: Sequence[int] | Array, out: Array | None = None) -> Values:
        """Read the given steps, in the given order.

        Args:
            steps: Step numbers, or a mask with one value for each step.
            out: An array to write into, instead of a new one.

        Returns:
            The values, with time first. They are a list if the field's shape varies.

        Raises:
            IndexError: A step is outside the episode.
            ValueError: `out` has another shape.
            DamagedDataError: The stored data is corrupt.

        Example:
            ```python
            import numpy as np

            import demoreel

            episode = demoreel.open("build/demo/lerobot")[0]
            batch = np.empty((3, 2), np.float32)
            episode["action"].read([0, 5, 5], out=batch)
            ```
        """
        wanted = self._positions(steps)
        if self.field.varies:
            if out is not None:
                raise ValueError(f"{self.field.name} varies in shape, so it cannot fill a buffer")
            return [self.read_range(step, step + 1)[0] for step in wanted.ravel().tolist()]
        out = self._buffer(wanted, out)
        if not wanted.size:
            return out
        first, last = int(wanted.min()), int(wanted.max())
        if last - first < wanted.size and len(set(wanted.ravel().tolist())) > last - first:
            # A window: every step between its ends, so one read covers it.
            take_steps(np.asarray(self.read_range(first, last + 1)), wanted - first, out)
            return out
        for start, stop in self._spans(np.unique(wanted)):
            inside = (wanted >= start) & (wanted < stop)
            out[inside] = np.asarray(self.read_range(start, stop))[wanted[inside] - start]
        return out

    def fill(self, steps: Sequence[int], out: Array) -> None:
        """Read for an inner loop, which vouches for `steps` and for the shape of `out`."""
        self.read(steps, out)

    def blocks(self) -> Iterator[Values]:
        """Stream the whole column in bounded memory.

        Yields:
            Consecutive steps, about 4 MiB at a time.

        Raises:
            DamagedDataError: The stored data is corrupt.

        Example:
            ```python
            import demoreel

            episode = demoreel.open("build/demo/lerobot")[0]
            print(sum(len(block) for block in episode["observation.images.image"].blocks()))
            ```
        """
        for start, stop in block_ranges(len(self), self.step_bytes):
            yield self.read_range(start, stop)

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, tuple):
            steps, *inner = key
            selected = np.asarray(self[steps])
            step_axes = 1 if isinstance(steps, slice) else np.ndim(steps)
            return selected[(*[slice(None)] * step_axes, *inner)]
        if isinstance(key, slice):
            span = range(len(self))[key]
            contiguous = span.step == 1 and len(span) > 0
            return self.read_range(span.start, span.stop) if contiguous else self.read(span)
        if np.ndim(key) == 0:
            step = int(self._positions([operator.index(key)])[0])
            return self.read_range(step, step + 1)[0]
        return self.read(key)

    def __iter__(self) -> Iterator[Any]:
        for block in self.blocks():
            yield from block

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:], dtype)

    def __repr__(self) -> str:
        return (
            f"<Column {self.field.name}: {(len(self), *self.field.shape)} {self.field.dtype_name}>"
        )

    def _positions(self, steps: Sequence[int] | Array) -> Array:
        given = np.asarray(steps)
        if given.dtype == bool and given.shape == (len(self),):
            return np.flatnonzero(given)
        if given.size and given.dtype.kind not in "iu":
            raise IndexError("steps must be integers, or a mask with one value a step")
        if not given.size:
            return given.astype(np.int64)
        if given.size <= _FEW_STEPS:
            listed = given.ravel().tolist()
            lowest, highest = min(listed), max(listed)
        else:
            lowest, highest = int(given.min()), int(given.max())
        length = len(self)
        if highest >= length or lowest < -length:
            outside = highest if highest >= length else lowest
            raise IndexError(f"step {outside} is outside an episode of {length} steps")
        given = given.astype(np.int64)
        return np.where(given < 0, given + length, given) if lowest < 0 else given

    def _buffer(self, wanted: Array, out: Array | None) -> Array:
        """Return `out` if it has the shape of these steps, or a new array if there is none."""
        shape = wanted.shape + self.field.shape
        if out is None:
            return np.empty(wanted.shape + self.field.known_shape, self.field.dtype)
        if out.shape != shape:
            raise ValueError(f"{self.field.name} needs a buffer of shape {shape}, not {out.shape}")
        return out

    def _spans(self, steps: Array) -> list[tuple[int, int]]:
        """Return ranges that cover the sorted `steps`, bridging a gap only where that is cheap."""
        if not steps.size:
            return []
        decoded = self.field.encoded or self.field.video
        bridged = 1 if decoded else max(1, _ONE_READ_BYTES // self.step_bytes)
        runs = np.split(steps, np.flatnonzero(np.diff(steps) > bridged) + 1)
        return [(int(run[0]), int(run[-1]) + 1) for run in runs]


def block_ranges(length: int, step_bytes: int) -> Iterator[tuple[int, int]]:
    """Yield consecutive ranges of steps, each of about `BLOCK_BYTES` and at least one step."""
    size = max(1, BLOCK_BYTES // max(1, step_bytes))
    for start in range(0, length, size):
        yield start, min(start + size, length)


def take_steps(values: Array, steps: Array, out: Array) -> None:
    """Set `out[...] = values[steps]` for steps in range, with no copy in between if possible."""
    # `take` would first copy the whole of an array that is strided or unaligned.
    if values.flags.c_contiguous and values.flags.aligned and values.dtype == out.dtype:
        values.take(steps, 0, out, "clip")
    else:
        out[...] = values[steps]


class ArrayColumn(Column):
    """This column's values are already in memory."""

    def __init__(self, field: Field, values: Array, place: Place) -> None:
        super().__init__(field, len(values), place)
        self._values = values

    def view(self) -> Array:
        return self._values

    def read_range(self, start: int, stop: int) -> Values:
        return self._values[start:stop].copy()
