"""LeRobotDataset under the DataLoader that lerobot-train builds, with whichever reader it picks."""

import sys
from pathlib import Path

from lerobot.datasets import EpisodeAwareSampler
from lerobot.datasets.lerobot_dataset import LeRobotDataset, LeRobotDatasetMetadata
from load_work import BATCH, WORKERS, offsets_by_field, serve
from torch.utils.data import DataLoader

sys.path.insert(0, str(Path(__file__).parents[2] / "src"))
import demoreel.lerobot  # noqa: F401


def lerobot(workload, folder):
    meta = LeRobotDatasetMetadata("bench/load", root=folder)
    offsets = offsets_by_field(workload, meta.camera_keys)
    deltas = {key: [step / meta.fps for step in steps] for key, steps in offsets.items()}
    dataset = LeRobotDataset("bench/load", root=folder, delta_timestamps=deltas, return_uint8=True)
    ranges = meta.episodes["dataset_from_index"], meta.episodes["dataset_to_index"]
    return DataLoader(
        dataset,
        BATCH,
        sampler=EpisodeAwareSampler(*ranges, shuffle=True, seed=0),
        drop_last=True,
        num_workers=WORKERS,
        prefetch_factor=4,
        persistent_workers=True,
        multiprocessing_context="spawn",
    )


if __name__ == "__main__":
    serve(lerobot)
