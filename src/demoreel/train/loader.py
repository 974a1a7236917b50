"""Serve batches in a seeded order, read ahead by threads."""

from __future__ import annotations

import os
import sys
import warnings
from collections import deque
from collections.abc import Generator, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from functools import cached_property, partial
from itertools import islice, tee
from typing import Any, Literal

import numpy as np

from demoreel.jobs.processes import usable_cpus
from demoreel.model.column import Array
from demoreel.model.errors import UsageError
from demoreel.model.wording import counted
from demoreel.train import prefetch
from demoreel.train.batch import Batch, Transform
from demoreel.train.batch_memory import ArrayMemory, TensorMemory
from demoreel.train.checks import whole_number
from demoreel.train.order import Permutation
from demoreel.train.pool import Pool, PoolOrder, PoolShape
from demoreel.train.samples import Samples

STATE_VERSION = 2
"""Version 2 adds `data`, a digest that tells datasets apart, and `pool`."""
_SHUFFLING = 0
_MOST_DEFAULT_WORKERS = 16
_INDICES_AT_ONCE = 8192
_HELD_BY_CALLER = 2
# Fetching takes memory too, and a process should stay under 1 GB.
_MOST_AHEAD_IF_REMOTE = 256 << 20
_MOST_POOLED = 1 << 16
# The pool is suggested from this many frames decoded in vain, for each sample and in an epoch.
_WASTED_EACH, _WASTED_IN_EPOCH = 8, 10_000

_Order = Permutation | PoolOrder | None


