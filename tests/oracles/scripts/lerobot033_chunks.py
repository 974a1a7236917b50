"""Each episode's last chunk as openpi asks for it: by an absolute name, through datasets 3.6."""

import pickle
import sys
from pathlib import Path

from lerobot.datasets.lerobot_dataset import LeRobotDataset

folder, dump = sys.argv[1:]
data = LeRobotDataset(folder, delta_timestamps={"action": [step / 10 for step in range(50)]})
items = [data[int(stop) - 2] for stop in data.episode_data_index["to"]]
seen = [
    {
        "frame": item["observation.images.cam_high"].permute(1, 2, 0).numpy() * 255,
        "action": item["action"].numpy(),
        "prompt": data.meta.tasks[int(item["task_index"])],
    }
    for item in items
]
Path(dump).write_bytes(pickle.dumps(seen))
