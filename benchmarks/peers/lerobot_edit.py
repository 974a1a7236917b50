"""The peer: lerobot's dataset tools. Runs in the peers' environment.

Usage: lerobot_edit.py delete|split|merge SOURCE DESTINATION EPISODES
Prints the seconds that the job took, imports not counted.
"""

import sys
import time
from pathlib import Path

from lerobot.datasets.dataset_tools import delete_episodes, merge_datasets, split_dataset
from lerobot.datasets.lerobot_dataset import LeRobotDataset


def run(job, source, destination, chosen):
    dataset = LeRobotDataset("benchmark/source", root=source)
    if job == "delete":
        delete_episodes(dataset, chosen, destination)
    elif job == "split":
        others = [number for number in range(dataset.num_episodes) if number not in chosen]
        split_dataset(dataset, {"train": others, "val": chosen}, destination)
    else:
        both = [dataset, LeRobotDataset("benchmark/again", root=source)]
        merge_datasets(both, "benchmark/merged", destination)


if __name__ == "__main__":
    started = time.perf_counter()
    run(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]), list(map(int, sys.argv[4].split(","))))
    print(time.perf_counter() - started)
