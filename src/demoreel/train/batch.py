"""Assemble a batch: threads fill its rows, and the last to finish collates it."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from demoreel.model.column import Array
from demoreel.model.errors import DemoreelError, UsageError
from demoreel.train.batch_memory import ArrayMemory, Slot
from demoreel.train.order import seed_sequence
from demoreel.train.samples import Sample, Samples, sample_at

Transform = Callable[[Sample, np.random.Generator], Mapping[str, Any]]

_TRANSFORMING = 1


class Batch:
    def __init__(
        self,
        samples: Samples,
        indices: Array,
        memory: ArrayMemory,
        transform: Transform | None,
        seed: int,
        epoch: int,
        pieces: int,
    ) -> None:
        self._samples, self._indices, self._memory = samples, indices, memory
        self._transform, self._seed, self._epoch = transform, seed, epoch
        count = len(indices)
        pieces = min(pieces, count)
        self.pieces = [
            np.arange(count * piece // pieces, count * (piece + 1) // pieces)
            for piece in range(pieces)
        ]
        self._unfilled = pieces
        self._lock = threading.Lock()
        self._arrays: dict[str, Array] = {}
        self._result: dict[str, Any] = {}
        for key, slot in samples.layout.items():
            self._arrays[key], self._result[key] = memory.empty(key, slot, count)
        self._transformed: list[Any] = [None] * count

    def fill(self, rows: Array) -> None:
        self._read(rows)
        if self._transform:
            for row in rows.tolist():
                self._transformed[row] = self._apply(self._transform, row)
        with self._lock:
            self._unfilled -= 1
            if self._unfilled:
                return
        if self._transform:
            self._result = self._collate(self._transformed, "")
        self._arrays, self._transformed = {}, []

    def take(self) -> dict[str, Any]:
        """Hand over the filled batch and forget it, so that only the caller holds its memory."""
        result, self._result = self._result, {}
        return self._memory.finish(result)

    def _read(self, rows: Array) -> None:
        try:
            self._samples._fill(self._indices[rows], self._arrays, rows, self._epoch, self._seed)
        except DemoreelError:
            raise
        except Exception as error:
            if len(rows) == 1:
                raise self._failure("reading", rows[0], error) from error
            # One at a time, to find which sample it is.
            for row in rows:
                self._read(row[np.newaxis])
            raise

    def _apply(self, transform: Transform, row: int) -> Mapping[str, Any]:
        seeds = seed_sequence(self._seed, _TRANSFORMING, self._epoch, int(self._indices[row]))
        try:
            sample = transform(sample_at(self._arrays, row), np.random.default_rng(seeds))
        except Exception as error:
            raise self._failure("the transform", row, error) from error
        if not isinstance(sample, Mapping):
            raise UsageError(
                f"The transform returned {type(sample).__name__}. It must return a dict."
            )
        return sample

    def _failure(self, doing: str, row: int, error: Exception) -> DemoreelError:
        index = int(self._indices[row])
        place = self._samples._place(index, self._epoch)
        return DemoreelError(
            f"{place}: {doing} failed on sample {index} ({type(error).__name__}: {error})."
        )

    def _collate(self, values: Sequence[Any], path: str) -> Any:
        first = values[0]
        if isinstance(first, Mapping):
            if any(not isinstance(v, Mapping) or v.keys() != first.keys() for v in values):
                raise UsageError("The transform must give every sample the same keys.")
            collated = {k: self._collate([v[k] for v in values], f"{path}/{k}") for k in first}
            return self._memory.finish(collated)
        if isinstance(first, str | bytes) or first is None:
            return list(values)
        arrays = [np.asarray(value) for value in values]
        if arrays[0].dtype.kind not in "biufc":
            return list(values)
        if len({array.shape for array in arrays}) > 1:
            raise UsageError(f"The transform must give {path[1:]} the same shape in every sample.")
        slot = Slot(arrays[0].shape, np.result_type(*{array.dtype for array in arrays}))
        array, result = self._memory.empty(path, slot, len(arrays))
        np.stack(arrays, out=array)
        return result
