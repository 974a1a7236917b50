"""lerobot records painted episodes, and is killed in the middle of one.

Each recording runs in a fork, so that lerobot is imported once.
"""

import os
import signal
import sys
from pathlib import Path

import numpy as np
from lerobot.datasets.lerobot_dataset import LeRobotDataset

from support.painted import paint

CAMERA = "observation.images.top"


def features(camera):
    return {
        "done": {"dtype": "bool", "shape": (1,), "names": None},
        CAMERA: {"dtype": camera, "shape": (80, 80, 3), "names": ["height", "width", "channels"]},
        "observation.state": {"dtype": "float32", "shape": (2,), "names": ["episode", "step"]},
        "action": {"dtype": "float32", "shape": (2,), "names": None},
        "touch": {"dtype": "bool", "shape": (2,), "names": None},
        "pose": {"dtype": "float64", "shape": (2, 3), "names": None},
    }


def record(dataset, episode, length):
    for step in range(length):
        dataset.add_frame(
            {
                "done": np.array([step == length - 1]),
                CAMERA: paint(episode, step, 0, 80, 80),
                "observation.state": np.float32([episode, step]),
                "action": np.float32([step / 8, -episode]),
                "touch": np.array([step % 2 == 0, episode % 2 == 0]),
                "pose": np.arange(6.0).reshape(2, 3) + step / 10,
                "task": f"task {episode % 2}",
            }
        )


def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)


def session(root, how):
    camera = "image" if how == "images" else "video"
    dataset = LeRobotDataset.create("test/killed", 10, features(camera), root=root)
    for episode, length in enumerate((5, 3, 4)):
        record(dataset, episode, length)
        dataset.save_episode()
        if how == "resumed" and episode == 0:
            dataset.finalize()
            dataset = LeRobotDataset.resume("test/killed", root=root)
    if how == "finished":
        dataset.finalize()
        os._exit(0)
    record(dataset, 3, 6)
    if how == "saving":
        type(dataset.meta).save_episode = die
        dataset.save_episode()
    die()


if __name__ == "__main__":
    for how in sys.argv[2:]:
        if not (child := os.fork()):
            session(Path(sys.argv[1], how), how)
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert code == (0 if how == "finished" else -signal.SIGKILL), (how, code)
