"""Whether leaving out the worst-scored Push-T demonstrations gives a better policy."""

import json
import tempfile

import numpy as np

import harness

TOOLS = ("torch", "demoreel", "pusht")
SEEDS, TRAINING_STEPS, TRIALS = 3, 900, 20


def main():
    arguments = harness.parse_arguments(__doc__)
    source = arguments.samples / "zarr/pusht_cchi_v7"
    sizes = (1, 20, 1) if arguments.quick else (SEEDS, TRAINING_STEPS, TRIALS)
    with tempfile.TemporaryDirectory(dir=arguments.work) as scratch:
        output = harness.ask_peer(TOOLS, "pusht_policy.py", source, scratch, *sizes)
    rows = [json.loads(line) for line in output.splitlines() if line.startswith("[")]
    print(f"{'trained on':18}{'spoilt left':>14}{'successes':>11}{'coverage':>10}  by seed")
    for name in dict.fromkeys(row[0] for row in rows):
        left, successes, coverage = np.array([row[2:] for row in rows if row[0] == name]).T
        print(
            f"{name:18}{', '.join(f'{n:.0f}' for n in left):>14}{successes.mean():11.1%}"
            f"{coverage.mean():10.3f}  {', '.join(f'{value:.3f}' for value in coverage)}"
        )


if __name__ == "__main__":
    main()
