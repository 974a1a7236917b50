"""Two painted episodes, recorded by lerobot itself with its defaults."""

import sys

import numpy as np
from lerobot.datasets.lerobot_dataset import LeRobotDataset

from support.painted import paint

CAMERA = "observation.images.top"
FEATURES = {
    CAMERA: {"dtype": "video", "shape": (80, 80, 3), "names": ["height", "width", "channels"]},
    "observation.state": {"dtype": "float32", "shape": (2,), "names": ["episode", "step"]},
    "action": {"dtype": "float32", "shape": (3,), "names": None},
}

if __name__ == "__main__":
    dataset = LeRobotDataset.create("test/recorded", 10, FEATURES, root=sys.argv[1])
    for episode, length in enumerate((5, 3)):
        for step in range(length):
            dataset.add_frame(
                {
                    CAMERA: paint(episode, step, 0, 80, 80),
                    "observation.state": np.float32([episode, step]),
                    "action": np.float32([episode, step, step / 8]),
                    "task": f"task {episode}",
                }
            )
        dataset.save_episode()
    dataset.finalize()
