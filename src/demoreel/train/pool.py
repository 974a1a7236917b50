"""Shuffle in a pool, where runs of neighbouring samples are decoded once, held, and served mixed.

An epoch is cut into runs, in a random order. It is served in rounds, each as long as a run. A run
gives its samples to the `spread` rounds around its own, so a round holds samples of many runs.
Like the exact shuffle this is arithmetic, and any position's sample is known without the others.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from itertools import chain, count, tee
from typing import NamedTuple

import numpy as np

from demoreel.model.column import Array
from demoreel.model.errors import DemoreelError, Place
from demoreel.train.batch_memory import ArrayMemory
from demoreel.train.order import Permutation, scrambled, seed_sequence
from demoreel.train.samples import Arrays, Samples

_SHORTEST_RUN, _LONGEST_RUN = 16, 128
_FEWEST_RUNS_HELD = 12
_WIDEST_SPREAD = 2048
_POOLING = 4


class PoolShape(NamedTuple):
    """The order depends only on these values, the seed and the epoch."""

    run: int
    spread: int
    lanes: int
    """Positions alternate among lanes that share no run, so that no two ranks decode the same."""

    @classmethod
    def fitting(cls, samples: int, capacity: int, frames_before: float, lanes: int) -> PoolShape:
        """Choose runs that are long enough to pay for reaching them, within `capacity` samples."""
        longest = min(max(round(frames_before), _SHORTEST_RUN), _LONGEST_RUN)
        longest = max(1, min(longest, capacity // _FEWEST_RUNS_HELD))
        # Samples that fill no run are read singly, so take the length that leaves the fewest.
        run = min(range(longest, longest * 3 // 4, -1), key=lambda n: samples // lanes % n)
        # On average half of each run is still held. A quarter of the pool is for reading ahead.
        return cls(run, min(max(1, 3 * capacity // (2 * run) - 1), _WIDEST_SPREAD), lanes)


class PoolOrder:
    """Permute an epoch's samples so that those of one run lie within `horizon` positions."""

    def __init__(self, samples: int, shape: PoolShape, seed: int, epoch: int) -> None:
        self.shape, self._samples, self._seeds = shape, samples, (seed, _POOLING, epoch)
        self._rounds, self._spare = divmod(samples // shape.lanes, shape.run)
        self._in_runs = self._rounds * shape.lanes * shape.run
        self._runs = Permutation(max(1, self._rounds * shape.lanes), *self._seeds, 0)
        self._others = Permutation(max(1, samples - self._in_runs), *self._seeds, 1)
        generator = np.random.default_rng(seed_sequence(*self._seeds, 2))
        reach, pairs = min(shape.spread // 2, self._rounds), shape.run // 2
        delays = (2 * generator.permutation(pairs) + 1) * (reach + 1) // max(1, 2 * pairs)
        delays *= generator.choice([-1, 1], pairs)
        self._delays = np.concatenate([delays, np.zeros(shape.run % 2, int), -delays[::-1]])
        self._places = generator.permutation(shape.run)
        self._first = int(generator.integers(max(1, samples)))
        self.horizon = (2 * reach + 1) * shape.run + self._spare

    def __call__(self, positions: Array) -> Array:
        run, _, lanes = self.shape
        steps, lane = np.divmod(positions, lanes)
        # The samples that fill no run are spaced evenly among the others.
        length = self._samples // lanes
        passed, since = np.divmod(steps, max(1, length // max(1, self._spare)))
        is_single = ((since == 0) & (passed < self._spare)) | (steps >= length)
        singles = np.minimum(passed, self._spare)[is_single] * lanes + lane[is_single]
        found = np.empty_like(positions)
        found[is_single] = self._in_runs + self._others(singles)

        steps = (steps - np.minimum(passed + 1, self._spare))[~is_single]
        rounds, turns = np.divmod(steps, run)
        turns = (turns + self._below(run, rounds, 3)) % run
        rounds = rounds - self._delays[turns]
        # Reflect at the epoch's ends, into the turn with the opposite delay, which is free there.
        # Wrapping round would decode the runs at the ends twice.
        turns = np.where((rounds < 0) | (rounds >= self._rounds), run - 1 - turns, turns)
        rounds = np.minimum(np.maximum(rounds, -1 - rounds), 2 * self._rounds - 1 - rounds)
        runs = self._runs(rounds * lanes + lane[~is_single])
        found[~is_single] = runs * run + (self._places[turns] + self._below(run, runs, 4)) % run
        return np.asarray((found + self._first) % self._samples)

    def runs_of(self, indices: Array) -> Array:
        return np.asarray((indices - self._first) % self._samples // self.shape.run)

    def _below(self, limit: int, values: Array, stream: int) -> Array:
        return (scrambled(values, *self._seeds, stream) % np.uint64(limit)).astype(np.int64)


class Pool(Samples):
    """Read one loop's samples a run at a time, and hold each until a batch takes it."""

    _epoch: int

    def __init__(
        self,
        samples: Samples,
        order: PoolOrder,
        capacity: int,
        workers: int,
        seed: int,
        epoch: int,
        memory: ArrayMemory | None = None,
    ) -> None:
        """Take the rows from `memory`, so that an epoch can use those of the one before."""
        self.layout, self._samples, self._order = samples.layout, samples, order
        self._seed, self._epoch, self._workers = seed, epoch, workers
        # Rows that are never used are never given memory by the system.
        empty = (memory or ArrayMemory(spares=0)).empty
        self._arrays = {key: empty(key, slot, capacity)[0] for key, slot in self.layout.items()}
        self._free = list(range(capacity))[::-1]
        self._held: dict[int, tuple[Future[None] | None, int]] = {}
        self._executor = ThreadPoolExecutor(workers, "demoreel-pool") if workers else None

    def __len__(self) -> int:
        return len(self._samples)

    def _place(self, index: int, epoch: int) -> Place:
        return self._samples._place(index, epoch)

    def _identity(self) -> str:
        return self._samples._identity()

    def close(self) -> None:
        if self._executor:
            self._executor.shutdown(wait=False, cancel_futures=True)

    def ahead_of(self, batches: Iterator[Array]) -> Iterator[Array]:
        """Yield each batch's indices, once the runs that it and the next few need are started."""
        batches, later = tee(batches)
        pairs = (
            zip(each.tolist(), self._order.runs_of(each).tolist(), strict=True) for each in later
        )
        coming = zip(count(), chain.from_iterable(pairs))
        queue: deque[tuple[int, int, int]] = deque()
        waiting: dict[int, deque[int]] = {}
        needed = 0
        for batch in batches:
            needed += len(batch)
            wanted = needed + self._workers * self._order.shape.run
            for position, (index, run) in coming:
                queue.append((position, index, run))
                waiting.setdefault(run, deque()).append(index)
                if position >= wanted + self._order.horizon:
                    break
            while queue and queue[0][0] < wanted:
                position, index, run = queue[0]
                if run in waiting and waiting[run][0] == index:
                    if position >= needed and len(waiting[run]) > len(self._free):
                        break
                    self._start(waiting[run])
                    if not waiting[run]:
                        del waiting[run]
                queue.popleft()
            yield batch

    def _start(self, waiting: deque[int]) -> None:
        """Read as many of a run's samples as there is room for, the soonest first."""
        rows = [self._free.pop() for _ in range(min(len(waiting), len(self._free)))]
        if not rows:
            waiting.popleft()  # Its batch will read it directly.
            return
        indices = [waiting.popleft() for _ in rows]
        job = (np.array(indices), self._arrays, np.array(rows), self._epoch, self._seed)
        future = self._executor.submit(self._samples._fill, *job) if self._executor else None
        if future is None:
            self._samples._fill(*job)
        self._held.update((index, (future, row)) for index, row in zip(indices, rows, strict=True))

    def _fill(self, indices: Array, out: Arrays, rows: Array, epoch: int, seed: int) -> None:
        for index, row in zip(indices.tolist(), rows.tolist(), strict=True):
            if index not in self._held:
                self._samples._fill(np.array([index]), out, np.array([row]), epoch, seed)
                continue
            future, own_row = self._held.pop(index)
            try:
                if future:
                    future.result()
            except CancelledError:
                raise DemoreelError("The loop over this loader has ended.") from None
            for key, values in self._arrays.items():
                out[key][row] = values[own_row]
            self._free.append(own_row)
