"""Have lerobot record painted episodes with every kind of feature. Usage: SCRIPT FOLDER

It runs in either release's environment. Depth is left out where the release has none.
"""

import sys
from pathlib import Path

import numpy as np
from lerobot.datasets.lerobot_dataset import CODEBASE_VERSION, LeRobotDataset

from support.painted import paint

AXES = ["height", "width", "channels"]
LENGTHS = (6, 3, 5)


def record(folder):
    depth = {"shape": (64, 96, 1), "names": AXES}
    features = {
        "observation.images.top": {"dtype": "video", "shape": (64, 96, 3), "names": AXES},
        "observation.images.wrist": {"dtype": "image", "shape": (40, 40, 3), "names": AXES},
        "observation.state": {"dtype": "float32", "shape": (2,), "names": ["episode", "step"]},
        "action": {"dtype": "float32", "shape": (3,), "names": None},
        "next.success": {"dtype": "bool", "shape": (1,), "names": None},
        "remark": {"dtype": "string", "shape": (1,), "names": None},
    }
    is_v3 = CODEBASE_VERSION == "v3.0"
    options = {}
    if is_v3:
        from lerobot.configs.video import DepthEncoderConfig

        # With its default open GOP, lerobot cannot seek to every frame of its own depth video.
        options["depth_encoder"] = DepthEncoderConfig(g=1)
        features["pose"] = {"dtype": "float32", "shape": (2, 3), "names": None}
        for name, kind in (("far", "video"), ("near", "image")):
            features[f"observation.images.{name}"] = depth | {
                "dtype": kind,
                "info": {"is_depth_map": True},
            }
    dataset = LeRobotDataset.create("test/recorded", 30, features, folder, "arm", **options)
    for episode, length in enumerate(LENGTHS):
        for step in range(length):
            ramp = (np.arange(64 * 96).reshape(64, 96, 1) + 100 * step + episode).astype(np.uint16)
            values = {
                "observation.images.top": paint(episode, step, 0, 64, 96),
                "observation.images.wrist": paint(episode, step, 1),
                "observation.images.far": ramp,
                "observation.images.near": ramp,
                "observation.state": np.array([episode, step], np.float32),
                "action": np.float32(episode + step / 7 + np.arange(3)),
                "next.success": np.array([step == length - 1]),
                "remark": f"step {step}",
                "pose": np.float32(np.arange(6).reshape(2, 3) + step),
            }
            frame, task = {key: values[key] for key in features}, f"task {(episode + step) // 4}"
            dataset.add_frame(frame | {"task": task}) if is_v3 else dataset.add_frame(frame, task)
        dataset.save_episode()
    if is_v3:
        dataset.finalize()


if __name__ == "__main__":
    record(Path(sys.argv[1]))
