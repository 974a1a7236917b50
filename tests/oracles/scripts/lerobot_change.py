"""Change three copies of a dataset with lerobot's own tools: STATS MORE FEWER."""

import shutil
import sys
from pathlib import Path

import numpy as np
from lerobot.datasets.dataset_tools import delete_episodes, recompute_stats
from lerobot.datasets.lerobot_dataset import LeRobotDataset

stats, more, fewer = map(Path, sys.argv[1:])

recompute_stats(LeRobotDataset("test/stats", root=stats))

dataset = LeRobotDataset.resume("test/more", root=more)
for step in range(3):
    state, action = np.float32([7, step]), np.float32([7, 8, 9])
    dataset.add_frame({"observation.state": state, "action": action, "task": "new"})
dataset.save_episode()
dataset.finalize()

# lerobot writes a new folder, and its files then replace the old ones.
smaller = fewer.with_name("smaller")
delete_episodes(LeRobotDataset("test/fewer", root=fewer), [0, 3], output_dir=smaller)
for folder in ("data", "meta"):
    shutil.rmtree(fewer / folder)
    shutil.copytree(smaller / folder, fewer / folder)
