"""Have lerobot record one more episode, painted 9, into each FOLDER. It runs in either release."""

import sys

import numpy as np
from lerobot.datasets.lerobot_dataset import CODEBASE_VERSION, LeRobotDataset

from support.painted import paint

COUNTERS = ("timestamp", "frame_index", "episode_index", "index", "task_index")


def value(feature, step):
    shape = tuple(feature["shape"])
    if feature["dtype"] == "string":
        return "more"
    if feature["dtype"] not in ("video", "image"):
        return np.full(shape, 9, feature["dtype"])
    return paint(9, step, 0, *shape[:2]) if shape[2] == 3 else np.full(shape, 900, np.uint16)


def resume(folder):
    is_v3 = CODEBASE_VERSION == "v3.0"
    dataset = (LeRobotDataset.resume if is_v3 else LeRobotDataset)("test/more", root=folder)
    for step in range(3):
        frame = {key: value(f, step) for key, f in dataset.features.items() if key not in COUNTERS}
        dataset.add_frame(frame | {"task": "more"}) if is_v3 else dataset.add_frame(frame, "more")
    dataset.save_episode()
    if is_v3:
        dataset.finalize()


if __name__ == "__main__":
    for folder in sys.argv[1:]:
        resume(folder)
