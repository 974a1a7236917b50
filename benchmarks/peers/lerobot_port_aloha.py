"""The peer: h5py and OpenCV feeding lerobot's streaming encoder. Runs in the peers' environment.

Usage: lerobot_port_aloha.py SOURCE DESTINATION CODEC FPS
Prints the seconds that the conversion took, imports not counted.
"""

import sys
import time
from pathlib import Path

import cv2
import h5py
from lerobot.configs.video import RGBEncoderConfig
from lerobot.datasets.lerobot_dataset import LeRobotDataset

VECTORS = {
    "observation.state": "observations/qpos",
    "observation.velocity": "observations/qvel",
    "observation.effort": "observations/effort",
    "action": "action",
    "base_action": "base_action",
}


def read(path):
    with h5py.File(path) as file:
        vectors = {key: file[name][:] for key, name in VECTORS.items()}
        images = file["observations/images"]
        return vectors, {f"observation.images.{name}": rows[:] for name, rows in images.items()}


def convert(source, destination, codec, fps):
    paths = sorted(Path(source).glob("episode_*.hdf5"))
    vectors, cameras = read(paths[0])
    features = {
        key: {"dtype": "float32", "shape": values.shape[1:], "names": None}
        for key, values in vectors.items()
    }
    for key in cameras:
        names = ["height", "width", "channels"]
        features[key] = {"dtype": "video", "shape": (480, 640, 3), "names": names}
    dataset = LeRobotDataset.create(
        "benchmark/aloha",
        fps=fps,
        features=features,
        root=destination,
        rgb_encoder=RGBEncoderConfig(vcodec=codec),
        streaming_encoding=True,
        encoder_drop_on_full=False,
    )
    for vectors, cameras in map(read, paths):
        for step in range(len(vectors["action"])):
            # These files have red and blue exchanged, so OpenCV's order is the true one.
            frame = {key: cv2.imdecode(rows[step], 1) for key, rows in cameras.items()}
            frame |= {key: values[step] for key, values in vectors.items()}
            dataset.add_frame(frame | {"task": "tidy the table"})
        dataset.save_episode()
    dataset.finalize()


if __name__ == "__main__":
    started = time.perf_counter()
    convert(sys.argv[1], sys.argv[2], sys.argv[3], int(sys.argv[4]))
    print(time.perf_counter() - started)
