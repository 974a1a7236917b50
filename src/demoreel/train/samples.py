"""Define what the loader asks of windows and mixtures: a layout, and filling a batch in place."""

from __future__ import annotations

import operator
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from demoreel.model.column import Array, Column
from demoreel.model.errors import Place
from demoreel.model.field import Field
from demoreel.train.batch_memory import ArrayMemory, Slot
from demoreel.train.checks import whole_number

PAD_SUFFIX = "_is_pad"

Sample = dict[str, Any]
Arrays = Mapping[str, Array]
Reads = list[tuple[Column, list[int]]]


class Samples(ABC):
    """This is a map-style dataset whose samples are dicts with one layout."""

    layout: Mapping[str, Slot]
    _epoch: int | None = None
    _is_remote = _augments = False
    _varies = False
    """If this is set, one epoch has other samples than the next."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def _fill(self, indices: Array, out: Arrays, rows: Array, epoch: int, seed: int) -> None:
        """Write those samples into those rows of `out`. Threads may call it side by side."""

    @abstractmethod
    def _place(self, index: int, epoch: int) -> Place:
        """Return where a sample comes from, for an error."""

    @abstractmethod
    def _identity(self) -> str:
        """Return a digest of the data, which a copy of it on another machine shares."""

    def _frames_before(self) -> float:
        """Return how many other frames of a video a random read decodes, on average."""
        return 0.0

    def _reads(self, indices: Array, epoch: int) -> Iterator[Callable[[], Reads]]:
        """Yield a function for each episode of these samples, for prefetching.

        It opens the episode, and returns the steps that are read of each column that is not held.
        """
        return iter(())

    def _in_runs(self) -> Samples:
        """Return these samples in an order in which neighbours are mostly stored together."""
        return self

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch for PyTorch's `DataLoader`. `demoreel.Loader` needs no such call.

        Args:
            epoch: The number that seeds the augmentation, and a mixture's draws.
        """
        self._epoch = whole_number("epoch", epoch, 0)

    def _batch(
        self, indices: Sequence[int], memory: ArrayMemory | None = None, seed: int = 0
    ) -> Arrays:
        wanted, count = list(map(operator.index, indices)), len(self)
        for index in wanted:
            if not -count <= index < count:
                raise IndexError(f"sample {index} is outside a dataset of {count} samples")
        out = {
            key: memory.empty(key, slot, len(wanted))[0] if memory else slot.empty(len(wanted))
            for key, slot in self.layout.items()
        }
        samples = np.array(wanted, np.int64) % count
        epoch = seed if self._varies and self._epoch is None else self._epoch or 0
        if self._is_remote:
            # A deployed `Processor` imports this module, and must not import the decoders.
            from demoreel.train import prefetch

            prefetch.fetch(partial(self._reads, epoch=epoch), samples)
        self._fill(samples, out, np.arange(len(samples)), epoch, seed)
        return out

    def _seed_for_items(self, is_batch: bool) -> int:
        """Return a seed from PyTorch's generator, if `DataLoader` is asking and no epoch is set.

        Every epoch would otherwise get the same augmentation, and the same part of a source.
        """
        is_random = (self._augments or self._varies) and self._epoch is None
        torch = sys.modules.get("torch") if is_random else None
        if torch and (is_batch or torch.utils.data.get_worker_info()):
            return int(torch.randint(1 << 62, ()))
        return 0

    def __getitem__(self, index: int) -> Sample:
        return sample_at(self._batch([index], seed=self._seed_for_items(is_batch=False)), 0)

    def __getitems__(self, indices: Sequence[int]) -> list[Sample]:
        """PyTorch's `DataLoader` asks for a batch at once. A subclass's own items are honoured."""
        if type(self).__getitem__ is not Samples.__getitem__:
            return [self[index] for index in indices]
        batch = self._batch(indices, seed=self._seed_for_items(is_batch=True))
        return [sample_at(batch, row) for row in range(len(indices))]

    def __iter__(self) -> Iterator[Sample]:
        return map(self.__getitem__, range(len(self)))


class Measurable(Samples):
    """Statistics can be taken over these samples."""

    @abstractmethod
    def _fields(self) -> dict[str, tuple[Field, bool]]:
        """Return each name's field, and whether its windows are relative."""

    @abstractmethod
    def _numbers_of(self, names: Sequence[str]) -> Iterator[dict[str, Array]]:
        """Yield all samples in blocks, as float64 that is not normalised and is NaN if padded."""


def sample_at(batch: Arrays, row: int) -> Sample:
    """Return views of one row. Text becomes `str` or lists of it, which PyTorch can collate."""
    return {
        key: values[row, ...].tolist() if values.dtype.hasobject else values[row]
        for key, values in batch.items()
    }
