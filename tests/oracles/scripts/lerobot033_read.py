"""Steps as lerobot 0.3.3 reads them, through its trainer's own dataset factory."""

import numpy as np
import torch
from lerobot.configs.default import DatasetConfig
from lerobot.configs.train import TrainPipelineConfig
from lerobot.datasets.factory import make_dataset
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from lerobot.policies.act.configuration_act import ACTConfig

from dumping import dump_each

MOST_STEPS = 40


def plain(value):
    if not isinstance(value, torch.Tensor):
        return value
    if value.ndim == 3 and len(value) == 3:
        return (value * 255).round().to(torch.uint8).permute(1, 2, 0).numpy()
    return value.numpy()


def read(folder):
    seen = {}
    for backend in ("torchcodec", "pyav"):
        dataset = LeRobotDataset("test/output", root=folder, video_backend=backend)
        order = np.random.default_rng(0).permutation(len(dataset))[:MOST_STEPS].tolist()
        seen[backend] = {i: {key: plain(v) for key, v in dataset[i].items()} for i in order}
    policy = ACTConfig(device="cpu", chunk_size=4, n_action_steps=4)
    config = TrainPipelineConfig(DatasetConfig("test/output", root=str(folder)), policy=policy)
    training = make_dataset(config)
    seen["window"] = training[0]["action"].numpy()
    seen["meta"] = {"steps": len(training), "fps": training.fps, "stats": dataset.meta.stats}
    return seen


if __name__ == "__main__":
    dump_each(read)
