"""Every item of LeRobotDataset. Usage: SCRIPT DELTAS DUMP NAME FOLDER EPISODES [NAME ...]"""

import json
import pickle
import sys
from pathlib import Path

from lerobot.datasets.lerobot_dataset import LeRobotDataset


def items(folder, deltas, episodes):
    dataset = LeRobotDataset(
        "test/windows", root=folder, episodes=episodes, delta_timestamps=deltas, return_uint8=True
    )
    return [
        {key: value if isinstance(value, str) else value.numpy() for key, value in item.items()}
        for item in map(dataset.__getitem__, range(len(dataset)))
    ]


if __name__ == "__main__":
    deltas, dump, *rest = sys.argv[1:]
    seen = {
        name: items(folder, json.loads(deltas), json.loads(episodes))
        for name, folder, episodes in zip(rest[::3], rest[1::3], rest[2::3], strict=True)
    }
    Path(dump).write_bytes(pickle.dumps(seen))
