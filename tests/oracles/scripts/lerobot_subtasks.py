"""Each step's frame, and its subtask as lerobot resolves it."""

import pickle
import sys
from pathlib import Path

from lerobot.datasets.language_render import active_at
from lerobot.datasets.lerobot_dataset import LeRobotDataset

dump, folder = sys.argv[1:]
dataset = LeRobotDataset("test/output", root=folder, video_backend="pyav", return_uint8=True)
steps = []
for item in (dataset[index] for index in range(len(dataset))):
    row = active_at(
        float(item["timestamp"]), persistent=item["language_persistent"], style="subtask"
    )
    steps.append((item[dataset.meta.camera_keys[0]].permute(1, 2, 0).numpy(), row["content"]))
Path(dump).write_bytes(pickle.dumps(steps))
