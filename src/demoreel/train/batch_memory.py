"""Allocate a batch's arrays, and hand them over as NumPy arrays or as tensors."""

from __future__ import annotations

import math
import warnings
import weakref
from collections import deque
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from demoreel.model.column import Array
from demoreel.model.extras import import_extra

_SMALLEST_RECYCLED = 1 << 16
_ALIGNMENT = 64


class Slot(NamedTuple):
    """A slot is the shape and the dtype of one key of one sample."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @property
    def bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def empty(self, count: int) -> Array:
        return np.empty((count, *self.shape), self.dtype)


class ArrayMemory:
    """Allocate NumPy batches. A large array's memory is used again once nothing refers to it.

    Fresh memory costs a page fault for each page, which is as dear as the copy that fills it.
    """

    def __init__(self, spares: int) -> None:
        self._spares = spares
        self._free: dict[tuple[str, int], deque[Array]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_free": {}}

    def empty(self, key: str, slot: Slot, count: int) -> tuple[Array, Any]:
        """Return an array to fill, and the same memory as the caller will get it."""
        array = self._array(key, slot, count)
        return array, array

    def finish(self, batch: Mapping[str, Any]) -> dict[str, Any]:
        return {key: self._final(values) for key, values in batch.items()}

    def _final(self, values: Any) -> Any:
        is_text = isinstance(values, np.ndarray) and values.dtype.hasobject
        return values.tolist() if is_text else values

    def _array(self, key: str, slot: Slot, count: int) -> Array:
        size = slot.bytes * count
        if size < _SMALLEST_RECYCLED or slot.dtype.hasobject:
            return slot.empty(count)
        free = self._free.setdefault((key, size), deque(maxlen=self._spares))
        try:
            block = free.pop()
        except IndexError:
            block = np.empty(size + _ALIGNMENT, np.uint8)
            block = block[-block.ctypes.data % _ALIGNMENT :][:size]
        # Every view, tensor or buffer made from the batch keeps `lease` alive: NumPy follows a
        # view's base only as far as an array whose own base is not an array.
        lease = np.frombuffer(block.data, slot.dtype)
        weakref.finalize(lease, free.append, block).atexit = False
        return lease.reshape(count, *slot.shape)


class TensorMemory(ArrayMemory):
    """Allocate PyTorch batches, over the same memory as NumPy's."""

    def __init__(self, spares: int, pinned: bool) -> None:
        super().__init__(spares)
        torch = _torch()
        self._pinned = pinned and torch.cuda.is_available()
        self._device = torch.cuda.current_device() if self._pinned else None
        if pinned and not self._pinned:
            warnings.warn("pin_memory has no effect: PyTorch finds no GPU.", stacklevel=4)

    def empty(self, key: str, slot: Slot, count: int) -> tuple[Array, Any]:
        if not self._pinned or slot.dtype.hasobject:
            return super().empty(key, slot, count)
        # PyTorch's own pool knows when an asynchronous copy to the GPU is over, and ours cannot.
        torch = _torch()
        dtype = torch.from_numpy(np.empty(0, slot.dtype)).dtype
        # Otherwise a worker thread would start a context on GPU 0, whatever this rank's GPU.
        with torch.cuda.device(self._device):
            tensor = torch.empty((count, *slot.shape), dtype=dtype, pin_memory=True)
        return tensor.numpy(), tensor

    def _final(self, values: Any) -> Any:
        values = super()._final(values)
        return _torch().from_numpy(values) if isinstance(values, np.ndarray) else values


def _torch() -> Any:
    return import_extra("torch", "torch", "Loading tensors")
