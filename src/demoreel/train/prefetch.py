"""Fetch the bytes of coming batches from a bucket or the Hub, before the workers read them.

No format takes part. The plan comes from starting each image's or packet's read and noting the
range that it asks for. Ranges that lie close together are merged, and many are fetched at once.
"""

from __future__ import annotations

import os
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from demoreel.jobs.processes import usable_cpus
from demoreel.media.video_column import IndexedClip, VideoColumn
from demoreel.model.column import Array, Column
from demoreel.model.errors import UsageError
from demoreel.model.stored import EncodedImages
from demoreel.model.views import DerivedColumn
from demoreel.storage.index_cache import cache_folder
from demoreel.storage.remote import pages
from demoreel.storage.remote.disk_cache import PAGE_BYTES, DiskCache
from demoreel.storage.remote.retries import RemoteError

if TYPE_CHECKING:
    from demoreel.train.pool import PoolOrder
    from demoreel.train.samples import Reads

CACHE_VARIABLE = "DEMOREEL_REMOTE_CACHE_GB"
_DEFAULT_CACHE_GB = 10
# Each thread costs a few megabytes in the allocators, and a small machine cannot use many.
_THREADS_A_CPU, _MOST_THREADS = 16, 64
_MOST_SAMPLES_AHEAD = 512
_MOST_BYTES_AHEAD = 24 << 20
_CACHED_SAMPLES = 2 * _MOST_SAMPLES_AHEAD
_MERGED_GAP_PAGES = 1
# A decoder of video with B-frames takes in a few more packets before it gives a frame.
_REORDERED_PACKETS = 4
# A shorter read is of a header that says where the image lies, as in a zip file.
_SHORTEST_IMAGE = 64
_BLOCK_PAGES = 16
_MISSES_BEFORE_BLOCK = 3

_Plan = Future[tuple[int, list[Future[None]]]]


class _ReadAround:
    """This picks the blocks of a file that are missed so often that they are fetched whole.

    An epoch reads all of a block in the end, and a request costs more CPU time than its bytes.
    That pays only while the disk cache keeps the pages, so it stops at half of the cache's size.
    Threads race on the counts, which at worst moves a block's turn.
    """

    def __init__(self, cache: DiskCache) -> None:
        self._pages_left = cache.usable_bytes() // PAGE_BYTES // 2
        self._misses = Counter[tuple[bytes, int]]()

    def blocks(self, file: pages.RemoteObject, missed: Iterable[int]) -> Iterator[range]:
        for start in {number - number % _BLOCK_PAGES for number in missed}:
            key = file.identity, start
            if self._pages_left > 0 and file.version and self._misses[key] < _MISSES_BEFORE_BLOCK:
                self._misses[key] += 1
                self._pages_left -= 1
                if self._misses[key] == _MISSES_BEFORE_BLOCK:
                    self._pages_left -= _BLOCK_PAGES
                    yield range(start, min(start + _BLOCK_PAGES, file.page_count))


_read_around = lru_cache(maxsize=1)(_ReadAround)


def use_disk_cache() -> DiskCache:
    """Keep on disk whatever this process fetches from now on."""
    pages.disk = cache = _disk_cache(cache_folder(), os.environ.get(CACHE_VARIABLE))
    return cache


def fetch_ahead(
    reads: Callable[[Array], Iterable[Callable[[], Reads]]], batches: Iterator[Array]
) -> Generator[None]:
    """Yield once for each batch of indices, when its bytes are here. Later ones are under way."""
    around = _read_around(use_disk_cache())
    threads = min(_THREADS_A_CPU * usable_cpus(), _MOST_THREADS)
    pool, process = ThreadPoolExecutor(threads, "demoreel-fetch"), os.getpid()
    queue: deque[tuple[int, list[_Plan]]] = deque()
    depth, usual_bytes = 1, 0.0
    requests, cached_samples = pages.requests_made(), 0
    try:
        while True:
            # While everything comes from the cache, planning only takes CPU time from the workers.
            is_cached = cached_samples >= _CACHED_SAMPLES
            for indices in islice(batches, max(0, (1 if is_cached else depth) - len(queue))):
                episodes = () if is_cached else reads(indices)
                plans = [pool.submit(_plan, pool, around, episode) for episode in episodes]
                queue.append((len(indices), plans))
                most = _MOST_SAMPLES_AHEAD // max(1, len(indices))
            if not queue:
                return
            count, plans = queue.popleft()
            size = sum(map(_await, plans))
            if not is_cached:
                usual_bytes += (size - usual_bytes) / (4 if usual_bytes else 1)
                depth = max(2, min(most, int(_MOST_BYTES_AHEAD / (usual_bytes + 1))))
            before, requests = requests, pages.requests_made()
            cached_samples = cached_samples + count if requests == before else 0
            yield
    finally:
        # In a forked child, the parent's threads may have left the pool's locks held.
        if os.getpid() == process:
            pool.shutdown(wait=False, cancel_futures=True)


