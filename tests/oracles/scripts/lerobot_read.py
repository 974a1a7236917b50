"""Every step as lerobot reads it, with each video backend."""

import numpy as np
import torch
from lerobot.datasets.compute_stats import aggregate_stats
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from lerobot.utils.collate import lerobot_collate_fn

from dumping import dump_each


def plain(value, is_colour):
    if not isinstance(value, torch.Tensor):
        return value
    if is_colour:
        scaled = value if value.dtype == torch.uint8 else (value * 255).round().to(torch.uint8)
        return scaled.permute(1, 2, 0).numpy()
    return value.numpy()


def read(folder):
    seen = {}
    for backend in ("torchcodec", "pyav"):
        dataset = LeRobotDataset(
            "test/output", root=folder, video_backend=backend, return_uint8=True
        )
        if backend == "torchcodec" and set(dataset.meta.depth_keys) & set(dataset.meta.video_keys):
            continue  # It often crashes beside a depth video, which only lerobot itself writes.
        colour = set(dataset.meta.camera_keys) - set(dataset.meta.depth_keys)
        # Out of order, since a decoder that only runs forwards would hide bad keyframes.
        order = np.random.default_rng(0).permutation(len(dataset)).tolist()
        items = {index: dataset[index] for index in order}
        # As lerobot-train chooses.
        has_language = dataset.meta.has_language_columns
        collate = lerobot_collate_fn if has_language else torch.utils.data.default_collate
        collate([items[index] for index in order[:4]])
        seen[backend] = [
            {key: plain(value, key in colour) for key, value in items[index].items()}
            for index in sorted(items)
        ]
    aggregate_stats([dataset.meta.stats, dataset.meta.stats])
    seen["meta"] = {
        "episodes": dataset.num_episodes,
        "fps": dataset.fps,
        "robot": dataset.meta.robot_type,
        "stats": dataset.meta.stats,
        "videos": dataset.meta.video_keys,
        "depths": dataset.meta.depth_keys,
    }
    return seen


if __name__ == "__main__":
    dump_each(read)