class Loader:
    """Serve batches of `Windows` or of a `Mixture`, as dicts of arrays. Each loop is an epoch.

    The order depends only on the seed and the epoch. A batch belongs to the caller: its memory is
    used again only when nothing refers to it.

    Data in a bucket or on the Hub is fetched ahead of the workers, and cached on disk.

    Args:
        samples: The `Windows` or the `Mixture` to serve.
        batch_size: Samples in a batch, on each rank.
        shuffle: True is an exact shuffle. `"pool"` decodes runs of frames once and mixes them
            within `pool_bytes`, which is much faster on video with few keyframes.
        seed: It fixes the order, the augmentation and the transform's generator.
        drop_last: Leave out an epoch's last batch if it is short.
        workers: Threads. By default one for each CPU, up to 16. With 0, the caller's thread reads.
        transform: `transform(sample, generator)` returns the sample to use. It runs in the
            workers, and the generator is seeded from the seed, the epoch and the sample.
        tensors: Give PyTorch tensors.
        pin_memory: Give tensors in page-locked memory.
        rank: Which shard of each epoch to take. By default, `torch.distributed` says.
        world_size: The number of ranks. Their shards are disjoint and equally long, so up to
            `world_size - 1` samples are left out of each epoch.
        read_ahead_bytes: The most memory in batches not yet handed over. At least one is read.
        pool_bytes: The most memory in the pool, on top of twice `read_ahead_bytes`.

    Raises:
        UsageError: If an argument is out of range, or the samples cannot give each rank a batch.

    Example:
        ```python
        import demoreel

        windows = demoreel.Windows(demoreel.open("build/demo/lerobot"), {"action": range(8)})
        loader = demoreel.Loader(windows, 16, shuffle=True)
        for batch in loader:
            print(batch["action"].shape)
        ```
    """

    def __init__(
        self,
        samples: Samples,
        batch_size: int = 1,
        *,
        shuffle: bool | Literal["pool"] = False,
        seed: int = 0,
        drop_last: bool = False,
        workers: int | None = None,
        transform: Transform | None = None,
        tensors: bool = False,
        pin_memory: bool = False,
        rank: int | None = None,
        world_size: int | None = None,
        read_ahead_bytes: int = 1 << 30,
        pool_bytes: int = 2 << 30,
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
        self._shuffle, self._drop_last = _checked_shuffle(shuffle, samples), drop_last
        self._transform = transform
        self._seed = whole_number("seed", seed, 0)
        if workers is None:
            workers = min(usable_cpus(), _MOST_DEFAULT_WORKERS)
        self._workers = whole_number("workers", workers, 0)
        self._shard = _checked_shard(rank, world_size)
        sample_bytes = sum(slot.bytes for slot in samples.layout.values())
        batch_bytes = self.batch_size * sample_bytes
        self._capacity = min(
            whole_number("pool_bytes", pool_bytes, 0) // sample_bytes, _MOST_POOLED
        )
        self._pool_shape: PoolShape | None = None
        """The epoch under way keeps this shape, even if it is resumed on other ranks."""
        ahead = whole_number("read_ahead_bytes", read_ahead_bytes, 0)
        ahead = min(ahead, _MOST_AHEAD_IF_REMOTE) if samples._is_remote else ahead
        fitting = ahead // batch_bytes
        self._depth = max(1, min(fitting, 2 * self._workers))
        spares = self._depth + _HELD_BY_CALLER
        as_tensors = tensors or pin_memory
        self._memory = TensorMemory(spares, pin_memory) if as_tensors else ArrayMemory(spares)
        self._pool_memory = ArrayMemory(spares=1)
        self._epoch = 0
        self._done = 0
        """This counts the samples that all ranks together have taken of the epoch."""
        self._loop: object | None = None
        """This marks the loop that has begun this epoch, if any has."""

    @property
    def epoch(self) -> int:
        """Return the epoch under way, or the next to begin."""
        return self._epoch

    def set_epoch(self, epoch: int) -> None:
        """Choose the next loop's epoch. A state just loaded for that epoch still holds.

        Args:
            epoch: The epoch's number, counted from 0.
        """
        epoch = whole_number("epoch", epoch, 0)
        if epoch != self._epoch or self._loop:
            self._epoch, self._done, self._loop = epoch, 0, None

    def state_dict(self) -> dict[str, Any]:
        """Return the point after the last batch that was handed over.

        Returns:
            JSON values for `load_state_dict`, which are the same on every rank.
        """
        point: dict[str, Any] = {"epoch": self._epoch, "done": self._done}
        if self._done and self._pool_shape:
            point["pool"] = self._pool_shape._asdict()
        return {"version": STATE_VERSION, **self._order(), "data": self._data, **point}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Have the next loop resume from a saved point, with any batch size, workers or ranks.

        Args:
            state: What `state_dict` returned.

        Raises:
            UsageError: If the state is of other data, another seed or another kind of shuffle.
        """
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
        if done and self._shuffle == "pool":
            saved = state.get("pool") or {}
            self._pool_shape = PoolShape(
                *(whole_number(n, saved.get(n), 1) for n in PoolShape._fields)
            )
        self._epoch, self._done, self._loop = epoch, done, None

    def __len__(self) -> int:
        """Return the number of batches in a whole epoch, on this rank."""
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
        self._loop, count = object(), len(self.samples)
        order: _Order = None
        if self._shuffle == "pool":
            if not (self._done and self._pool_shape):
                wasted = self.samples._frames_before()
                self._pool_shape = PoolShape.fitting(count, self._capacity, wasted, world_size)
            order = PoolOrder(count, self._pool_shape, self._seed, self._epoch)
        elif self._shuffle:
            order = Permutation(count, self._seed, _SHUFFLING, self._epoch)
        return self._run(self._loop, order, self._epoch, self._done, rank, world_size)

    def _order(self) -> dict[str, Any]:
        return {"seed": self._seed, "shuffle": self._shuffle, "samples": len(self.samples)}

    @cached_property
    def _data(self) -> str:
        return self.samples._identity()

    def _rank_and_size(self) -> tuple[int, int]:
        """Return the rank and the world size. A process group may start after the loader does."""
        distributed = sys.modules.get("torch.distributed")
        if not self._shard and distributed and distributed.is_available():  # noqa: SIM102
            if distributed.is_initialized():
                return distributed.get_rank(), distributed.get_world_size()
        return self._shard or (0, 1)

    def _own_count(self, done: int, world_size: int) -> int:
        count = max(0, len(self.samples) - done) // world_size
        return count - count % self.batch_size if self._drop_last else count

    def _run(
        self, loop: object, order: _Order, epoch: int, done: int, rank: int, world_size: int
    ) -> Iterator[dict[str, Any]]:
        left = self._own_count(done, world_size)
        while left:
            # A forked child has none of its parent's threads, so it starts its own from here.
            process = os.getpid()
            indices = self._indices(order, done + rank, world_size, left)
            with closing(self._batches(order, indices, epoch)) as ready:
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

    def _batches(self, order: _Order, indices: Iterator[Array], epoch: int) -> Generator[Batch]:
        pooled = order if isinstance(order, PoolOrder) else None
        samples = self.samples._in_runs() if pooled else self.samples
        pool, fetched, process = None, None, os.getpid()
        if samples._is_remote:
            indices, coming = tee(indices)
            coming = prefetch.new_runs(pooled, len(samples), coming) if pooled else coming
            fetched = prefetch.fetch_ahead(partial(samples._reads, epoch=epoch), coming)
        if pooled:
            capacity = min(self._capacity + self._depth * self.batch_size, len(samples))
            samples = pool = Pool(
                samples, pooled, capacity, self._workers, self._seed, epoch, self._pool_memory
            )
            indices = pool.ahead_of(indices)
        if fetched:
            indices = (each for _, each in zip(fetched, indices, strict=True))
        pieces = 1 if self._depth > self._workers else -(-self._workers // self._depth) or 1
        batches = (
            Batch(samples, each, self._memory, self._transform, self._seed, epoch, pieces)
            for each in indices
        )
        try:
            yield from self._read_ahead(batches) if self._workers else _read_here(batches)
        finally:
            if fetched:
                fetched.close()
            if pool is not None and os.getpid() == process:
                pool.close()

    def _indices(self, order: _Order, first: int, stride: int, count: int) -> Iterator[Array]:
        block = self.batch_size * max(1, _INDICES_AT_ONCE // self.batch_size)
        for start in range(0, count, block):
            positions = first + stride * np.arange(start, min(start + block, count))
            indices = order(positions) if order else positions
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


def _checked_shuffle(shuffle: object, samples: Samples) -> bool | str:
    if isinstance(shuffle, str):
        if shuffle != "pool":
            raise UsageError(f"shuffle cannot be {shuffle!r}. Use True, False or 'pool'.")
        return shuffle
    wasted = samples._frames_before() if shuffle else 0
    if wasted >= _WASTED_EACH and wasted * len(samples) >= _WASTED_IN_EPOCH:
        warnings.warn(
            f"These videos have few keyframes, so shuffle=True decodes about {wasted:.0f} frames "
            "to reach each one that it uses. shuffle='pool' is much faster, and so is a cache.",
            stacklevel=3,
        )
    return bool(shuffle)


def _checked_shard(rank: int | None, world_size: int | None) -> tuple[int, int] | None:
    if rank is None and world_size is None:
        return None
    if rank is None or world_size is None:
        raise UsageError("Give both rank and world_size, or neither.")
    shard = whole_number("rank", rank, 0), whole_number("world_size", world_size, 1)
    if rank >= world_size:
        raise UsageError(f"rank cannot be {rank} of {world_size}. Ranks count from 0.")
    return shard