def fetch(reads: Callable[[Array], Iterable[Callable[[], Reads]]], indices: Array) -> None:
    """Fetch the bytes of one batch at once, for a caller that does not know the next."""
    with closing(fetch_ahead(reads, iter([indices]))) as fetched:
        next(fetched)


def new_runs(order: PoolOrder, samples: int, batches: Iterator[Array]) -> Iterator[Array]:
    """Yield for each batch the samples that a pool reads for it: all of each run that begins."""
    around = np.arange(1 - order.shape.run, order.shape.run)
    begun = np.zeros(samples // order.shape.run + 2, bool)
    for indices in batches:
        runs = order.runs_of(indices)
        is_new = ~begun[runs]
        begun[runs] = True
        near = (indices[is_new, np.newaxis] + around) % samples
        yield np.unique(near[order.runs_of(near) == runs[is_new, np.newaxis]])


@lru_cache(maxsize=1)
def _disk_cache(folder: Path, gigabytes: str | None) -> DiskCache:
    with suppress(ValueError, OverflowError):
        if (size := int(float(gigabytes or _DEFAULT_CACHE_GB) * 1e9)) >= 0:
            return DiskCache(folder, size)
    raise UsageError(f"{CACHE_VARIABLE} cannot be {gigabytes!r}. Give a number, such as 50 or 0.")


def _await(plan: _Plan) -> int:
    """Wait for an episode's bytes, and return their number."""
    try:
        size, transfers = plan.result()
        for transfer in transfers:
            transfer.result()
    except RemoteError:
        raise
    except Exception:  # noqa: BLE001  (the worker meets it too, and names the sample)
        return 0
    return size


def _plan(
    pool: ThreadPoolExecutor, around: _ReadAround, episode: Callable[[], Reads]
) -> tuple[int, list[Future[None]]]:
    """Start fetching what some samples read of one episode. Return its size and the transfers."""
    wanted: dict[bytes, tuple[pages.RemoteObject, set[int]]] = {}
    jobs: list[Callable[[], object]] = []
    size = 0
    for column, steps in episode():
        if (planned := _stored_pages(column, steps)) is None:
            # Only the reader knows which chunks hold these steps, so it reads them once early.
            jobs += [partial(column.read, run) for run in _consecutive(steps)]
            size += len(steps) * column.step_bytes
        for file, numbers in filter(None, planned or ()):
            wanted.setdefault(file.identity, (file, set()))[1].update(numbers)
    for file, all_numbers in wanted.values():
        size += len(all_numbers) * PAGE_BYTES
        missed = set(file.lacking(all_numbers))
        for block in list(around.blocks(file, missed)):
            missed.difference_update(block)
            jobs.append(partial(file.load, block, _BLOCK_PAGES))
        ranges = pages.merged(sorted(missed), _MERGED_GAP_PAGES)
        jobs += [partial(file.load, each) for each in ranges]
    transfers = [pool.submit(_discarding, job) for job in jobs[1:]]
    if jobs:
        jobs[0]()
    return size, transfers


def _discarding(job: Callable[[], object]) -> None:
    """Run a job, and keep its result out of the future, where no bound on memory would hold."""
    job()


def _consecutive(steps: list[int]) -> list[Array]:
    return np.split(np.array(steps), np.flatnonzero(np.diff(steps) > 1) + 1)


def _stored_pages(
    column: Column, steps: list[int]
) -> list[tuple[pages.RemoteObject, range] | None] | None:
    """Return the pages of each image file or video packet that the steps need, if they are such."""
    stored = column.clip if isinstance(column, VideoColumn) else column.stored()
    if isinstance(stored, IndexedClip):
        read = stored.index.read_packet
        return [pages.planned_pages(partial(read, n), 1) for n in _packets(stored, steps)]
    if isinstance(stored, EncodedImages) and not stored.on_demand:
        file = stored.files.__getitem__
        return [pages.planned_pages(partial(file, step), _SHORTEST_IMAGE) for step in steps]
    if isinstance(column, DerivedColumn) and len(column._inner) == len(column):
        return _stored_pages(column._inner, steps)
    return None


def _packets(clip: IndexedClip, steps: list[int]) -> set[int]:
    index, packets = clip.index, set[int]()
    beyond = 1 + _REORDERED_PACKETS * index.reordered
    for frame in map(clip.numbers.item, steps):
        if frame >= 0:
            stop = min(index.packet_of.item(frame) + beyond, len(index))
            packets.update(range(index.starting_packet(frame), stop))
    return packets
