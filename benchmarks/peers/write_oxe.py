"""Have TFDS write the `oxe` workload from real robot footage. Runs in the peers' environment.

Usage: write_oxe.py SAMPLES DATA_DIR
"""

import sys
from pathlib import Path

import av
import numpy as np
import tensorflow_datasets as tfds
from PIL import Image

EPISODES, STEPS, SHARDS, SIDE, FPS = 80, 50, 8, 256, 10
TASKS = ["put the block in the bowl", "pick up the bottle", "wipe the table", "open the drawer"]


def clips(samples):
    """Every sample video, thinned to the workload's rate."""
    for name in ("g1_humanoid", "cr5"):
        for path in sorted((samples / "lerobot" / name).rglob("*.mp4")):
            with av.open(path) as container:
                stride = round(container.streams.video[0].average_rate / FPS)
                frames = container.decode(video=0)
                yield [frame.to_image() for i, frame in enumerate(frames) if i % stride == 0]


def view(image, left, top, side):
    box = (left, top, left + side, top + side)
    return np.asarray(image.resize((SIDE, SIDE), Image.Resampling.BICUBIC, box=box))


def episode(number, footage):
    rng = np.random.default_rng(number)
    fixed, moving = footage[number % len(footage)], footage[(number + 5) % len(footage)]
    fixed_start, moving_start = (rng.integers(len(clip) - STEPS) for clip in (fixed, moving))
    phase = rng.uniform(0, 2 * np.pi, 2)
    actions = rng.normal(0, 0.02, (STEPS, 7)).astype(np.float32)
    steps = []
    for step, state in enumerate(np.cumsum(actions, axis=0)):
        left, top = (1 + np.sin(phase + step / 12)) * (140, 60)
        last = step == STEPS - 1
        steps.append(
            {
                "observation": {
                    "image": view(fixed[fixed_start + step], 80, 0, 480),
                    "wrist_image": view(moving[moving_start + step], left, top, 360),
                    "state": state,
                },
                "action": actions[step],
                "reward": float(last),
                "discount": 1.0,
                "is_first": step == 0,
                "is_last": last,
                "is_terminal": last,
                "language_instruction": TASKS[number % len(TASKS)],
            }
        )
    return {"steps": steps, "episode_metadata": {"file_path": f"episode_{number}"}}


class Oxe(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")

    def _info(self):
        camera = tfds.features.Image(shape=(SIDE, SIDE, 3), encoding_format="jpeg")
        vector = tfds.features.Tensor(shape=(7,), dtype=np.float32)
        steps = {
            "observation": {"image": camera, "wrist_image": camera, "state": vector},
            "action": vector,
            "reward": np.float32,
            "discount": np.float32,
            "is_first": np.bool_,
            "is_last": np.bool_,
            "is_terminal": np.bool_,
            "language_instruction": tfds.features.Text(),
        }
        features = {
            "steps": tfds.features.Dataset(steps),
            "episode_metadata": {"file_path": tfds.features.Text()},
        }
        return tfds.core.DatasetInfo(builder=self, features=tfds.features.FeaturesDict(features))

    def _split_generators(self, _manager):
        return {"train": self._generate_examples()}

    def _generate_examples(self):
        footage = list(clips(Path(sys.argv[1])))
        for number in range(EPISODES):
            yield number, episode(number, footage)


if __name__ == "__main__":
    tfds.core.utils.gcs_utils._is_gcs_disabled = True
    config = tfds.download.DownloadConfig(num_shards=SHARDS, try_download_gcs=False)
    Oxe(data_dir=sys.argv[2]).download_and_prepare(download_config=config)
