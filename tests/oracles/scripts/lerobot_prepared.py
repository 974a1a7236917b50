"""Every step's frame, action and prompt, and the statistics, as lerobot's dataset gives them."""

import pickle
import sys
from pathlib import Path

from lerobot.datasets import LeRobotDataset

folder, dump = sys.argv[1:]
data = LeRobotDataset("local/prepared", root=folder)
steps = [
    {
        "frame": item["observation.images.cam_high"].permute(1, 2, 0).numpy() * 255,
        "action": item["action"].numpy(),
        "prompt": item["task"],
    }
    for item in map(data.__getitem__, range(len(data)))
]
Path(dump).write_bytes(pickle.dumps((steps, data.meta.stats["action"])))
