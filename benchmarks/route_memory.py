"""Peak memory on one very long episode: from ALOHA to every format, and from each one back."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import harness
import workloads
from demoreel.formats.registry import TARGETS

# One 640x480 camera: 3.7 GB of pixels.
STEPS, QUICK_STEPS = 4000, 40
MOST_MB = 400


def there_and_back(source, scratch, format):
    middle, back = scratch / f"{format}.out", scratch / f"{format}.back"
    runs = {
        f"aloha to {format}": harness.run_demoreel("convert", source, middle, "--to", format),
        f"{format} to aloha": harness.run_demoreel(
            "convert", middle, back, "--to", "aloha", "--jpeg-quality", 50
        ),
    }
    harness.clear(middle)
    harness.clear(back)
    return runs


def main():
    arguments = harness.parse_arguments(__doc__)
    steps = QUICK_STEPS if arguments.quick else STEPS
    aloha = workloads.aloha(arguments.work, arguments.samples)
    source = workloads.aloha_recut(arguments.work, aloha, 1, steps, cameras=1)
    formats = [target.name for target in TARGETS if target.public]
    # One episode keeps one core busy, and time is not what is measured.
    with harness.scratch_folder(arguments.work) as scratch, ThreadPoolExecutor(2) as pool:
        for runs in pool.map(partial(there_and_back, source, scratch), formats):
            for route, run in runs.items():
                label = f"peak MB, {route}, {steps:,} steps"
                harness.verdict(label, run.peak_bytes / 1e6, most=MOST_MB)


if __name__ == "__main__":
    main()
