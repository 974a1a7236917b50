"""The peer: TFDS feeding lerobot's streaming encoder. Runs in the peers' environment.

Usage: lerobot_port.py SOURCE DESTINATION CODEC FPS
Prints the seconds that the conversion took, imports not counted.
"""

import sys
import time

import tensorflow as tf  # noqa: F401  (TFDS would import it late, inside the timed part)
import tensorflow_datasets as tfds
from lerobot.configs.video import RGBEncoderConfig
from lerobot.datasets.lerobot_dataset import LeRobotDataset

CAMERAS = ("image", "wrist_image")


def convert(source, destination, codec, fps):
    builder = tfds.builder_from_directory(source)
    observation = builder.info.features["steps"]["observation"]
    vector = {"dtype": "float32", "shape": (7,), "names": None}
    features = {"observation.state": vector, "action": dict(vector)}
    for camera in CAMERAS:
        features[f"observation.images.{camera}"] = {
            "dtype": "video",
            "shape": observation[camera].shape,
            "names": ["height", "width", "channels"],
        }
    dataset = LeRobotDataset.create(
        "benchmark/oxe",
        fps=fps,
        features=features,
        root=destination,
        rgb_encoder=RGBEncoderConfig(vcodec=codec),
        streaming_encoding=True,
        encoder_drop_on_full=False,
    )
    # One shard at a time gives the stored order, so that frames can be paired for PSNR.
    in_order = tfds.ReadConfig(interleave_cycle_length=1)
    episodes = builder.as_dataset(split="train", read_config=in_order)
    # Whole episodes, read ahead: much quicker than stepping through TensorFlow's iterator.
    whole = episodes.map(lambda episode: episode["steps"].batch(1000).get_single_element())
    for steps in whole.prefetch(2).as_numpy_iterator():
        seen = steps["observation"]
        for step, task in enumerate(steps["language_instruction"]):
            frame = {f"observation.images.{name}": seen[name][step] for name in CAMERAS}
            frame["observation.state"] = seen["state"][step]
            frame["action"] = steps["action"][step]
            frame["task"] = task.decode()
            dataset.add_frame(frame)
        dataset.save_episode()
    dataset.finalize()


if __name__ == "__main__":
    tfds.core.utils.gcs_utils._is_gcs_disabled = True
    started = time.perf_counter()
    convert(sys.argv[1], sys.argv[2], sys.argv[3], int(sys.argv[4]))
    print(time.perf_counter() - started)
