"""Batches in a seeded order, read ahead by threads."""

from __future__ import annotations

import os
import sys
from collections import deque
from collections.abc import Generator, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from demoreel.jobs.processes import usable_cpus
from demoreel.model.column import Array
from demoreel.model.errors import UsageError
from demoreel.model.wording import counted
from demoreel.train.batch import Batch, Transform
from demoreel.train.batch_memory import ArrayMemory, TensorMemory
from demoreel.train.checks import whole_number
from demoreel.train.order import Permutation
from demoreel.train.samples import Samples

STATE_VERSION = 2
"""Version 2 adds `data`, a digest that tells datasets apart."""
_SHUFFLING = 0
_MOST_DEFAULT_WORKERS = 16
_INDICES_AT_ONCE = 8192
_HELD_BY_CALLER = 2


class Loader:
    """Batches of `Windows` or of a `Mixture`, as dicts of NumPy arrays. Each loop is an epoch.

    The order depends only on the seed and the epoch. A batch belongs to the caller: its memory is
    used again only when nothing refers to it.

    Args:
        drop_last: Leave out an epoch's last batch if it is short.
        workers: Threads. By default one for each CPU, up to 16. With 0, the caller's thread reads.
        transform: `transform(sample, generator)` returns the sample to use. It runs in the
            workers, and the generator is seeded from the seed, the epoch and the sample.
        tensors: Give PyTorch tensors.
        pin_memory: Give tensors in page-locked memory.
        rank: With `world_size`, which share to take. By default, as `torch.distributed` says.
            Shares are disjoint and equally long, so up to `world_size - 1` samples are left out
            of each epoch.
        read_ahead_bytes: The most memory in batches not yet handed over. At least one is read.
    """

    def __init__(
        self,
        samples: Samples,
        batch_size: int = 1,
        *,
        shuffle: bool = False,
        seed: int = 0,
        drop_last: bool = False,
        workers: int | None = None,
        transform: Transform | None = None,
        tensors: bool = False,
        pin_memory: bool = False,
        rank: int | None = None,
        world_size: int | None = None,
        read_ahead_bytes: int = 1 << 30,
    ) -> None:
        if not isinstance(samples, Samples):
            raise UsageError(
                "Loader takes Windows or a Mixture first, such as "
                "demoreel.Windows(dataset, {'action': range(16)})."
            )
        if type(samples).__getitem__ is not Samples.__getitem__:
            raise UsageError(
                f"Loader reads whole batches, and would not call {type(samples).__name__}'s own "
                "__getitem__. Pass that work as transform= instead."
            )
        self.samples = samples
        self.batch_size = whole_number("batch_size", batch_size, 1)
        self._shuffle, self._drop_last, self._transform = bool(shuffle), drop_last, transform
        self._seed = whole_number("seed", seed, 0)
        if workers is None:
            workers = min(usable_cpus(), _MOST_DEFAULT_WORKERS)
        self._workers = whole_number("workers", workers, 0)
        self._share = _checked_share(rank, world_size)
        batch_bytes = self.batch_size * sum(slot.bytes for slot in samples.layout.values())
        fitting = whole_number("read_ahead_bytes", read_ahead_bytes, 0) // batch_bytes
        self._depth = max(1, min(fitting, 2 * self._workers))
        spares = self._depth + _HELD_BY_CALLER
        as_tensors = tensors or pin_memory
        self._memory = TensorMemory(spares, pin_memory) if as_tensors else ArrayMemory(spares)
        self._epoch = 0
        self._done = 0
        """How far all ranks together have come through the epoch's order."""
        self._loop: object | None = None
        """Marks the loop that has begun this epoch, if any has."""

    @property
    def epoch(self) -> int:
        """The epoch under way, or the next to begin."""
        return self._epoch

    def set_epoch(self, epoch: int) -> None:
        """Choose the next loop's epoch. A state just loaded for that epoch still holds."""
        epoch = whole_number("epoch", epoch, 0)
        if epoch != self._epoch or self._loop:
            self._epoch, self._done, self._loop = epoch, 0, None

    def state_dict(self) -> dict[str, Any]:
        """The point after the last batch handed over, as JSON values. The same on every rank."""
        point = {"epoch": self._epoch, "done": self._done}
        return {"version": STATE_VERSION, **self._order(), "data": self._data, **point}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Have the next loop resume from there, with any batch size, workers or world size."""
        if state.get("version") not in (1, STATE_VERSION):
            raise UsageError(
                f"This is not a loader's state of version 1 or {STATE_VERSION}. Pass what "
                "state_dict() gave, or upgrade demoreel if a later release saved it."
            )
        for name, own in self._order().items():
            if state.get(name) != own:
                raise UsageError(
                    f"The saved state has {name} {state.get(name)!r}, and this loader {own!r}, so "
                    "the order would differ. Build the loader as before, or use set_epoch."
                )
        if state["version"] > 1 and state.get("data") != self._data:
            raise UsageError(
                "The saved state is of another dataset, or of other episodes, so samples would be "
                "repeated or missed. Open the data as before, or use set_epoch."
            )
        epoch, done = (whole_number(name, state.get(name), 0) for name in ("epoch", "done"))
        self._epoch, self._done, self._loop = epoch, done, None

    def __len__(self) -> int:
        """Batches in a whole epoch, on this rank."""
        return -(-self._own_count(0, self._rank_and_size()[1]) // self.batch_size)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        rank, world_size = self._rank_and_size()
        if not len(self):
            raise UsageError(
                f"{counted(len(self.samples), 'sample')} cannot give each of "
                f"{counted(world_size, 'rank')} a batch. Use more episodes, shorter windows, or "
                "smaller batches."
            )
        if self._loop or not self._own_count(self._done, world_size):
            self._epoch, self._done = self._epoch + 1, 0
        self._loop = object()
        return self._run(self._loop, self._epoch, self._done, rank, world_size)

    def _order(self) -> dict[str, Any]:
        return {"seed": self._seed, "shuffle": self._shuffle, "samples": len(self.samples)}

    @cached_property
    def _data(self) -> str:
        return self.samples._identity()

    def _rank_and_size(self) -> tuple[int, int]:
        """Asked anew for each epoch, since a process group may start after the loader is made."""
        distributed = sys.modules.get("torch.distributed")
        if not self._share and distributed and distributed.is_available():  # noqa: SIM102
            if distributed.is_initialized():
                return distributed.get_rank(), distributed.get_world_size()
        return self._share or (0, 1)

    def _own_count(self, done: int, world_size: int) -> int:
        count = max(0, len(self.samples) - done) // world_size
        return count - count % self.batch_size if self._drop_last else count

    def _run(
        self, loop: object, epoch: int, done: int, rank: int, world_size: int
    ) -> Iterator[dict[str, Any]]:
        left = self._own_count(done, world_size)
        while left:
            # A forked child has none of its parent's threads, so it starts its own from here.
            process = os.getpid()
            order = self._indices(epoch, done + rank, world_size, left)
            with closing(self._batches(order, epoch)) as ready:
                for batch in ready:
                    count = min(left, self.batch_size)
                    left, done = left - count, done + count * world_size
                    if self._loop is loop:
                        self._done = done
                        if not left:
                            self._epoch, self._done, self._loop = epoch + 1, 0, None
                    yield batch.take()
                    if os.getpid() != process:
                        break

    def _batches(self, order: Iterator[Array], epoch: int) -> Generator[Batch]:
        pieces = 1 if self._depth > self._workers else -(-self._workers // self._depth) or 1
        batches = (
            Batch(self.samples, indices, self._memory, self._transform, self._seed, epoch, pieces)
            for indices in order
        )
        return self._read_ahead(batches) if self._workers else _read_here(batches)

    def _indices(self, epoch: int, first: int, stride: int, count: int) -> Iterator[Array]:
        shuffle = Permutation(len(self.samples), self._seed, _SHUFFLING, epoch)
        block = self.batch_size * max(1, _INDICES_AT_ONCE // self.batch_size)
        for start in range(0, count, block):
            positions = first + stride * np.arange(start, min(start + block, count))
            indices = shuffle(positions) if self._shuffle else positions
            for row in range(0, len(indices), self.batch_size):
                yield indices[row : row + self.batch_size]

    def _read_ahead(self, batches: Iterator[Batch]) -> Generator[Batch]:
        pool, process = ThreadPoolExecutor(self._workers, "demoreel-loader"), os.getpid()
        queue: deque[tuple[Batch, list[Future[None]]]] = deque()

        def start(count: int) -> None:
            for batch in islice(batches, count):
                queue.append((batch, [pool.submit(batch.fill, rows) for rows in batch.pieces]))

        try:
            start(self._depth)
            while queue:
                batch, pieces = queue.popleft()
                for piece in pieces:
                    piece.result()
                start(1)
                yield batch
        finally:
            # Not waiting: the garbage collector may close a loop from inside one of its workers.
            # In a forked child, the parent's threads may have left the pool's locks held.
            if os.getpid() == process:
                pool.shutdown(wait=False, cancel_futures=True)


def _read_here(batches: Iterator[Batch]) -> Generator[Batch]:
    for batch in batches:
        for rows in batch.pieces:
            batch.fill(rows)
        yield batch


def _checked_share(rank: int | None, world_size: int | None) -> tuple[int, int] | None:
    if rank is None and world_size is None:
        return None
    if rank is None or world_size is None:
        raise UsageError("Give both rank and world_size, or neither.")
    share = whole_number("rank", rank, 0), whole_number("world_size", world_size, 1)
    if rank >= world_size:
        raise UsageError(f"rank cannot be {rank} of {world_size}. Ranks count from 0.")
    return share
