"""LeRobot v3.0 to v2.1 and back by copying packets, against encoding them again.

The source is lerobot's own AV1. Every route is a whole demoreel command, start-up included.
"""

import statistics

import numpy as np

import harness
import workloads
from measure import video_frames

VERSIONS = {"to v2.1": "lerobot-v2.1", "back to v3.0": "lerobot"}


def identical_share(first, second):
    pairs = zip(video_frames(first), video_frames(second), strict=True)
    return np.mean([np.array_equal(a.to_ndarray(), b.to_ndarray()) for a, b in pairs])


def seconds(source, output, format, rounds=1, *flags):
    times = []
    for _ in range(rounds):
        harness.clear(output)
        times.append(
            harness.run_demoreel("convert", source, output, "--to", format, *flags).seconds
        )
    return statistics.median(times)


def main():
    arguments = harness.parse_arguments(__doc__)
    source = original = workloads.aloha_by_lerobot(arguments.work, arguments.samples)
    with harness.scratch_folder(arguments.work) as scratch:
        encoding = {
            codec: seconds(
                source, scratch / codec, "lerobot-v2.1", 1, "--codec", codec, "--quality=normal"
            )
            for codec in ("av1", "h264")[arguments.quick :]
        }
        print(", ".join(f"encoding as {codec}: {time:.1f} s" for codec, time in encoding.items()))
        for number, (label, format) in enumerate(VERSIONS.items()):
            output = scratch / f"copy-{number}"
            copying = seconds(source, output, format, arguments.rounds)
            print(f"{label}: {copying:.2f} s")
            for codec, time in encoding.items():
                harness.verdict(
                    f"{label}: speed against encoding as {codec}", time / copying, least=20
                )
            source = output
        harness.verdict("share of identical frames", identical_share(original, source), least=1)


if __name__ == "__main__":
    main()
