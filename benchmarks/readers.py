"""Random reads from an HDF5 file, by demoreel and by h5py, for each way of storing an array.

h5py reads from datasets that stay open, with a cache for a quarter of each camera, and serves one
thread at a time. demoreel asks it only for offsets. The file is in the page cache.
"""

import itertools
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np

import demoreel
import harness

STEPS, SIDE, WINDOW = 400, 224, 16
SEEDS = itertools.count()
STORAGE = {
    "numbers, contiguous": {},
    "numbers, gzip": {"compression": "gzip"},
    "frames, contiguous": {},
    "frames, a chunk each": {"chunks": (1, SIDE, SIDE, 3)},
    "frames, chunks of eight": {"chunks": (8, SIDE, SIDE, 3)},
    "frames, gzip, a chunk each": {"chunks": (1, SIDE, SIDE, 3), "compression": "gzip"},
    "frames, gzip, h5py's own chunks": {"compression": "gzip"},
}


def write_file(path):
    random = np.random.default_rng(0)
    numbers = random.normal(size=(STEPS, 14)).astype(np.float32)
    ramp = np.arange(SIDE, dtype=np.uint8)[:, np.newaxis]
    frames = ramp + random.integers(0, 4, (STEPS, SIDE, SIDE, 3), np.uint8)
    with h5py.File(path, "w") as file:
        for name, options in STORAGE.items():
            file.create_dataset(name, data=frames if "frames" in name else numbers, **options)


def reads_a_second(array, threads, seconds):
    """Each thread reads single frames, or windows of numbers, at random."""
    rows = 1 if array[0].ndim > 1 else WINDOW

    def read(seed):
        starts, count = np.random.default_rng(seed).integers(STEPS - rows, size=4096).tolist(), 0
        while not count or time.perf_counter() < begun + seconds:
            start = starts[count % len(starts)]
            array[start : start + rows]
            count += 1
        return count

    begun = time.perf_counter()
    with ThreadPoolExecutor(threads) as pool:
        return sum(pool.map(read, itertools.islice(SEEDS, threads))) / (time.perf_counter() - begun)


def main():
    arguments = harness.parse_arguments(__doc__, rounds=3)
    seconds = 0.01 if arguments.quick else 0.2
    with harness.scratch_folder(arguments.work) as scratch:
        write_file(path := scratch / "episode.h5")
        episode = demoreel.open(path)[0]
        with h5py.File(path, rdcc_nbytes=16 << 20) as file:
            for name in STORAGE:
                ours, theirs = episode[name], file[name]
                assert np.array_equal(ours[:], theirs[:]), name
                for threads in (1, 2):
                    rates = [
                        [reads_a_second(array, threads, seconds) for array in (ours, theirs)]
                        for _ in range(arguments.rounds)
                    ]
                    quick, slow = map(statistics.median, zip(*rates, strict=True))
                    print(
                        f"{name}, {threads} thread(s): {quick:,.0f} reads a second, "
                        f"h5py {slow:,.0f}: {quick / slow:.2f} times"
                    )


if __name__ == "__main__":
    main()
