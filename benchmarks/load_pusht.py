"""Measure whether the Push-T example learns as well from the pool as from an exact shuffle.

The default pool would hold all of Push-T. So it gets room for only as many samples as it has with
three cameras of video.
"""

import statistics
from concurrent.futures import ThreadPoolExecutor

import demoreel
import harness

TOOLS = ("torch", "demoreel")
STEPS, SEEDS, SIDE = 900, 3, 48
POOLED = {
    "exact shuffle": 0,
    "pool, as for 224x224": (2 << 30) // (3 * 224 * 224 * 3),
    "pool, as for 640x480": (2 << 30) // (3 * 640 * 480 * 3),
}


def main():
    arguments = harness.parse_arguments(__doc__)
    data = demoreel.open(arguments.samples / "zarr/pusht_cchi_v7")
    data, sizes = (data[:20], (20, 1)) if arguments.quick else (data, (STEPS, SEEDS))
    with harness.scratch_folder(arguments.work) as scratch, ThreadPoolExecutor(2) as threads:
        cache = scratch / "cache"
        demoreel.cache(data, cache, resize=(SIDE, SIDE), store="raw", quiet=True)
        outputs = threads.map(
            lambda pooled: harness.ask_peer(TOOLS, "pusht_pool.py", cache, pooled, *sizes),
            POOLED.values(),
        )
        print(f"{'':24}{'validation loss':>16}  by seed")
        for label, output in zip(POOLED, outputs, strict=True):
            losses = list(map(float, output.split()))
            listed = ", ".join(f"{loss:.4f}" for loss in losses)
            print(f"{label:24}{statistics.mean(losses):16.4f}  {listed}", flush=True)


if __name__ == "__main__":
    main()
